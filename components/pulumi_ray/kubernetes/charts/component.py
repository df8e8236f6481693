"""The base of the components that install a Helm chart."""

import hashlib
import json
from collections.abc import Awaitable
from typing import Any, TypeVar

import pulumi
import pulumi_kubernetes as k8s

from pulumi_ray.core.data import Json, drop_empty, merge
from pulumi_ray.core.placeholders import accepts_placeholders, unknowns
from pulumi_ray.kubernetes.charts import crds
from pulumi_ray.kubernetes.charts.installations import UNINSTALLS, Installation, Product
from pulumi_ray.kubernetes.charts.settings import Chart
from pulumi_ray.kubernetes.client.annotations import AWAITED, FORCE, NO_WAIT, OWNER_FIRST
from pulumi_ray.kubernetes.client.provider import only_renders_yaml, supports_patches
from pulumi_ray.kubernetes.client.reads import Address, stop_on_api_error
from pulumi_ray.kubernetes.client.writes import declare_write
from pulumi_ray.kubernetes.component import KubernetesComponent
from pulumi_ray.kubernetes.namespaces import declare_namespace, release_namespace
from pulumi_ray.kubernetes.ownership.claims import ADOPTABLE
from pulumi_ray.kubernetes.ownership.keep_on_destroy import declare_keeper
from pulumi_ray.kubernetes.preflight.installed import installation_need, installed_by_program
from pulumi_ray.runtime.inputs import with_outputs
from pulumi_ray.runtime.outputs import as_output, in_background, known
from pulumi_ray.runtime.preflight import require_in_background

_AWAITED_KINDS = ("DaemonSet", "Deployment", "Service")

C = TypeVar("C", bound=Chart)


class ChartComponent(KubernetesComponent[C]):
    _product: Product

    def _installation(self, name: str) -> Installation:
        return Installation(name, self._product, self._spec.namespace, self._live)

    @property
    def _is_kept(self) -> bool:
        return self._spec.keep_on_destroy or self._retained

    def _keep_options(self, name: str) -> pulumi.ResourceOptions:
        """Returns the options that keep an object on the cluster when the stack is destroyed."""
        with_keeper = declare_keeper(name, self) if self._is_kept else None
        return pulumi.ResourceOptions(retain_on_delete=False, deleted_with=with_keeper)

    def _skip_installation(self, name: str, is_used: bool) -> None:
        if is_used:
            release_namespace(name, self._spec.namespace, self._live, self._child())
            require_in_background(name, self, installation_need(name, self._product, self._live))
        in_background(self._installation(name).refuse_unintended_removal(is_used))

    def _declare_prerequisites(self, name: str, creates_namespace: bool) -> None:
        """Declare the claim, the CRDs and the namespace. Later children wait for them."""
        installed_by_program(self._product).append(self._live)
        claim = self._claim_ownership(name, self._installation(name).to_claim(self._is_kept))
        prerequisites = [as_output(self._apply_crds(name, claim.granted))]
        if creates_namespace:
            created = declare_namespace(name, self._spec.namespace, self._live, self._child())
            prerequisites.append(pulumi.Output.from_input(created))
        else:
            release_namespace(name, self._spec.namespace, self._live, self._child())
        for resources in prerequisites:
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
                write = await crds.pending_write(name, source, cluster, product.main_crd)
                record = f"pulumi-ray-{product.chart}-crds"
                return await declare_write(f"{name}-crds", record, write, cluster, opts)

        return declare()

    @property
    def _repository(self) -> pulumi.Input[str]:
        return with_outputs(self._spec.repository) or self._product.repository

    def _declare_chart(self, name: str, values: Json, after: list[pulumi.Resource]) -> None:
        """Declares a Chart, not a Release, so that a preview shows the edit of each object."""
        spec, patchable = self._spec, supports_patches(self._cluster)
        keep_options = self._keep_options(name)
        objects: dict[Address, str] = {}  # each with the name of its resource

        async def patch_object(
            args: pulumi.ResourceTransformArgs,
        ) -> pulumi.ResourceTransformResult | None:
            if not args.custom:
                return None
            props = self._patch_object(dict(args.props))
            place = props["metadata"]["name"], props["metadata"].get("namespace")
            objects[Address(props["apiVersion"], props["kind"], *place)] = args.name
            annotations = dict(ADOPTABLE) if props["kind"] == "Deployment" else {}
            if props["kind"] in _AWAITED_KINDS and await patchable.future():
                # A wait takes a slot of --parallel, which the pod's other objects may need.
                annotations |= NO_WAIT | OWNER_FIRST
            props = merge(props, {"metadata": drop_empty({"annotations": annotations})})
            return pulumi.ResourceTransformResult(props, args.opts.merge(keep_options))

        def declare(_: object = None) -> pulumi.Resource:
            includes_crds = only_renders_yaml(self._cluster)
            chart = k8s.helm.v4.Chart(
                name,
                name=self._product.chart,
                chart=self._product.chart,
                version=spec.version,
                namespace=spec.namespace,
                repository_opts={"repo": self._repository},
                values=with_outputs(values),
                skip_crds=includes_crds.apply(lambda included: not included),
                post_renderer=includes_crds.apply(self._post_renderer),
                opts=self._child(
                    depends_on=after, transforms=[patch_object], deleted_by_edits=False
                ),
            )
            # With an unknown value, a preview has none of the chart's objects.
            outputs = (unknown.source for unknown in unknowns([values, spec.repository]))
            rendered = pulumi.Output.unsecret(pulumi.Output.all(chart.urn, *outputs))
            revision = with_outputs(_digest([spec.version, values]))
            waits = pulumi.Output.all(patchable, rendered).apply(
                lambda both: self._declare_waits(objects if both[0] else {}, revision, chart)
            )
            # The waits are declared too late for others to depend on, so this stands for them.
            annotations = {"pulumi-ray/version": spec.version}
            if not self._is_kept:
                annotations |= UNINSTALLS
            address = {"name": self._product.claim.name, "namespace": spec.namespace}
            metadata: Any = {**address, "annotations": annotations}
            opts = self._never_kept(depends_on=waits)
            return k8s.core.v1.ConfigMap(f"{name}-record", metadata=metadata, opts=opts)

        # A chart cannot be previewed for a cluster that does not exist yet. Recent versions of
        # Pulumi leave it out then; older ones fail.
        target = [self._connection.context, self._connection.kubeconfig]
        if awaited := [unknown.source for unknown in unknowns(target)]:
            self._handle.late_children.append(pulumi.Output.all(*awaited).apply(declare))
        else:
            declare()

    def _post_renderer(self, includes_crds: bool) -> Any:
        return None

    def _patch_object(self, obj: Json) -> Json:
        """Returns one of the chart's objects, with what no Helm value can set."""
        return obj

    def _declare_waits(
        self, objects: dict[Address, str], revision: pulumi.Input[str], chart: pulumi.Resource
    ) -> list[pulumi.Resource]:
        """Declares patches that change whenever the chart does, so that Pulumi waits for them."""

        def patch_each(kind: str, after: list[pulumi.Resource]) -> list[pulumi.Resource]:
            annotations = {**FORCE, AWAITED: revision}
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

        ready = [chart, *patch_each("Deployment", [chart])]
        # Volcano writes its certificate into these in one burst. The API server can miss one of
        # the writes, and then refuses every queue or gang until that object changes again.
        return [*ready, *patch_each("WebhookConfiguration", ready)]


@accepts_placeholders
def _digest(data: object) -> str:
    return hashlib.sha256(json.dumps(data, sort_keys=True).encode()).hexdigest()[:16]
