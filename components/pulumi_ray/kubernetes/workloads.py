"""RayCluster, RayJob and RayService."""

from collections.abc import Mapping
from typing import ClassVar

import pulumi
from typing_extensions import TypedDict, Unpack

from pulumi_ray.args import ClusterArgs, JobArgs, OperatorArgs
from pulumi_ray.component import ClusterOutputs, accept, linked
from pulumi_ray.data import Json
from pulumi_ray.kubernetes.base import FORCE, KubernetesComponent, connect
from pulumi_ray.kubernetes.charts import KubeRayOperator
from pulumi_ray.kubernetes.queue import VolcanoQueue
from pulumi_ray.render.access import kubernetes_access
from pulumi_ray.render.workloads import workload
from pulumi_ray.review import surroundings, workload_problems
from pulumi_ray.spec.platform import OperatorSpec, Platform, VolcanoSpec
from pulumi_ray.spec.workloads import ClusterSpec, JobSpec, WorkloadSpec


class Links(TypedDict, total=False):
    """Where a workload runs."""

    operator: KubeRayOperator | OperatorArgs
    """The component, or the version and namespace of an existing operator."""
    queue: VolcanoQueue | pulumi.Input[str]
    """The component, or the name of an existing queue."""
    object_name: str
    """The name in Kubernetes. Defaults to the component's."""
    context: pulumi.Input[str]
    kubeconfig: pulumi.Input[str]


class RayClusterArgs(ClusterArgs, Links): ...


class RayJobArgs(JobArgs, Links): ...


class _Workload(KubernetesComponent, ClusterOutputs):
    _model: ClassVar[type[WorkloadSpec]]

    namespace: pulumi.Output[str]
    object_name: pulumi.Output[str]

    def __init__(
        self, name: str, arguments: Mapping[str, object], opts: pulumi.ResourceOptions | None
    ) -> None:
        settings: Json = dict(arguments)
        object_name = str(settings.pop("object_name", None) or name)
        operator, queue = settings.pop("operator", None), settings.get("queue")
        connection, found = connect(settings.pop("context", None), settings.pop("kubeconfig", None))
        operator_spec, more = linked("operator", OperatorSpec, operator, KubeRayOperator)
        volcano = operator._volcano if isinstance(operator, KubeRayOperator) else VolcanoSpec()
        platform = Platform(operator_spec, volcano)
        if isinstance(queue, VolcanoQueue):
            settings["queue"] = queue._object_name
            platform = Platform(operator_spec, volcano, queue._family)
        spec = accept(
            name,
            self._model,
            settings,
            lambda spec: workload_problems(object_name, spec, platform, surroundings(platform)),
            [*found, *more],
        )
        super().__init__(spec.kind, name, spec, connection, [operator, queue], opts)

        self._declare(name, workload(object_name, spec, platform), FORCE)
        access = kubernetes_access(object_name, spec, platform, self._context)
        self._export(**access, namespace=spec.namespace, object_name=object_name)


class RayCluster(_Workload):
    """A long-lived Ray cluster on Kubernetes."""

    _model = ClusterSpec

    def __init__(
        self,
        name: str,
        *,
        opts: pulumi.ResourceOptions | None = None,
        **settings: Unpack[RayClusterArgs],
    ) -> None:
        super().__init__(name, settings, opts)


class RayJob(_Workload):
    """A command that runs once, on a Ray cluster of its own."""

    _model = JobSpec

    def __init__(
        self,
        name: str,
        *,
        opts: pulumi.ResourceOptions | None = None,
        **settings: Unpack[RayJobArgs],
    ) -> None:
        super().__init__(name, settings, opts)
