"""An environment's EKS cluster."""

from pulumi_ray.render.eks import sizing
from pulumi_ray.resources.aws.network import RayNetwork
from pulumi_ray.resources.base import Child
from pulumi_ray.resources.eks import domains, facts, reach
from pulumi_ray.resources.eks.cluster import EksCluster, EksPlan
from pulumi_ray.resources.inputs import with_outputs
from pulumi_ray.resources.links import from_plan
from pulumi_ray.resources.refusal import report, report_later
from pulumi_ray.review.node_pools import pool_problems
from pulumi_ray.spec.eks import EksSpec
from pulumi_ray.spec.kubernetes.section import KubernetesSpec


def plan_eks(name: str, spec: KubernetesSpec, cluster: EksSpec, child: Child) -> EksPlan:
    """With no network yet: this refuses what AWS speaks against before anything is declared."""
    demands = [each._replace(owner=("kubernetes", *each.owner)) for each in sizing.demands(spec)]
    machines, problems = facts.machines(demands, child())
    problems += pool_problems(cluster, demands, machines, None)
    for key, service in spec.services.items():
        found = facts.zone_problems(service.domain, child()) if service.domain else ()
        problems += (each.under("kubernetes", "services", key) for each in found)
        report_later(f"{name}-{key}", domains.certificate_problems(service))
    if not cluster.existing:
        problems += (each.under("kubernetes", "eks") for each in reach.program_problems())
    elif demands and spec.volcano.enabled and spec.volcano.node_autoscaler is None:
        report_later(name, facts.autoscaler_problems(with_outputs(cluster.existing), child()))
    report(name, problems)
    choices = facts.choices(cluster, demands, machines)
    return EksPlan(cluster, None, sizing.limits(spec, machines), choices)


def declare_eks(name: str, plan: EksPlan, network: RayNetwork | None, child: Child) -> EksCluster:
    return from_plan(EksCluster, name, plan._replace(network=network), child())
