"""An environment's EKS cluster."""

from pulumi_ray.ec2.network.component import RayNetwork
from pulumi_ray.eks import api_reachability, ownership, preflight, sizing
from pulumi_ray.eks.component import EksCluster, EksPlan
from pulumi_ray.eks.node_pool_rules import pool_problems
from pulumi_ray.eks.settings import EksSpec, KubernetesSpec
from pulumi_ray.runtime.component import Child, from_plan
from pulumi_ray.runtime.inputs import with_outputs
from pulumi_ray.runtime.reporting import ignoring_rules_of, report, report_later
from pulumi_ray.settings.base import Spec


def plan_eks(
    name: str, environment: Spec, spec: KubernetesSpec, cluster: EksSpec, child: Child
) -> EksPlan:
    """Validates an environment's section against the AWS account. The plan has no network yet."""
    demands = list(sizing.section_demands(spec))
    machines, problems = preflight.look_up_machines(demands, child())
    problems += pool_problems(cluster, demands, machines, None)
    for key, service in spec.services.items():
        if service.domain:
            zone_problems = preflight.hosted_zone_problems(service.domain, child())
            problems += (problem.under("services", key) for problem in zone_problems)
        report_later(f"{name}-{key}", ownership.certificate_problems(service))
    if not cluster.existing:
        problems += (problem.under("eks") for problem in api_reachability.aws_cli_problems())
    elif demands and spec.volcano.enabled and spec.volcano.node_autoscaler is None:
        existing = with_outputs(cluster.existing)
        with ignoring_rules_of(spec.volcano):
            report_later(name, preflight.autoscaler_problems(existing, child()))
    report(name, [problem.under("kubernetes") for problem in problems], environment)
    groups = preflight.types_by_group(cluster, demands, machines)
    instance_types = {("kubernetes", *path): types for path, types in groups.items()}
    return EksPlan(cluster, None, sizing.pool_sizes(spec, machines), instance_types)


def declare_eks(name: str, plan: EksPlan, network: RayNetwork | None, child: Child) -> EksCluster:
    return from_plan(EksCluster, name, plan._replace(network=network), child())
