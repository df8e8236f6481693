"""Volcano and KubeRayOperator: upstream's Helm charts."""

import hashlib
import json
import sys
from collections.abc import Awaitable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import pulumi
import pulumi_kubernetes as k8s
from typing_extensions import Unpack

from pulumi_ray.args import OperatorArgs, VolcanoArgs
from pulumi_ray.core.data import Json, drop_empty, merge
from pulumi_ray.core.placeholders import accepts_placeholders, unknowns
from pulumi_ray.kubernetes.charts import crds
from pulumi_ray.kubernetes.charts import values as platform
from pulumi_ray.kubernetes.charts.installations import (
    KUBERAY,
    UNINSTALLS,
    VOLCANO,
    Installation,
    Product,
)
from pulumi_ray.kubernetes.client.annotations import AWAITED, FORCE, NO_WAIT, OWNER_FIRST
from pulumi_ray.kubernetes.client.provider import only_renders_yaml, supports_patches
from pulumi_ray.kubernetes.client.reads import Address, stop_on_api_error
from pulumi_ray.kubernetes.client.writes import declare_write
from pulumi_ray.kubernetes.component import KubernetesComponent, Plan, cloud_among, connect
from pulumi_ray.kubernetes.namespaces import declare_namespace, release_namespace
from pulumi_ray.kubernetes.ownership.claims import ADOPTABLE
from pulumi_ray.kubernetes.ownership.keep_on_destroy import declare_keeper
from pulumi_ray.kubernetes.platform import OperatorSpec, Platform, VolcanoSpec
from pulumi_ray.kubernetes.schedulers.volcano import gates
from pulumi_ray.kubernetes.schedulers.volcano.certificate import webhook_certificate
from pulumi_ray.runtime.arguments import Arguments
from pulumi_ray.runtime.component import handle_of
from pulumi_ray.runtime.inputs import with_outputs
from pulumi_ray.runtime.late_validation import validate_when_resolved
from pulumi_ray.runtime.outputs import as_output, in_background, known

if TYPE_CHECKING:  # which would load AWS's SDK
    from pulumi_ray.eks.component import EksCluster

_AWAITED_KINDS = ("DaemonSet", "Deployment", "Service")
# It needs only the standard library, so Python skips its slow search for packages.
_WITHOUT_CRDS: k8s.helm.v4.PostRendererArgsDict = {
    "command": sys.executable,
    "args": ["-I", "-S", str(Path(__file__).with_name("without_crds.py"))],
}

C = TypeVar("C", bound=OperatorSpec | VolcanoSpec)


