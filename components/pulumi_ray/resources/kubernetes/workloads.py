"""What every workload on Kubernetes declares, and RayCluster, which adds the least."""

from collections.abc import Mapping
from typing import Any, Generic, TypeVar

import pulumi
import pulumi_kubernetes as k8s
from typing_extensions import TypedDict, Unpack

from pulumi_ray.args import ClusterArgs, OperatorArgs
from pulumi_ray.core.data import Json, dig
from pulumi_ray.core.placeholders import Late
from pulumi_ray.render.kubernetes.access import kubernetes_access
from pulumi_ray.render.kubernetes.exposure import network_policies
from pulumi_ray.render.kubernetes.monitor import pod_monitors
from pulumi_ray.render.kubernetes.updates import as_deployed, replacing_paths
from pulumi_ray.render.kubernetes.workloads import workload
from pulumi_ray.resources.base import ClusterOutputs, accept, late_source, spec_behind
from pulumi_ray.resources.inputs import with_outputs
from pulumi_ray.resources.kubernetes.base import (
    FORCE,
    NO_WAIT,
    OWNER_FIRST,
    KubernetesComponent,
    connect,
    wait_for,
)
from pulumi_ray.resources.kubernetes.charts import KubeRayOperator
from pulumi_ray.resources.kubernetes.queue import VolcanoQueue
from pulumi_ray.resources.kubernetes.rollout import AMBIENT, Rollout
from pulumi_ray.review import surroundings_of, workload_problems
from pulumi_ray.spec.kubernetes.platform import OperatorSpec, Platform, VolcanoSpec
from pulumi_ray.spec.kubernetes.workloads import WORKLOADS, ClusterSpec, ServiceSpec, WorkloadSpec
from pulumi_ray.upstream import versions

W = TypeVar("W", bound=WorkloadSpec)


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


