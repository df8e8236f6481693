"""Each project in examples/, from its first preview to its destruction."""

import base64
import json
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml

from sandbox import Sandbox
from tests.e2e.steps import assert_before, shows, types
from tests.support import ROOT, complete_in, container

pytestmark = pytest.mark.slow

EXAMPLES = ROOT / "examples"
VPN = "10.8.0.0/16"
IMAGE = "registry.example.com/ranker:1.4.0"
SECRET = "correct-horse-battery"


def example(sandbox, name, settings, beside=None):
    config = {key if ":" in key else f"{name}:{key}": value for key, value in settings.items()}
    return sandbox.stack("dev", config, EXAMPLES / name, beside)


def previews_clean_and_goes_down(stack):
    assert stack.changes() == []
    stack.destroy()
    assert stack.state() == []


@pytest.fixture(scope="module", autouse=True)
def on_aws(request, sandbox):
    """These two mostly wait for the AWS provider's polls, so they run beside the other tests."""

    def apart():
        with Sandbox() as own:  # since it installs what the platform does
            gpu_job(own)

    runs = {"test_existing_vpc": lambda: existing_vpc(sandbox), "test_gpu_job": apart}
    chosen = {item.name for item in request.session.items if item.module is request.module}
    with ThreadPoolExecutor() as pool:
        yield {name: pool.submit(run) for name, run in runs.items() if name in chosen}


def existing_vpc(sandbox):
    existing = complete_in(sandbox)["network"]["existing"]
    subnets, ec2 = existing["subnet_ids"], sandbox.aws("ec2")
    settings = {"aws:region": "eu-west-1", "subnet_ids": subnets, "vpn_cidr": VPN}
    stack = example(sandbox, "existing-vpc", settings)
    planned = types(stack.changes())
    assert "aws:ec2/instance:Instance" in planned
    assert "aws:ec2/vpc:Vpc" not in planned
    stack.up()
    outputs = stack.outputs()

    def head():
        response = ec2.describe_instances(InstanceIds=[outputs["head_instance_id"]])
        return response["Reservations"][0]["Instances"][0]

    assert head()["SubnetId"] == subnets[0]
    assert outputs["client_address"] == f"ray://{head()['PrivateIpAddress']}:10001"
    # The example names no VPC, so this one was looked up.
    groups = ec2.describe_security_groups(Filters=[{"Name": "tag:team", "Values": ["analytics"]}])
    assert [group["VpcId"] for group in groups["SecurityGroups"]] == [existing["vpc_id"]] * 2
    assert {
        (rule["FromPort"], source["CidrIp"])
        for group in groups["SecurityGroups"]
        for rule in group["IpPermissions"]
        for source in rule["IpRanges"]
    } == {(8265, VPN), (10001, VPN)}

    previews_clean_and_goes_down(stack)
    assert head()["State"]["Name"] == "terminated"
    assert len(ec2.describe_subnets(SubnetIds=subnets)["Subnets"]) == 2


def gpu_job(sandbox):
    settings = {
        "aws:region": "eu-west-1",
        "pulumi:disable-default-providers": ["kubernetes"],  # only the kubeconfig may lead there
        "my_cidr": "203.0.113.7/32",
        "bucket": "s3://example-data",
        "code_url": "https://example.com/train.zip",
    }
    stack = example(sandbox, "gpu-job", settings)
    planned = types(stack.changes())
    assert "kubernetes:ray.io/v1:RayJob" in planned
    assert "kubernetes:helm.sh/v4:Chart" not in planned
    stack.up()

    job = sandbox.kubernetes.get("ray.io/v1", "RayJob", "finetune", "default")
    assert job["metadata"]["labels"]["volcano.sh/queue-name"] == "training"
    (workers,) = job["spec"]["rayClusterSpec"]["workerGroupSpecs"]
    assert workers["minReplicas"] == 2
    assert int(container(workers)["resources"]["limits"]["nvidia.com/gpu"]) == 1
    queue = sandbox.kubernetes.get("scheduling.volcano.sh/v1beta1", "Queue", "training")
    assert queue["spec"]["capability"] == {"nvidia.com/gpu": "2"}
    assert workers["template"]["spec"]["serviceAccountName"] == "finetune-iam"
    assert (
        "scheduling.volcano.sh/queue-allocation-gate"
        in workers["template"]["metadata"]["annotations"]
    )

    previews_clean_and_goes_down(stack)
    assert sandbox.kubernetes.list("ray.io/v1", "RayJob") == []
    assert sandbox.aws("eks").list_clusters()["clusters"] == []

    # The charts were declared late, and what needs them waited all the same.
    for earlier, later in [
        ("NodePool::training-heads", "volcano-values"),
        ("volcano-values", "kuberay-operator-values"),
        ("volcano-values", "v1beta1:Queue::"),
        ("kuberay-operator-values", "v1:RayJob::"),
    ]:
        assert_before(sandbox.journal(), "create", earlier, later)
    assert_before(sandbox.journal(), "delete", "v1:RayJob::", "NodePool::training-heads")


@pytest.fixture(scope="module")
def platform(sandbox):
    stack = example(sandbox, "platform", {"vpn_cidr": VPN})
    assert types(stack.changes()).count("kubernetes:helm.sh/v4:Chart") == 2
    stack.up()
    return stack


