"""Validates an EKS cluster's settings, and its workloads', against what the AWS account has."""

import asyncio
from collections.abc import Collection, Iterable, Iterator, Mapping

import pulumi
import pulumi_aws as aws

from pulumi_ray.aws import lookups
from pulumi_ray.aws.invoke import (
    InvokeError,
    Options,
    cached,
    invoke_options,
    or_stop,
    or_warn,
    typed_errors,
)
from pulumi_ray.aws.machine import Machine
from pulumi_ray.core.data import Json, dig
from pulumi_ray.core.problems import KeyPath, Problem, listed
from pulumi_ray.core.rules import error, rule, warning
from pulumi_ray.ec2.network.component import CONTROL_ZONES, RayNetwork
from pulumi_ray.eks.node_pool_rules import usable_types
from pulumi_ray.eks.settings import EksSpec
from pulumi_ray.eks.sizing import Demand
from pulumi_ray.kubernetes.features.domain import Domain
from pulumi_ray.runtime.component import handle_of
from pulumi_ray.runtime.inputs import with_outputs
from pulumi_ray.runtime.outputs import known, known_unless_secret
from pulumi_ray.upstream import versions

_AGENT = "eks-pod-identity-agent"
_STANDARD, _EXTENDED = "STANDARD_SUPPORT", "EXTENDED_SUPPORT"


def look_up_machines(
    demands: Iterable[Demand], opts: Options
) -> tuple[dict[str, Machine], list[Problem]]:
    """Returns the size of each instance type, and a finding for each that the region lacks."""
    machines: dict[str, Machine] = {}
    problems: list[Problem] = []
    for demand in demands:
        path = (*demand.path, "instance_types")
        types = {(*path, index): name for index, name in enumerate(demand.pods.instance_types)}
        missing = lookups.add_machines(types, machines, opts)
        problems += _some_missing(missing) if len(missing) < len(types) else missing
    return machines, list(dict.fromkeys(problems))


@rule("instance-type-missing")
def _some_missing(missing: list[Problem]) -> list[Problem]:
    """The region has all of a group's `instance_types`. Otherwise the group uses the others."""
    return [warning(problem.path, problem.message, problem.fix) for problem in missing]


async def version_problems(version: str, opts: Options) -> list[Problem]:
    unchecked = "The version is not checked against EKS's."
    fix = "Allow eks:DescribeClusterVersions."
    answer = await or_warn("eks/getClusterVersions", {}, opts, unchecked, fix)
    statuses = {
        offer["clusterVersion"]: offer.get("versionStatus")
        for offer in answer.get("clusterVersions") or ()
    }
    return [*_version_not_offered(version, statuses), *_extended_support(version, statuses)]


@rule("eks-version", mandatory=True)
def _version_not_offered(version: str, statuses: Json) -> Iterator[Problem]:
    """EKS offers the `version`."""
    if statuses and statuses.get(version) not in (_STANDARD, _EXTENDED):
        message = f"EKS does not offer Kubernetes {version}."
        yield error(("version",), message, _suggest_versions(statuses))


@rule("eks-extended-support")
def _extended_support(version: str, statuses: Json) -> Iterator[Problem]:
    """The `version` is in standard support, which costs a sixth of extended support."""
    if statuses.get(version) == _EXTENDED:
        message = f"{version} is in extended support, for which EKS charges six times its fee."
        yield warning(("version",), message, _suggest_versions(statuses))


def _suggest_versions(statuses: Json) -> str:
    usable = sorted(version for version in statuses if version in versions.KUBERNETES)
    best = [version for version in usable if statuses[version] == _STANDARD] or usable
    return f"Use {listed(best, 'or')}." if best else "Upgrade pulumi-ray."


async def edit_problems(
    name: pulumi.Output[str], version: str, subnets: pulumi.Output[list[str]], opts: Options
) -> list[Problem]:
    """Reports the edits that EKS cannot make to a running cluster."""
    if not (cluster := await _describe_cluster(name, opts)):  # it does not exist yet
        return []
    before, after = cluster["vpcConfig"]["subnetIds"], await known(subnets)
    moves = not after or (
        {*before} != {*after} and await _zones_of(before, opts) != await _zones_of(after, opts)
    )
    return list(_impossible_edits(cluster["version"], version, moves))


@rule("eks-edit", mandatory=True)
def _impossible_edits(running: str, version: str, changes_zones: bool) -> Iterator[Problem]:
    """An edit raises `version` by at most one, and leaves the control plane in its two zones."""
    next_minor = int(running[2:]) + 1
    if int(version[2:]) > next_minor:
        message = f"The cluster runs {running}, and EKS upgrades by one version at a time."
        yield error(("version",), message, f"Deploy 1.{next_minor} first.")
    if changes_zones:
        yield error(
            ("network",),
            "This edit would move the control plane out of its two zones, which EKS cannot do.",
            "Keep the first two as they were, and add others after them. Or destroy it first.",
        )


async def _zones_of(subnets: Iterable[str], opts: Options) -> set[str | None]:
    return {*await asyncio.gather(*(lookups.zone_of(subnet, opts) for subnet in subnets))}


