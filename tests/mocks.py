"""Runs a program against Pulumi's mocks, and returns what it declared. No CLI, no server."""

import asyncio
import contextvars
import hashlib
import json
import logging
import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any
from unittest.mock import patch

import pulumi
from google.protobuf import json_format
from pulumi.runtime import config as pulumi_config
from pulumi.runtime import resource, rpc, settings
from pulumi.runtime.mocks import MockMonitor
from pulumi.runtime.proto import source_pb2
from pulumi.runtime.stack import run_pulumi_func

from pulumi_ray.eks import api_reachability
from pulumi_ray.kubernetes.client import api, reads
from pulumi_ray.runtime import preflight, state
from tests import mock_eks
from tests.mock_account import Account
from tests.mock_cluster import Cluster

REGION = "eu-west-1"
ACCOUNT = "123456789012"
# The CPUs, MiB of memory, GPUs and EFA interfaces of each instance type that the mocks know.
MACHINES = {
    "c6i.large": (2, 4096, 0, 0),
    "c6i.xlarge": (4, 8192, 0, 0),
    "c6i.2xlarge": (8, 16384, 0, 0),
    "c6i.4xlarge": (16, 32768, 0, 0),
    "g5.xlarge": (4, 16384, 1, 0),
    "g5.4xlarge": (16, 65536, 1, 0),
    "g5.12xlarge": (48, 196608, 4, 1),
    "g6f.large": (2, 8192, 0, 0),
    "m6i.large": (2, 8192, 0, 0),
    "m6i.xlarge": (4, 16384, 0, 0),
    "m6i.2xlarge": (8, 32768, 0, 0),
    "m7g.large": (2, 8192, 0, 0),
    "p4d.24xlarge": (96, 1179648, 8, 4),
}
_PLACEHOLDER = re.compile(r"<[a-zA-Z][\w .\[\]-]*>")
_ID_PREFIXES = {"Vpc": "vpc", "Subnet": "subnet", "SecurityGroup": "sg", "Instance": "i"}


def aws_id(prefix, seed):
    return f"{prefix}-{hashlib.sha256(str(seed).encode()).hexdigest()[:17]}"


@dataclass
class Resource:
    urn: str
    type: str
    name: str
    inputs: dict[str, Any]
    options: dict[str, Any]  # the rest of the request, under the protocol's names

    @property
    def kind(self):
        return self.type.rpartition(":")[2]

    @property
    def provider(self):
        """Its name, or None for the default one."""
        urn = self.options.get("provider", "").rpartition("::")[0]
        return urn.split("::", 3)[3] if urn else None


@dataclass
class Catalogue:
    """What AWS offers the account. A zone is its last letter."""

    partition: str = "aws"
    offered: dict[str, str] = field(default_factory=dict)  # zones by instance type, if not all
    subnet_zones: dict[str, str] = field(default_factory=dict)  # by id, if not the first
    subnet_vpcs: dict[str, str] = field(default_factory=dict)  # by id, if not one of its own
    running: set[tuple[str, str]] = field(default_factory=set)  # node types, with their zones
    root_devices: dict[str, str] = field(default_factory=dict)  # by image
    arm_images: set[str] = field(default_factory=set)
    snapshot_gib: int = 8
    denied: tuple[str, ...] = ()  # functions
    kept: dict[str, dict] = field(default_factory=dict)  # by name, what `ignore_changes` has kept
    owners: set[str] = field(default_factory=set)  # whose images were searched
    attached: tuple[str, ...] = ("arn:aws:iam::aws:policy/ReadOnlyAccess",)  # to any existing role

    def image(self, wanted, owners):
        if pattern := wanted.get("name"):
            self.owners.update(owners)
            image = aws_id("ami", pattern)
            self.arm_images.update([image] * ("arm64" in pattern.lower()))
            return {"imageId": image}
        image = wanted["image-id"]
        root = self.root_devices.get(image, "/dev/sda1")
        snapshot = {"snapshot_id": "snap-1", "volume_size": str(self.snapshot_gib)}
        return {
            "architecture": "arm64" if image in self.arm_images else "x86_64",
            "rootDeviceName": root,
            "blockDeviceMappings": [{"deviceName": root, "ebs": snapshot}],
        }


