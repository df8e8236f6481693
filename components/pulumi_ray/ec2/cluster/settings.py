"""A Ray cluster on EC2."""

import re
from collections.abc import Iterator
from typing import Annotated

from pydantic import Field

from pulumi_ray.core.data import dig
from pulumi_ray.core.problems import Problem, listed
from pulumi_ray.ec2.features.logs import Logs
from pulumi_ray.ec2.features.node_runtime_settings import (
    Ec2Container,
    Ec2Secret,
    Ec2Volume,
    volume_problems,
)
from pulumi_ray.ec2.network.settings import SubnetIds, aws_id
from pulumi_ray.settings.base import Spec
from pulumi_ray.settings.files import Files, files_problems
from pulumi_ray.settings.iam import WorkloadIam
from pulumi_ray.settings.shared import (
    SHARED,
    FreeVariable,
    Node,
    Scaled,
    Shared,
    StartParams,
    group_port_problems,
)
from pulumi_ray.settings.types import (
    INPUT,
    INPUT_LIST,
    Count,
    Positive,
    Raw,
    Text,
    Whole,
    matches_pattern,
)
from pulumi_ray.upstream import versions
from pulumi_ray.upstream.flags import RESOURCE_FLAGS

HEAD = "head"
GROUP_NAME = r"[A-Za-z0-9][\w.-]{0,62}"  # Ray pastes it into shell commands without quotes

InstanceType = Annotated[
    str,
    matches_pattern(
        r"[a-z][a-z0-9-]*\.[a-z0-9-]+", "an instance type", "Write it like m6i.xlarge."
    ),
]
Image = Annotated[str, aws_id("ami", "an AMI"), INPUT]
Reservation = Annotated[str, aws_id("cr", "a capacity reservation"), INPUT]
Disk = Annotated[Whole, Field(ge=8, le=65536)]
SecurityGroupIds = Annotated[
    list[Annotated[str, aws_id("sg", "a security group"), INPUT]], INPUT_LIST
]
ProfileName = Annotated[
    str,
    matches_pattern(
        r"[\w+=,.@-]{1,128}", "the name of an instance profile", "Give its name, not its ARN."
    ),
    INPUT,
]
ParameterName = Annotated[
    str,
    matches_pattern(r"[\w./-]+", "the name of an SSM parameter", "Write it like /ray/token."),
    INPUT,
]
SecretEnv = dict[FreeVariable, Ec2Secret]
UserName = Annotated[
    str, matches_pattern("[a-z_][a-z0-9_-]{0,31}", "a user name", "Write it like ubuntu.")
]

# Overrides that would bypass what is derived, and the setting to use for each.
DERIVED_NODE_CONFIG = {
    "ImageId": "image",
    "InstanceType": "instance_type",
    "IamInstanceProfile": "iam",
    "UserData": "setup_commands",
    "LaunchTemplate": "the keys of node_config itself",
    "NetworkInterfaces": "efa, subnet_ids or security_group_ids",
    "InstanceInitiatedShutdownBehavior": "orphan_timeout_minutes",
    **dict.fromkeys(["SubnetId", "SubnetIds", "PrivateIpAddress"], "subnet_ids"),
    **dict.fromkeys(["SecurityGroupIds", "SecurityGroups"], "security_group_ids"),
}
DERIVED_CLUSTER_CONFIG = {
    "cluster_name": "the cluster's own name",
    "provider": "network, or the AWS provider's region",
    "auth": "ssh_user",
    "auth_mode": "auth",
    "docker": "container",
    "metadata": "probes",
    **dict.fromkeys(["available_node_types", "head_node_type"], "head and workers"),
    **dict.fromkeys(["head_start_ray_commands", "worker_start_ray_commands"], "start_params"),
    **dict.fromkeys(
        ["setup_commands", "head_setup_commands", "worker_setup_commands"], "setup_commands"
    ),
    "initialization_commands": "setup_commands",
}
# The head is a Pulumi resource. These are the keys that have the same shape there.
HEAD_NODE_CONFIG = (
    "CapacityReservationSpecification",
    "CpuOptions",
    "CreditSpecification",
    "EbsOptimized",
    "KeyName",
)
_SET_BY_A_RESERVATION = (
    ("CapacityReservationSpecification",),
    ("InstanceMarketOptions",),
    ("Placement", "GroupName"),
    ("Placement", "GroupId"),
)


def _bypasses(key: str, raw: Raw, derived: dict[str, str]) -> Iterator[Problem]:
    for name in raw:
        if name in derived:
            yield Problem(
                (key, name),
                "would bypass what is derived for this cluster, which its roles, security groups "
                "and boot rely on.",
                f"Use {derived[name]} instead.",
            )


