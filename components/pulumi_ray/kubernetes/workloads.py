"""RayCluster, RayJob and RayService."""

from collections.abc import Mapping
from typing import Any, Generic, TypeVar

import pulumi
import pulumi_kubernetes as k8s
from typing_extensions import TypedDict, Unpack

from pulumi_ray.args import ClusterArgs, JobArgs, OperatorArgs, ServiceArgs
from pulumi_ray.component import ClusterOutputs, accept, late_source, linked
from pulumi_ray.data import Json, dig
from pulumi_ray.inputs import restored
from pulumi_ray.kubernetes.base import FORCE, KubernetesComponent, connect, wait_for
from pulumi_ray.kubernetes.charts import KubeRayOperator
from pulumi_ray.kubernetes.queue import VolcanoQueue
from pulumi_ray.placeholders import Late
from pulumi_ray.render.access import kubernetes_access, serve_url
from pulumi_ray.render.exposure import network_policies
from pulumi_ray.render.monitor import pod_monitors
from pulumi_ray.render.updates import replacing_paths
from pulumi_ray.render.workloads import workload
from pulumi_ray.review import surroundings, workload_problems
from pulumi_ray.spec.platform import OperatorSpec, Platform, VolcanoSpec
from pulumi_ray.spec.workloads import ClusterSpec, JobSpec, ServiceSpec, WorkloadSpec

W = TypeVar("W", bound=WorkloadSpec)

_NO_WAIT = {"pulumi.com/skipAwait": "true"}
_DAY = 24 * 60 * 60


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


class RayServiceArgs(ServiceArgs, Links): ...


class _Workload(KubernetesComponent, ClusterOutputs, Generic[W]):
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
        operator_spec, more = linked("operator", OperatorSpec, operator, KubeRayOperator)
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
            lambda spec: workload_problems(object_name, spec, platform, surroundings(platform)),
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
                metadata=restored(policy["metadata"]),
                spec=restored(policy["spec"]),
                opts=self._child(depends_on=judged),
            )
            for policy in network_policies(object_name, spec, operator_spec)
        ]
        for monitor in pod_monitors(object_name, spec, operator_spec.version):
            self._declare(name, monitor, {})
        self._manifest = workload(object_name, spec, platform)
        outputs = {
            **kubernetes_access(object_name, spec, platform, self._context),
            "namespace": spec.namespace,
            "object_name": object_name,
        }
        self._export(**outputs | self._run(name))

    def _run(self, name: str) -> Json:
        """Declare the workload itself, and return the outputs that only it can tell."""
        raise NotImplementedError

    def _declare_workload(self, name: str, waits: Json, **options: Any) -> pulumi.CustomResource:
        return self._declare(
            name,
            self._manifest,
            FORCE | waits,
            depends_on=self._guards,
            replace_on_changes=replacing_paths(self._manifest),
            delete_before_replace=True,
            **options,
        )

    def _if_waiting(self, *conditions: str) -> Json:
        return wait_for(*conditions) if self._spec.ready_timeout_minutes else _NO_WAIT

    def _timeouts(self, seconds: int = 0) -> pulumi.CustomTimeouts:
        longest = f"{seconds or self._spec.ready_timeout_minutes * 60}s"
        return pulumi.CustomTimeouts(create=longest, update=longest)

    def _patch_options(self) -> pulumi.ResourceOptions:
        return self._child(
            custom_timeouts=self._timeouts(),
            retain_on_delete=True,
            # A patch's outputs are the whole live object, with no memory of what was secret in it.
            additional_secret_outputs=["metadata", "spec"],
        )

    def _patch_metadata(self, of: pulumi.CustomResource, name: str, waits: Json) -> Any:
        """The metadata of a patch that changes, and so waits, only when `of` has been created."""
        uid = pulumi.get(of, "metadata").apply(lambda metadata: dig(metadata, "uid") or "")
        annotations = {**FORCE, **waits, "pulumi-ray/awaited": uid}
        return {
            "name": name,
            "namespace": restored(self._spec.namespace),
            "annotations": annotations,
        }