@dataclass
class Declared:
    resources: list[Resource] = field(default_factory=list)
    lookups: list[tuple[str, str]] = field(default_factory=list)  # function, provider
    warnings: list[str] = field(default_factory=list)
    returned: Any = None  # by the program, with its Outputs resolved
    account: Any = field(default_factory=Account)  # answers the look-ups of what is running
    catalogue: Catalogue = field(default_factory=Catalogue)
    eks: mock_eks.Eks = field(default_factory=mock_eks.Eks)
    cluster: Cluster = field(default_factory=Cluster)  # as it was before the update
    checks_needs: bool = False  # whether what the settings name must be in the cluster and account
    earlier: "Declared | None" = None  # the update that has left the stack's state
    state: dict[str, dict] = field(default_factory=dict)  # what this one leaves, by URN

    def all(self, kind):
        return [
            resource
            for resource in self.resources
            if resource.kind == kind and resource.options.get("custom")
        ]

    def one(self, kind, name=None):
        (match,) = (resource for resource in self.all(kind) if name in (None, resource.name))
        return match

    @property
    def custom(self):
        """The inputs of all that a provider would be asked for, by URN."""
        return {
            resource.urn: resource.inputs
            for resource in self.resources
            if resource.type[:4] != "ray:"
        }


class _Cloud(pulumi.runtime.Mocks):
    """Fills in the outputs and look-ups that the components read."""

    def __init__(self, declared):
        self.declared, self.regions = declared, {}

    def _region(self, provider):
        return self.regions.get((provider or "::").split("::")[-2], REGION)

    def new_resource(self, args):
        kind, name = args.typ.rpartition(":")[2], args.name
        if args.typ == "pulumi:providers:aws":
            self.regions[name] = args.inputs["region"]
        if args.typ.startswith("aws:"):
            computed = {
                "name": name,
                "bucket": name,
                "arn": f"arn:aws:iam::{ACCOUNT}:{kind.lower()}/{name}",
                "region": self._region(args.provider),
                "privateIp": "10.0.0.4",
                "result": "{}",
                "allocationId": aws_id("eipalloc", name),
            }
            kept = self.declared.catalogue.kept.get(name, {})
            outputs = computed | args.inputs | mock_eks.computed(kind, args.inputs) | kept
            identifier = mock_eks.identifier(kind, outputs)
            return identifier or aws_id(_ID_PREFIXES.get(kind, "id"), name), outputs
        balancer = {"loadBalancer": {"ingress": [{"hostname": f"{name}.invalid"}]}}
        status = {"RayJob": {"jobStatus": "SUCCEEDED"}, "ServicePatch": balancer}.get(kind)
        return name, args.inputs | ({"status": status} if status else {})

    def call(self, args):
        function, asked = args.token.rpartition(":")[2], args.args
        self.declared.lookups.append((function, args.provider))
        catalogue, region = self.declared.catalogue, self._region(args.provider)
        wanted = {
            requirement["name"]: requirement["values"][0]
            for requirement in asked.get("filters", ())
        }
        if function in catalogue.denied:
            return {}, [("", "UnauthorizedOperation")]
        match function:
            case "readStackResourceOutputs":
                earlier = self.declared.earlier.state if self.declared.earlier else {}
                return {"outputs": earlier | self.declared.cluster.state}
            case "getRolePolicyAttachments":
                return {"attachedPolicies": [{"policyArn": arn} for arn in catalogue.attached]}
            case "getAvailabilityZones":
                return {"names": [region + zone for zone in "abc"]}
            case "getRegion":
                return {"region": region}
            case "getAmi":
                return catalogue.image(wanted, asked.get("owners"))
            case "getPartition":
                return {"partition": catalogue.partition}
            case "getInstanceTypeOfferings":
                zones = catalogue.offered.get(wanted["instance-type"], "abc")
                return {"locations": [region + zone for zone in zones]}
            case "getInstances" if "availability-zone" in wanted:
                node = (wanted["tag:ray-user-node-type"], wanted["availability-zone"][-1])
                return {"ids": ["i-1"] * (node in catalogue.running)}
            case "getSubnet":
                zone = region + catalogue.subnet_zones.get(asked["id"], "a")
                vpc = catalogue.subnet_vpcs.get(asked["id"], aws_id("vpc", asked["id"]))
                return {"vpcId": vpc, "availabilityZone": zone}
            case "getInstances" | "getObject" | "getSecurityGroupRules" | "getSecurityGroupRule":
                return self.declared.account(function, asked)
            case "getInstanceProfile":
                name = asked["name"]
                arn = f"arn:aws:iam::{ACCOUNT}:role/{name}"
                return {"name": name, "roleName": name, "roleArn": arn}
            case "getInstanceType" if asked["instanceType"] in MACHINES:
                return _machine(asked["instanceType"])
            case "getInstanceType":
                return {}, [("instanceType", "InvalidInstanceType")]
        return self.declared.eks(function, asked)