class _Chart(KubernetesComponent[C]):
    _product: Product

    def _installation(self, name: str) -> Installation:
        return Installation(name, self._product, self._spec.namespace, self._live)

    @property
    def _is_kept(self) -> bool:
        return self._spec.keep_on_destroy or self._retained

    def _kept(self, name: str) -> pulumi.ResourceOptions:
        with_keeper = declare_keeper(name, self) if self._is_kept else None
        return pulumi.ResourceOptions(retain_on_delete=False, deleted_with=with_keeper)

    def _leave_alone(self, name: str, is_used: bool) -> None:
        if is_used:
            release_namespace(name, self._spec.namespace, self._live, self._child())
        in_background(self._installation(name).leave_alone(is_used))

    def _prepare(self, name: str, makes_namespace: bool) -> None:
        """Declare the claim, the CRDs and the namespace. Later children wait for them."""
        claim = self._own(name, self._installation(name).to_claim(self._is_kept))
        first = [as_output(self._apply_crds(name, claim.granted))]
        if makes_namespace:
            home = declare_namespace(name, self._spec.namespace, self._live, self._child())
            first.append(pulumi.Output.from_input(home))
        else:
            release_namespace(name, self._spec.namespace, self._live, self._child())
        for resources in first:
            self._after = self._after.merge(pulumi.ResourceOptions(depends_on=resources))

    def _apply_crds(
        self, name: str, granted: pulumi.Output[object]
    ) -> Awaitable[list[pulumi.Resource]]:
        product, cluster, opts = self._product, self._live, self._never_kept()

        async def declare() -> list[pulumi.Resource]:
            if await only_renders_yaml(self._cluster).future():
                return []  # they are then rendered with the rest of the chart
            await granted.future()
            source = crds.Source(product.chart, self._spec.version, await known(self._repository))
            with stop_on_api_error(name, f"which CRDs of {product.title} are installed"):
                due = await crds.due_write(name, source, cluster, product.main_crd)
                record = f"pulumi-ray-{product.chart}-crds"
                return await declare_write(f"{name}-crds", record, due, cluster, opts)

        return declare()

    @property
    def _repository(self) -> pulumi.Input[str]:
        return with_outputs(self._spec.repository) or self._product.repository

    def _install(self, name: str, values: Json, after: list[pulumi.Resource]) -> None:
        """A Chart, not a Release, so that a preview shows the edit of each object."""
        spec, patchable = self._spec, supports_patches(self._cluster)
        kept = self._kept(name)
        objects: dict[Address, str] = {}  # each with the name of its resource

        async def amend(
            args: pulumi.ResourceTransformArgs,
        ) -> pulumi.ResourceTransformResult | None:
            if not args.custom:
                return None
            props = self._amended(dict(args.props))
            place = props["metadata"]["name"], props["metadata"].get("namespace")
            objects[Address(props["apiVersion"], props["kind"], *place)] = args.name
            marks = dict(ADOPTABLE) if props["kind"] == "Deployment" else {}
            if props["kind"] in _AWAITED_KINDS and await patchable.future():
                # A wait takes a slot of --parallel, which the pod's other objects may need.
                marks |= NO_WAIT | OWNER_FIRST
            props = merge(props, {"metadata": drop_empty({"annotations": marks})})
            return pulumi.ResourceTransformResult(props, args.opts.merge(kept))

        def declare(_: object = None) -> pulumi.Resource:
            has_crds = only_renders_yaml(self._cluster)
            chart = k8s.helm.v4.Chart(
                name,
                name=self._product.chart,
                chart=self._product.chart,
                version=spec.version,
                namespace=spec.namespace,
                repository_opts={"repo": self._repository},
                values=with_outputs(values),
                skip_crds=has_crds.apply(lambda has: not has),
                post_renderer=has_crds.apply(self._post_renderer),
                opts=self._child(depends_on=after, transforms=[amend], deleted_by_edits=False),
            )
            # With an unknown value, a preview has none of the chart's objects.
            needed = (each.source for each in unknowns([values, spec.repository]))
            rendered = pulumi.Output.unsecret(pulumi.Output.all(chart.urn, *needed))
            edition = with_outputs(_digest([spec.version, values]))
            waits = pulumi.Output.all(patchable, rendered).apply(
                lambda both: self._await(objects if both[0] else {}, edition, chart)
            )
            # The waits are declared too late for others to depend on, so this stands for them.
            marks = {"pulumi-ray/version": spec.version} | ({} if self._is_kept else UNINSTALLS)
            place = {"name": self._product.claim.name, "namespace": spec.namespace}
            metadata: Any = {**place, "annotations": marks}
            opts = self._never_kept(depends_on=waits)
            return k8s.core.v1.ConfigMap(f"{name}-record", metadata=metadata, opts=opts)

        # A chart cannot be previewed for a cluster that does not exist yet. Recent versions of
        # Pulumi leave it out then; older ones fail.
        given = self._connection
        if awaited := [each.source for each in unknowns([given.context, given.kubeconfig])]:
            self._handle.late_children.append(pulumi.Output.all(*awaited).apply(declare))
        else:
            declare()

    def _post_renderer(self, has_crds: bool) -> Any:
        return None

    def _amended(self, obj: Json) -> Json:
        """One of the chart's objects, with what no value of the chart can set."""
        return obj

    def _await(
        self, objects: dict[Address, str], edition: pulumi.Input[str], chart: pulumi.Resource
    ) -> list[pulumi.Resource]:
        """Patches that change, and so wait, whenever the chart does."""

        def touch(kind: str, after: list[pulumi.Resource]) -> list[pulumi.Resource]:
            annotations = {**FORCE, AWAITED: edition}
            return [
                k8s.apiextensions.CustomResourcePatch(
                    resource,
                    api_version=obj.api_version,
                    kind=obj.kind,
                    metadata=drop_empty(
                        {"name": obj.name, "namespace": obj.namespace, "annotations": annotations}
                    ),
                    opts=self._patch_options(depends_on=after),
                )
                for obj, resource in objects.items()
                if obj.kind.endswith(kind)
            ]

        ready = [chart, *touch("Deployment", [chart])]
        # Volcano writes its certificate into these in one burst. The API server can miss one of
        # the writes, and then refuses every queue or gang until that object changes again.
        return [*ready, *touch("WebhookConfiguration", ready)]


@accepts_placeholders
def _digest(data: object) -> str:
    return hashlib.sha256(json.dumps(data, sort_keys=True).encode()).hexdigest()[:16]


