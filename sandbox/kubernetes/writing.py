"""Creates and updates, with the field ownership of the official await/await.go."""

import copy
import time
from collections.abc import Iterable
from contextlib import suppress
from functools import reduce

from pulumi_ray.core.data import dig
from sandbox.kubernetes.client import Client, NotFoundError, Object, address
from sandbox.kubernetes.waiting import annotation

_CREATOR = "pulumi-kubernetes"


def create(client: Client, obj: Object, manager: str, *, upsert: bool, preview: bool) -> Object:
    def attempt() -> Object:
        if upsert:
            return client.apply(obj, manager=manager, dry_run=preview, force=preview or _force(obj))
        return client.create(obj, manager=_CREATOR, dry_run=preview)

    if preview:
        return attempt()
    # The object's namespace or CRD may not exist yet.
    for pause in (1, 2, 4, 8, 16):
        with suppress(NotFoundError):
            return attempt()
        time.sleep(pause)
    return attempt()


def update(
    client: Client,
    obj: Object,
    manager: str,
    ignored: Iterable[str],
    *,
    take_over: bool,
    preview: bool,
) -> Object:
    live = client.get(*address(obj))
    if live is None:
        raise NotFoundError(404, f"{obj['kind']} {obj['metadata']['name']} not found")
    if obj["kind"] == "CustomResourceDefinition":  # replaced whole, so it meets no conflicts
        metadata = obj["metadata"] | {"resourceVersion": live["metadata"]["resourceVersion"]}
        return client.replace(obj | {"metadata": metadata}, manager=manager, dry_run=preview)
    owners = live["metadata"].get("managedFields", [])
    created = any(owner["manager"] == _CREATOR for owner in owners)
    if created and take_over and not preview:
        owners = _take_over(client, live, manager)
    obj = copy.deepcopy(obj)
    for path in ignored:
        _ignore(obj, live, owners, manager, path.split("."))
    # A preview cannot take over, so it forces, and misses conflicts until the first real update.
    force = _force(obj) or (preview and created)
    return client.apply(obj, manager=manager, dry_run=preview, force=force)


def assign_load_balancer_address(client: Client, live: Object) -> None:
    """Give a LoadBalancer Service the address that a cloud would, but one that never resolves."""
    if live["kind"] == "Service" and live["spec"].get("type") == "LoadBalancer":
        hostname = "{name}.{namespace}.invalid".format_map(live["metadata"])
        status = {"loadBalancer": {"ingress": [{"hostname": hostname}]}}
        client.patch(*address(live), body={"status": status}, subresource="status")


def _force(obj: Object) -> bool:
    return annotation(obj, "patchForce") == "true"


def _take_over(client: Client, live: Object, manager: str) -> list[Object]:
    """fixCSAFieldManagers: the fields of the first create pass to the applying manager."""
    owners = [
        owner | {"manager": manager, "operation": "Apply"}
        if owner["manager"] == _CREATOR
        else owner
        for owner in live["metadata"]["managedFields"]
    ]
    replace = {"op": "replace", "path": "/metadata/managedFields", "value": owners}
    client.patch(*address(live), body=[replace])
    return owners


def _ignore(obj: Object, live: Object, owners: list[Object], manager: str, keys: list[str]) -> None:
    """handleSSAIgnoreFields: leave a field to its other owners, or else keep its live value.

    As there, the path is only split at dots, so one with an index or a wildcard finds nothing.
    """
    fields = [f"f:{key}" for key in keys]
    managers = {o["manager"] for o in owners if dig(o["fieldsV1"], *fields) is not None}
    if managers and manager not in managers:
        (dig(obj, *keys[:-1]) or {}).pop(keys[-1], None)
    elif (value := dig(live, *keys)) is not None:
        reduce(lambda parent, key: parent.setdefault(key, {}), keys[:-1], obj)[keys[-1]] = value