class Workload(KubernetesComponent, ClusterOutputs, Generic[W]):
    namespace: pulumi.Output[str]
    object_name: pulumi.Output[str]

    def __init__(
        self,
        name: str,
        model: type[W],
        arguments: Mapping[str, object],
        opts: pulumi.ResourceOptions | None,
    ) -> None:
        settings: Json = dict(arguments)
        object_name = str(settings.pop("object_name", None) or name)
        operator, queue = settings.pop("operator", None), settings.get("queue")
        connection, found = connect(settings.pop("context", None), settings.pop("kubeconfig", None))
        operator_spec, more = spec_behind("operator", OperatorSpec, operator, KubeRayOperator)
        if isinstance(operator, KubeRayOperator):
            volcano = operator._volcano
        else:
            volcano, operator_spec = (
                VolcanoSpec(),
                operator_spec.model_copy(update={"existing": True}),
            )
        platform = Platform(operator_spec, volcano)
        if isinstance(queue, VolcanoQueue):
            settings["queue"] = queue._object_name
            platform = Platform(operator_spec, volcano, queue._family)
        self._spec = spec = accept(
            name,
            model,
            settings,
            lambda spec: workload_problems(object_name, spec, platform, surroundings_of(platform)),
            [*found, *more],
        )
        super().__init__(spec.kind, name, spec, connection, [operator, queue], opts)

        late = [
            late_source(name, spec, port, source)
            for port, sources in spec.allow.items()
            for source in sources
            if isinstance(source, Late)
        ]
        judged: Any = pulumi.Output.all(*late).apply(lambda _: []) if late else None
        self._guards = [
            k8s.networking.v1.NetworkPolicy(
                name + policy["metadata"]["name"].removeprefix(object_name),
                metadata=with_outputs(policy["metadata"]),
                spec=with_outputs(policy["spec"]),
                opts=self._child(depends_on=judged),
            )
            for policy in network_policies(object_name, spec, operator_spec)
        ]
        for monitor in pod_monitors(object_name, spec, operator_spec.version):
            self._declare(name, monitor, {})
        written = workload(object_name, spec, platform)
        self._manifest, self._operator = as_deployed(written), operator_spec
        self._rollout = self._live and Rollout(self, self._live, written)
        self._timeout = spec.ready_timeout_minutes * 60
        self._awaited: pulumi.Output[Any] | None = None  # known once Pulumi's wait has ended
        outputs = {
            **kubernetes_access(object_name, spec, platform, self._kubectl_flags()),
            "namespace": spec.namespace,
            "object_name": object_name,
        }
        self._export(**outputs | self._run(name))

    def _run(self, name: str) -> Json:
        """Declare the workload itself, and return the outputs that only it can tell."""
        raise NotImplementedError

    async def _before_applying(self, rollout: Rollout) -> None:
        """In an update, the workload is applied only after this."""

    def _declare_workload(self, name: str, waits: Json, **options: Any) -> pulumi.CustomResource:
        annotations = FORCE | waits | ({} if self._cluster else AMBIENT)
        if self._must_go_first():
            annotations |= OWNER_FIRST
        # A workload of another kind that had this name is then deleted before this one is made.
        others = [f"kubernetes:ray.io/v1:{kind}" for kind in WORKLOADS if kind != self._spec.kind]
        return self._declare(
            name,
            self._manifest,
            annotations,
            depends_on=self._guards,
            aliases=[pulumi.Alias(type_=each) for each in others],
            replace_on_changes=replacing_paths(self._manifest),
            delete_before_replace=True,
            transforms=self._transforms(),
            **options,
        )

    def _must_go_first(self) -> bool:
        """Whether KubeRay cannot cope with a workload that outlasts its dependants."""
        mended = versions.SERVICE_DELETES_IN_FOREGROUND.holds(kuberay=self._operator.version)
        # The version of someone else's operator is only what the user has said of it.
        loops = isinstance(self._spec, ServiceSpec) and (self._operator.existing or not mended)
        # The Job that cleans up Redis needs the token's Secret.
        return loops or bool(self._spec.redis)

    def _transforms(self) -> list[pulumi.ResourceTransform]:
        if not (rollout := self._rollout):
            return []

        async def start() -> None:
            await self._before_applying(rollout)
            if self._awaited is not None and self._timeout:
                rollout.narrate(self._awaited, self._timeout)

        return rollout.transforms(self._connection.is_explicit, start)

    def _if_waiting(self, *conditions: str) -> Json:
        return wait_for(*conditions) if self._timeout else NO_WAIT

    def _timeouts(self) -> pulumi.CustomTimeouts:
        longest = f"{self._timeout}s"
        return pulumi.CustomTimeouts(create=longest, update=longest)

    @staticmethod
    def _uid(of: pulumi.CustomResource) -> pulumi.Output[str]:
        uid: pulumi.Output[str] = pulumi.get(of, "metadata").apply(lambda m: dig(m, "uid") or "")
        return uid

    def _patch_metadata(self, uid: pulumi.Output[str], name: str, waits: Json) -> Any:
        """The metadata of a patch that changes, and so waits, only for an object that is new."""
        annotations = {**FORCE, **waits, "pulumi-ray/awaited": uid}
        return {
            "name": name,
            "namespace": with_outputs(self._spec.namespace),
            "annotations": annotations,
        }


class RayCluster(Workload[ClusterSpec]):
    """A long-lived Ray cluster on Kubernetes."""

    def __init__(
        self,
        name: str,
        *,
        opts: pulumi.ResourceOptions | None = None,
        **settings: Unpack[RayClusterArgs],
    ) -> None:
        super().__init__(name, ClusterSpec, settings, opts)

    def _run(self, name: str) -> Json:
        # After most edits KubeRay writes no status, so a wait on the cluster itself would hang.
        cluster = self._declare_workload(name, NO_WAIT)
        if self._timeout:
            waits = wait_for("condition=RayClusterProvisioned")
            own_name = self._manifest["metadata"]["name"]
            self._awaited = k8s.apiextensions.CustomResourcePatch(
                f"{name}-ready",
                api_version=self._manifest["apiVersion"],
                kind=self._manifest["kind"],
                metadata=self._patch_metadata(self._uid(cluster), own_name, waits),
                opts=self._patch_options(custom_timeouts=self._timeouts()),
            ).id
        return {}
