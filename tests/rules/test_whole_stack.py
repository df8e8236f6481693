"""Whatever one part of a stack names or needs, another part supplies."""

import subprocess
import sys

import pytest

import pulumi_ray
from pulumi_ray.core.problems import dotted
from pulumi_ray.environment.settings import EnvironmentSpec
from pulumi_ray.environment.validate import environment_problems
from pulumi_ray.settings.files import paths_relative_to
from pulumi_ray.settings.load import load
from pulumi_ray.upstream import ray_variables
from tests.eks.support import NEW
from tests.mocks import declare
from tests.rules.command import check
from tests.support import DATA, ROOT

APP = str(ROOT / "stacks/app")  # it has train.py
SCRIPT = f"{APP}/train.py"


def findings(**settings):
    with paths_relative_to(ROOT):
        _, found = load(EnvironmentSpec, {"ray_version": "2.61.0"} | settings, environment_problems)
    return found


def on_ec2(**cluster):
    return {"ec2": {"clusters": {"a": cluster}}}


def on_eks(eks=(), network=(), **group):
    kubernetes = {"eks": NEW | dict(eks), "clusters": {"a": {"workers": {"w": group}}}}
    return {"kubernetes": kubernetes, "network": dict(network)}


def job(eks=None, **settings):
    jobs = {"a": {"entrypoint": "true"} | settings}
    return {"kubernetes": {"jobs": jobs} | ({"eks": eks} if eks else {})}


def service(import_path="train:app", eks=None, deployment=(), **settings):
    application = {"import_path": import_path, "deployments": [{"name": "D", **dict(deployment)}]}
    services = {"a": {"serve_config": {"applications": [application]}} | settings}
    return {"kubernetes": {"services": services} | ({"eks": eks} if eks else {})}


def in_queue(cpus, **sections):
    queues = {"q": {"capability": {"cpu": cpus}}}
    return {"kubernetes": {"queues": queues, **sections}}


def pool(**template):
    return {"node_pools": {"cpu": {"manifest": {"spec": {"template": template}}}}}


def requiring(*expressions):
    terms = [{"matchExpressions": [expression]} for expression in expressions]
    required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}
    return {"spec": {"affinity": {"nodeAffinity": required}}}


FOUR = {"queue": "q", "head": {"cpu": 4}, "autoscaling": False}
SERVING = FOUR | {"serve_config": {"applications": [{"import_path": "a:app"}]}}
TIER = {"key": "tier", "operator": "Exists"}
TAINTED = pool(spec={"taints": [{"key": "team", "value": "a", "effect": "NoSchedule"}]})
FAMILY, ZONE = "eks.amazonaws.com/instance-family", "topology.kubernetes.io/zone"
L4 = {"ray_actor_options": {"num_gpus": 1, "accelerator_type": "L4"}}
READS = {"s3_read": ["s3://data/train"]}
EFS = {"efs": "fs-0123456789abcdef0"}
ARM = {"w": {"instance_type": "c7g.large"}}
TWO_ON_ONE_GPU = {
    "eks": NEW | {"node_pools": {"gpu": {"limits": {"gpu": 1}}}},
    "clusters": {name: {"workers": {"w": {"gpu": 1}}} for name in "ab"},
}

