"""Containers, secrets, volumes and files on EC2: what is refused, allowed and replaced."""

import json
from dataclasses import replace

import pytest
import yaml

from sandbox.iam import Call, denials
from tests.support import KNOWN, example, problems, render, spec_of

TRAIN = "ec2.clusters.train"
ROLE = "arn:aws:iam::123456789012:role/workers"
ELSEWHERE = "arn:aws:secretsmanager:us-east-1:210987654321:secret:shared-Xy12Zz"
VOLUME = {"efs": "fs-01", "mount_path": "/mnt/a"}


def cluster(**settings):
    return example({"kubernetes": None, TRAIN: settings})


@pytest.fixture
def app(tmp_path):
    (tmp_path / "train.py").write_text("first")
    return tmp_path


@pytest.mark.e2e  # the evaluator is downloaded
@pytest.mark.parametrize(
    ("action", "params", "allowed"),
    [
        ("ssm:GetParameter", {"Name": "/ml/hf"}, "head cpu"),
        ("ssm:GetParameter", {"Name": "plain"}, "cpu"),
        ("ssm:GetParameter", {"Name": "/ml/hf2"}, ""),
        ("ssm:GetParameter", {"Name": "/ml/hf/below"}, ""),
        ("ssm:PutParameter", {"Name": "/ml/hf"}, ""),
        ("secretsmanager:GetSecretValue", {"SecretId": "ml/wandb"}, "head cpu"),
        ("secretsmanager:GetSecretValue", {"SecretId": ELSEWHERE}, "head"),
        ("secretsmanager:GetSecretValue", {"SecretId": "ml/wandb-prod"}, ""),
        ("ecr:GetAuthorizationToken", {}, "head cpu"),
        ("ecr:BatchGetImage", {"repositoryName": "ml/train"}, "head cpu"),
        ("ecr:GetDownloadUrlForLayer", {"repositoryName": "ml/train"}, "head cpu"),
        ("ecr:BatchGetImage", {"repositoryName": "ml/train2"}, ""),
        ("ecr:PutImage", {"repositoryName": "ml/train"}, ""),
        ("s3:GetObject", {"Bucket": KNOWN.cluster_name, "Key": "files/a.zip"}, "head cpu"),
        ("s3:GetObject", {"Bucket": KNOWN.cluster_name, "Key": "cluster.yaml"}, ""),
        ("s3:PutObject", {"Bucket": KNOWN.cluster_name, "Key": "files/a.zip"}, ""),
    ],
)
def test_a_node_has_its_own_secrets_image_and_files_and_no_neighbour(action, params, allowed, app):
    settings = cluster(
        container={"image": "123456789012.dkr.ecr.eu-west-1.amazonaws.com/ml/train@sha256:01"},
        secret_env={"HF": {"ssm": "/ml/hf"}, "WANDB": {"secrets_manager": "ml/wandb"}},
        files={"/opt/app": str(app)},
        head={"secret_env": {"SHARED": {"secrets_manager": ELSEWHERE}}},
        workers={"cpu": {"secret_env": {"OWN": {"ssm": "plain"}}}},
    )
    deployed = replace(KNOWN, role_arns={"head": ROLE, "workers": ROLE})
    contribution = spec_of(settings).ec2.clusters["train"].contribution(deployed)
    policies = {
        node: json.loads(contribution.policies(role)["node"])
        for node, role in (("head", "head"), ("cpu", "workers"))
    }
    found = [node for node in policies if not denials([policies[node]], Call(action, params))]
    assert found == allowed.split()


def metadata(**settings):
    return yaml.safe_load(render(cluster(**settings), KNOWN)["ec2/train/cluster.yaml"])["metadata"]


@pytest.mark.parametrize(
    ("settings", "replaces"),
    [
        ({"container": {"image": "a"}}, True),
        ({"secret_env": {"A": {"ssm": "a"}}}, True),
        ({"volumes": {"a": VOLUME}}, True),
        ({"workers": {"cpu": {"container": {"image": "a"}}}}, False),
        ({"workers": {"cpu": {"secret_env": {"A": {"ssm": "a"}}}}}, False),
    ],
)
def test_what_replaces_the_head(settings, replaces):
    assert (metadata(**settings)["boot_settings"] != metadata()["boot_settings"]) == replaces