class Ec2Node(Node):
    """What the head and a worker group both have."""

    inherits = ("ports", "env", "start_params", "image", "disk_gib", "container", "secret_env")

    image: Image | None = None
    """The AMI. Defaults to Ubuntu 24.04, with NVIDIA's driver on GPU types."""
    disk_gib: Disk = 128
    """The size of the encrypted root disk."""
    container: Ec2Container | None = None
    """A container, instead of the cluster's."""
    secret_env: SecretEnv = {}
    """Environment variables from secrets, besides the cluster's."""
    pip: list[Text] = []
    """Packages to install, besides the cluster's."""
    setup_commands: list[Text] = []
    """Shell commands to run after the cluster's."""
    security_group_ids: SecurityGroupIds = []
    """Security groups, besides the cluster's."""
    subnet_ids: SubnetIds = []
    """Subnets to use instead of the network's."""
    node_config: Raw = {}
    """Parameters of EC2's RunInstances, merged over the derived ones."""

    def problems(self) -> Iterator[Problem]:
        yield from super().problems()
        yield from _bypasses("node_config", self.node_config, DERIVED_NODE_CONFIG)
        for name in self.env:
            if name in self.secret_env:
                yield Problem(("env", name), "is in secret_env too.", "Keep one of the two.")
        for flag in RESOURCE_FLAGS:
            if not re.fullmatch(r"\d{1,18}", self.start_params.get(flag, "0"), re.ASCII):
                yield Problem(
                    ("start_params", flag),
                    "must be a whole number, since the autoscaler plans with it.",
                    "Write a plain whole number; memory is in bytes.",
                )


class Ec2Head(Ec2Node):
    """The head instance. Changing any of this, but for its security groups, replaces it."""

    instance_type: InstanceType = "m6i.xlarge"
    """The EC2 instance type."""

    def instance_types(self) -> list[str]:
        return [self.instance_type]

    def problems(self) -> Iterator[Problem]:
        yield from super().problems()
        for key in self.node_config:
            if key not in (*HEAD_NODE_CONFIG, *DERIVED_NODE_CONFIG):
                yield Problem(
                    ("node_config", key),
                    "cannot be set on the head, which Pulumi launches, not Ray.",
                    f"Use {listed(HEAD_NODE_CONFIG, 'or')} here, and a Pulumi transform for more.",
                )


class Fallback(Spec):
    """What a group launches when AWS has no capacity for its first choice."""

    instance_types: list[InstanceType] = []
    """Other types, in the order to try them."""
    on_demand: bool = False
    """Once every type has failed as Spot, try them all as on-demand."""


class Ec2Workers(Ec2Node, Scaled):
    """A group of like workers: one of Ray's node types."""

    instance_type: InstanceType = Field(examples=["c6i.2xlarge"])
    """The EC2 instance type, which gives Ray its CPUs, GPUs and memory."""
    spot: bool = False
    """Use Spot instances."""
    efa: bool = False
    """Attach Elastic Fabric Adapters, in a placement group in the first zone with the type."""
    fallback: Fallback = Fallback()
    """Other choices, which share the group's `min` and `max`."""
    capacity_reservation: Reservation | None = None
    """An On-Demand Capacity Reservation or a Capacity Block that every worker launches into."""

    def instance_types(self) -> list[str]:
        return [self.instance_type, *self.fallback.instance_types]

    def uses_capacity_block(self) -> bool:
        market = dig(self.node_config, "InstanceMarketOptions", "MarketType")
        return bool(market == "capacity-block")

    def has_placement_group(self) -> bool:
        """A reservation holds capacity only in the placement group that it was made in."""
        return self.efa and not self.capacity_reservation

    def _reservation_problems(self) -> Iterator[Problem]:
        if self.spot:
            message = "cannot go with capacity_reservation, which holds no Spot instances."
            yield Problem(("spot",), message, "Give the Spot workers a group of their own.")
        for path in _SET_BY_A_RESERVATION:
            if dig(self.node_config, *path):
                message = "cannot go with capacity_reservation, from which it is derived."
                yield Problem(("node_config", *path), message, "Remove one of the two.")

    def _fallback_problems(self) -> Iterator[Problem]:
        if self.fallback.on_demand and not (
            self.spot or "InstanceMarketOptions" in self.node_config
        ):
            message = "has no effect, since this group is on-demand anyway."
            yield Problem(("fallback", "on_demand"), message, "Set spot: true, or remove it.")
        if self.fallback.instance_types and self.efa:
            message = "cannot go with efa, whose interfaces are those of one instance type."
            yield Problem(("fallback", "instance_types"), message, "Give each type a group.")
        is_reserved = self.capacity_reservation or dig(
            self.node_config, "CapacityReservationSpecification", "CapacityReservationTarget"
        )
        if is_reserved and self.fallback != Fallback():
            message = "cannot go with a capacity reservation, which is for one kind of instance."
            yield Problem(("fallback",), message, "Give the other choices a group of their own.")

    def problems(self) -> Iterator[Problem]:
        yield from super().problems()
        yield from self._fallback_problems()
        if self.capacity_reservation:
            yield from self._reservation_problems()
        for key in ("GroupName", "GroupId"):
            if self.uses_capacity_block() and dig(self.node_config, "Placement", key):
                yield Problem(
                    ("node_config", "Placement", key),
                    "names a placement group, and a Capacity Block takes none.",
                    "Remove it. A block's instances are close together already.",
                )


