"""Volcano: installs the scheduler from upstream's Helm chart."""

import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import pulumi
import pulumi_kubernetes as k8s
from typing_extensions import Unpack

from pulumi_ray.args import VolcanoArgs
from pulumi_ray.core.data import Json
from pulumi_ray.kubernetes.charts import without_crds
from pulumi_ray.kubernetes.charts.component import ChartComponent
from pulumi_ray.kubernetes.charts.installations import Product
from pulumi_ray.kubernetes.client.annotations import FORCE
from pulumi_ray.kubernetes.client.reads import Address
from pulumi_ray.kubernetes.component import Plan, cloud_among, connect
from pulumi_ray.kubernetes.platform import Platform
from pulumi_ray.kubernetes.schedulers.volcano import chart, gates
from pulumi_ray.kubernetes.schedulers.volcano.settings import VolcanoSpec
from pulumi_ray.runtime.arguments import Arguments
from pulumi_ray.runtime.component import Child, handle_of
from pulumi_ray.runtime.inputs import with_outputs
from pulumi_ray.runtime.late_validation import validate_when_resolved
from pulumi_ray.upstream.volcano import API_VERSION, ROOT_QUEUE

if TYPE_CHECKING:  # which would load AWS's SDK
    from pulumi_ray.eks.component import EksCluster

_RBAC = "rbac.authorization.k8s.io"
# The script needs only the standard library, so Python skips its slow search for packages.
_WITHOUT_CRDS: k8s.helm.v4.PostRendererArgsDict = {
    "command": sys.executable,
    "args": ["-I", "-S", without_crds.__file__],
}


class Volcano(ChartComponent[VolcanoSpec]):
    """The Volcano scheduler."""

    _product = Product(
        title="Volcano",
        key="volcano",
        chart="volcano",
        repository="https://volcano-sh.github.io/helm-charts",
        main_crd="queues.scheduling.volcano.sh",
        pod_label=("app", "volcano-scheduler"),
        runs_gangs=True,
    )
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
            validate_when_resolved(name, spec, render=_rendered)
            self._install(name)
        else:
            self._skip_installation(name, is_used=spec.enabled)
        self._export(namespace=spec.namespace)

    def _install(self, name: str) -> None:
        spec = self._spec
        self._declare_prerequisites(name, spec.create_namespace)
        before_chart: list[pulumi.Resource] = [
            k8s.core.v1.ResourceQuota(
                name,
                metadata={"name": "volcano-critical-pods", "namespace": spec.namespace},
                spec=with_outputs(chart.critical_pods_quota()),
                opts=self._child().merge(self._keep_options(f"{name}-quota")),
            )
        ]
        if chart.has_webhook(spec):
            job = _declare_certificate_job(f"{name}-certificate", spec, self._never_kept)
            before_chart.append(job)
        self._declare_chart(name, chart.volcano_values(spec), before_chart)

    def _post_renderer(self, includes_crds: bool) -> Any:
        return None if includes_crds else _WITHOUT_CRDS

    def _patch_object(self, obj: Json) -> Json:
        return chart.patch_chart_object(obj, self._spec)

    def _declare_waits(
        self, objects: dict[Address, str], revision: pulumi.Input[str], chart: pulumi.Resource
    ) -> list[pulumi.Resource]:
        waits = super()._declare_waits(objects, revision, chart)
        if not self._spec.gates_pods:
            return waits
        opts = self._patch_options(depends_on=waits)
        return [*waits, uncap_root_queue(self.pulumi_resource_name, gates.COMMON_RESOURCES, opts)]


def parse_volcano_argument(arguments: Arguments, volcano: object, eks: object) -> VolcanoSpec:
    """Returns Volcano's settings, from a `volcano` argument that is a component or a dict."""
    if isinstance(volcano, Volcano):
        return handle_of(volcano).platform.volcano
    spec = arguments.parse_inline(Volcano, "volcano", VolcanoSpec, volcano)
    cloud = cloud_among([eks])
    return cloud.with_node_autoscaler(spec) if cloud else spec


def uncap_root_queue(
    name: str, resources: Iterable[str], opts: pulumi.ResourceOptions
) -> pulumi.Resource:
    """Lets Volcano's root queue have any amount of these resources."""
    return k8s.apiextensions.CustomResourcePatch(
        f"{name}-{ROOT_QUEUE}",
        api_version=API_VERSION,
        kind="Queue",
        metadata={"name": ROOT_QUEUE, "annotations": FORCE},
        spec={"capability": gates.unlimited_capability(resources)},
        opts=opts,
    )


def _rendered(spec: VolcanoSpec) -> Json:
    return {"values": chart.volcano_values(spec), "certificate": chart.certificate_job(spec)}


def _declare_certificate_job(name: str, spec: VolcanoSpec, child: Child) -> pulumi.Resource:
    """The chart creates its webhook's certificate in a Helm hook, which Pulumi's Chart skips."""
    metadata: k8s.meta.v1.ObjectMetaArgsDict = {
        "namespace": spec.namespace,
        "name": chart.CERTIFICATE_JOB,
    }
    opts = child()
    account = k8s.core.v1.ServiceAccount(name, metadata=metadata, opts=opts)
    role = k8s.rbac.v1.Role(
        name,
        metadata=metadata,
        rules=[{"api_groups": [""], "resources": ["secrets"], "verbs": ["create", "get", "patch"]}],
        opts=opts,
    )
    binding = k8s.rbac.v1.RoleBinding(
        name,
        metadata=metadata,
        role_ref={"api_group": _RBAC, "kind": "Role", "name": chart.CERTIFICATE_JOB},
        subjects=[
            {"kind": "ServiceAccount", "name": chart.CERTIFICATE_JOB, "namespace": spec.namespace}
        ],
        opts=child(depends_on=[account, role]),
    )
    return k8s.batch.v1.Job(
        name,
        metadata=metadata,
        spec=with_outputs(chart.certificate_job(spec)),
        # An upgrade replaces it, which `protect` would forbid.
        opts=child(depends_on=[binding], replace_on_changes=["spec"], protect=False),
    )
