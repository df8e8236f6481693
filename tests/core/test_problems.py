import pytest

from pulumi_ray.core.problems import choices, closest_match

NAMES = [
    *("ssh_user", "instance_type", "admins", "queues", "cpu", "gcs", "env_vars", "name"),
    *("policy_arns", "node_policies", "timeout_seconds", "s3_read", "s3_write", "hostNetwork"),
]


@pytest.mark.parametrize(
    ("word", "meant"),
    [
        ("InstanceType", "instance_type"),
        ("env-vars", "env_vars"),
        ("host_network", "hostNetwork"),
        ("queue", "queues"),
        ("node_policy", "node_policies"),
        ("cpus", "cpu"),
        ("gsc", "gcs"),
        ("nmae", "name"),
        ("instnce_tipe", "instance_type"),
        ("timeout", "timeout_seconds"),
        ("host", "hostNetwork"),
    ],
)
def test_a_close_name_is_suggested(word, meant):
    assert closest_match(word, NAMES) == meant


@pytest.mark.parametrize(
    "word",
    ["kms_key", "addons", "kueue", "tpu", "instance_profile", "s3", "", 5, "x" * 100_000],
    ids=lambda word: str(word)[:20],
)
def test_a_distant_name_is_not(word):
    assert closest_match(word, NAMES) is None
    assert choices(word, NAMES) == "Remove it, or look up the name in docs/reference.md."


def test_a_few_choices_are_listed():
    assert choices("zone", ["cidr", "nat"]) == "Use cidr or nat."
