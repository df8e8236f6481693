"""The values of a cluster that only AWS knows. Each defaults to a placeholder such as <region>."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from pulumi_ray.aws.machine import Machine
from pulumi_ray.core.placeholders import DeferredItems, Unknown, concat, placeholder
from pulumi_ray.upstream.listeners import ROLES, Role

DEFAULT_ROOT_DEVICE = "/dev/sda1"


def _unknown(label: str) -> str:
    return placeholder(Unknown(label))


class Image(NamedTuple):
    id: str
    root_device: str = DEFAULT_ROOT_DEVICE


@dataclass(frozen=True)
class Deployed:
    machines: Mapping[str, Machine] = field(default_factory=dict)  # by instance type
    images: Mapping[str, Image] = field(default_factory=dict)  # by node type
    placement_groups: Mapping[str, str] = field(default_factory=dict)  # by group
    group_subnets: Mapping[str, list[str]] = field(default_factory=dict)  # where each can launch
    subnet_ids: list[str] = field(
        default_factory=lambda: [placeholder(Unknown("private subnets"), DeferredItems)]
    )
    role_arns: Mapping[Role, str] = field(
        default_factory=lambda: dict.fromkeys(ROLES, _unknown("role"))
    )
    # Also the name of its bucket, which makes it unique across stacks.
    cluster_name: str = _unknown("cluster name")
    region: str = _unknown("region")
    vpc_id: str = _unknown("VPC")
    head_address: str = _unknown("head address")
    head_security_group: str = _unknown("head security group")
    worker_security_group: str = _unknown("worker security group")
    efa_security_group: str = _unknown("EFA security group")
    worker_profile: str = _unknown("worker instance profile")
    agent: str = _unknown("agent version")
    log_group: str = _unknown("log group")
    log_group_arn: str = _unknown("log group ARN")

    def image(self, node_type: str, ami: str | None) -> Image:
        """`ami` is the node type's own setting."""
        return self.images.get(node_type) or Image(
            ami or _unknown(f"default image for {node_type}")
        )

    def placement_group(self, group: str) -> str:
        return self.placement_groups.get(group) or _unknown(f"placement group for {group}")

    def guaranteed_hardware(self, instance_types: list[str]) -> Machine | None:
        """Returns what a node has at least, whichever of these types it turns out to be."""
        machines = [self.machines[name] for name in instance_types if name in self.machines]
        if not machines:
            return None
        is_one_model = len({machine.gpu_model for machine in machines}) == 1
        return machines[0]._replace(
            cpus=min(machine.cpus for machine in machines),
            memory_mib=min(machine.memory_mib for machine in machines),
            gpus=min(machine.gpus for machine in machines),
            gpu_model=machines[0].gpu_model if is_one_model else None,
        )

    @property
    def generated_token_parameter(self) -> str:
        """The SSM parameter in which the Lambda puts the token that it generates."""
        return concat("/pulumi-ray/", self.cluster_name, "/token")
