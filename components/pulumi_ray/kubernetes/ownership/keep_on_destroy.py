"""Keeps what others may use through a destroy, while an edit can still delete it.

A destroy runs no program, so nothing can ask who uses an object. Pulumi does not delete one that is
`deleted_with` a resource which leaves the stack at the same time. That is its *keeper*, which is
only in the state. Nothing else depends on it, so `destroy --exclude-protected` removes it too.
"""

from collections.abc import Collection

import pulumi

from pulumi_ray.core.preview_keys import TYPE_PREFIX
from pulumi_ray.runtime.state import recorded_resources

_TYPE = f"{TYPE_PREFIX}Keeper"


def declare_keeper(name: str, parent: pulumi.Resource | None) -> pulumi.Resource:
    keeper = pulumi.ComponentResource(_TYPE, name, None, pulumi.ResourceOptions(parent=parent))
    keeper.register_outputs({})
    return keeper


async def redeclare_keepers(
    prefix: str, declared: Collection[str], parent: pulumi.Resource | None
) -> None:
    """Keeps the keeper of each object that an edit removes, so that the object is deleted."""
    for resource in await recorded_resources():
        is_ours = resource.type == _TYPE and resource.name.startswith(prefix)
        if is_ours and resource.name.removeprefix(prefix) not in declared:
            declare_keeper(resource.name, parent)
