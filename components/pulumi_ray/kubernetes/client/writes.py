"""The only way in which the program itself writes to a cluster: behind a step of the update.

The step is the edit of a ConfigMap that says what is to be written. So a preview shows it,
`--target` can leave it out, and a refresh or a destroy that runs the program never takes it.
"""

from collections.abc import Awaitable, Callable
from typing import NamedTuple

import pulumi
import pulumi_kubernetes as k8s

from pulumi_ray.core.data import Json
from pulumi_ray.kubernetes.client import api
from pulumi_ray.kubernetes.client.annotations import FORCE, OWNER_FIRST
from pulumi_ray.kubernetes.client.reads import MANAGER, Address, ApiError, LiveCluster
from pulumi_ray.kubernetes.ownership.claims import CLUSTER_WIDE, annotation
from pulumi_ray.runtime.engine import in_thread
from pulumi_ray.runtime.reporting import UpdateError

WRITER = "pulumi-ray"  # the field manager of what is applied
# These are annotations, since a change to a ConfigMap's data would replace it.
_WRITE, _NUMBER = "pulumi-ray/write", "pulumi-ray/write-number"


class Writer(NamedTuple):
    access: api.Access

    async def apply(self, obj: Json) -> None:
        address = Address(obj["apiVersion"], obj["kind"], obj["metadata"]["name"])
        await self._patch(address, f"fieldManager={WRITER}&force=true", obj, "apply-patch+yaml")

    async def merge(self, address: Address, changes: Json) -> None:
        await self._patch(address, f"fieldManager={MANAGER}", changes, "merge-patch+json")

    async def _patch(self, address: Address, query: str, body: Json, media: str) -> None:
        path = f"{api.path_of(*address)}?{query}"
        await in_thread(lambda: api.request(self.access, "PATCH", path, body, media))


class Write(NamedTuple):
    summary: str
    """What the write does, such as "lowers the queue search"."""
    run: Callable[[Writer], Awaitable[None]]


async def declare_write(
    name: str,
    config_map: str,
    write: Write | None,
    cluster: LiveCluster,
    opts: pulumi.ResourceOptions,
) -> list[pulumi.Resource]:
    """Declares the step, and runs the write once Pulumi has taken it. Returns what to depend on.

    With no write, the ConfigMap stays as the last one left it.
    """
    address = Address("v1", "ConfigMap", config_map, CLUSTER_WIDE)
    live = await cluster.get(*address)
    if not (write or live):
        return []
    number = str(int(annotation(live, _NUMBER) or 0) + bool(write))
    summary = write.summary if write else annotation(live, _WRITE) or ""
    annotations = FORCE | OWNER_FIRST | {_WRITE: summary, _NUMBER: number}
    step = k8s.core.v1.ConfigMap(
        name,
        metadata={"name": config_map, "namespace": CLUSTER_WIDE, "annotations": annotations},
        opts=opts,
    )
    if not write:
        return [step]
    pulumi.log.info(f"This step {summary}.", step)
    if not pulumi.runtime.is_dry_run() and (access := await cluster.access()):
        await step.urn.future()  # it has now been taken, or left out by --target
        if annotation(await cluster.get(*address), _NUMBER) == number:
            try:
                await write.run(Writer(access))
            except ApiError as error:
                raise UpdateError(
                    f"{name}: The step that {summary} failed: {error}",
                    "Fix that, and run `pulumi up` again.",
                ) from None
    return [step]