async def subnet_problems(subnets: pulumi.Input[list[str]], opts: Options) -> list[Problem]:
    if not (ids := await known_unless_secret(subnets)):
        return []
    return list(_one_control_zone(await _zones_of(ids[:CONTROL_ZONES], opts)))


@rule("eks-subnets", mandatory=True)
def _one_control_zone(zones: set[str | None]) -> Iterator[Problem]:
    """The first two subnets of an existing VPC, which hold the control plane, are in two zones."""
    if None not in zones and len(zones) < CONTROL_ZONES:
        yield error(
            ("network", "existing", "subnet_ids"),
            f"The list starts with subnets in {listed(zones)} alone, and EKS needs the first two "
            "in different zones for its control plane.",
            "Put subnets of two different zones first.",
        )


def types_by_group(
    cluster: EksSpec, demands: Iterable[Demand], machines: Mapping[str, Machine]
) -> dict[KeyPath, list[str]]:
    """Returns the instance types that each group can really get, by its path in the settings."""
    usable = {demand.path: usable_types(cluster, demand, machines) for demand in demands}
    return {path: types for path, types in usable.items() if types}


async def offering_problems(
    groups: Mapping[KeyPath, list[str]], network: RayNetwork, opts: Options
) -> list[Problem]:
    """Reports each group whose instance types are offered in none of the network's zones."""
    if not groups:
        return []
    handle = handle_of(network)
    if handle.owns_subnets:
        zones = {await known_unless_secret(zone) for zone in handle.zones}
    else:
        subnets = await known_unless_secret(with_outputs(handle.private_subnets))
        zones = await _zones_of(subnets or (), opts)
    if not (zones and all(zones)):
        return []
    problems: list[Problem] = []
    for path, types in groups.items():
        offerings = [await lookups.zones_offering(name, opts) for name in types]
        if None not in offerings:
            offered = {zone for offering in offerings for zone in offering or ()}
            problems += _not_offered(path, zones, offered)
    return problems


@rule("zone-unavailable", mandatory=True)
def _not_offered(path: KeyPath, zones: Collection[str], offered: set[str]) -> Iterator[Problem]:
    """One of the network's zones offers one of a group's `instance_types`."""
    if offered.isdisjoint(zones):
        message = f"None of these types is offered in {listed(sorted(zones), 'or')}."
        fix = f"Add {listed(sorted(offered), 'or')} to the network." if offered else "Name others."
        yield error((*path, "instance_types"), message, fix)


async def _describe_cluster(cluster: pulumi.Input[str], opts: Options) -> Json:
    if not (name := await known_unless_secret(cluster)):
        return {}
    return await or_stop("eks/getCluster", {"name": name}, opts, f"how {name} is set up")


def _is_auto_mode(cluster: Json) -> bool:
    return bool(dig(cluster, "computeConfigs", 0, "enabled"))


async def autoscaler_problems(cluster: pulumi.Input[str], opts: Options) -> list[Problem]:
    """Call this only if `volcano.node_autoscaler` is not set."""
    return list(_autoscaler_unset(await _describe_cluster(cluster, opts)))


@rule("eks-node-autoscaler")
def _autoscaler_unset(cluster: Json) -> Iterator[Problem]:
    """On an `existing` cluster in Auto Mode, `volcano.node_autoscaler` is set."""
    if _is_auto_mode(cluster):
        yield warning(
            ("kubernetes", "volcano", "node_autoscaler"),
            "node_autoscaler is not set, but this cluster's nodes come from Auto Mode, so gangs "
            "may wait for ever.",
            "Set it as the stack that installs Volcano does. `true` changes every workload's pods.",
        )


async def pod_identity_problems(name: pulumi.Input[str], opts: Options) -> list[Problem]:
    cluster = await _describe_cluster(name, opts)
    try:
        if cluster and not _is_auto_mode(cluster):
            query = {"clusterName": cluster["name"], "addonName": _AGENT}
            await cached("eks/getAddon", query, opts)
    except InvokeError:
        return list(_agent_missing(cluster["name"]))
    return []


@rule("eks-pod-identity")
def _agent_missing(cluster: str) -> Iterator[Problem]:
    """An `existing` cluster without Auto Mode has the add-on that `iam` needs."""
    yield warning(
        ("iam",),
        f"The add-on {_AGENT} was not found, so pods get their node's credentials, or none.",
        f"Run `aws eks create-addon --cluster-name {cluster} --addon-name {_AGENT}`.",
    )


@rule("hosted-zone", mandatory=True)
def hosted_zone_problems(domain: Domain, opts: Options) -> Iterator[Problem]:
    """The account has a public hosted zone for a service's `domain`."""
    try:
        with typed_errors():
            aws.route53.get_zone(name=domain.zone, private_zone=False, opts=invoke_options(opts))
    except InvokeError as failure:
        if not failure.has_no_match:
            raise
        yield error(
            ("domain", "zone"),
            f"This account has no public hosted zone {domain.zone}.",
            "Name one that `aws route53 list-hosted-zones` lists. ACM cannot see a private one.",
        )