class TestOnThePlatform:
    def test_platform(self, sandbox, platform):
        queues = sandbox.kubernetes.list("scheduling.volcano.sh/v1beta1", "Queue")
        assert {
            queue["metadata"]["name"]: queue["spec"]["deserved"]["nvidia.com/gpu"]
            for queue in queues
            if queue["spec"].get("parent") == "ml"
        } == {"vision": "6", "search": "2"}
        assert platform.outputs()["search"] == {"queue": "search", "namespace": "search"}

    def test_team(self, sandbox, platform):
        stack = example(sandbox, "team", {"platform_stack": "organization/platform/dev"}, platform)
        planned = types(stack.changes())
        assert "kubernetes:ray.io/v1:RayCluster" in planned
        assert "kubernetes:helm.sh/v4:Chart" not in planned
        stack.up()

        cluster = sandbox.kubernetes.get("ray.io/v1", "RayCluster", "notebooks", "vision")
        assert cluster["metadata"]["labels"]["volcano.sh/queue-name"] == "vision"
        assert stack.outputs()["client_address"] == "ray://notebooks-head-svc.vision.svc:10001"
        policy = sandbox.kubernetes.get(
            "networking.k8s.io/v1", "NetworkPolicy", "notebooks-head", "vision"
        )
        from_vpn = {
            "from": [{"ipBlock": {"cidr": VPN}}],
            "ports": [{"port": 8265, "protocol": "TCP"}],
        }
        assert from_vpn in policy["spec"]["ingress"]

        previews_clean_and_goes_down(stack)
        assert sandbox.kubernetes.list("ray.io/v1", "RayCluster") == []

    def test_serve(self, sandbox, platform):
        build = sandbox.stack("build", {}, f"import pulumi\npulumi.export('image', {IMAGE!r})\n")
        build.up()
        settings = {"build_stack": "organization/ray/build", "clients_cidr": VPN}
        stack = example(sandbox, "serve", settings, build)
        stack.run("config", "set", "--secret", "api_key", SECRET)
        preview = stack.preview("--json")
        assert "kubernetes:ray.io/v1:RayService" in types(json.loads(preview)["steps"])
        assert not shows(SECRET, preview + stack.up() + json.dumps(stack.state()))

        spec = sandbox.kubernetes.get("ray.io/v1", "RayService", "ranker", "ranker")["spec"]
        assert yaml.safe_load(spec["serveConfigV2"])["http_options"]["port"] == 9000
        head, (workers,) = map(spec["rayClusterConfig"].get, ("headGroupSpec", "workerGroupSpecs"))
        assert head["rayStartParams"]["port"] == "6380"
        for group in (head, workers):
            assert group["template"]["spec"]["hostNetwork"]
            assert container(group)["image"] == IMAGE
            (variable,) = (entry for entry in container(group)["env"] if entry["name"] == "API_KEY")
            source = variable["valueFrom"]["secretKeyRef"]
            secret = sandbox.kubernetes.get("v1", "Secret", source["name"], "ranker")
            assert base64.b64decode(secret["data"][source["key"]]).decode() == SECRET
        balancer = sandbox.kubernetes.get("v1", "Service", "ranker-serve-svc", "ranker")
        assert balancer["spec"]["loadBalancerSourceRanges"] == [VPN]
        assert stack.outputs()["serve_url"] == "http://ranker-serve-svc.ranker.invalid:9000"

        previews_clean_and_goes_down(stack)
        assert sandbox.kubernetes.list("ray.io/v1", "RayService") == []
        stack.destroy()

    @pytest.mark.step
    def test_the_platform_previews_clean_and_goes_down(self, sandbox, platform):
        previews_clean_and_goes_down(platform)
        assert sandbox.kubernetes.get(
            "scheduling.volcano.sh/v1beta1", "Queue", "ml"
        )  # others may use it


def test_the_examples_are_typed_and_mistakes_are_type_errors(tmp_path):
    for project in EXAMPLES.rglob("Pulumi.yaml"):
        for file in project.parent.glob("*.py"):  # mypy takes only one __main__ at a time
            name = project.parent.name.replace("-", "_") if file.stem == "__main__" else file.stem
            shutil.copy(file, tmp_path / f"{'example_' * (name != file.stem)}{name}.py")
    team = (tmp_path / "example_team.py").read_text()
    mistakes = {
        "argument": ("workers=", "wrokers=", 'Unexpected keyword argument "wrokers"'),
        "key": ('"gpu": 1', '"gpus": 1', 'Extra key "gpus"'),
        "value": ('"max": 4', '"max": ours["max"]', 'TypedDict item "max" has type "int"'),
        "output": ("cluster.client_address", "cluster.client", 'has no attribute "client"'),
    }
    for name, (right, wrong, _) in mistakes.items():
        (tmp_path / f"wrong_{name}.py").write_text(team.replace(right, wrong))

    # From the root, to share the cache of `make lint`: pulumi_aws takes over a minute to read.
    command = [sys.executable, "-m", "mypy", "--strict", tmp_path]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    lines = (line.rpartition(f"{tmp_path.name}/")[2] for line in result.stdout.splitlines())
    errors = [line for line in lines if ": error: " in line]
    assert [line for line in errors if not line.startswith("wrong_")] == []
    for name, (_, _, words) in mistakes.items():
        assert any(line.startswith(f"wrong_{name}") and words in line for line in errors), result


def test_existing_vpc(on_aws):
    on_aws["test_existing_vpc"].result()


def test_gpu_job(on_aws):
    on_aws["test_gpu_job"].result()
