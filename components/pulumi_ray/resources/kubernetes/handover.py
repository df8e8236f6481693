"""Leaves in place what a stack hands over to someone else.

Pulumi deletes whatever leaves a program, but it lets go of a resource that the program reads
instead. Only the cluster can tell whether there is something of this stack's to read.
"""

import asyncio
import json
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeVar

import pulumi
import pulumi_kubernetes as k8s

from pulumi_ray.core.data import Json, dig
from pulumi_ray.render.kubernetes.labels import INSTALLATION
from pulumi_ray.resources.awaiting import in_background
from pulumi_ray.resources.base import Child
from pulumi_ray.resources.kubernetes.live import MANAGER, LiveCluster, Unanswered

STACK = "pulumi-ray/stack"
CHART_TYPE = "kubernetes:helm.sh/v4:Chart"

_RECORD, _OBJECTS = "pulumi-ray-{}", "pulumi-ray/objects"
_PAUSE_SECONDS = (1, 2)  # before each further try of a read

T = TypeVar("T")


class Declared(NamedTuple):
    """An object, and the name of its resource."""

    resource: str
    api_version: str
    kind: str
    name: str
    namespace: str | None = None
    in_chart: bool = False

    async def live(self, cluster: LiveCluster) -> Json | None:
        return await cluster.get(self.api_version, self.kind, self.name, self.namespace)

    def read(self, opts: pulumi.ResourceOptions) -> pulumi.Resource:
        group = self.api_version if "/" in self.api_version else f"core/{self.api_version}"
        identity = "/".join(filter(None, (self.namespace, self.name)))
        read: pulumi.Resource = k8s.apiextensions.CustomResource.get(
            self.resource, group, self.kind, identity, opts
        )
        return read


def ownership() -> dict[str, str]:
    """The annotation that tells this stack's objects from those of others."""
    return {STACK: f"{pulumi.get_project()}/{pulumi.get_stack()}"}


def may_be_ours(live: Json | None) -> bool:
    """Release 0.1.0 marked no owner."""
    managers = [each.get("manager", "") for each in dig(live, "metadata", "managedFields") or []]
    by_pulumi = any(each.startswith(MANAGER) for each in managers)
    return by_pulumi and _owner(live) in (None, ownership()[STACK])


def release(
    cluster: LiveCluster | None,
    obj: Declared,
    opts: pulumi.ResourceOptions,
    only_if: Callable[[Json], bool] = bool,
) -> None:
    """Let go of an object that is there, by default whoever seems to own it.

    Its marks may be those of this stack's former name, or of a stack that has adopted it.
    """

    async def read_if_there(cluster: LiveCluster) -> None:
        if (live := await _patiently(partial(obj.live, cluster))) and only_if(live):
            obj.read(opts)

    _hand_over(cluster, f"{obj.kind} {obj.name}", read_if_there)


def record_installation(
    name: str,
    chart: str,
    namespace: str,
    objects: pulumi.Output[Sequence[Declared]],
    opts: pulumi.ResourceOptions,
) -> pulumi.Resource:
    """List an installation's objects in the cluster, since a hand-over renders no chart."""
    # As an annotation, since a change to a ConfigMap's data would replace it.
    listed = objects.apply(lambda found: json.dumps(sorted(found, key=str)))
    metadata: Any = {
        "name": _RECORD.format(chart),
        "namespace": namespace,
        "labels": {INSTALLATION: chart},
        "annotations": {**_installer(name), _OBJECTS: listed},
    }
    return k8s.core.v1.ConfigMap(f"{name}-record", metadata=metadata, opts=opts)


def release_installation(
    cluster: LiveCluster | None, name: str, chart: str, namespace: str, child: Child
) -> None:
    """Let go of all that this stack's record lists. The record itself is deleted."""

    async def records(cluster: LiveCluster) -> list[Json]:
        found = await cluster.get("v1", "ConfigMap", _RECORD.format(chart), namespace)
        # The edit that handed it over may have dropped its `namespace` too.
        selector = f"{INSTALLATION}={chart}"
        return [found] if found else await cluster.find("v1", "ConfigMap", label_selector=selector)

    async def read_if_ours(cluster: LiveCluster) -> None:
        listed = [
            Declared(*entry)
            for record in await _patiently(partial(records, cluster))
            if _owner(record) == _installer(name)[STACK]
            for entry in json.loads(record["metadata"]["annotations"][_OBJECTS])
        ]
        if not listed:
            return
        # Only the parent's type and name count, for its objects' resources to be the same ones.
        parent = pulumi.ComponentResource(
            CHART_TYPE, name, {}, child(provider=None, retain_on_delete=True)
        )
        in_chart = child().merge(pulumi.ResourceOptions(parent=parent))
        for obj in listed:
            if not await _is_gone(cluster, obj):
                obj.read(in_chart if obj.in_chart else child())

    _hand_over(cluster, f"the chart {chart}", read_if_ours)


def _installer(component: str) -> dict[str, str]:
    """One component of a stack may install what another one uses."""
    return {STACK: f"{ownership()[STACK]}/{component}"}


def _owner(live: Json | None) -> str | None:
    return dig(live, "metadata", "annotations", STACK)  # type: ignore[no-any-return]


async def _is_gone(cluster: LiveCluster, obj: Declared) -> bool:
    """In doubt it is not: the provider's read then keeps it, or fails before any deletion."""
    try:
        return not await obj.live(cluster)
    except Unanswered:
        return False


async def _patiently(ask: Callable[[], Awaitable[T]]) -> T:
    """A read that fails once must not cost the object."""
    for seconds in _PAUSE_SECONDS:
        try:
            return await ask()
        except Unanswered as error:
            if error.is_forbidden:
                raise
        await asyncio.sleep(seconds)
    return await ask()


def _hand_over(
    cluster: LiveCluster | None, what: str, read: Callable[[LiveCluster], Awaitable[None]]
) -> None:
    async def attempt(cluster: LiveCluster) -> None:
        if not await cluster.access():
            pulumi.log.info(
                f"The cluster is not known yet, so this preview may show {what} as deleted. "
                "The update asks the cluster first."
            )
            return
        try:
            await read(cluster)
        except Unanswered as error:
            if not error.is_forbidden:  # a stack that may not read it has not made it
                pulumi.log.warn(
                    f"The cluster could not be asked about {what}: {error}\n"
                    "  If this update would delete it, stop, and mend that first."
                )

    if cluster:
        in_background(attempt(cluster))