def test_an_edit_of_files_changes_their_hash_alone(app):
    before = metadata(files={"/opt/app": str(app)})
    (app / "train.py").write_text("second")
    after = metadata(files={"/opt/app": str(app)})
    assert before["files"]["/opt/app"].pop("sha256") != after["files"]["/opt/app"].pop("sha256")
    assert before == after == metadata() | {"files": after["files"]}


@pytest.mark.parametrize(
    ("settings", "path", "words"),
    [
        ({"secret_env": {"A": {"key": "a"}}}, "secret_env.A", "either ssm or secrets_manager"),
        ({"secret_env": {"A": {"ssm": "ml/a"}}}, "secret_env.A.ssm", "like /ml/hf-token"),
        ({"secret_env": {"A": {"ssm": "/ml/*"}}}, "secret_env.A.ssm", "like /ml/hf-token"),
        ({"secret_env": {"A": {"ssm": "a"}}, "env": {"A": "b"}}, "env.A", "in secret_env too"),
        ({"secret_env": {"RAY_AUTH_TOKEN": {"ssm": "a"}}}, "secret_env.RAY_AUTH_TOKEN", "token_p"),
        ({"container": {}}, "container.image", "is required"),
        ({"volumes": {"a": VOLUME, "b": VOLUME}}, "volumes.b.mount_path", "another volume"),
        ({"volumes": {"a": VOLUME | {"efs": "fsap-01"}}}, "volumes.a.efs", "EFS file system"),
        (
            {"volumes": {"a": VOLUME | {"mount_path": "/mnt/a/b"}, "b": VOLUME}},
            "volumes.a.mount_path",
            "or inside it",
        ),
        ({"volumes": {"a": VOLUME}, "files": {"/mnt/a/b": __file__}}, "files./mnt/a/b", "volume a"),
        ({"files": {"/opt/app": "./no-such-folder"}}, "files./opt/app", "does not exist"),
    ],
)
def test_what_is_refused(settings, path, words):
    found = problems(cluster(**settings))
    assert [*found] == [f"{TRAIN}.{path}"]
    assert words in found[f"{TRAIN}.{path}"]


@pytest.mark.parametrize(
    ("tag", "words"), [("2.60.0-py312", "Ray 2.60.0"), ("2.61.0-py310", "Python 3.10")]
)
def test_a_tag_that_names_another_version_draws_a_warning(tag, words):
    found = problems(cluster(container={"image": f"rayproject/ray:{tag}"}), "warning")
    assert words in found[f"{TRAIN}.container.image"]


def test_a_groups_container_and_secrets_take_nothing_from_the_clusters():
    per_node = metadata(
        container={"image": "a", "pull_secret": {"ssm": "hub"}},
        secret_env={"A": {"secrets_manager": "a", "key": "k"}, "B": {"ssm": "b"}},
        workers={"cpu": {"container": {"image": "b"}, "secret_env": {"A": {"ssm": "own"}}}},
    )["surroundings"]
    assert "pull_secret" in per_node["head"]["container"]
    assert "pull_secret" not in per_node["cpu"]["container"]
    assert per_node["cpu"]["secret_env"] == {"A": {"ssm": "own"}, "B": {"ssm": "b"}}


@pytest.mark.parametrize(("read", "warns"), [([], True), (["s3://runs"], False)])
def test_a_folder_alone_is_too_little_for_ray_train(read, warns):
    found = problems(cluster(iam={"s3_write": ["s3://runs/out"], "s3_read": read}), "warning")
    assert ("Ray Train" in found.get(f"{TRAIN}.iam.s3_write", "")) == warns


def test_a_profile_that_head_and_workers_share_holds_both_their_policies():
    iam = {"s3_write": [f"s3://bucket-{number}/folder" for number in range(20)]}
    assert not problems(cluster(iam=iam))
    shared = iam | {"head_profile": "mine", "worker_profile": "mine"}
    assert "IAM takes" in problems(cluster(iam=shared))[f"{TRAIN}.iam"]
