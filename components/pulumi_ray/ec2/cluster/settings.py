"""The settings of a Ray cluster on EC2."""

import re
from collections.abc import Iterator
from typing import Annotated

from pydantic import Field

from pulumi_ray.core.data import dig
from pulumi_ray.core.problems import Problem, listed
from pulumi_ray.core.rules import error, rule, warning
from pulumi_ray.ec2.cluster.deployed import Deployed
from pulumi_ray.ec2.features.base import Contribution, combined, features_of
from pulumi_ray.ec2.features.capacity import CAPACITY, Fallback, InstanceType, Reservation
from pulumi_ray.ec2.features.container import CONTAINER, Ec2Container
from pulumi_ray.ec2.features.files import FILES
from pulumi_ray.ec2.features.iam import IAM, Iam
from pulumi_ray.ec2.features.logs import LOGS, Logs
from pulumi_ray.ec2.features.secrets import SECRETS, SecretEnv
from pulumi_ray.ec2.features.token import TOKEN, ParameterName
from pulumi_ray.ec2.features.volumes import VOLUMES, Ec2Volume
from pulumi_ray.ec2.network.settings import SubnetIds, aws_id
from pulumi_ray.settings.base import Spec
from pulumi_ray.settings.files import Files
from pulumi_ray.settings.shared import (
    SHARED,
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
from pulumi_ray.upstream.listeners import Role
from pulumi_ray.upstream.ray_start_flags import RESOURCE_FLAGS

HEAD = "head"
GROUP_NAME = r"[A-Za-z0-9][\w.-]{0,62}"  # Ray pastes it into shell commands without quotes

Ami = Annotated[str, aws_id("ami", "an AMI"), INPUT]
Disk = Annotated[Whole, Field(ge=8, le=65536)]
SecurityGroupIds = Annotated[
    list[Annotated[str, aws_id("sg", "a security group"), INPUT]], INPUT_LIST
]
UserName = Annotated[
    str, matches_pattern("[a-z_][a-z0-9_-]{0,31}", "a user name", "Write it like ubuntu.")
]

# Overrides that would bypass what is generated, and the setting to use instead of each.
GENERATED_NODE_CONFIG = {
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
GENERATED_CLUSTER_CONFIG = {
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


def _forbidden_overrides(key: str, override: Raw, settings: dict[str, str]) -> Iterator[Problem]:
    for name in override:
        if name in settings:
            yield error(
                (key, name),
                f"{name} would bypass the generated configuration, which this cluster's roles, "
                "security groups and boot rely on.",
                f"Use {settings[name]} instead.",
            )


class Ec2Node(Node):
    """What the head and a worker group both have."""

    inherits = ("ports", "env", "start_params", "image", "disk_gib", "container", "secret_env")

    image: Ami | None = None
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
    """Parameters of EC2's RunInstances, merged over the generated ones."""

    def problems(self) -> Iterator[Problem]:
        yield from super().problems()
        yield from _forbidden_overrides("node_config", self.node_config, GENERATED_NODE_CONFIG)
        for flag in RESOURCE_FLAGS:
            if not re.fullmatch(r"\d{1,18}", self.start_params.get(flag, "0"), re.ASCII):
                yield error(
                    ("start_params", flag),
                    f"{flag} must be a whole number, since the autoscaler plans with it.",
                    "Write a plain whole number; memory is in bytes.",
                )


class Ec2Head(Ec2Node):
    """The head instance. Changing any of this, except its security groups, replaces it."""

    instance_type: InstanceType = "m6i.xlarge"
    """The EC2 instance type."""

    def instance_types(self) -> list[str]:
        return [self.instance_type]

    def problems(self) -> Iterator[Problem]:
        yield from super().problems()
        for key in self.node_config:
            if key not in (*HEAD_NODE_CONFIG, *GENERATED_NODE_CONFIG):
                yield error(
                    ("node_config", key),
                    f"{key} cannot be set on the head, which Pulumi launches, not Ray.",
                    f"Use {listed(HEAD_NODE_CONFIG, 'or')} here, and a Pulumi transform for more.",
                )


class Ec2Workers(Ec2Node, Scaled):
    """A group of identical workers: one of Ray's node types."""

    instance_type: InstanceType = Field(examples=["c6i.2xlarge"])
    """The EC2 instance type, which gives Ray its CPUs, GPUs and memory."""
    spot: bool = False
    """Use Spot instances."""
    efa: bool = False
    """Attach Elastic Fabric Adapters, in a placement group in the first zone with the type."""
    fallback: Annotated[Fallback, CAPACITY] = Fallback()
    """Other choices, which share the group's `min` and `max`."""
    capacity_reservation: Reservation | None = None
    """An On-Demand Capacity Reservation or a Capacity Block that every worker launches into."""

    def instance_types(self) -> list[str]:
        return [self.instance_type, *self.fallback.instance_types]

    def uses_capacity_block(self) -> bool:
        market = dig(self.node_config, "InstanceMarketOptions", "MarketType")
        return bool(market == "capacity-block")

    def has_placement_group(self) -> bool:
        """A reservation holds capacity only in the placement group that it was created in."""
        return self.efa and not self.capacity_reservation


class Ec2ClusterSpec(Shared):
    """A Ray cluster on EC2."""

    inherits = SHARED

    head: Ec2Head = Ec2Head()
    """The head instance."""
    workers: dict[str, Ec2Workers] = {}
    """Worker groups, by name."""
    image: Ami | None = None
    """The AMI of every node that names none."""
    disk_gib: Disk = 128
    """The root disk of every node that names none."""
    container: Annotated[Ec2Container | None, CONTAINER] = None
    """A Docker container on every node, for Ray to run in."""
    secret_env: Annotated[SecretEnv, SECRETS] = {}
    """Environment variables from SSM or Secrets Manager, which each node reads for itself."""
    volumes: Annotated[dict[str, Ec2Volume], VOLUMES] = {}
    """File systems to mount on every node, by name."""
    files: Annotated[Files, FILES] = {}
    """Maps a path on every node to the local file or folder that is copied there."""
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
    iam: Annotated[Iam, IAM] = Iam()
    """Policies and instance profiles."""
    logs: Annotated[Logs | None, LOGS] = None
    """Send every node's logs to CloudWatch Logs."""
    token_parameter: Annotated[ParameterName | None, TOKEN] = None
    """An SSM parameter that holds the token. By default the stack generates one."""
    idle_timeout_minutes: Count = 5
    """An idle worker above its group's `min` is terminated after this long."""
    orphan_timeout_minutes: Positive = 20
    """A worker that cannot reach its head for this long terminates itself."""
    setup_timeout_minutes: Positive = 30
    """A worker that has not joined Ray this long after its boot began is terminated."""
    drain_seconds: Annotated[Count, Field(le=600)] = 120
    """How long a worker that an edit terminates may take to finish its tasks."""
    wait_for_workers: bool = True
    """Whether `pulumi up` waits for each group's `min` workers."""
    cluster_config: Raw = {}
    """Keys of Ray's cluster YAML, such as `max_workers`, merged over the generated ones."""
    suspended: bool = False
    """Terminate the head and all workers. The address and the token stay for the next head."""

    def nodes(self) -> dict[tuple[str, ...], Ec2Head | Ec2Workers]:
        """Returns the head and each worker group, by the path of its settings."""
        return {
            (HEAD,): self.head,
            **{("workers", name): group for name, group in self.workers.items()},
        }

    def node_types(self) -> dict[str, Ec2Head | Ec2Workers]:
        """Returns the head and each worker group, by its name in the cluster YAML."""
        return {HEAD: self.head, **self.workers}

    def nodes_with_role(self, role: Role) -> list[Ec2Node]:
        return [self.head] if role == "head" else [*self.workers.values()]

    def token_parameter_name(self, deployed: Deployed) -> str | None:
        """Returns the SSM parameter that holds the token, or None without token authentication."""
        if not self.uses_token():
            return None
        return self.token_parameter or deployed.generated_token_parameter

    def contribution(self, deployed: Deployed) -> Contribution:
        """Returns what all the features add to this cluster."""
        return combined(feature.contribute(self, deployed) for feature in FEATURES)

    def problems(self) -> Iterator[Problem]:
        yield from super().problems()
        yield from self.auth_problems()
        yield from _missing_wheel(self.ray_version, self.python_version)
        yield from group_port_problems(self.ports, self.head, self.workers)
        yield from _forbidden_overrides(
            "cluster_config", self.cluster_config, GENERATED_CLUSTER_CONFIG
        )
        for feature in FEATURES:
            for check in feature.rules:
                yield from check(self)


# The order of the fields is the order of the agent's settings and of a policy's statements.
FEATURES = features_of(Ec2ClusterSpec, Ec2Workers)


@rule("python-wheel")
def _missing_wheel(ray: str, python: str) -> Iterator[Problem]:
    """PyPI has a wheel of `ray_version` for `python_version`, so that a node can install it."""
    if not versions.has_wheel(ray, python):
        yield warning(
            ("python_version",),
            f"Ray {ray} has no wheel for Python {python}, so a node boots only if its image "
            "already has both.",
            f"Use Python {versions.DEFAULT_PYTHON}.",
        )


class Ec2Spec(Spec):
    """Ray on EC2."""

    clusters: dict[str, Ec2ClusterSpec] = {}
    """Clusters, by name."""
