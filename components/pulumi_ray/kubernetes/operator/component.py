"""KubeRayOperator: installs the operator from upstream's Helm chart."""

from functools import partial
from typing import TYPE_CHECKING

import pulumi
from typing_extensions import Unpack

from pulumi_ray.args import OperatorArgs, VolcanoArgs
from pulumi_ray.kubernetes.charts.component import ChartComponent
from pulumi_ray.kubernetes.charts.installations import Product
from pulumi_ray.kubernetes.component import Plan, connect
from pulumi_ray.kubernetes.operator.settings import OperatorSpec, operator_values
from pulumi_ray.kubernetes.platform import Platform
from pulumi_ray.kubernetes.schedulers.volcano.component import Volcano, parse_volcano_argument
from pulumi_ray.runtime.arguments import Arguments
from pulumi_ray.runtime.late_validation import validate_when_resolved

if TYPE_CHECKING:  # which would load AWS's SDK
    from pulumi_ray.eks.component import EksCluster

KUBERAY = Product(
    title="KubeRay",
    key="operator",
    chart="kuberay-operator",
    repository="https://ray-project.github.io/kuberay-helm/",
    main_crd="rayclusters.ray.io",
    pod_label=("app.kubernetes.io/component", "kuberay-operator"),
)


class KubeRayOperator(ChartComponent[OperatorSpec]):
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
        scheduler_settings = parse_volcano_argument(arguments, volcano, eks)
        spec = arguments.accept(OperatorSpec, settings)
        platform = Platform(spec, scheduler_settings)
        self._declare_plan(
            name, Plan(spec, platform, connection=connection, needs=[volcano, eks]), opts
        )

    def _declare_plan(
        self, name: str, plan: Plan[OperatorSpec], opts: pulumi.ResourceOptions | None
    ) -> None:
        super().__init__("KubeRayOperator", name, plan, opts)
        spec = plan.spec
        if spec.installs:
            values = partial(operator_values, scheduler=plan.platform.scheduler)
            validate_when_resolved(name, spec, render=values)
            follows_scheduler = any(isinstance(need, ChartComponent) for need in plan.needs)
            is_shared = follows_scheduler and plan.platform.scheduler_creates(spec.namespace)
            self._declare_prerequisites(name, spec.create_namespace and not is_shared)
            self._declare_chart(name, values(spec), [])
        else:
            self._skip_installation(name, is_used=True)
        self._export(namespace=spec.namespace, version=spec.version)