ERRORS = [
    ("pip", "pip[0]", "two items", on_ec2(pip=["-r /opt/app/requirements.txt"])),
    ("pip", "pip[0]", "two items", on_ec2(pip=["--extra-index-url https://a.example", "torch"])),
    ("pip", "pip[1]", "no value", on_ec2(pip=["torch", "--index-url"])),
    ("pip", "pip[0]", "not a requirement", on_ec2(pip=["torch=2.1"])),
    ("pip", "head.pip[0]", "Ray 2.61.0", on_ec2(head={"pip": ["ray[data]==2.60.0"]})),
    ("pip", "head.pip[0]", "contradicts", on_ec2(pip=["a==1"], head={"pip": ["a==2"]})),
    ("pip", "head.pip[0]", "contradicts", on_ec2(pip=["a<2"], head={"pip": ["a>=2.0"]})),
    *(
        ("files-break-node", f"files.{place}", "Use a path", on_ec2(files={place: source}))
        for place, source in {
            "/home/ubuntu/.ssh/authorized_keys": SCRIPT,
            "/home/ubuntu/.bashrc": SCRIPT,
            "/home/ubuntu/.ray": APP,
            "/etc/ray/agent.py": SCRIPT,
        }.items()
    ),
    (
        "files-break-node",
        "files./home/ray/.ray/env",
        "own Ray",
        on_ec2(container={"image": "a.example/b:1"}, files={"/home/ray/.ray/env": SCRIPT}),
    ),
    (
        "files-break-node",
        "mount_path",
        "hide",
        on_ec2(volumes={"v": EFS | {"mount_path": "/home"}}),
    ),
    ("ami", "image", "both", on_ec2(image="ami-0123456789abcdef0", workers=ARM)),
    ("ray-variable", "RAY_max_io_workers", "whole", job(env={"RAY_max_io_workers": "many"})),
    ("redis-address", "redis.address", "HOST:PORT", job(redis={"address": "redis"})),
]
WARNINGS = [
    ("pip", "setup_commands[0]", "2.61.0", on_ec2(setup_commands=["pip install -U ray==2.60.0"])),
    ("memory-fits", "memory", "16Gi", on_ec2(start_params={"object-store-memory": 2**35})),
    ("ray-variable", "RAY_REDIS_ADDRESS", "HOST:PORT", on_ec2(env={"RAY_REDIS_ADDRESS": "redis"})),
    ("node-unmatched", "workers.w", "disk_gib", on_eks(ephemeral_storage="500Gi")),
    ("node-pool-full", "gpu.limits", "a and b need 2", {"kubernetes": TWO_ON_ONE_GPU}),
    ("pip", "pip[0]", "not among", on_ec2(files={"/opt/a": APP}, pip=["-r", "/opt/a/r.txt"])),
    ("image-exists", "image", "ray-ml", on_ec2(container={"image": "rayproject/ray-ml:2.61.0"})),
    ("image-architecture", "image", "arm64", on_eks(image="rayproject/ray:2.61.0-py312-aarch64")),
    ("s3-not-granted", "env.DATA", "read s3://data/a", on_ec2(env={"DATA": "s3://data/a"})),
    (
        "s3-not-granted",
        "setup_commands[0]",
        "write to s3://data/train/a",
        on_ec2(iam=READS, setup_commands=["aws s3 cp a s3://data/train/a"]),
    ),
    (
        "s3-not-granted",
        "runtime_env.working_dir",
        "s3://data/training.zip",
        job(NEW, iam=READS, runtime_env={"working_dir": "s3://data/training.zip"}),
    ),
    ("s3-not-granted", "entrypoint", "s3://data/a", job(NEW, entrypoint="run --in=s3://data/a")),
    ("node-unmatched", "node_selector", "no label tier", on_eks(node_selector={"tier": "a"})),
    ("node-unmatched", "workers.w", "no label tier", on_eks(pod_template=requiring(TIER))),
    ("node-unmatched", "workers.w", "taint team", on_eks(TAINTED)),
    ("node-unmatched", "node_selector", "family=g5", on_eks(node_selector={FAMILY: "g5"})),
    ("node-unmatched", "node_selector", "family=c7g", on_eks(node_selector={FAMILY: "c7g"})),
    (
        "node-unmatched",
        "node_selector",
        "family=g5",
        on_eks(gpu=1, node_selector={FAMILY: "g5"}, instance_types=["g6.xlarge"]),
    ),
    (
        "node-unmatched",
        "node_selector",
        "eu-west-1c",
        on_eks(network={"zones": ["eu-west-1a", "eu-west-1b"]}, node_selector={ZONE: "eu-west-1c"}),
    ),
    (
        "demand-unmet",
        "options",
        "cheapest",
        service(eks=NEW, deployment=L4, workers={"w": {"gpu": 1}}),
    ),
    ("queue-full", "clusters.b.queue", "a and b", in_queue(6, clusters={"a": FOUR, "b": FOUR})),
    (
        "queue-full",
        "jobs.b.queue",
        "this job would wait",
        in_queue(6, clusters={"a": FOUR}, jobs={"b": FOUR | {"entrypoint": "true"}}),
    ),
    ("queue-full", "services.a.queue", "upgraded", in_queue(6, services={"a": SERVING})),
    ("code-missing", "entrypoint", "train.py?", job(working_dir=APP, entrypoint="python trian.py")),
    ("code-missing", "import_path", "no module main", service("main:app", working_dir=APP)),
]
FINE = {
    "pip's arguments": on_ec2(
        pip=[
            *("--extra-index-url", "https://a.example", "--no-binary", ":all:", "--pre", "-U"),
            *("--index-url=https://b.example", "torch==2.9.1+cu128", "ray[data]", "ray>=2.50"),
        ]
    ),
    "a folder in the home": on_ec2(files={"/home/ubuntu": APP, "/etc/app.py": SCRIPT}),
    "scratch space": on_ec2(
        files={"/dev/shm/a": APP}, volumes={"v": EFS | {"mount_path": "/tmp/ray/spill"}}
    ),
    "ranges that overlap": on_ec2(pip=["a>=2", "a<=2", "b>1", "b<1.1", "c~=1.4", "c<1.5"]),
    "a granted address": on_ec2(
        iam=READS, env={"A": "s3://data/train/a"}, setup_commands=["ls s3://data/$A"]
    ),
    "a key of one's own": on_ec2(
        env={"A": "s3://data/a"}, secret_env={"AWS_ACCESS_KEY_ID": {"ssm": "/key"}}
    ),
    "an account of one's own": job(NEW, service_account="mine", entrypoint="run s3://data/a"),
    "a pool's label": on_eks(pool(metadata={"labels": {"tier": "a"}}), node_selector={"tier": "a"}),
    "a tolerated taint": on_eks(TAINTED, tolerations=[{"key": "team", "value": "a"}]),
    "one of two terms": on_eks(pod_template=requiring(TIER, TIER | {"operator": "DoesNotExist"})),
    "jobs that take turns": in_queue(6, jobs=dict.fromkeys("ab", FOUR | {"entrypoint": "true"})),
    "a suspended cluster": in_queue(6, clusters={"a": FOUR, "b": FOUR | {"suspended": True}}),
    "a script that is there": job(working_dir=APP, entrypoint="A=1 python -u ./train.py b.py"),
    "a module that is there": service(working_dir=APP),
}