def _machine(name):
    cpus, memory, gpus, efa = MACHINES[name]
    return {
        "defaultVcpus": cpus,
        "memorySize": memory,
        "supportedArchitectures": ["arm64" if name.startswith("m7g") else "x86_64"],
        "gpuses": [{"manufacturer": "NVIDIA", "name": "A100", "count": gpus}] * (name[0] in "gp"),
        "efaSupported": bool(efa),
        "efaMaximumInterfaces": efa,
    }


class _Monitor(MockMonitor):
    """Pulumi's own mock keeps no options, and does not refuse a URN that is taken."""

    def make_urn(self, parent, type_, name):
        lineage = parent.split("::")[2] + "$" if parent and ":Stack::" not in parent else ""
        return f"urn:pulumi:stack::ray::{lineage}{type_}::{name}"

    def RegisterResource(self, request):
        urn = self.make_urn(request.parent, request.type, request.name)
        assert urn not in self.resources, f"Duplicate resource URN {urn}"
        options = json_format.MessageToDict(request)
        if request.type != "pulumi:pulumi:Stack":
            inputs = options.pop("object", {})
            if request.type[:4] != "ray:" and (left := _PLACEHOLDER.search(json.dumps(inputs))):
                raise AssertionError(f"{urn} would deploy the placeholder {left[0]}")
            registered = Resource(urn, request.type, request.name, inputs, options)
            self.mocks.declared.resources.append(registered)
        response = super().RegisterResource(request)
        outputs = json_format.MessageToDict(response.object) | {"id": response.id}
        self.mocks.declared.state[urn] = {"type": request.type, "outputs": outputs}
        return response

    def RegisterResourceOutputs(self, request):
        if recorded := self.mocks.declared.state.get(request.urn):
            recorded["outputs"] = json_format.MessageToDict(request.outputs)
        return super().RegisterResourceOutputs(request)


class _Warnings(logging.Logger):
    def __init__(self, declared):
        super().__init__("engine", logging.WARNING)
        self.warning = declared.warnings.append


async def _granted(name, needs):
    """Most tests are not about what a setting names, so they need not create it."""


def declare(program, config=(), preview=False, declared=None):
    """Run a function, or source text, as a Pulumi program. Its errors are raised."""
    declared = declared or Declared()

    async def main():
        returned = exec(program, {}) if isinstance(program, str) else program()
        declared.returned = await pulumi.Output.from_input(returned).future()

    async def run():
        loop = asyncio.get_running_loop()
        loop.set_exception_handler(lambda *_: None)  # raised once is enough
        loop.set_default_executor(ThreadPoolExecutor(1))  # the mocks give each thread an event loop
        cloud = _Cloud(declared)
        settings.ROOT.set(None)
        pulumi.runtime.set_mocks(
            cloud, "ray", preview=preview, logger=_Warnings(declared), monitor=_Monitor(cloud)
        )
        settings.SETTINGS.outputs.clear()  # those of an earlier program that failed
        pulumi_config.set_all_config(
            {key: v if isinstance(v, str) else json.dumps(v) for key, v in dict(config).items()}
        )
        await run_pulumi_func(main)

    # A thread and a context of its own, so that no program inherits another's settings.
    with (
        # For the source position of each resource, the SDK would read every file on the stack.
        patch.object(resource, "_get_stack_trace", source_pb2.StackTrace),
        patch.object(state, "has_resources", lambda _: True),
        patch.object(api, "request", declared.cluster.request),
        patch.object(
            preflight, "require", preflight.require if declared.checks_needs else _granted
        ),
        patch.object(preflight, "GRACE_SECONDS", 0),
        patch.object(reads, "PAUSE_SECONDS", (0, 0)),
        patch.object(api_reachability, "public_address", declared.eks.own_address),
        patch.object(api_reachability, "which", lambda _: declared.eks.has_cli),
        ThreadPoolExecutor(1) as thread,
    ):
        thread.submit(contextvars.Context().run, asyncio.run, run()).result()
    return declared


def unknown():
    """An Output that a preview does not know. Call it inside a program."""
    return pulumi.Output.from_input(pulumi.UNKNOWN)


UNKNOWN = rpc.UNKNOWN
