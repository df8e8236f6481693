"""What only AWS knows about an EC2 cluster. Whatever is not given is a marked placeholder."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from pulumi_ray.aws.machine import Machine
from pulumi_ray.core.placeholders import DeferredItems, Unknown, concat, placeholder
from pulumi_ray.ec2.cluster.settings import Ec2ClusterSpec, Ec2Node

DEFAULT_ROOT_DEVICE = "/dev/sda1"


def marked(label: str) -> str:
    return placeholder(Unknown(label))


class Image(NamedTuple):
    id: str
    root_device: str = DEFAULT_ROOT_DEVICE


@dataclass(frozen=True)
class Deployed:
    machines: Mapping[str, Machine] = field(default_factory=dict)  # by instance type
    images: Mapping[str, Image] = field(default_factory=dict)  # by group
    placement_groups: Mapping[str, str] = field(default_factory=dict)  # by group
    group_subnets: Mapping[str, list[str]] = field(default_factory=dict)  # where each can launch
    subnet_ids: list[str] = field(
        default_factory=lambda: [placeholder(Unknown("private subnets"), DeferredItems)]
    )
    # Also the name of its bucket, which makes it unique across stacks.
    cluster_name: str = marked("cluster name")
    region: str = marked("region")
    head_address: str = marked("head address")
    worker_security_group: str = marked("worker security group")
    efa_security_group: str = marked("EFA security group")
    worker_profile: str = marked("worker instance profile")
    agent: str = marked("agent version")
    log_group: str = marked("log group")

    def image(self, name: str, group: Ec2Node) -> Image:
        return self.images.get(name) or Image(group.image or marked(f"default image for {name}"))

    def least_of(self, instance_types: list[str]) -> Machine | None:
        """What a node has, whichever of these types it turns out to be."""
        known = [self.machines[each] for each in instance_types if each in self.machines]
        if not known:
            return None
        is_one_model = len({each.gpu_model for each in known}) == 1
        return known[0]._replace(
            cpus=min(each.cpus for each in known),
            memory_mib=min(each.memory_mib for each in known),
            gpus=min(each.gpus for each in known),
            gpu_model=known[0].gpu_model if is_one_model else None,
        )

    def placement_group(self, name: str) -> str:
        return self.placement_groups.get(name) or marked(f"placement group for {name}")

    @property
    def own_token_parameter(self) -> str:
        """Where the Lambda puts the token that it generates."""
        return concat("/pulumi-ray/", self.cluster_name, "/token")

    def token_parameter(self, spec: Ec2ClusterSpec) -> str | None:
        return (spec.token_parameter or self.own_token_parameter) if spec.uses_token() else None
