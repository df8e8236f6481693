"""What is wrong with an EKS cluster, or with a workload given the cluster's nodes."""

from collections.abc import Iterator

from pulumi_ray import rules
from pulumi_ray.aws.policies import s3_policy
from pulumi_ray.aws.tags import tag_problems
from pulumi_ray.core.data import dig
from pulumi_ray.core.placeholders import DeferredItems, as_preview
from pulumi_ray.core.problems import Problem, listed
from pulumi_ray.ec2.network.settings import NetworkSpec
from pulumi_ray.eks import node_pools, sizing
from pulumi_ray.eks.node_pool_rules import pool_problems
from pulumi_ray.eks.settings import EksSpec, KubernetesSpec
from pulumi_ray.kubernetes.features import identity
from pulumi_ray.kubernetes.schedulers.volcano.settings import VolcanoSpec
from pulumi_ray.kubernetes.workloads.settings import WorkloadSpec
from pulumi_ray.upstream import aws, versions
from pulumi_ray.upstream.names import Name


def cluster_problems(name: str, spec: EksSpec) -> Iterator[Problem]:
    if spec.existing:
        return
    yield from rules.name_problems(Name(name, "an EKS cluster", 47, "the names of its IAM roles"))
    yield from tag_problems(spec.tags, "an EKS node")
    if not spec.version:
        fix = 'Set it in quotes, for example to "1.34".'
        yield Problem(("version",), "is required, since a default would upgrade clusters.", fix)
    for key, pool in node_pools.node_pools(spec, None).items():
        if not (
            pool.get("kind") == "NodePool" and dig(pool, "metadata", "name") and "spec" in pool
        ):
            message = "leaves no NodePool with a name and a spec."
            yield Problem(("node_pools", key, "manifest"), message, "Override fields inside them.")


def reach_problems(spec: EksSpec, network: NetworkSpec) -> Iterator[Problem]:
    """Whether whoever deploys can reach the API. Paths start at the cluster."""
    if spec.existing or spec.public_ranges or spec.api_access == []:
        return
    fix = (
        "Add the public address of each machine that runs Pulumi, such as 203.0.113.7/32. If those "
        "are in the VPC or connected to it, "
        + ("ignore this." if spec.api_access else "say so with api_access: [].")
    )
    if not spec.api_access:
        message = "is not set, so only the inside of the VPC reaches the API, and Pulumi needs to."
        yield Problem(("api_access",), message, fix, "warning" if network.existing else "error")
    elif not network.existing:
        message = "has only private ranges, which reach a new VPC only once you have connected it."
        yield Problem(("api_access",), message, fix, "warning")


def network_problems(spec: EksSpec, network: NetworkSpec) -> Iterator[Problem]:
    """Paths start at the network."""
    if spec.existing:
        return
    if existing := network.existing:
        ids = existing.subnet_ids
        if len({*ids}) < 2 and not any(isinstance(each, DeferredItems) for each in ids):
            message = "names one subnet, and EKS needs two, in different zones."
            yield Problem(("existing", "subnet_ids"), message, "Add a private subnet.")
    elif (network.zones if isinstance(network.zones, int) else len(network.zones)) < 2:
        yield Problem(("zones",), "is one zone, and EKS needs two.", "Use two or more.")
    if network.nat == "none":
        message = "leaves EKS nodes no way to pull the images of Ray, KubeRay and Volcano."
        fix = "Use nat: single, unless you add VPC endpoints and mirror those images in ECR."
        yield Problem(("nat",), message, fix, severity="warning")


def volcano_problems(spec: EksSpec, volcano: VolcanoSpec) -> Iterator[Problem]:
    needed = versions.VOLCANO_FOR_KUBERNETES.get(spec.version or "")
    if volcano.enabled and needed and not needed.holds(volcano=volcano.version):
        message = f"Volcano {volcano.version} does not support Kubernetes {spec.version}."
        yield Problem(("version",), message, f"Use {needed}.")
    if volcano.node_autoscaler is False and not spec.existing:
        message = "is off, but every node of this EKS cluster comes from one."
        yield Problem(("node_autoscaler",), message, "Remove it.")
    if volcano.enabled and volcano.existing and not spec.existing:
        message = "is set, but a new cluster has no Volcano until a stack installs it."
        yield Problem(("existing",), message, "Remove it.", severity="warning")


def environment_problems(
    name: str, spec: KubernetesSpec, network: NetworkSpec | None
) -> Iterator[Problem]:
    """What needs no answer from AWS."""
    assert spec.eks
    cluster, network = spec.eks, network or NetworkSpec()
    own = [*cluster_problems(name, cluster), *reach_problems(cluster, network)]
    yield from (each.under("kubernetes", "eks") for each in own)
    yield from (each.under("network") for each in network_problems(cluster, network))
    yield from (each.under("kubernetes") for each in _section_problems(spec, cluster))


def _section_problems(spec: KubernetesSpec, cluster: EksSpec) -> Iterator[Problem]:
    yield from (each.under("volcano") for each in volcano_problems(cluster, spec.volcano))
    holders: dict[tuple[str, str], str] = {}
    for section, name, workload in spec.workloads():
        yield from (each.under(section, name) for each in role_problems(workload))
        for account in as_preview(identity.accounts(name, workload)):
            holder = holders.setdefault((workload.namespace, account), f"{section}.{name}")
            if holder != f"{section}.{name}":
                message = f"would give the account {account} a second role, after that of {holder}."
                fix = "Give each workload its own account, or keep iam on one: the other shares it."
                yield Problem((section, name, "iam"), message, fix)
    if cluster.existing:
        return
    demands = list(sizing.demands(spec))
    yield from pool_problems(cluster, demands, {}, None)
    busy = {each.queue for each in demands} | {each.parent for each in spec.queues.values()}
    used = {sizing.HEADS, *(each.pool for each in demands)}
    shut = [key for key, pool in cluster.node_pools if key not in used and not pool.limits]
    if shut and (idle := [each for each in spec.queues if each not in busy]):
        yield Problem(
            ("eks", "node_pools"),
            f"give {listed(shut)} a limit of zero, since this stack has no workload for them. It "
            f"has none in {listed(idle)} either.",
            "If other stacks run workloads here, state each pool's limits, such as "
            "{gpu: {limits: {gpu: 8}}}. Zero is a limit too.",
            severity="warning",
        )


def role_problems(spec: WorkloadSpec) -> Iterator[Problem]:
    if not spec.iam:
        return
    yield from tag_problems(spec.tags, "a role")
    count, path = len({*spec.iam.policy_arns}), ("iam", "policy_arns")
    usage = aws.Usage(aws.POLICIES_PER_ROLE, count, "the role", path, "Join some.")
    yield from rules.run_rules([usage], spec.ignore_rules)
    policy = as_preview(s3_policy(spec.iam.s3_read, spec.iam.s3_write, "arn:aws:"))
    if (size := len("".join(policy.split()))) > (most := aws.MOST_INLINE_POLICY_CHARACTERS):
        message = f"s3_read and s3_write make a policy of {size} characters. IAM takes {most}."
        yield Problem(("iam",), message, "Name a folder that holds several places.")
