"""The launcher's rules, on what an EC2 stack renders."""

import botocore.session
import pytest

from pulumi_ray.core.data import dig
from pulumi_ray.core.placeholders import Unknown, placeholder
from pulumi_ray.core.problems import dotted
from pulumi_ray.core.shapes import ListOf, Record, loaded
from pulumi_ray.ec2.cluster.validate import ec2_problems
from pulumi_ray.upstream import ec2_api
from tests.rules.command import check, saved
from tests.rules.mutations import Mutation, places
from tests.support import changed, config, piped, spec_of

DISK = {"DeviceName": "/dev/sdb", "Ebs": {"VolumeSize": 500, "VolumeType": "io2", "Iops": 900}}
NODE_CONFIG = {
    "BlockDeviceMappings": [DISK],
    "InstanceMarketOptions": {
        "MarketType": "spot",
        "SpotOptions": {"SpotInstanceType": "persistent", "InstanceInterruptionBehavior": "stop"},
    },
    "Monitoring": {"Enabled": True},
    "Placement": {"AvailabilityZone": "eu-west-1a"},
    "TagSpecifications": [{"ResourceType": "volume", "Tags": [{"Key": "a", "Value": "b"}]}],
}


def settings(changes):
    cluster = {"workers": {name: {"instance_type": "c6i.large", "max": 2} for name in "vw"}}
    return {"ray_version": "2.61.0", "ec2": {"clusters": {"a": changed(cluster, changes)}}}


@pytest.mark.parametrize(
    ("changes", "rule", "place"),
    [
        (
            {"workers.w.node_config.EBSOptimized": True},
            "node-config",
            "workers.w.node_config.EBSOptimized",
        ),
        (
            {"workers.w.node_config.BlockDeviceMappings": [{**DISK, "Ebs": {"Size": 9}}]},
            "node-config",
            "workers.w.node_config.BlockDeviceMappings[0].Ebs.Size",
        ),
        (
            {"head.node_config.CpuOptions.Cores": 2},
            "node-config",
            "head.node_config.CpuOptions.Cores",
        ),
        ({"workers.w.node_config.MinCount": 2}, "no-effect", "workers.w.node_config.MinCount"),
        ({"workers.w.instance_type": "c6i.larg"}, "node-config", "workers.w.instance_type"),
        ({"workers.w.max": 0}, "worker-limits", "workers.w.max"),
        (
            {"workers.w.start_params.num-gpus": 1},
            "autoscaler-resources",
            "workers.w.start_params.num-gpus",
        ),
        (
            {"workers.w.start_params.temp-dir": "~/a"},
            "start-command",
            "workers.w.start_params.temp-dir",
        ),
        ({"head.start_params.node-name": "$HOST"}, "start-command", "head.start_params.node-name"),
        ({"setup_commands": ["date", "cd /srv"]}, "shell-state", "setup_commands[1]"),
        (
            {"setup_commands": ["date"], "workers.w.setup_commands": ["sleep inf"]},
            "setup-command",
            "workers.w.setup_commands[0]",
        ),
        ({"pip": ["./library"]}, "local-path", "pip"),
        (
            {"cluster_config.file_mounts": {"/srv/a": "./a"}},
            "local-path",
            "cluster_config.file_mounts./srv/a",
        ),
        ({"setup_commands": ["API_KEY=hunter2 make"]}, "env-credential", "setup_commands[0]"),
    ],
)
def test_a_finding_comes_once_at_its_setting(changes, rule, place, tmp_path):
    (found,) = check(saved(tmp_path / "Pulumi.x.yaml", {"config": config(settings(changes))}))[1]
    assert (found["rule"], found["message"].partition(": ")[0]) == (rule, f"ec2.clusters.a.{place}")
    assert "hunter" not in str(found)


def test_the_head_also_takes_pulumis_spelling():
    spec = spec_of(settings({"head.node_config.CpuOptions.core_count": 2}))
    assert list(ec2_problems("a", spec.ec2.clusters["a"])) == []


def test_an_output_anywhere_in_an_override_draws_no_finding():
    plain = {"workers.w.node_config": NODE_CONFIG, "cluster_config": {"max_workers": 4}}
    cluster = spec_of(settings({**plain, "workers.w.min": 2, "workers.v.min": 1})).ec2.clusters["a"]
    raw = {"node_config": NODE_CONFIG, "cluster_config": {"max_workers": 4, "upscaling_speed": 2}}
    for path in (each for each in places(raw) if len(each) > 1):
        late = Mutation(raw, path, "set").applied()
        dig(late, *path[:-1])[path[-1]] = placeholder(Unknown("output"))
        group = cluster.workers["w"].model_copy(update={"node_config": late["node_config"]})
        update = {
            "workers": cluster.workers | {"w": group},
            "cluster_config": late["cluster_config"],
        }
        assert list(ec2_problems("a", cluster.model_copy(update=update))) == [], dotted(path)


def fields_of(shape):
    match loaded(shape):
        case Record(fields, required):
            return {key: fields_of(each) for key, each in fields.items()}, list(required)
        case ListOf(item):
            return [fields_of(item)]
        case leaf:
            return list(leaf.choices)


def members_of(shape):
    if shape.type_name == "structure":
        return {
            key: members_of(each) for key, each in shape.members.items()
        }, shape.required_members
    return [members_of(shape.member)] if shape.type_name == "list" else getattr(shape, "enum", [])


@pytest.mark.parametrize("name", ["RunInstancesRequest", "IpPermissionList"])
def test_the_quick_reading_of_ec2s_model_is_botocores_own(name):
    model = botocore.session.get_session().get_service_model("ec2")
    assert fields_of(ec2_api.shape_of(name)) == members_of(model.shape_for(name))


@pytest.mark.parametrize(("most", "severity"), [(0, "warning"), (1, "error")])
def test_a_refused_launch_is_an_error_only_if_it_can_be_tried(most, severity):
    changes = {"workers.w.max": most, "workers.w.node_config.Colour": "red"}
    stack = {"config": {"ray:environment": settings(changes)}}
    (line,) = (each for each in piped("check", stack).out.splitlines() if "[node-config]" in each)
    assert f": {severity}: " in line