class Iam(WorkloadIam):
    """What the instances may do in AWS."""

    head_profile: ProfileName | None = None
    """An existing instance profile for the head. Its role gets the autoscaler's policy."""
    worker_profile: ProfileName | None = None
    """An existing instance profile for the workers."""


class Ec2ClusterSpec(Shared):
    """A Ray cluster on EC2."""

    inherits = SHARED

    head: Ec2Head = Ec2Head()
    """The head instance."""
    workers: dict[str, Ec2Workers] = {}
    """Worker groups, by name."""
    image: Image | None = None
    """The AMI of every node that names none."""
    disk_gib: Disk = 128
    """The root disk of every node that names none."""
    container: Ec2Container | None = None
    """A Docker container on every node, for Ray to run in."""
    secret_env: SecretEnv = {}
    """Environment variables from SSM or Secrets Manager, which each node reads for itself."""
    files: Files = {}
    """A place on every node, to the local file or folder that goes there."""
    volumes: dict[str, Ec2Volume] = {}
    """File systems to mount on every node, by name."""
    ssh_user: UserName = "ubuntu"
    """The user that runs Ray. It is created where the image lacks it."""
    pip: list[Text] = []
    """Packages to install on every node."""
    setup_commands: list[Text] = []
    """Shell commands to run once on every node, after `pip`, each in a shell of its own."""
    start_params: StartParams = {}
    """Extra `ray start` flags on every node."""
    security_group_ids: SecurityGroupIds = []
    """More security groups for every node."""
    iam: Iam = Iam()
    """Policies and instance profiles."""
    token_parameter: ParameterName | None = None
    """An SSM parameter that holds the token. By default the stack generates one."""
    idle_timeout_minutes: Count = 5
    """An idle worker above its group's `min` is ended after this long."""
    orphan_timeout_minutes: Positive = 20
    """A worker that cannot reach its head for this long ends itself."""
    drain_seconds: Annotated[Count, Field(le=600)] = 120
    """How long a worker that an edit ends may take to finish its tasks."""
    wait_for_workers: bool = True
    """Whether `pulumi up` waits for each group's `min` workers."""
    cluster_config: Raw = {}
    """Keys of Ray's cluster YAML, such as `max_workers`, merged over the derived ones."""
    suspended: bool = False
    """End the head and all workers. The address and the token stay for when this is removed."""
    logs: Logs | None = None
    """Send every node's logs to CloudWatch Logs."""

    def nodes(self) -> dict[tuple[str, ...], Ec2Head | Ec2Workers]:
        """The head and each worker group, by path. A path ends in the name of the node type."""
        return {(HEAD,): self.head, **{("workers", n): each for n, each in self.workers.items()}}

    def problems(self) -> Iterator[Problem]:
        yield from super().problems()
        yield from self.auth_problems()
        if not versions.has_wheel(self.ray_version, self.python_version):
            yield Problem(
                ("python_version",),
                f"Ray {self.ray_version} has no wheel for Python {self.python_version}, so a node "
                "boots only if its image already has both.",
                f"Use Python {versions.DEFAULT_PYTHON}.",
                severity="warning",
            )
        yield from group_port_problems(self.ports, self.head, self.workers)
        yield from _bypasses("cluster_config", self.cluster_config, DERIVED_CLUSTER_CONFIG)
        yield from files_problems(self.files)
        yield from volume_problems(self.volumes, self.files)
        if self.token_parameter and not self.uses_token():
            yield Problem(
                ("token_parameter",),
                "has no effect, since this cluster has no token authentication.",
                "Remove it, or set auth: token.",
            )


class Ec2Spec(Spec):
    """Ray on EC2."""

    clusters: dict[str, Ec2ClusterSpec] = {}
    """Clusters, by name."""
