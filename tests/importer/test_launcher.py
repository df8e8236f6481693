from importlib.metadata import distribution

import pytest
import yaml

from pulumi_ray.core.data import without_nulls
from tests.support import changed, documents, imported, piped

LAUNCHER = yaml.safe_load("""
cluster_name: Train_1
max_workers: 10
provider:
  type: aws
  region: eu-west-1
  use_internal_ips: true
  cache_stopped_nodes: false
  security_group:
    IpPermissions:
      - {IpProtocol: tcp, FromPort: 8280, ToPort: 8280, IpRanges: [{CidrIp: 10.8.0.0/16}]}
auth: {ssh_user: ec2-user}
head_node_type: control
available_node_types:
  control:
    resources: {CPU: 0}
    node_config: &launch
      InstanceType: m6i.large
      ImageId: ami-01
      SubnetIds: [subnet-01, subnet-02]
      SecurityGroupIds: [sg-01]
      IamInstanceProfile: {Arn: "arn:aws:iam::123456789012:instance-profile/ray/head"}
      TagSpecifications: [{ResourceType: instance, Tags: [{Key: team, Value: ml}]}]
  gpu:
    min_workers: 1
    max_workers: 4
    resources: {fast: 1}
    node_config:
      <<: *launch
      InstanceType: g5.xlarge
      IamInstanceProfile: {Name: workers}
      InstanceMarketOptions: {MarketType: spot, SpotOptions: {MaxPrice: "1.5"}}
      BlockDeviceMappings: [{DeviceName: /dev/sda1, Ebs: {VolumeSize: 300}}]
setup_commands:
  - pip install -U "ray[default]==2.55.1"
  - echo "$HOME" `id` > 'a b'
head_start_ray_commands:
  - ray stop
  - >-
    ulimit -n 65536; A='x y' ray start --head --port=7000 --dashboard-port 8280
    --autoscaling-config=~/ray_bootstrap_config.yaml --disable-usage-stats
worker_start_ray_commands:
  - ray start --address=$RAY_HEAD_IP:7000 --labels=pool=a --resources='{"b":2}'
""")
HEAD, GPU = (f"available_node_types.{name}" for name in ("control", "gpu"))
START = "ray start --address=$RAY_HEAD_IP:7000"


def test_everything_becomes_a_field_or_an_override():
    result = imported(LAUNCHER)
    assert result.status == 0
    assert yaml.safe_load(result.out)["config"]["aws:region"] == "eu-west-1"
    cluster = {
        "ssh_user": "ec2-user",
        "iam": {"head_profile": "head", "worker_profile": "workers"},
        "image": "ami-01",
        "setup_commands": ["""echo "$HOME" `id` > 'a b'"""],
        "security_group_ids": ["sg-01"],
        "head": {
            "instance_type": "m6i.large",
            "env": {"A": "x y"},
            "start_params": {"disable-usage-stats": True, "num-cpus": 0},
        },
        "workers": {
            "gpu": {
                "instance_type": "g5.xlarge",
                "min": 1,
                "max": 4,
                "spot": True,
                "disk_gib": 300,
                "resources": {"b": 2, "fast": 1},
                "labels": {"pool": "a"},
                "node_config": {"InstanceMarketOptions": {"SpotOptions": {"MaxPrice": "1.5"}}},
            }
        },
        "cluster_config": {"max_workers": 10},
    }
    assert result.settings == {
        "ray_version": "2.55.1",
        "auth": "none",
        "ports": {"gcs": 7000, "dashboard": 8280},
        "tags": {"team": "ml"},
        "allow": {"dashboard": ["10.8.0.0/16"]},
        "network": {"existing": {"subnet_ids": ["subnet-01", "subnet-02"]}},
        "ec2": {"clusters": {"train-1": cluster}},
    }
    assert " dropped: " not in result.err


