"""Runs every subject's validator over an environment."""

from collections.abc import Iterator

from pulumi_ray import rules
from pulumi_ray.core.problems import Problem
from pulumi_ray.ec2.cluster.validate import LONGEST_AWS_NAME, ec2_problems
from pulumi_ray.ec2.network.validate import network_problems
from pulumi_ray.eks import validate
from pulumi_ray.environment.settings import DEFAULT_NAME, EnvironmentSpec
from pulumi_ray.kubernetes.queue_room import queue_room_problems
from pulumi_ray.kubernetes.schedulers.volcano.queues import queue_problems
from pulumi_ray.kubernetes.workloads.validate import workload_problems
from pulumi_ray.ports.validate import port_problems
from pulumi_ray.upstream.names import Name


def environment_problems(
    spec: EnvironmentSpec, environment: str = DEFAULT_NAME
) -> Iterator[Problem]:
    yield from port_problems(spec, {})
    if spec.ec2.clusters:
        yield from rules.name_problems(
            Name(environment, "an environment on EC2", LONGEST_AWS_NAME - 2, "AWS")
        )
    if spec.network:
        yield from (problem.under("network") for problem in network_problems(spec.network))
    for name, cluster in spec.ec2.clusters.items():
        problems = ec2_problems(name, cluster, prefix=f"{environment}-")
        yield from (problem.under("ec2", "clusters", name) for problem in problems)
    if not spec.kubernetes:
        return
    if spec.kubernetes.eks:
        yield from validate.environment_problems(environment, spec.kubernetes, spec.network)
    platform = spec.kubernetes.platform
    context = platform.scheduler.cluster_context(platform.operator.version)
    for name in platform.queues:
        problems = queue_problems(name, platform, context)
        yield from (problem.under("kubernetes", "queues", name) for problem in problems)
    for section, name, settings in spec.kubernetes.workloads():
        problems = workload_problems(name, settings, platform, context)
        yield from (problem.under("kubernetes", section, name) for problem in problems)
    for problem in queue_room_problems(spec.kubernetes, context):
        yield problem.under("kubernetes")
