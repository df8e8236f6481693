"""Small builders that many tests share."""

import io
import re
import sys
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import hypothesis
import pytest
import yaml

from pulumi_ray.aws.machine import Machine
from pulumi_ray.cli import main
from pulumi_ray.core.data import merge
from pulumi_ray.core.placeholders import as_preview
from pulumi_ray.core.problems import dotted, errors
from pulumi_ray.core.yaml_writer import to_yaml
from pulumi_ray.ec2.cluster.deployed import Deployed, Image
from pulumi_ray.environment.render import rendered_files
from pulumi_ray.environment.settings import EnvironmentSpec
from pulumi_ray.environment.validate import environment_problems
from pulumi_ray.settings.load import load

ROOT = Path(__file__).parent.parent
DATA = ROOT / "tests" / "data"
EXAMPLE = DATA / "Pulumi.example.yaml"
COMPLETE = DATA / "Pulumi.complete.yaml"
PAGES = sorted([ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("examples/*.md")])


def snippets(language):
    """The manual's code blocks, by page and position."""
    blocks = re.compile(f"^```{language}\n(.*?)^```", re.MULTILINE | re.DOTALL)
    return {
        f"{page.relative_to(ROOT)}-{number}": text
        for page in PAGES
        for number, text in enumerate(blocks.findall(page.read_text()))
    }


def sampled(**strategies):
    """As Hypothesis's `given`, with 15 examples, and with the profile's own in a `slow` variant."""

    def decorate(check):
        slow = pytest.param(hypothesis.settings().max_examples, marks=pytest.mark.slow)

        @pytest.mark.parametrize("examples", [15, slow])
        def test(examples):
            hypothesis.settings(max_examples=examples)(hypothesis.given(**strategies)(check))()

        return test

    return decorate


def parse_yaml(text):
    """`yaml.safe_load`, but with libyaml where it is installed, which is ten times as fast."""
    return yaml.load(text.encode(), getattr(yaml, "CSafeLoader", yaml.SafeLoader))


def settings_of(stack_file):
    return parse_yaml(stack_file.read_text())["config"]["ray:environment"]


def changed(settings, changes):
    """`changes` maps dotted paths to values."""
    for path, value in changes.items():
        for step in reversed(path.split(".")):
            value = {step: value}
        settings = merge(settings, value)
    return settings


def example(changes=()):
    return changed(settings_of(EXAMPLE), dict(changes))


def config(settings, region="eu-west-1"):
    return {"aws:region": region, "ray:environment": settings}


def problems(settings, severity="error"):
    """Messages and fixes by dotted path."""
    texts = {}
    for problem in load(EnvironmentSpec, settings, environment_problems)[1]:
        if problem.severity == severity:
            path = dotted(problem.path)
            texts[path] = texts.get(path, "") + f"{problem.message} {problem.fix} "
    return texts


def spec_of(settings):
    spec, findings = load(EnvironmentSpec, settings, environment_problems)
    assert not errors(findings), "\n".join(map(str, findings))
    return spec


def render(settings, deployed=None):
    return as_preview(rendered_files(spec_of(settings), deployed or Deployed()))


def documents(settings, deployed=None):
    return {name: parse_yaml(text) for name, text in render(settings, deployed).items()}


def written_files(user_data):
    return {file["path"]: file["content"] for file in yaml.safe_load(user_data)["write_files"]}


def container(group):
    return group["template"]["spec"]["containers"][0]


def expanded(text, variables=()):
    """What Kubernetes makes of a variable's value or an argument."""
    known = dict(variables)
    return re.sub(
        r"\$\$|\$\(([^)]*)\)", lambda m: "$" if m[0] == "$$" else known.get(m[1], m[0]), text
    )


# What AWS would know about the example's cluster.
KNOWN = Deployed(
    machines={
        "m6i.xlarge": Machine("x86_64", 4, 16384),
        "c6i.2xlarge": Machine("x86_64", 8, 16384),
        "p4d.24xlarge": Machine("x86_64", 96, 1179648, 8, "A100", 4),
    },
    images={name: Image("ami-1") for name in ("head", "cpu", "gpu")},
    placement_groups={"gpu": "near"},
    subnet_ids=["subnet-1", "subnet-2"],
    cluster_name="ray-train-1a2b3c4",
    region="eu-west-1",
    head_address="10.40.0.4",
    worker_security_group="sg-1",
    efa_security_group="sg-2",
    worker_profile="ray-train-workers",
    agent="1a2b3c4d",
)

CUSTOM_PORTS = {
    "gcs": 61379,
    "dashboard": 61265,
    "client": 61001,
    "metrics": 61080,
    "agent": 61365,
    "agent_grpc": 61366,
    "runtime_env_agent": 61367,
    "node_manager": 61368,
    "object_manager": 61369,
    "autoscaler_metrics": 61217,
    "dashboard_metrics": 61227,
    "serve": 61800,
    "worker_range": {"first": 21000, "last": 21199},
}


def complete_in(sandbox):
    """The complete stack file's settings, with ids and a context that the sandbox has."""
    ec2 = sandbox.aws("ec2")
    vpc = ec2.create_vpc(CidrBlock="10.0.0.0/16")["Vpc"]["VpcId"]
    subnets = [
        ec2.create_subnet(
            VpcId=vpc, CidrBlock=f"10.0.{i}.0/24", AvailabilityZone=f"eu-west-1{zone}"
        )
        for i, zone in enumerate("ab")
    ]
    group = ec2.create_security_group(GroupName="vpn", Description="vpn", VpcId=vpc)
    prefixes = ec2.create_managed_prefix_list(
        PrefixListName=vpc, MaxEntries=1, AddressFamily="IPv4"
    )
    sources = ["10.8.0.0/16", group["GroupId"], prefixes["PrefixList"]["PrefixListId"]]
    existing = {"vpc_id": vpc, "subnet_ids": [subnet["Subnet"]["SubnetId"] for subnet in subnets]}
    return changed(
        settings_of(COMPLETE),
        {"network.existing": existing, "allow.dashboard": sources, "kubernetes.context": "sandbox"},
    )


class Result(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def settings(self):
        return yaml.safe_load(self.out)["config"]["ray:environment"]


def piped(command, *documents, flags=()):
    """Run a command on standard input. A document is text or data."""
    text = "---\n".join(doc if isinstance(doc, str) else to_yaml(doc) for doc in documents)
    stdin, out, err = io.TextIOWrapper(io.BytesIO(text.encode())), io.StringIO(), io.StringIO()
    with patch.object(sys, "stdin", stdin), redirect_stdout(out), redirect_stderr(err):
        status = main([command, "-", *flags])
    return Result(status, out.getvalue(), err.getvalue())


def imported(*documents):
    return piped("import", *documents)
