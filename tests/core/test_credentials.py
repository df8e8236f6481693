"""Tokens are joined from parts here, so that no scanner takes this file for a leak."""

import pytest

from pulumi_ray.core.credentials import credential_in, credential_in_file

RANDOM = "q7Lm2Zp9Xc4Vb8Nt1Rk6Hs3Wd5Fg0JyAe2Ui7Oo4"
BEGIN = "-----BEGIN {}PRIVATE KEY-----"

CERTAIN = [
    (f"{BEGIN.format('OPENSSH ')}\n{RANDOM}\n", "a private key"),
    (f'{{"private_key": "{BEGIN.format("")}\\n{RANDOM}"}}', "a private key"),
    (
        f"{BEGIN.format('RSA ')}\nProc-Type: 4,ENCRYPTED\nDEK-Info: AES-128-CBC,0F\n\n{RANDOM}",
        "a private key",
    ),
    (f"aws_access_key_id = AKIA{RANDOM[:16].upper()}", "an AWS access key"),
    (f"aws configure set aws_secret_access_key {RANDOM}", "a secret key"),
    (f"AWS_SECRET_ACCESS_KEY=/{RANDOM[1:]}", "a secret key"),
    (f"WANDB_API_KEY={'3fa9' * 10}", "a secret key"),
    (f"wandb login {'3fa9' * 10}", "an API key"),
    (f"echo ghp_{RANDOM[:36]} | gh auth login", "a GitHub token"),
    (f"glpat-{RANDOM[:20]}", "a GitLab token"),
    (f"python train.py --token=hf_{RANDOM[:34]}", "a Hugging Face token"),
    (f"xoxb-1234-{RANDOM}", "a Slack token"),
    (f"sk-proj-{RANDOM}", "an API key"),
    (f"eyJ{RANDOM}.eyJ{RANDOM}.{RANDOM}", "a JSON Web Token"),
    ("--index-url=https://me:hunter2@example.com/simple", "a URL with a password"),
    ("https://me@example.com:hunter2@example.com", "a URL with a password"),
    ("lib @ git+https://${USER}:pa$$word@example.com/lib@v1", "a URL with a password"),
    ("redis://:123456@redis:6379", "a URL with a password"),
    (f"git clone https://{RANDOM}@example.com/lib", "a URL with a token"),
    (f"https://{RANDOM}:x-oauth-basic@example.com/lib", "a URL with a token"),
    (f"https://example.com/code.zip?X-Amz-Signature={RANDOM}", "a URL with a token"),
    ("Server=db;User=app;Password=hunter2", "a connection string with a password"),
    (f"curl -H 'Authorization: Bearer {RANDOM}'", "an Authorization header"),
]
HARMLESS = [
    "https://me:${TOKEN}@example.com https://me:$TOKEN@example.com",
    "https://me:$(cat /run/token)@example.com https://${TOKEN}:x-oauth-basic@example.com",
    "https://me:<password>@example.com https://me:{password}@example.com",
    "https://me:{{ token }}@example.com https://%s:%s@example.com https://me:***@example.com",
    "https://me:YOUR_TOKEN@example.com https://example.com?token=$GITHUB_TOKEN",
    "git+ssh://git@example.com:22/lib@v1 git+https://example.com:8443/lib@v1",
    "https://example.com:8443?to=me@example.com",
    f"docker://ubuntu:24.04@sha256:{'3fa9' * 16}",
    "abfss://training-data-of-2025-q1@account.dfs.core.windows.net",
    "curl -H 'Authorization: Bearer $TOKEN'",
    f"hf_{'x' * 34} hf_hub_download_with_retries_and_backoff sk-learn-contrib-imbalanced-learn",
    f'if line == "{BEGIN.format("RSA ")}":',
    f"-----BEGIN CERTIFICATE-----\n{RANDOM}",
    f"git checkout {'3fa9' * 10}",
    "api_key = read_the_key_from_version_2_of_the_store()",
    "API_KEY=/var/run/secrets/models/v2/apikey PASSWORD=secrets/production/database/v2",
    "cd /app;PWD=/app make",
]


@pytest.mark.parametrize(("text", "kind"), CERTAIN)
def test_a_credential_is_found_anywhere_in_a_text(text, kind):
    assert credential_in(text) == kind
    assert credential_in_file(b"\xff\x00\n" + text.encode() + b"\nmore") == kind


@pytest.mark.parametrize("text", HARMLESS)
def test_references_blanks_and_look_alikes_are_no_credentials(text):
    assert credential_in(text) is None


@pytest.mark.parametrize("url", ["postgres://user:password@db/app", "amqp://guest:guest@localhost"])
def test_a_well_known_word_is_an_example_in_a_file_and_a_password_in_a_setting(url):
    assert credential_in_file(url.encode()) is None
    assert credential_in(url) == "a URL with a password"
