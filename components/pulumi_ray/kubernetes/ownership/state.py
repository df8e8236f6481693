"""The Kubernetes objects in this stack's own state, as the updates before this one left them."""

import asyncio

from pulumi_ray.core.data import Json, dig
from pulumi_ray.kubernetes.client.reads import MANAGER, Address
from pulumi_ray.runtime.per_run import once_per_run
from pulumi_ray.runtime.state import RecordedResource, recorded_resources


@once_per_run
def recorded_objects(kind: str) -> asyncio.Future[dict[Address, RecordedResource]]:
    """Returns the objects that the stack manages or reads. `kind` may be a patch's kind too."""
    return asyncio.ensure_future(_by_address(kind))


async def _by_address(kind: str) -> dict[Address, RecordedResource]:
    objects = {}
    for resource in await recorded_resources():
        if resource.type.startswith("kubernetes:") and resource.type.endswith(f":{kind}"):
            metadata = resource.output("metadata")
            identity = resource.output("apiVersion"), kind.removesuffix("Patch")
            address = Address(*identity, dig(metadata, "name"), dig(metadata, "namespace") or None)
            objects[address] = resource
    return objects


async def recorded_object(address: Address) -> RecordedResource | None:
    return (await recorded_objects(address.kind)).get(address)


async def is_in_state(address: Address, live: Json) -> bool:
    """True if the state has this very object, and not an earlier one of the same name.

    A restored backup has a new uid, but keeps the field manager that Pulumi chose for the resource.
    """
    if not (resource := await recorded_object(address)):
        return False
    ours = {"metadata": resource.output("metadata")}
    if dig(ours, "metadata", "uid") == live["metadata"].get("uid"):
        return True
    our_managers = {name for name in field_managers(ours) if name.startswith(MANAGER)} or {MANAGER}
    return not our_managers.isdisjoint(field_managers(live))


def field_managers(live: Json) -> list[str]:
    return [entry.get("manager", "") for entry in dig(live, "metadata", "managedFields") or []]