class Volcano(_Chart[VolcanoSpec]):
    """The Volcano scheduler."""

    _product = VOLCANO
    namespace: pulumi.Output[str]
    """The namespace that it runs in."""

    def __init__(
        self,
        name: str,
        *,
        eks: "EksCluster | None" = None,
        context: pulumi.Input[str] | None = None,
        kubeconfig: pulumi.Input[str] | None = None,
        opts: pulumi.ResourceOptions | None = None,
        **settings: Unpack[VolcanoArgs],
    ) -> None:
        arguments = Arguments(name, opts)
        connection = connect(arguments, context, kubeconfig, eks)
        cloud = cloud_among([eks])
        spec = arguments.accept(
            VolcanoSpec, settings, cloud.volcano_problems if cloud else lambda _: ()
        )
        spec = cloud.with_node_autoscaler(spec) if cloud else spec
        plan = Plan(spec, Platform(volcano=spec), connection=connection, needs=[eks])
        self._declare_plan(name, plan, opts)

    def _declare_plan(
        self, name: str, plan: Plan[VolcanoSpec], opts: pulumi.ResourceOptions | None
    ) -> None:
        super().__init__("Volcano", name, plan, opts)
        spec = plan.spec
        if spec.installs:
            validate_when_resolved(name, spec, render=_all_of_volcano)
            self._install_volcano(name)
        else:
            self._leave_alone(name, is_used=spec.enabled)
        self._export(namespace=spec.namespace)

    def _install_volcano(self, name: str) -> None:
        spec = self._spec
        self._prepare(name, spec.create_namespace)
        first: list[pulumi.Resource] = [
            k8s.core.v1.ResourceQuota(
                name,
                metadata={"name": "volcano-critical-pods", "namespace": spec.namespace},
                spec=with_outputs(platform.critical_pods_quota()),
                opts=self._child().merge(self._kept(f"{name}-quota")),
            )
        ]
        if platform.has_webhook(spec):
            first.append(webhook_certificate(f"{name}-certificate", spec, self._never_kept))
        self._install(name, platform.volcano_values(spec), first)

    def _post_renderer(self, has_crds: bool) -> Any:
        return None if has_crds else _WITHOUT_CRDS

    def _amended(self, obj: Json) -> Json:
        obj = gates.patch_chart_object(obj) if self._spec.gates_pods else obj
        return platform.with_readiness(platform.with_queue_guard(obj, self._spec))

    def _await(
        self, objects: dict[Address, str], edition: pulumi.Input[str], chart: pulumi.Resource
    ) -> list[pulumi.Resource]:
        ready = super()._await(objects, edition, chart)
        if not self._spec.gates_pods:
            return ready
        return [
            *ready,
            self._lift_root(self.pulumi_resource_name, gates.RESOURCES, depends_on=ready),
        ]


class KubeRayOperator(_Chart[OperatorSpec]):
    """The KubeRay operator, set to schedule through Volcano."""

    _product = KUBERAY
    namespace: pulumi.Output[str]
    """The namespace that it runs in."""
    version: pulumi.Output[str]
    """KubeRay's version, for a workload's `operator` in another stack."""

    def __init__(
        self,
        name: str,
        *,
        volcano: Volcano | VolcanoArgs | None = None,
        eks: "EksCluster | None" = None,
        context: pulumi.Input[str] | None = None,
        kubeconfig: pulumi.Input[str] | None = None,
        opts: pulumi.ResourceOptions | None = None,
        **settings: Unpack[OperatorArgs],
    ) -> None:
        """`volcano` is the component, or describes an existing one, or is `{"enabled": False}`."""
        arguments = Arguments(name, opts)
        connection = connect(arguments, context, kubeconfig, eks)
        scheduler = volcano_behind(arguments, volcano, eks)
        spec = arguments.accept(OperatorSpec, settings)
        plan = Plan(spec, Platform(spec, scheduler), connection=connection, needs=[volcano, eks])
        self._declare_plan(name, plan, opts)

    def _declare_plan(
        self, name: str, plan: Plan[OperatorSpec], opts: pulumi.ResourceOptions | None
    ) -> None:
        super().__init__("KubeRayOperator", name, plan, opts)
        spec, volcano = plan.spec, plan.platform.volcano
        if spec.installs:
            validate_when_resolved(
                name, spec, render=partial(platform.operator_values, volcano=volcano)
            )
            declared = any(isinstance(each, Volcano) for each in plan.needs)
            shared = declared and volcano.creates(spec.namespace)
            self._prepare(name, spec.create_namespace and not shared)
            self._install(name, platform.operator_values(spec, volcano), [])
        else:
            self._leave_alone(name, is_used=True)
        self._export(namespace=spec.namespace, version=spec.version)


def volcano_behind(arguments: Arguments, given: object, eks: object) -> VolcanoSpec:
    if isinstance(given, Volcano):
        return handle_of(given).platform.volcano
    spec, cloud = arguments.parse_inline(Volcano, "volcano", VolcanoSpec, given), cloud_among([eks])
    return cloud.with_node_autoscaler(spec) if cloud else spec


def _all_of_volcano(spec: VolcanoSpec) -> Json:
    return {"values": platform.volcano_values(spec), "certificate": platform.certificate_job(spec)}
