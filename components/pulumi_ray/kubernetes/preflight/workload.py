"""Lists all that a workload needs of its cluster, by reading its manifest."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

from pulumi_ray.core.data import Json
from pulumi_ray.core.placeholders import as_preview, fill, placeholders_in, unknowns
from pulumi_ray.core.problems import KeyPath, Problem
from pulumi_ray.formats.located import Located
from pulumi_ray.formats.manifest import Workload
from pulumi_ray.kubernetes.charts.installations import Product
from pulumi_ray.kubernetes.client.reads import LiveCluster
from pulumi_ray.kubernetes.cloud import Cloud
from pulumi_ray.kubernetes.platform import Platform
from pulumi_ray.kubernetes.preflight import nodes
from pulumi_ray.kubernetes.preflight.installed import installation_need
from pulumi_ray.kubernetes.preflight.inventory import Inventory, need
from pulumi_ray.kubernetes.preflight.objects import kind_need, object_need
from pulumi_ray.kubernetes.preflight.queues import workload_queue_needs
from pulumi_ray.kubernetes.preflight.references import references
from pulumi_ray.kubernetes.workloads.setting_paths import setting_path
from pulumi_ray.kubernetes.workloads.settings import WorkloadSpec
from pulumi_ray.runtime.inputs import deployable_output
from pulumi_ray.runtime.preflight import Need
from pulumi_ray.upstream import karpenter


class WorkloadPreflight(NamedTuple):
    name: str
    spec: WorkloadSpec
    platform: Platform
    operator: Product
    cluster: LiveCluster
    cloud: Cloud | None

    async def needs(self, manifest: Json, extras: list[Json]) -> list[Need]:
        """`extras` are the objects that the workload brings itself."""
        manifest, *extras = await _resolved([manifest, *extras])
        context = self.platform.scheduler.cluster_context(self.platform.operator.version)
        workload = Workload(Located(manifest), context)

        def to_setting(path: KeyPath) -> KeyPath:
            return setting_path(path, self.spec, manifest)

        needs = [_traced(item, to_setting) for item in self._of_cluster(workload, extras)]
        if self.cloud:
            needs += await self.cloud.workload_needs(self.spec, workload, to_setting)
        if workload.root.at("spec", "suspend").is_true:
            return [replace(item, is_dormant=True) for item in needs]
        return needs

    def _of_cluster(self, workload: Workload, extras: list[Json]) -> Iterator[Need]:
        name, cluster = self.name, self.cluster
        if self.platform.operator.existing:
            yield installation_need(name, self.operator, cluster)
        yield from workload_queue_needs(name, workload, self.platform, cluster)
        namespace = workload.root.at("metadata", "namespace")
        brought = {(obj["kind"], obj["metadata"]["name"]) for obj in extras}
        for reference in references(workload):
            is_located = not (reference.kind.is_namespaced and placeholders_in(namespace.value))
            if is_located and (reference.kind.name, reference.name) not in brought:
                yield object_need(name, reference, namespace.text, cluster)
        for obj in extras:
            if "/" in obj["apiVersion"] and ".k8s.io/" not in obj["apiVersion"]:
                yield kind_need(name, obj["apiVersion"], obj["kind"], cluster)

        async def check_nodes(inventory: Inventory) -> list[Problem]:
            is_fixed = self.platform.volcano.node_autoscaler is False
            return list(
                nodes.node_problems(workload, await inventory.once(_hosts, inventory), is_fixed)
            )

        # The pools of the stack's own cluster are validated as this update will leave them.
        if not (self.cloud and self.cloud.is_new):
            yield need(name, cluster, "the nodes", check_nodes)


async def _hosts(inventory: Inventory) -> list[nodes.Host]:
    """Returns none unless both lists can be read, since half of them would mislead."""
    cluster, group = inventory.cluster, karpenter.API_VERSION.partition("/")[0]
    live = await inventory.all_if_allowed("v1", "Node")
    if live is None or not await cluster.serves_group(group):
        return nodes.hosts(live or [], [])
    pools = await inventory.all_if_allowed(karpenter.API_VERSION, "NodePool")
    return [] if pools is None else nodes.hosts(live, pools)


async def _resolved(documents: list[Json]) -> list[Json]:
    """Fills in the Outputs that are known and not secret. The others stay as placeholders."""
    values = {}
    for unknown in dict.fromkeys(unknowns(documents)):
        output = deployable_output(unknown)
        if await output.is_known() and not await output.is_secret():
            values[unknown] = await output.future()
    return list(as_preview(fill(documents, values)))


def _traced(original: Need, to_setting: Callable[[KeyPath], KeyPath]) -> Need:
    async def check(anew: bool) -> list[Problem]:
        return [replace(item, path=to_setting(item.path)) for item in await original.check(anew)]

    return replace(original, check=check)
