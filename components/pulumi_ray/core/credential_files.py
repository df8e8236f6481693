"""Which files hold a credential, by their names and by their content."""

import re
from functools import cache
from pathlib import Path

from pulumi_ray.core import gitignore
from pulumi_ray.core.credentials import credential_in_file, is_credential

# Files that exist to hold a credential, in the syntax of .gitignore.
NAMES = (
    *(".env", ".env.*", "!.env*.example", "!.env*.sample", "!.env*.template", "!.env*.dist"),
    *("id_rsa", "id_dsa", "id_ecdsa", "id_ecdsa_sk", "id_ed25519", "id_ed25519_sk"),
    *("*.p12", "*.pfx", "*.ppk", "*.jks"),
    *("**/.aws/credentials", "**/.aws/sso/cache/*", "**/.aws/cli/cache/*"),
    "application_default_credentials.json",
    *("**/.kube/config", "kubeconfig", "*.kubeconfig"),
    *("**/.pulumi/**", "*.tfstate", "*.tfstate.backup"),
    *(".netrc", "_netrc", ".git-credentials", ".pgpass", ".vault-token", "kaggle.json"),
    *("**/.ray/auth_token", "**/huggingface/token", "**/huggingface/stored_tokens"),
)
# Formats that hold one under any name. A file has the format if each of its patterns is found.
_FORMATS = {
    "a kubeconfig with a credential": (
        rb"""kind["']?: *["']?Config\b""",
        rb"""\busers["']?:""",
        rb"""\b(client-key-data|token|password)["']?: *["']?[\w+/]""",
    ),
    "Pulumi's state": (rb'"urn": *"urn:pulumi:', rb'"(checkpoint|deployment)": *\{'),
    "a login to a registry": (rb'"auths": *\{', rb'"(auth|identitytoken)": *"[\w+/]{8}'),
}
# In these files every value is plain data, so a setting's name tells what it holds.
_SETTINGS_FILE = re.compile(r".*\.env|\.envrc|\.flaskenv|\.npmrc|\.pypirc|\.s3cfg|credentials")
_SETTING = re.compile(r"""\b(\w+) *= *["']?([^\s"'#`]*)""")
_BINARY_PROBE = 8000  # git too takes a file with a zero byte this early for binary


def has_credential_name(path: Path) -> bool:
    return gitignore.is_ignored(Path("/", path.as_posix().lower()), False, _name_patterns())


def credential_in_content(name: str, content: bytes) -> str | None:
    """Returns the kind of credential in a file. Binary data is skipped: it can match by chance."""
    if b"\0" in content[:_BINARY_PROBE]:
        return None
    for kind, patterns in _FORMATS.items():
        if all(re.search(pattern, content) for pattern in patterns):
            return kind
    if _SETTINGS_FILE.fullmatch(name):
        for key, value in _SETTING.findall(content.decode("latin-1")):
            if is_credential(key, value):
                return f"a value for {key}"
    return credential_in_file(content)


@cache
def _name_patterns() -> list[gitignore.Pattern]:
    return list(gitignore.parse(NAMES))
