"""Keeps an update from deleting what a setting names, and records what may leave the stack."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import pulumi

from pulumi_ray.core.preview_keys import TYPE_PREFIX
from pulumi_ray.core.problems import KeyPath, Problem
from pulumi_ray.core.rules import error, rule
from pulumi_ray.runtime.component import declared_so_far
from pulumi_ray.runtime.inputs import with_outputs
from pulumi_ray.runtime.outputs import known
from pulumi_ray.runtime.reporting import report
from pulumi_ray.runtime.state import RecordedResource, recorded_resources

# Markers in the state, which stand for nothing in AWS.
_OWNED, _RETAINED = f"{TYPE_PREFIX}Owned", f"{TYPE_PREFIX}Retained"
# What the components create and a setting can name. Each has an id that no other resource has.
_NOUNS = {
    "aws:acm/certificate:Certificate": "certificate",
    "aws:ec2/placementGroup:PlacementGroup": "placement group",
    "aws:ec2/securityGroup:SecurityGroup": "security group",
    "aws:ec2/subnet:Subnet": "subnet",
    "aws:ec2/vpc:Vpc": "VPC",
    "aws:eks/cluster:Cluster": "cluster",
    "aws:iam/instanceProfile:InstanceProfile": "instance profile",
    "aws:iam/role:Role": "role",
    "aws:s3/bucket:Bucket": "EC2 cluster",  # whose name is in the path of its token
}


class Ownership(pulumi.ComponentResource):
    """Tells the next update whether Pulumi will keep a component's resources once they leave.

    Pulumi shows a program the outputs in its state, but not the options. An update that stops
    halfway must not count, so `Retained` lists the resources only once each has the option, and
    counts only while no `Owned` is beside it. Pulumi creates that first, and deletes it last.
    """

    def __init__(self, name: str, is_retained: bool, parent: pulumi.Resource) -> None:
        # A change to `retain_on_delete` deletes it, which `protect` would forbid.
        opts = pulumi.ResourceOptions(parent=parent, protect=False)
        super().__init__(_RETAINED if is_retained else _OWNED, name, None, opts)
        self._is_retained = is_retained

    def record(self, resources: pulumi.Input[Sequence[pulumi.Resource]]) -> None:
        """Writes the ids of these resources to the state, if they are retained."""

        def ids_of(members: Sequence[pulumi.Resource]) -> pulumi.Output[list[str]]:
            custom = (member for member in members if isinstance(member, pulumi.CustomResource))
            return pulumi.Output.all(*(resource.id for resource in custom)).apply(sorted)

        output: pulumi.Output[Any] = pulumi.Output.from_input(resources)
        self.register_outputs({"ids": output.apply(ids_of)} if self._is_retained else {})


async def deletion_problems(settings: Mapping[KeyPath, object], fix: str) -> list[Problem]:
    """Returns an error for the first setting that names a resource which this update deletes."""
    for path, setting in settings.items():
        for leaf in _leaves(setting):
            values = [str(value) for value in _leaves(await known(with_outputs(leaf))) if value]
            if not values:
                continue
            ids = {*values, *(segment for value in values for segment in value.split("/"))}
            for resource in await _to_be_deleted():
                if resource.output("id") in ids:
                    return list(_deletes_what_is_used(path, resource, fix))
    return []


@rule("still-in-use", mandatory=True)
def _deletes_what_is_used(path: KeyPath, resource: RecordedResource, fix: str) -> Iterator[Problem]:
    """An update deletes no VPC, subnet, role or other resource that a setting still names."""
    yield error(
        path,
        f"This setting needs the {_NOUNS[resource.type]} {resource.output('id')}, which this stack "
        "created and no longer declares. This update would delete it.",
        fix,
    )


async def refuse_deletion(name: str, settings: Mapping[KeyPath, object], fix: str) -> None:
    report(name, await deletion_problems(settings, fix))


async def _to_be_deleted() -> list[RecordedResource]:
    state = await recorded_resources()
    urns = {resource.urn for resource in state}
    retained = {
        identifier
        for marker in state
        if marker.type == _RETAINED and marker.urn.replace(_RETAINED, _OWNED) not in urns
        for identifier in marker.output("ids") or ()
    }
    declared = {
        (resource.pulumi_resource_type, resource.pulumi_resource_name)
        for resource in declared_so_far()
    }
    return [
        resource
        for resource in state
        if resource.type in _NOUNS
        and (resource.type, resource.name) not in declared
        and resource.output("id") not in retained
    ]


def _leaves(value: object) -> Iterator[object]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _leaves(item)
    else:
        yield value
