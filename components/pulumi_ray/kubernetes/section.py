"""Declares an environment's charts, queues, namespaces and workloads."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import pulumi

from pulumi_ray.core.preview_keys import TYPE_PREFIX
from pulumi_ray.kubernetes.client.reads import LiveCluster
from pulumi_ray.kubernetes.component import Linked, Plan, Provider
from pulumi_ray.kubernetes.namespaces import declare_namespace, release_namespace
from pulumi_ray.kubernetes.operator.component import KubeRayOperator
from pulumi_ray.kubernetes.ownership.keep_on_destroy import declare_keeper, redeclare_keepers
from pulumi_ray.kubernetes.schedulers.volcano.component import Volcano
from pulumi_ray.kubernetes.schedulers.volcano.queue_claims import refuse_removals_in_use
from pulumi_ray.kubernetes.schedulers.volcano.queue_component import VolcanoQueue
from pulumi_ray.kubernetes.settings import KubernetesSection
from pulumi_ray.kubernetes.workloads.cluster import RayCluster
from pulumi_ray.kubernetes.workloads.component import Workload
from pulumi_ray.kubernetes.workloads.job import RayJob
from pulumi_ray.kubernetes.workloads.service import RayService
from pulumi_ray.runtime.component import Child, from_plan, handle_of
from pulumi_ray.runtime.outputs import in_background
from pulumi_ray.upstream.kinds import CLUSTER, CRON_JOB, JOB, KINDS, SERVICE, Kind, for_each_kind

_COMPONENTS: Mapping[Kind, type[Workload[Any]]] = for_each_kind(
    {CLUSTER: RayCluster, JOB: RayJob, SERVICE: RayService, CRON_JOB: RayJob}
)


class Declarations(NamedTuple):
    volcano: Volcano
    operator: KubeRayOperator
    queues: dict[str, VolcanoQueue]
    workloads: dict[str, dict[str, Any]]  # by section and name


def declare_kubernetes(
    name: str, spec: KubernetesSection, labels: dict[str, str], eks: Linked | None, child: Child
) -> Declarations:
    provider = (
        Provider(name, spec, child()) if spec.is_explicit else eks and handle_of(eks).provider
    )
    opts = child(provider=provider)
    # An Output, or a component outside the environment, may name a queue that it does not declare.
    platform = replace(spec.platform, queues=dict(spec.queues), has_every_queue=False)
    volcano = from_plan(
        Volcano, f"{name}-volcano", Plan(platform.volcano, platform, needs=[eks]), opts
    )
    operator = from_plan(
        KubeRayOperator, f"{name}-kuberay", Plan(platform.operator, platform, needs=[volcano]), opts
    )
    queues: dict[str, VolcanoQueue] = {}
    prefix = f"{name}/queues/"
    managed = [key for key, queue in spec.queues.items() if not queue.existing]
    in_background(redeclare_keepers(prefix, managed, opts.parent))
    for key, queue in spec.queues_parents_first():
        keeper = None if queue.existing else declare_keeper(prefix + key, opts.parent)
        needs: list[object] = [volcano, queues.get(queue.parent or "")]
        queues[key] = from_plan(
            VolcanoQueue,
            f"{name}-{key}",
            Plan(queue, platform, key, needs=needs, keeper=keeper),
            opts,
        )
    namespaces, live = {}, LiveCluster(handle_of(operator).provider)
    in_background(refuse_removals_in_use(name, spec.queues, live))
    for namespace in spec.workload_namespaces():
        if spec.create_namespaces:
            namespaces[namespace] = declare_namespace(name, namespace, live, opts, labels)
        else:
            release_namespace(name, namespace, live, opts)
    workloads: dict[str, dict[str, Any]] = {kind.section: {} for kind in KINDS.values()}
    for section, key, workload in spec.workloads():
        # A workload that has moved from another section takes the place of what it was.
        earlier = [
            pulumi.Alias(type_=TYPE_PREFIX + kind.name)
            for kind in KINDS.values()
            if kind.name == kind.component and key not in getattr(spec, kind.section)
        ]
        workloads[section][key] = from_plan(
            _COMPONENTS[workload.kind],
            f"{name}-{key}",
            Plan(workload, platform, key, needs=[operator, queues.get(workload.queue or "")]),
            child(
                provider=provider, depends_on=namespaces.get(workload.namespace), aliases=earlier
            ),
        )
    return Declarations(volcano, operator, queues, workloads)