class RayCluster(_Workload[ClusterSpec]):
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
        cluster = self._declare_workload(name, _NO_WAIT)
        if self._spec.ready_timeout_minutes:
            waits = wait_for("condition=RayClusterProvisioned")
            k8s.apiextensions.CustomResourcePatch(
                f"{name}-ready",
                api_version=self._manifest["apiVersion"],
                kind=self._manifest["kind"],
                metadata=self._patch_metadata(cluster, self._manifest["metadata"]["name"], waits),
                opts=self._patch_options(),
            )
        return {}


class RayJob(_Workload[JobSpec]):
    """A command that runs once, on a Ray cluster of its own. Any edit to it runs it again."""

    def __init__(
        self,
        name: str,
        *,
        opts: pulumi.ResourceOptions | None = None,
        **settings: Unpack[RayJobArgs],
    ) -> None:
        super().__init__(name, JobSpec, settings, opts)

    def _run(self, name: str) -> Json:
        if not self._spec.wait:
            waits = self._if_waiting("jsonpath={.status.dashboardURL}")
            self._declare_workload(name, waits, custom_timeouts=self._timeouts())
            return {}
        # For any end: the provider would wait on for a success after a failure.
        attempts = 1 + self._spec.retries
        job = self._declare_workload(
            name,
            wait_for("jsonpath={.status.endTime}"),
            custom_timeouts=self._timeouts(attempts * ((self._spec.deadline_seconds or _DAY) + 60)),
            transformations=[_with_status],
        )

        def succeeded(status: object) -> str:
            if dig(status, "jobStatus") != "SUCCEEDED" and not pulumi.runtime.is_dry_run():
                raise pulumi.RunError(
                    f"{name}: the job failed ({dig(status, 'reason')}): {dig(status, 'message')}\n"
                    "  Edit it, or run it again with `pulumi up --replace` and the RayJob's URN."
                )
            return str(self._manifest["metadata"]["name"])

        return {"object_name": pulumi.get(job, "status").apply(succeeded)}


def _with_status(args: pulumi.ResourceTransformationArgs) -> pulumi.ResourceTransformationResult:
    """A CustomResource has only the outputs that it is told to expect."""
    return pulumi.ResourceTransformationResult({**args.props, "status": None}, args.opts)


class RayService(_Workload[ServiceSpec]):
    """Ray Serve applications on a Ray cluster of their own."""

    def __init__(
        self,
        name: str,
        *,
        opts: pulumi.ResourceOptions | None = None,
        **settings: Unpack[RayServiceArgs],
    ) -> None:
        super().__init__(name, ServiceSpec, settings, opts)

    def _run(self, name: str) -> Json:
        waits = self._if_waiting("condition=Ready", "condition=UpgradeInProgress=False")
        service = self._declare_workload(name, waits, custom_timeouts=self._timeouts())
        balancer = dig(self._manifest, "spec", "serveService")
        if self._spec.expose == "cluster" or not balancer:
            return {}
        # KubeRay creates the load balancer, but would edit it only at the next upgrade.
        default_name = f"{self._manifest['metadata']['name']}-serve-svc"
        patch = k8s.core.v1.ServicePatch(
            f"{name}-load-balancer",
            metadata=self._patch_metadata(
                service,
                dig(balancer, "metadata", "name") or default_name,
                wait_for("jsonpath={.status.loadBalancer.ingress}"),
            ),
            spec=restored(balancer.get("spec")),
            opts=self._patch_options(),
        )

        def url(status: object) -> str:
            address = dig(status, "load_balancer", "ingress", 0)
            return serve_url(dig(address, "hostname") or dig(address, "ip"), self._spec.ports)

        return {"serve_url": patch.status.apply(url)}
