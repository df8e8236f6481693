"""Whatever valid settings render passes `check`, and imports back to settings that render it."""

import pytest
import yaml
from hypothesis import assume, given

from tests.importer import strategies
from tests.support import COMPLETE, EXAMPLE, example, imported, piped, problems, render, settings_of


def loaded(files):
    return {
        name: text if name.endswith("user-data") else yaml.load(text.encode(), yaml.CSafeLoader)
        for name, text in files.items()
    }


def comes_back(files):
    texts = [text for name, text in files.items() if name.endswith(".yaml")]
    checked = piped("check", *texts)
    assert checked.status == 0, checked.out
    result = imported(*texts)
    assert result.status == 0, result.err
    assert " dropped: " not in result.err
    assert loaded(render(result.settings)) == loaded(files)


@given(strategies.on_ec2)
def test_on_ec2(settings):
    assume(not problems(settings))
    comes_back(render(settings))


@given(strategies.on_kubernetes)
def test_on_kubernetes(settings):
    assume(not problems(settings))
    comes_back(render(settings))


@pytest.mark.parametrize("stack", [EXAMPLE, COMPLETE], ids=lambda path: path.name)
def test_whole_stack_files(stack):
    files = render(settings_of(stack))
    comes_back({name: text for name, text in files.items() if name.startswith("kubernetes/")})
    comes_back(
        {f"ec2/main/{name}": files[f"ec2/train/{name}"] for name in ("cluster.yaml", "user-data")}
    )


def test_a_fallback_comes_back():
    fallback = {"instance_types": ["c5.2xlarge"], "on_demand": True}
    group = {"instance_type": "c6i.2xlarge", "spot": True, "fallback": fallback}
    files = render(example({"ec2.clusters.train.workers.cpu": group}))
    (cluster,) = imported(files["ec2/train/cluster.yaml"]).settings["ec2"]["clusters"].values()
    assert cluster["workers"]["cpu"]["fallback"] == fallback


def test_a_reservation_logs_and_a_suspension_come_back():
    group = {"instance_type": "p4d.24xlarge", "efa": True, "capacity_reservation": "cr-01"}
    own = {"workers": {"gpu": group}, "suspended": True, "logs": {"retention_days": 7}}
    files = render(example({"ec2.clusters.train": own}))
    comes_back(
        {f"ec2/main/{name}": files[f"ec2/train/{name}"] for name in ("cluster.yaml", "user-data")}
    )


def test_a_container_secrets_and_volumes_come_back():
    own = {
        "container": {"image": "example/train:1", "pull_secret": {"secrets_manager": "hub"}},
        "secret_env": {"KEY": {"ssm": "/ml/keys", "key": "one"}},
        "volumes": {"shared": {"efs": "fs-01", "mount_path": "/mnt/shared", "read_only": True}},
        "workers": {"cpu": {"container": {"image": "example/cpu:1"}}},
    }
    files = render(example({"ec2.clusters.train": own}))
    comes_back(
        {f"ec2/main/{name}": files[f"ec2/train/{name}"] for name in ("cluster.yaml", "user-data")}
    )
