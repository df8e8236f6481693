"""The base of RayCluster, RayJob and RayService."""

import asyncio
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING, Any, TypeVar

import pulumi
import pulumi_kubernetes as k8s
from typing_extensions import TypedDict

from pulumi_ray.args import OperatorArgs
from pulumi_ray.core.data import Json, dig
from pulumi_ray.core.problems import Problem
from pulumi_ray.kubernetes import labels
from pulumi_ray.kubernetes.client.annotations import AWAITED, FORCE, NO_WAIT, OWNER_FIRST, wait_for
from pulumi_ray.kubernetes.client.provider import context_flags
from pulumi_ray.kubernetes.component import (
    KubernetesComponent,
    Plan,
    cloud_among,
    connect,
    platform_on,
)
from pulumi_ray.kubernetes.features.registry import feature_objects
from pulumi_ray.kubernetes.operator.component import KUBERAY, KubeRayOperator
from pulumi_ray.kubernetes.operator.settings import OperatorSpec
from pulumi_ray.kubernetes.ownership.claims import ADOPTABLE
from pulumi_ray.kubernetes.platform import Platform
from pulumi_ray.kubernetes.preflight.workload import WorkloadPreflight
from pulumi_ray.kubernetes.schedulers.volcano.queue_component import VolcanoQueue
from pulumi_ray.kubernetes.workloads.access import kubernetes_access
from pulumi_ray.kubernetes.workloads.claims import workload_to_claim
from pulumi_ray.kubernetes.workloads.code_in_use import clusters_and_runs, code_in_use
from pulumi_ray.kubernetes.workloads.manifest import workload_manifest
from pulumi_ray.kubernetes.workloads.rollout import AMBIENT, Rollout
from pulumi_ray.kubernetes.workloads.secret_outputs import SecretOutputs
from pulumi_ray.kubernetes.workloads.settings import WorkloadSpec
from pulumi_ray.kubernetes.workloads.updates import as_deployed, replacing_paths
from pulumi_ray.kubernetes.workloads.validate import workload_problems
from pulumi_ray.kubernetes.workloads.watch import WorkloadWatcher
from pulumi_ray.runtime import preflight
from pulumi_ray.runtime.arguments import Arguments
from pulumi_ray.runtime.component import ClusterOutputs, handle_of, retained_if
from pulumi_ray.runtime.inputs import with_outputs
from pulumi_ray.runtime.late_validation import validate_when_resolved
from pulumi_ray.runtime.outputs import as_output, in_background
from pulumi_ray.runtime.reporting import report
from pulumi_ray.upstream import kinds, versions
from pulumi_ray.upstream.kinds import KINDS

if TYPE_CHECKING:  # which would load AWS's SDK
    from pulumi_ray.eks.component import EksCluster

W = TypeVar("W", bound=WorkloadSpec)
# EKS takes some seconds to act on a new association, and a pod created earlier has no role.
_ASSOCIATION_SECONDS = 10


class Links(TypedDict, total=False):
    """Where a workload runs."""

    operator: KubeRayOperator | OperatorArgs
    """The KubeRayOperator, or the version and namespace of an existing operator."""
    queue: VolcanoQueue | pulumi.Input[str]
    """The VolcanoQueue, or the name of an existing queue."""
    object_name: str
    """The name in Kubernetes. Defaults to the component's."""
    eks: "EksCluster"
    """An EksCluster to run on. Defaults to that of the other components that are passed."""
    context: pulumi.Input[str]
    kubeconfig: pulumi.Input[str]


