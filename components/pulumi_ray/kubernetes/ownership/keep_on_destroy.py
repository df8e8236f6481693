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


class QueueKeepers:
    """An environment's keepers. One stays when an edit removes its queue, so the queue goes."""

    def __init__(self, environment: str, parent: pulumi.Resource | None) -> None:
        self._prefix, self._parent = f"{environment}/queues/", parent

    def of(self, queue: str) -> pulumi.Resource:
        return declare_keeper(self._prefix + queue, self._parent)

    async def keep_all_but(self, declared: Collection[str]) -> None:
        """Declares again the keepers in the state whose queues are no longer declared."""
        for resource in await recorded_resources():
            queue = resource.name.removeprefix(self._prefix)
            if resource.type == _TYPE and queue != resource.name and queue not in declared:
                self.of(queue)
