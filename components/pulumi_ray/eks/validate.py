"""Validates an EKS cluster's settings, and its workloads', without asking AWS."""

from collections.abc import Iterator

from pulumi_ray import rules
from pulumi_ray.aws.policies import policy_size, s3_policy
from pulumi_ray.aws.tags import tag_problems
from pulumi_ray.core.data import dig
from pulumi_ray.core.placeholders import DeferredItems, as_preview
from pulumi_ray.core.problems import Problem, listed
from pulumi_ray.core.rules import error, rule, warning
from pulumi_ray.ec2.network.settings import NetworkSpec
from pulumi_ray.eks import node_pools, sizing
from pulumi_ray.eks.node_labels import unmatched_pods
from pulumi_ray.eks.node_pool_rules import pool_problems, shared_limit_problems
from pulumi_ray.eks.settings import EksSpec, KubernetesSpec
from pulumi_ray.kubernetes.features import identity
from pulumi_ray.kubernetes.schedulers.volcano.settings import VolcanoSpec
from pulumi_ray.kubernetes.workloads.settings import WorkloadSpec
from pulumi_ray.settings.s3_access import s3_problems
from pulumi_ray.upstream import aws, versions
from pulumi_ray.upstream.names import Name

_ADD_ADDRESS = (
    "Add the public address of each machine that runs Pulumi, such as 203.0.113.7/32. If those are "
    "in the VPC or connected to it,"
)
_API_ACCESS_UNSET = (
    ("api_access",),
    "api_access is not set, so only the inside of the VPC reaches the API, and Pulumi needs to.",
    f"{_ADD_ADDRESS} say so with api_access: [].",
)


def cluster_problems(name: str, spec: EksSpec, network: NetworkSpec) -> Iterator[Problem]:
    if spec.existing:
        return
    yield from rules.name_problems(Name(name, "an EKS cluster", 47, "the names of its IAM roles"))
    yield from tag_problems(spec.tags, "an EKS node")
    if not spec.version:
        message = "version is required, since a default that changed would upgrade the cluster."
        yield error(("version",), message, 'Set it in quotes, for example to "1.34".')
    for key, pool in node_pools.node_pools(spec, None).items():
        if (
            pool.get("kind") != "NodePool"
            or not dig(pool, "metadata", "name")
            or "spec" not in pool
        ):
            message = "The override leaves no NodePool with a name and a spec."
            yield error(("node_pools", key, "manifest"), message, "Override fields inside them.")
    if spec.api_access is None and not network.existing:
        yield error(*_API_ACCESS_UNSET)
    yield from _private_api(spec, network)


@rule("eks-api-private")
def _private_api(spec: EksSpec, network: NetworkSpec) -> Iterator[Problem]:
    """`api_access` lets Pulumi reach the API from outside the VPC, or is `[]` if it is inside."""
    if spec.api_access is None and network.existing:
        yield warning(*_API_ACCESS_UNSET)
    elif spec.api_access and not spec.public_ranges and not network.existing:
        yield warning(
            ("api_access",),
            "api_access has only private ranges, which reach a new VPC only once you have "
            "connected it.",
            f"{_ADD_ADDRESS} ignore this.",
        )


def network_problems(spec: EksSpec, network: NetworkSpec) -> Iterator[Problem]:
    """Reports what a new cluster needs and its network lacks. Paths start at the network."""
    if spec.existing:
        return
    if network.existing:
        ids = network.existing.subnet_ids
        if len({*ids}) < 2 and not any(isinstance(subnet, DeferredItems) for subnet in ids):
            message = "The list names one subnet, and EKS needs two, in different zones."
            yield error(("existing", "subnet_ids"), message, "Add a private subnet.")
    elif (network.zones if isinstance(network.zones, int) else len(network.zones)) < 2:
        yield error(("zones",), "The network has one zone, and EKS needs two.", "Use two or more.")
    yield from _no_nat(network)


@rule("eks-no-nat")
def _no_nat(network: NetworkSpec) -> Iterator[Problem]:
    """A new cluster's network has NAT, through which its nodes pull images."""
    if network.nat == "none":
        yield warning(
            ("nat",),
            "Without NAT, EKS nodes have no way to pull the images of Ray, KubeRay and Volcano.",
            "Use nat: single, unless you add VPC endpoints and mirror those images in ECR.",
        )


def volcano_problems(spec: EksSpec, volcano: VolcanoSpec) -> Iterator[Problem]:
    needed = versions.VOLCANO_FOR_KUBERNETES.get(spec.version or "")
    if volcano.enabled and needed and not needed.holds(volcano=volcano.version):
        message = f"Volcano {volcano.version} does not support Kubernetes {spec.version}."
        yield error(("version",), message, f"Use {needed}.")
    if volcano.node_autoscaler is False and not spec.existing:
        message = "node_autoscaler is off, but every node of this EKS cluster comes from one."
        yield error(("node_autoscaler",), message, "Remove it.")
    yield from _volcano_not_installed(spec, volcano)