class Workload(KubernetesComponent[W], ClusterOutputs):
    namespace: pulumi.Output[str]
    """The namespace that it runs in."""
    object_name: pulumi.Output[str]
    """Its name in Kubernetes."""
    role_arn: pulumi.Output[str | None]
    """The IAM role of its pods. None without `iam`."""

    def __init__(
        self,
        name: str,
        model: type[W],
        keywords: Mapping[str, object],
        opts: pulumi.ResourceOptions | None,
    ) -> None:
        arguments, settings = Arguments(name, opts), dict(keywords)
        own_name = arguments.object_name(settings.pop("object_name", None))
        context, kubeconfig, eks = (
            settings.pop(key, None) for key in ("context", "kubeconfig", "eks")
        )
        connection = connect(arguments, context, kubeconfig, eks)
        operator, queue = settings.pop("operator", None), settings.get("queue")
        if isinstance(operator, KubeRayOperator):
            platform = replace(handle_of(operator).platform, queues={})
        else:
            described = arguments.parse_inline(KubeRayOperator, "operator", OperatorSpec, operator)
            platform = Platform(described.model_copy(update={"existing": True}))
        if isinstance(queue, VolcanoQueue):
            settings["queue"] = handle_of(queue).object_name
            platform = replace(platform, queues=handle_of(queue).platform.queues)
        needs = [eks, operator, queue]
        if cloud := cloud_among(needs):
            platform = platform_on(cloud, platform)
        spec = arguments.accept(model, settings, partial(_problems, own_name, platform))
        if cloud:
            report(name, cloud.workload_problems(own_name, spec, platform))
        self._declare_plan(name, Plan(spec, platform, own_name, connection, needs), opts)

    def _declare_plan(self, name: str, plan: Plan[W], opts: pulumi.ResourceOptions | None) -> None:
        spec, platform, object_name = plan.spec, plan.platform, plan.object_name
        opts = retained_if(spec.retain_on_delete, opts)
        # Each file is an input, so that a preview names those that have changed.
        super().__init__(spec.kind.component, name, plan, opts, **spec.code.hashes)
        platform = self._declare_prerequisites(name, platform)
        self._secrets = secrets = SecretOutputs(name, object_name, spec, self._child)
        self._spec = spec = secrets.spec
        render = partial(workload_manifest, object_name, platform=platform)
        validated = validate_when_resolved(
            name, spec, partial(_problems, object_name, platform), render
        )
        self._render: Callable[[W], Json] = lambda spec: secrets.with_references(render(spec))
        self._written = written = self._render(spec)
        extras = list(feature_objects(object_name, spec, platform))

        def as_claimed(live: Json | None) -> Json:  # before any Secret exists
            return secrets.with_references(render(self._spec_for(live)), versioned=False)

        target = workload_to_claim(name, as_claimed, extras, platform.operator, self._live)
        self._claim = self._claim_ownership(name, target)
        self._manifest = as_deployed(written)
        self._operator = platform.operator
        self._rollout = Rollout(name, self, self._live, written, secrets.values)
        needs = partial(self._needs, name, platform, render(spec), extras)
        self._checked = as_output(preflight.require(name, needs))
        role = None
        if spec.iam and self._cloud:
            role = self._cloud.declare_role(name, object_name, spec, self._child)
        needed_by_pods = [
            resource for obj in extras for resource in self._declare_extra(name, obj, validated)
        ]
        # Known in every preview, once the live object has been read.
        self._begun: pulumi.Output[Any] = pulumi.Output.from_input(self._begin(name, extras))
        optional = [after for after in (validated, role and role.resources) if after is not None]
        lists = pulumi.Output.all(needed_by_pods, self._begun, secrets.resources, *optional)
        self._dependencies = lists.apply(lambda resources: [*chain(*resources)])
        self._timeout = spec.ready_timeout_minutes * 60
        self._awaited: pulumi.Output[Any] | None = None  # known once Pulumi's wait has ended
        flags = self._kubectl_flags()
        outputs = {
            **kubernetes_access(object_name, spec, platform, flags),
            "connection": {
                "platform": "kubernetes",
                "kubectl_flags": flags or context_flags(self._cluster),
                "namespace": spec.namespace,
                "kind": spec.kind.name,
                "name": object_name,
                "dashboard_port": spec.ports.dashboard,
            },
            "namespace": spec.namespace,
            "object_name": object_name,
            "role_arn": role and role.role_arn,
        }
        self._export(**outputs | self._declare_kind(name))

    def _declare_prerequisites(self, name: str, platform: Platform) -> Platform:
        """Declares what the manifest will refer to, and returns the platform with it."""
        return platform

    def _declare_kind(self, name: str) -> Json:
        """Declares the workload itself, and returns the outputs that only its kind has."""
        raise NotImplementedError

    def _declare_extra(
        self, name: str, obj: Json, after: Any, **options: Any
    ) -> list[pulumi.Resource]:
        """Declares an object that a feature adds. Returns it if pods must not start without it."""
        own_name, metadata = obj["metadata"]["name"], with_outputs(obj["metadata"])
        suffix = own_name.removeprefix(self._handle.object_name)
        common = {"metadata": metadata, "opts": self._child(depends_on=after, **options)}
        match obj["kind"]:
            case "ServiceAccount":
                return [k8s.core.v1.ServiceAccount(name, metadata=metadata, opts=self._child())]
            case "ConfigMap":
                # With the digest, so that a revert after a failed update finds the old code.
                suffix = own_name.removeprefix(self._written["metadata"]["name"])
                # As a secret, a megabyte of base64 stays out of previews and logs.
                data = pulumi.Output.secret(obj.get("binaryData"))
                return [k8s.core.v1.ConfigMap(name + suffix, binary_data=data, **common)]
            case "NetworkPolicy":
                spec = with_outputs(obj["spec"])
                return [k8s.networking.v1.NetworkPolicy(name + suffix, spec=spec, **common)]
        self._declare(name + suffix, obj, {})
        return []

    async def _begin(self, name: str, extras: list[Json]) -> list[pulumi.Resource]:
        """Reads the live workload, and returns the earlier code and Secrets that it still uses."""
        rollout, kind = self._rollout, self._spec.kind
        await self.urn.future()  # which comes after all that the component depends on
        await self._claim.granted.future()
        await self._checked.future()
        await rollout.begin()
        await self._before_applying()
        # The pods of any other kind terminate before their code is deleted.
        if not (rollout.before and (kind.serves or kind.is_scheduled)):
            return []
        with rollout.reading("which earlier code is still in use"):
            current = {obj["metadata"]["name"] for obj in extras if obj["kind"] == "ConfigMap"}
            users = await clusters_and_runs(rollout.cluster, rollout.before)
            earlier = await code_in_use(rollout.cluster, rollout.before, users, current)
        metadata = labels.metadata(self._written["metadata"]["name"], self._spec)
        kept = await self._secrets.keep_in_use(users)
        for live in earlier:
            config_map = live | {"metadata": metadata | {"name": live["metadata"]["name"]}}
            kept += self._declare_extra(name, config_map, None, ignore_changes=["binaryData"])
        return kept

    async def _needs(
        self, name: str, platform: Platform, manifest: Json, extras: list[Json]
    ) -> list[preflight.Need]:
        """Returns what must be there for the pods to start."""
        await self.urn.future()  # which comes after all that the component depends on
        if await self._is_over():
            return []
        checks = WorkloadPreflight(name, self._spec, platform, KUBERAY, self._live, self._cloud)
        return await checks.needs(manifest, extras)

    async def _is_over(self) -> bool:
        """Whether the workload has done its work, and this update will not start it again."""
        return False

    async def _before_applying(self) -> None:
        """Runs after the live object is read, and before the workload is previewed or applied."""

    def _spec_for(self, live: Json | None) -> W:
        """Returns the settings as they apply to a live object."""
        return self._spec

    def _rendered_for_live(self) -> Json:
        """Returns the manifest of the settings that apply, once the live object has been read."""
        spec = self._spec_for(self._rollout.before)
        return self._written if spec is self._spec else self._render(spec)

    def _declare_workload(self, name: str, waits: Json, **options: Any) -> pulumi.CustomResource:
        annotations = FORCE | waits | ({} if self._cluster else AMBIENT)
        if self._retained:
            annotations |= ADOPTABLE
        if self._needs_background_deletion():
            annotations |= OWNER_FIRST
        # A workload of another kind that had this name is deleted before this one is created.
        other_kinds = [
            f"kubernetes:{kinds.API_VERSION}:{kind}"
            for kind in KINDS.values()
            if kind is not self._spec.kind
        ]
        workload = self._declare(
            name,
            self._manifest,
            annotations,
            depends_on=self._dependencies,
            aliases=[pulumi.Alias(type_=other) for other in other_kinds],
            delete_before_replace=True,
            transforms=[self._transform()],
            **{"replace_on_changes": replacing_paths(self._manifest), **options},
        )
        in_background(self._watch(workload))
        return workload

    async def _watch(self, workload: pulumi.CustomResource) -> None:
        watcher = WorkloadWatcher(self._rollout, self._spec, self._manifest)
        await watcher.check(workload, self._awaited, self.object_name)

    def _needs_background_deletion(self) -> bool:
        """Whether KubeRay cannot cope with a workload that outlasts its dependants."""
        is_fixed = versions.SERVICE_DELETES_IN_FOREGROUND.holds(kuberay=self._operator.version)
        # The version of someone else's operator is only what the user has said of it.
        loops = self._spec.kind.serves and (self._operator.existing or not is_fixed)
        # The Job that cleans up Redis needs the token's Secret.
        return loops or bool(self._spec.redis)

    def _transform(self) -> pulumi.ResourceTransform:
        rollout = self._rollout

        async def start() -> None:
            if self._spec.iam and _head_account(self._manifest) != _head_account(rollout.before):
                await asyncio.sleep(_ASSOCIATION_SECONDS)
            if self._awaited is not None and self._timeout:
                rollout.log_pending_until(self._awaited, self._timeout)

        return rollout.transform(self._connection.is_explicit, self._rendered_for_live, start)

    def _wait_annotations(self, *conditions: str) -> Json:
        return wait_for(*conditions) if self._timeout else NO_WAIT

    def _timeouts(self) -> pulumi.CustomTimeouts:
        longest = f"{self._timeout}s"
        return pulumi.CustomTimeouts(create=longest, update=longest)

    @staticmethod
    def _uid(resource: pulumi.CustomResource) -> pulumi.Output[str]:
        metadata: pulumi.Output[object] = pulumi.get(resource, "metadata")
        return metadata.apply(lambda known: str(dig(known, "uid") or ""))

    def _patch_metadata(self, uid: pulumi.Output[str], name: str, waits: Json) -> Any:
        """Returns the metadata of a patch that changes, and so waits, only for a new object."""
        annotations = {**FORCE, **waits, AWAITED: uid}
        return {
            "name": with_outputs(name),
            "namespace": with_outputs(self._spec.namespace),
            "annotations": annotations,
        }


def _head_account(manifest: Json | None) -> object:
    kind = KINDS.get(dig(manifest, "kind"))
    pod = ("headGroupSpec", "template", "spec")
    return kind and dig(manifest, *kind.cluster_path, *pod, "serviceAccountName")


def _problems(name: str, platform: Platform, spec: WorkloadSpec) -> Iterator[Problem]:
    context = platform.scheduler.cluster_context(platform.operator.version)
    return workload_problems(name, spec, platform, context)
