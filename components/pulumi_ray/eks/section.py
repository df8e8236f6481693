"""An environment's EKS cluster."""

from pulumi_ray.ec2.network.component import RayNetwork
from pulumi_ray.eks import api_reachability, domains, preflight, sizing
from pulumi_ray.eks.component import EksCluster, EksPlan
from pulumi_ray.eks.node_pool_rules import pool_problems
from pulumi_ray.eks.settings import EksSpec, KubernetesSpec
from pulumi_ray.runtime.component import Child, from_plan
from pulumi_ray.runtime.inputs import with_outputs
from pulumi_ray.runtime.reporting import report, report_later


def plan_eks(name: str, spec: KubernetesSpec, cluster: EksSpec, child: Child) -> EksPlan:
    """With no network yet: this refuses what AWS speaks against before anything is declared."""
    demands = [each._replace(owner=("kubernetes", *each.owner)) for each in sizing.demands(spec)]
    machines, problems = preflight.machines(demands, child())
    problems += pool_problems(cluster, demands, machines, None)
    for key, service in spec.services.items():
        found = preflight.zone_problems(service.domain, child()) if service.domain else ()
        problems += (each.under("kubernetes", "services", key) for each in found)
        report_later(f"{name}-{key}", domains.certificate_problems(service))
    if not cluster.existing:
        problems += (
            each.under("kubernetes", "eks") for each in api_reachability.program_problems()
        )
    elif demands and spec.volcano.enabled and spec.volcano.node_autoscaler is None:
        report_later(name, preflight.autoscaler_problems(with_outputs(cluster.existing), child()))
    report(name, problems)
    choices = preflight.choices(cluster, demands, machines)
    return EksPlan(cluster, None, sizing.limits(spec, machines), choices)


def declare_eks(name: str, plan: EksPlan, network: RayNetwork | None, child: Child) -> EksCluster:
    return from_plan(EksCluster, name, plan._replace(network=network), child())
