"""Leaves in place what a stack hands over to someone else.

Pulumi deletes whatever leaves a program, but it lets go of a resource that the program reads
instead. Only the cluster can tell whether there is something of this stack's to read.
"""

import json
from collections.abc import Awaitable, Sequence
from typing import Any, NamedTuple

import pulumi
import pulumi_kubernetes as k8s

from pulumi_ray.component import Child
from pulumi_ray.data import Json, dig
from pulumi_ray.kubernetes.live import LiveCluster, Unanswered, in_background, made_by_pulumi

STACK = "pulumi-ray/stack"
CHART_TYPE = "kubernetes:helm.sh/v4:Chart"

_INSTALLATION, _OBJECTS = "pulumi-ray/installation", "pulumi-ray/objects"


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

    def read(self, opts: pulumi.ResourceOptions) -> None:
        group = self.api_version if "/" in self.api_version else f"core/{self.api_version}"
        identity = "/".join(filter(None, (self.namespace, self.name)))
        k8s.apiextensions.CustomResource.get(self.resource, group, self.kind, identity, opts)


def ownership() -> dict[str, str]:
    """The annotation that tells this stack's objects from those of others."""
    return {STACK: f"{pulumi.get_project()}/{pulumi.get_stack()}"}


def release(cluster: LiveCluster | None, obj: Declared, opts: pulumi.ResourceOptions) -> None:
    """Let go of an object, if this stack may have made it. Release 0.1.0 marked no owner."""

    async def read_if_ours(cluster: LiveCluster) -> None:
        live = await obj.live(cluster)
        if made_by_pulumi(live) and _owner(live) in (None, ownership()[STACK]):
            obj.read(opts)

    if cluster:
        _unless_unanswered(f"{obj.kind} {obj.name}", read_if_ours(cluster))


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
        "name": f"pulumi-ray-{chart}",
        "namespace": namespace,
        "labels": {_INSTALLATION: chart},
        "annotations": {**ownership(), _OBJECTS: listed},
    }
    return k8s.core.v1.ConfigMap(f"{name}-record", metadata=metadata, opts=opts)


def release_installation(cluster: LiveCluster | None, name: str, chart: str, child: Child) -> None:
    """Let go of all that this stack's record lists. The record itself is deleted."""

    async def read_if_ours(cluster: LiveCluster) -> None:
        records = await cluster.find("v1", "ConfigMap", label_selector=f"{_INSTALLATION}={chart}")
        listed = [
            Declared(*entry)
            for record in records
            if _owner(record) == ownership()[STACK]
            for entry in json.loads(record["metadata"]["annotations"][_OBJECTS])
        ]
        if not listed:
            return
        # Only the parent's type and name count, for its objects' resources to be the same ones.
        parent = pulumi.ComponentResource(CHART_TYPE, name, {}, child(provider=None))
        in_chart = child().merge(pulumi.ResourceOptions(parent=parent))
        for obj in listed:
            if await obj.live(cluster):
                obj.read(in_chart if obj.in_chart else child())

    if cluster:
        _unless_unanswered(f"the chart {chart}", read_if_ours(cluster))


def _owner(live: Json | None) -> str | None:
    return dig(live, "metadata", "annotations", STACK)  # type: ignore[no-any-return]


def _unless_unanswered(what: str, work: Awaitable[None]) -> None:
    async def attempt() -> None:
        try:
            await work
        except Unanswered as error:
            if not error.is_forbidden:  # a stack that may not read it has not made it
                pulumi.log.warn(
                    f"The cluster could not be asked about {what}: {error}\n"
                    "  If this update would delete it, stop, and mend that first."
                )

    in_background(attempt())