@pytest.mark.parametrize(
    ("path", "value", "said"),
    [
        (
            "provider.aws_credentials",
            {"aws_secret_access_key": "hunter2"},
            "dropped: provider.aws_",
        ),
        ("auth.ssh_proxy_command", "ssh hunter2", "dropped: auth.ssh_proxy_command"),
        ("docker", {"image": "rayproject/ray:2.55.1", "container_name": "r"}, "dropped: docker"),
        (f"{GPU}.idle_timeout_s", 5, f"dropped: {GPU}.idle_timeout_s"),
        (f"{HEAD}.node_config.Monitoring", {"Enabled": True}, f"dropped: {HEAD}.node_config.Mon"),
        ("initialization_commands", ["true"], "changed: initialization_commands[0]"),
        ("setup_commands", ["pip install ray[tune]==2.9.0 a"], "now installs Ray 2.51.1"),
        ("worker_start_ray_commands", ["cd /a && ray start --address=$RAY_HEAD_IP:7000"], "`cd "),
        (
            "worker_start_ray_commands",
            ["ray start --node-name=$(id)"],
            "--node-name: The shell expands",
        ),
        ("worker_start_ray_commands", [f"{START} --num-gpus=1", START], "[0]: A node has one"),
        ("worker_start_ray_commands", [f"{START} --num-gpus=1 || {START}"], "A node has one"),
        ("worker_start_ray_commands", [f"ulimit -n 999999; {START}"], "`ulimit -n 65536`"),
        ("worker_start_ray_commands", [f"[ -f /a ] && {START}"], "`[ ...`"),
        ("worker_start_ray_commands", [f"B=hunter2; {START}"], "B was not exported"),
        ("worker_start_ray_commands", [f"{START}; export B=hunter2"], "B was not exported"),
        ("head_start_ray_commands", ["ray start --head --port=7000 --no-monitor"], "always runs"),
        ("head_start_ray_commands", ["ray start --head --port=7000"], "beyond localhost"),
        ("setup_commands", ["conda activate a && pip install b"], "will not see the packages"),
        ("provider.cache_stopped_nodes", None, "no longer stopped"),
        (f"{GPU}.node_config.ImageId", "latest_dlami", "gpu.node_config: image is our default"),
        (f"{GPU}.node_config.BlockDeviceMappings", None, "gpu.node_config: disk_gib is 128"),
    ],
)
def test_nothing_is_lost_silently(path, value, said):
    result = imported(changed(LAUNCHER, {path: value}))
    assert result.status == 0, result.err
    assert said in result.err
    assert "hunter2" not in result.out + result.err
    assert documents(result.settings)


@pytest.mark.parametrize(
    ("path", "value", "said"),
    [
        ("provider.region", "eu-west-1a", "is not a region"),
        (f"{GPU}.min_workers", 5, "[worker-limits]"),
        (f"{GPU}.min_workers", "many", "gpu.min_workers"),
        (f"{GPU}.min_worker", "1", "gpu.min_worker"),
        (f"{GPU}.resources.half", 0.5, "resources.half"),
        (f"{HEAD}.node_config.InstanceType", None, "has no InstanceType"),
        (f"{HEAD}.node_config.SubnetIDs", ["subnet-03"], "SubnetIDs"),
        ("cluster_name", {"a": "b"}, "cluster_name"),
        ("auth.ssh_usr", "admin", "auth.ssh_usr"),
        ("setup_command", ["a"], "setup_command"),
        ("setup_commands", [{"echo a": "b"}], "setup_commands[0]"),
        ("max_workers", "10", "max_workers"),
        ("setup_commands", "a", "setup_commands"),
        ("head_node", {"InstanceType": "m5.large"}, "head_node"),
        (f"{GPU}.node_config.InstanceType", None, "has no InstanceType"),
        (
            "provider.security_group.IpPermissions",
            [{"IpProtocol": "-1", "IpRanges": [{"CidrIp": "0.0.0.0/0"}]}],
            "allow_public",
        ),
    ],
)
def test_a_fault_that_stays_is_an_error_and_the_stack_file_is_still_printed(path, value, said):
    result = imported(changed(LAUNCHER, {path: value}))
    assert result.status == 1
    assert any(
        said in each and ": error: " in each for each in result.err.replace("\n  ", " ").split("\n")
    )
    assert result.settings["ec2"]
    assert piped("check", result.out).status == 1


def test_the_cloudwatch_agent_becomes_logs_and_a_dashboard_does_not():
    dashboard = {"provider.cloudwatch.dashboard": {"name": "ray", "config": "board.json"}}
    result = imported(changed(LAUNCHER, dashboard))
    assert "logs" not in result.settings["ec2"]["clusters"]["train-1"]
    assert "dropped: provider.cloudwatch.dashboard: Declare dashboards" in result.err

    result = imported(changed(LAUNCHER, {"provider.cloudwatch.agent.config": "agent.json"}))
    assert result.settings["ec2"]["clusters"]["train-1"]["logs"] == {"retention_days": 30}
    assert (result.status, " dropped: " in result.err) == (0, False)
    assert "changed: provider.cloudwatch.agent: This is now logs" in result.err


