import hashlib
import ipaddress
import itertools
import os
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pulumi_ray.ec2.cluster.cluster_yaml import cluster_config
from pulumi_ray.ec2.cluster.settings import Ec2ClusterSpec
from pulumi_ray.ec2.network.layout import zone_cidrs
from pulumi_ray.ec2.network.settings import MAX_ZONES
from pulumi_ray.settings.parse import parse
from tests.support import EXAMPLE, KNOWN, changed, documents, example, render, written_files

TRAIN = "ec2.clusters.train"
GPU = {"instance_type": "p4d.24xlarge", "max": 2, "efa": True, "spot": True, "labels": {"a": "b"}}


def launcher(changes=(), deployed=KNOWN):
    return documents(example(changes), deployed)["ec2/train/cluster.yaml"]


@pytest.mark.parametrize("deployed", [KNOWN, None])
@pytest.mark.parametrize("changes", [{}, {f"{TRAIN}.workers.gpu": GPU}, {f"{TRAIN}.workers": None}])
def test_ray_accepts_the_cluster_yaml_and_adds_nothing_of_its_own(changes, deployed):
    from ray.autoscaler._private.util import prepare_config, validate_config

    config = launcher(changes, deployed)
    validate_config(config)
    prepared = prepare_config(launcher(changes, deployed))
    validate_config(prepared)
    for key in config.keys() - {"available_node_types"}:
        assert prepared[key] == config[key]
    assert (
        not {"initial_workers", "autoscaling_mode", "target_utilization_fraction"} & config.keys()
    )


@pytest.fixture(scope="module")
def fingerprint():
    def of(changes=()):
        group = {"instance_type": "c6i.large", "max": 2, "pip": ["torch==2.8.0"]}
        cluster = changed({"ray_version": "2.61.0", "workers": {"cpu": group}}, dict(changes))
        config = cluster_config(parse(Ec2ClusterSpec, cluster)[0], KNOWN)
        return config["metadata"]["worker_settings"]["cpu"]

    return of


def test_no_release_changes_the_fingerprint_of_a_workers_settings(fingerprint):
    assert fingerprint() == "aabed6cfe135dd89"


@pytest.mark.parametrize(
    ("changes", "replaces"),
    [
        ({"workers.cpu.pip": ["torch==2.9.1"]}, True),
        ({"workers.cpu.env.A": "b"}, True),
        ({"workers.cpu.image": "ami-0123456789abcdef0"}, True),
        ({"workers.cpu.container.image": "rayproject/ray:2.61.0-py312"}, True),
        ({"workers.cpu.secret_env.A.ssm": "/a"}, True),
        ({"workers.cpu.node_config.EbsOptimized": True}, True),
        ({"disk_gib": 200, "head.disk_gib": 128}, True),
        ({"logs": {}}, True),
        ({"workers.cpu.disk_gib": 128, "workers.cpu.min": 1, "workers.cpu.max": 9}, False),
        ({"workers.cpu.fallback.instance_types": ["c5.large"], "tags.team": "ml"}, False),
        ({"setup_timeout_minutes": 90, "workers.other.instance_type": "c6i.large"}, False),
    ],
    ids=str,
)
def test_which_edits_replace_idle_workers(fingerprint, changes, replaces):
    assert (fingerprint(changes) != fingerprint()) is replaces


@pytest.mark.parametrize(
    "iam", [{"s3_read": ["s3://data"]}, {"policy_arns": ["arn:aws:iam::aws:policy/ReadOnlyAccess"]}]
)
def test_a_new_right_ends_a_back_off_and_replaces_no_node(iam):
    cluster = {"ray_version": "2.61.0", "workers": {"cpu": {"instance_type": "c6i.large"}}}
    old, new = (
        cluster_config(parse(Ec2ClusterSpec, settings)[0], KNOWN)
        for settings in (cluster, cluster | {"iam": iam})
    )
    assert old != new  # so the head restarts the autoscaler, and `pulumi up` waits for that
    for key in ("boot_settings", "worker_settings"):
        assert old["metadata"][key] == new["metadata"][key]


def test_resources_come_from_the_instance_type():
    changes = {
        f"{TRAIN}.workers.gpu": GPU | {"resources": {"fabric": 1}},
        f"{TRAIN}.head.start_params.num-cpus": 0,
    }
    types = launcher(changes)["available_node_types"]
    assert types["head"]["resources"]["CPU"] == 0
    assert types["gpu"]["resources"] == {
        "CPU": 96,
        "memory": 865865406873,
        "GPU": 8,
        "accelerator_type:A100": 1,
        "fabric": 1,
    }


def test_efa_workers_share_one_zone_and_a_placement_group():
    types = launcher({f"{TRAIN}.workers.gpu": GPU})["available_node_types"]
    efa = types["gpu"]["node_config"]
    assert types["cpu"]["node_config"]["SubnetIds"] == ["subnet-1", "subnet-2"]
    assert (efa["SubnetIds"], efa["Placement"]) == (["subnet-1"], {"GroupName": "near"})
    assert [each["NetworkCardIndex"] for each in efa["NetworkInterfaces"]] == [0, 1, 2, 3]
    assert all(each["Groups"] == ["sg-1", "sg-2"] for each in efa["NetworkInterfaces"])