@rule("eks-existing-volcano")
def _volcano_not_installed(spec: EksSpec, volcano: VolcanoSpec) -> Iterator[Problem]:
    """A stack that creates a cluster does not expect Volcano to be installed on it already."""
    if volcano.enabled and volcano.existing and not spec.existing:
        message = "existing is set, but a new cluster has no Volcano until a stack installs it."
        yield warning(("existing",), message, "Remove it.")


def environment_problems(
    name: str, spec: KubernetesSpec, network: NetworkSpec | None
) -> Iterator[Problem]:
    """Reports all that needs no answer from AWS. Paths start at the environment."""
    assert spec.eks
    cluster, network = spec.eks, network or NetworkSpec()
    for problem in cluster_problems(name, cluster, network):
        yield problem.under("kubernetes", "eks")
    yield from (problem.under("network") for problem in network_problems(cluster, network))
    for problem in _section_problems(spec, cluster, network):
        yield problem.under("kubernetes")


def _section_problems(
    spec: KubernetesSpec, cluster: EksSpec, network: NetworkSpec
) -> Iterator[Problem]:
    yield from (problem.under("volcano") for problem in volcano_problems(cluster, spec.volcano))
    first_users: dict[tuple[str, str], str] = {}
    for section, name, workload in spec.workloads():
        for problem in (*role_problems(workload), *access_problems(workload, cluster)):
            yield problem.under(section, name)
        for account in as_preview(identity.accounts(name, workload)):
            first = first_users.setdefault((workload.namespace, account), f"{section}.{name}")
            if first != f"{section}.{name}":
                yield error(
                    (section, name, "iam"),
                    f"iam would give the account {account} a second role, after that of {first}.",
                    "Give each workload its own account, or keep iam on one: the other shares it.",
                )
    if not cluster.existing:
        demands = list(sizing.section_demands(spec))
        yield from pool_problems(cluster, demands, {}, None)
        yield from unmatched_pods(cluster, demands, network)
        yield from shared_limit_problems(cluster, demands)
        yield from _unused_pools(spec, cluster, demands)


@rule("node-pool-unused")
def _unused_pools(
    spec: KubernetesSpec, cluster: EksSpec, demands: list[sizing.Demand]
) -> Iterator[Problem]:
    """If a queue is left for other stacks, the pools that this stack does not use have `limits`."""
    used_queues = {demand.queue for demand in demands}
    used_queues |= {queue.parent or "" for queue in spec.queues.values()}
    used_pools = {sizing.HEADS, *(demand.pool for demand in demands)}
    queues = [name for name in spec.queues if name not in used_queues]
    pools = [key for key, pool in cluster.node_pools if key not in used_pools and not pool.limits]
    if pools and queues:
        yield warning(
            ("eks", "node_pools"),
            f"No nodes will be launched in {listed(pools)}, because no workload here uses them. "
            f"Other stacks' workloads in {listed(queues, 'or')} may need them.",
            "If other stacks run workloads here, set each pool's limits, such as "
            "{gpu: {limits: {gpu: 8}}}. Zero is a limit too.",
        )


def access_problems(spec: WorkloadSpec, cluster: EksSpec) -> Iterator[Problem]:
    """A new cluster's pods have no AWS identity but that of `iam`, or of an account of your own."""
    has_own_account = any(pods.service_account for pods in (spec.head, *spec.workers.values()))
    if spec.iam or not (cluster.existing or has_own_account):
        yield from s3_problems(spec, spec.iam)


def role_problems(spec: WorkloadSpec) -> Iterator[Problem]:
    """Reports the limits of IAM that a workload's role would exceed."""
    if not spec.iam:
        return
    yield from tag_problems(spec.tags, "a role")
    count, path = len({*spec.iam.policy_arns}), ("iam", "policy_arns")
    usage = aws.Usage(aws.POLICIES_PER_ROLE, count, "the role", path, "Join some.")
    yield from rules.run_rules([usage])
    yield from _policy_too_large(s3_policy(spec.iam.s3_read, spec.iam.s3_write, "arn:aws:"))


@rule("policy-too-large", mandatory=True)
def _policy_too_large(policy: str) -> Iterator[Problem]:
    """The policy for a workload's `s3_read` and `s3_write` fits in IAM's 10,240 characters."""
    if (size := policy_size(policy)) > (limit := aws.MOST_INLINE_POLICY_CHARACTERS):
        message = f"s3_read and s3_write need a policy of {size} characters. IAM allows {limit}."
        yield error(("iam",), message, "Name a folder that holds several of the places.")