def test_rays_default_role_is_answered_with_what_to_write():
    result = imported(
        without_nulls(changed(LAUNCHER, {f"{HEAD}.node_config.IamInstanceProfile": None}))
    )
    assert "iam: {s3_read: [s3://BUCKET/FOLDER], s3_write: [s3://BUCKET]}" in result.err
    assert "s3_read" not in imported(LAUNCHER).err


def test_security_groups_cannot_move_to_a_new_vpc():
    launches = {f"{node}.node_config.SubnetIds": None for node in (HEAD, GPU)}
    result = imported(without_nulls(changed(LAUNCHER, launches)))
    assert result.status == 1
    assert "error: provider: The security groups belong to a VPC" in result.err


@pytest.mark.parametrize(
    ("given", "kept"),
    [
        ('pip install "ray[tune]>=2.9, <2.20" a', ['pip install "ray[tune]==2.55.1" a']),
        ("pip install 'ray[tune] == 2.9.0'", ["pip install 'ray[tune]==2.55.1'"]),
        ('pip install "ray @ git+https://a.test/b" c', ['pip install "ray==2.55.1" c']),
        ('pip install "ray[default]"==1.3.0 a', ['pip install "ray[default]==2.55.1" a']),
        ("pip install ray<2.9 a", ["pip install ray==2.55.1 a"]),
        ("pip install ray raydp x-ray > log", ["pip install ray==2.55.1 raydp x-ray > log"]),
        ("pip uninstall -y ray || true", []),
        ("pip3 uninstall ray a -y; b", ["pip3 uninstall a -y; b"]),
        ("python -m pip uninstall -y ray && b", ["b"]),
        ("pip uninstall -y raydp", ["pip uninstall -y raydp"]),
    ],
)
def test_setup_leaves_ray_as_it_was_installed(given, kept):
    result = imported(changed(LAUNCHER, {"setup_commands": [given, "pip install ray==2.55.1"]}))
    assert result.settings["ec2"]["clusters"]["train-1"].get("setup_commands", []) == kept
    assert ("changed: setup_commands[0]" in result.err) == (kept != [given])


def test_the_tags_of_volumes_stay():
    tags = [
        {"ResourceType": kind, "Tags": [{"Key": "team", "Value": team}]}
        for kind, team in (("instance", "ml"), ("volume", "storage"))
    ]
    result = imported(changed(LAUNCHER, {f"{GPU}.node_config.TagSpecifications": tags}))
    gpu = result.settings["ec2"]["clusters"]["train-1"]["workers"]["gpu"]
    assert gpu["node_config"]["TagSpecifications"] == tags


def test_a_file_without_nodes_gets_those_of_rays_defaults():
    def nodes(file):
        (cluster,) = imported(file).settings["ec2"]["clusters"].values()
        return [cluster["head"], *cluster["workers"].values()]

    text = distribution("ray").locate_file("ray/autoscaler/aws/defaults.yaml").read_text()
    minimal = {"cluster_name": "a", "provider": {"type": "aws", "region": "eu-west-1"}}
    types = {key: yaml.safe_load(text)[key] for key in ("available_node_types", "head_node_type")}
    assert nodes(minimal) == nodes(minimal | types)


def test_a_file_from_before_node_types_is_an_error():
    old = {key: LAUNCHER[key] for key in ("cluster_name", "provider", "max_workers")}
    result = imported(old | {"head_node": {"InstanceType": "m5.xlarge"}})
    assert result.status == 1
    assert "Ray no longer reads head_node" in result.err


def test_the_python_version_comes_from_the_tag_of_any_image():
    docker = {"image": "example/own:1.4-py311", "container_name": "r"}
    assert imported(LAUNCHER | {"docker": docker}).settings["python_version"] == "3.11"


@pytest.mark.parametrize(
    "documents",
    [[changed(LAUNCHER, {"provider.type": "gcp"})], [LAUNCHER, LAUNCHER], [{"a": 1}], [""]],
)
def test_unusable_input(documents):
    result = imported(*documents)
    assert (result.status, result.out) == (2, "")
    assert ": error: " in result.err