def test_ec2_accepts_the_shape_of_every_launch():
    import botocore.session
    from botocore.validate import validate_parameters

    model = botocore.session.get_session().get_service_model("ec2").operation_model("RunInstances")
    types = launcher({f"{TRAIN}.workers.gpu": GPU, "tags.team": "ml"})["available_node_types"]
    for name in ("cpu", "gpu"):
        launch = types[name]["node_config"] | {"MinCount": 1, "MaxCount": 1}
        assert launch.pop("SubnetIds")  # Ray's own key
        validate_parameters(launch, model.input_shape)


def test_each_group_starts_with_its_own_flags():
    commands = launcher({f"{TRAIN}.workers.gpu": GPU | {"ports": {"metrics": 9090}}})[
        "worker_start_ray_commands"
    ]

    def started(group):
        script = 'ray() { echo "$@"; }\n' + "\n".join(commands[1:])
        env = {"RAY_NODE_TYPE_NAME": group, "RAY_HEAD_IP": "10.0.0.4", "HOME": "/nonexistent"}
        result = subprocess.run(["bash", "-c", script], env=env, capture_output=True, text=True)
        (line,) = result.stdout.splitlines()
        return set(line.split())

    assert {"--address=10.0.0.4:61379", "--metrics-export-port=61080"} <= started("cpu")
    assert {"--address=10.0.0.4:61379", "--metrics-export-port=9090"} <= started("gpu")


@pytest.mark.parametrize(
    ("path", "value", "replaces"),
    [
        (f"{TRAIN}.workers.cpu.max", 20, False),
        (f"{TRAIN}.workers.gpu", GPU, False),
        (f"{TRAIN}.workers.cpu.setup_commands", ["true"], False),
        (f"{TRAIN}.security_group_ids", ["sg-9"], False),
        ("probes.period_seconds", 3, False),
        ("allow.client", ["10.0.0.0/8"], False),
        ("tags.team", "ml", False),
        ("ports.gcs", 7000, True),
        ("ports.dashboard_metrics", 7000, True),
        ("ray_version", "2.60.1", True),
        ("python_version", "3.11", True),
        ("auth", "none", True),
        (f"{TRAIN}.head.instance_type", "c6i.2xlarge", True),
        (f"{TRAIN}.setup_commands", ["true"], True),
    ],
)
def test_only_boot_settings_replace_the_head(path, value, replaces):
    before, after = (launcher(each)["metadata"]["boot_settings"] for each in ({}, {path: value}))
    assert (before != after) == replaces


def test_a_large_cluster_yaml_travels_by_pointer_and_checksum():
    files = render(example({"env.BIG": "x" * 30_000}), KNOWN)
    user_data, text = files["ec2/train/user-data"], files["ec2/train/cluster.yaml"]
    assert len(user_data.encode()) <= 16384
    assert "/etc/ray/cluster.yaml" not in written_files(user_data)
    assert (
        hashlib.sha256(text.encode()).hexdigest() in written_files(user_data)["/etc/ray/boot.env"]
    )


@pytest.mark.slow
def test_output_is_the_same_in_any_process(tmp_path):
    def rendered(seed, **env):
        out = tmp_path / seed
        command = [sys.executable, "-m", "pulumi_ray.cli", "render", EXAMPLE, "--out", out]
        subprocess.run(command, env=os.environ | {"PYTHONHASHSEED": seed, **env}, check=True)
        return {
            path.relative_to(out): path.read_bytes() for path in out.rglob("*") if path.is_file()
        }

    assert rendered("1") == rendered("2", LC_ALL="C", TZ="Asia/Tokyo", USER="other") != {}


@given(address=st.integers(0, 2**32 - 1), prefix=st.integers(16, 22))
def test_subnets_lie_in_the_vpc_and_never_overlap(address, prefix):
    vpc = ipaddress.IPv4Network((address, prefix), strict=False)
    subnets = [ipaddress.IPv4Network(c) for i in range(MAX_ZONES) for c in zone_cidrs(str(vpc), i)]
    assert all(subnet.subnet_of(vpc) and subnet.prefixlen <= 28 for subnet in subnets)
    assert not any(a.overlaps(b) for a, b in itertools.combinations(subnets, 2))


def test_subnets_stay_where_they_are():
    assert zone_cidrs("10.40.0.0/16", 0) == ("10.40.0.0/19", "10.40.224.0/22")
    assert zone_cidrs("10.40.0.0/16", 2) == ("10.40.64.0/19", "10.40.232.0/22")


def test_the_order_of_settings_changes_nothing():
    def rendered(order):
        volumes = {key: {"mount_path": f"/{key}", "source": {"emptyDir": {}}} for key in order}
        flags = dict(zip(order, "12"[:: 1 if order == "ab" else -1], strict=True))
        changes = {"env": flags, "tags": flags, "kubernetes.clusters.shared.volumes": volumes}
        return documents(example(changes))

    assert rendered("ab") == rendered("ba")