@pytest.mark.parametrize(
    ("severity", "rule", "place", "words", "settings"),
    [*(("error", *row) for row in ERRORS), *(("warning", *row) for row in WARNINGS)],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_mistake_gets_one_finding_at_its_setting(severity, rule, place, words, settings):
    (found,) = findings(**settings)
    assert (found.severity, found.rule) == (severity, rule)
    assert dotted(found.path).endswith(place)
    assert words in f"{found.message} {found.fix}"


@pytest.mark.parametrize("name", FINE)
def test_a_near_miss_gets_none(name):
    assert findings(**FINE[name]) == []


@pytest.mark.parametrize(
    ("name", "rules"),
    [("pip-option-in-one-item", ["pip"] * 2), ("files-over-authorized-keys", ["files-break-node"])],
)
def test_check_refuses_what_would_break_a_new_head(name, rules):
    status, found = check(DATA / f"inputs/{name}.yaml")
    assert (status, [finding["rule"] for finding in found]) == (1, rules)


@pytest.mark.slow
def test_a_component_on_eks_is_held_against_its_cluster():
    def program():
        eks = pulumi_ray.EksCluster("ml", **NEW)
        head = {"node_selector": {"tier": "a"}, "env": {"DATA": "s3://data/a"}}
        pulumi_ray.RayCluster("a", ray_version="2.61.0", eks=eks, head=head)

    warnings = "".join(declare(program).warnings)
    assert (warnings.count("[node-unmatched]"), warnings.count("[s3-not-granted]")) == (1, 1)


# Prints the type that Ray's core wants for each variable, from the message with which it aborts.
PROBE = r"""
import os, re, resource, sys
import ray
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
for name in sys.argv[1:]:
    reader, writer = os.pipe()
    if not os.fork():
        os.dup2(writer, 1), os.dup2(writer, 2)
        os.environ[name] = "5x"
        ray._raylet.Config().initialize("")
        os._exit(0)
    os.close(writer)
    print(re.search(rb"Cannot parse.* to (\w+)", os.fdopen(reader, "rb").read())[1].decode())
    os.wait()
"""


@pytest.mark.slow
def test_ray_aborts_on_each_variable_that_gets_an_error():
    pytest.importorskip("ray")
    whole, fractions = ray_variables.WHOLE_NUMBERS, ray_variables.FRACTIONS
    command = [sys.executable, "-c", PROBE, *whole, *fractions]
    types = subprocess.run(command, capture_output=True, text=True, check=True, timeout=120).stdout
    assert ["int" in name for name in types.split()] == [
        name in whole for name in whole + fractions
    ]
