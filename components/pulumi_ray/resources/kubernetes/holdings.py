"""The Kubernetes objects in this stack's own state, as the updates before this one left them."""

from pulumi_ray.core.data import Json, dig
from pulumi_ray.resources.kubernetes.live import MANAGER, Address
from pulumi_ray.resources.state import Recorded, recorded


async def holdings(kind: str) -> dict[Address, Recorded]:
    """Those that the stack manages or reads. `kind` may be a patch's, such as NamespacePatch."""
    found = {}
    for resource in await recorded():
        if resource.type.startswith("kubernetes:") and resource.type.endswith(f":{kind}"):
            metadata = resource.output("metadata")
            identity = resource.output("apiVersion"), kind.removesuffix("Patch")
            address = Address(*identity, dig(metadata, "name"), dig(metadata, "namespace") or None)
            found[address] = resource
    return found


async def held(address: Address) -> Recorded | None:
    return (await holdings(address.kind)).get(address)


async def is_held(address: Address, live: Json) -> bool:
    """Not if someone else has made another object of the same name. A backup keeps the managers."""
    resource = await held(address)
    is_same = resource and dig(resource.output("metadata"), "uid") == live["metadata"].get("uid")
    return bool(resource and (is_same or any(name.startswith(MANAGER) for name in managers(live))))


def managers(live: Json) -> list[str]:
    return [entry.get("manager", "") for entry in dig(live, "metadata", "managedFields") or []]
