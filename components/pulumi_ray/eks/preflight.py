"""What AWS says against an EKS cluster's settings, or a workload's, before anything is made."""

import asyncio
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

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


def machines(demands: Iterable[Demand], opts: Options) -> tuple[dict[str, Machine], list[Problem]]:
    found: dict[str, Machine] = {}
    problems: list[Problem] = []
    for demand in demands:
        types, lacking = demand.pods.instance_types, []
        for position, name in enumerate(types):
            lacking += lookups.add_machine(
                name, found, (*demand.path, "instance_types", position), opts
            )
        has_others = len(lacking) < len(types)
        problems += (replace(each, severity="warning") if has_others else each for each in lacking)
    return found, list(dict.fromkeys(problems))


async def version_problems(version: str, opts: Options) -> list[Problem]:
    unchecked = "The version is not checked against EKS's."
    fix = "Allow eks:DescribeClusterVersions."
    answer = await or_warn("eks/getClusterVersions", {}, opts, unchecked, fix)
    statuses = {
        each["clusterVersion"]: each.get("versionStatus")
        for each in answer.get("clusterVersions") or ()
    }
    usable = sorted(each for each in statuses if each in versions.KUBERNETES)
    standard = [each for each in usable if statuses[each] == "STANDARD_SUPPORT"] or usable
    fix = f"Use {listed(standard, 'or')}." if standard else "Upgrade pulumi-ray."
    if statuses and statuses.get(version) not in ("STANDARD_SUPPORT", "EXTENDED_SUPPORT"):
        return [Problem(("version",), f"EKS does not offer Kubernetes {version}.", fix)]
    if statuses.get(version) == "EXTENDED_SUPPORT":
        message = f"{version} is in extended support, for which EKS charges six times its fee."
        return [Problem(("version",), message, fix, severity="warning")]
    return []


async def edit_problems(
    name: pulumi.Output[str], version: str, subnets: pulumi.Output[list[str]], opts: Options
) -> list[Problem]:
    """What EKS cannot do to a cluster that runs."""
    if not (running := await _described(name, opts)):  # it does not exist yet
        return []
    problems, minor = [], int(running["version"][2:])
    if int(version[2:]) > minor + 1:
        message = f"the cluster runs 1.{minor}, and EKS upgrades by one version at a time."
        problems.append(Problem(("version",), message, f"Deploy 1.{minor + 1} first."))
    before, after = running["vpcConfig"]["subnetIds"], await known(subnets)
    if not after or (
        {*before} != {*after} and await _zones(before, opts) != await _zones(after, opts)
    ):
        message = "would move the control plane out of its two zones, which EKS cannot do."
        fix = "Keep the first two as they were, and add others after them. Or destroy it first."
        problems.append(Problem(("network",), message, fix))
    return problems


async def _zones(subnets: Iterable[str], opts: Options) -> set[str | None]:
    return {*await asyncio.gather(*(lookups.zone_of(each, opts) for each in subnets))}


async def subnet_problems(subnets: pulumi.Input[list[str]], opts: Options) -> list[Problem]:
    if not (ids := await known_unless_secret(subnets)):
        return []
    zones = await _zones(ids[:CONTROL_ZONES], opts)
    if None in zones or len(zones) == CONTROL_ZONES:
        return []
    message = (
        f"starts with subnets in {zones.pop()} alone, and the first two hold EKS's control plane."
    )
    path = ("network", "existing", "subnet_ids")
    return [Problem(path, message, "Put subnets of two different zones first.")]


def choices(
    cluster: EksSpec, demands: Iterable[Demand], machines: Mapping[str, Machine]
) -> dict[KeyPath, list[str]]:
    """The instance types that each group can really have, by its place in the settings."""
    usable = {each.path: usable_types(cluster, each, machines) for each in demands}
    return {path: types for path, types in usable.items() if types}


async def offer_problems(
    choices: Mapping[KeyPath, list[str]], network: RayNetwork, opts: Options
) -> list[Problem]:
    if not choices:
        return []
    handle = handle_of(network)
    if handle.owns_subnets:
        ours = {await known_unless_secret(each) for each in handle.zones}
    else:
        ours = await _zones(
            await known_unless_secret(with_outputs(handle.private_subnets)) or (), opts
        )
    problems = []
    for path, types in choices.items() if ours and all(ours) else ():
        offers = [await lookups.zones_offering(each, opts) for each in types]
        offered = {zone for each in offers for zone in each or ()}
        if None not in offers and not ours & offered:
            fix = "Name others."
            if offered:
                fix = f"Add {listed(sorted(offered), 'or')} to the network."
            message = f"has no type that is offered in {listed(sorted(map(str, ours)), 'or')}."
            problems.append(Problem((*path, "instance_types"), message, fix))
    return problems


async def _described(cluster: pulumi.Input[str], opts: Options) -> Json:
    if not (name := await known_unless_secret(cluster)):
        return {}
    return await or_stop("eks/getCluster", {"name": name}, opts, f"how {name} is set up")


def _is_auto(cluster: Json) -> bool:
    return bool(dig(cluster, "computeConfigs", 0, "enabled"))


async def autoscaler_problems(cluster: pulumi.Input[str], opts: Options) -> list[Problem]:
    """For a Volcano that does not say whether it has one."""
    if not _is_auto(await _described(cluster, opts)):
        return []
    message = "is not set, but this cluster's nodes come from Auto Mode. Gangs may wait for ever."
    fix = "Set it as the stack that installs Volcano does. `true` changes every workload's pods."
    return [Problem(("kubernetes", "volcano", "node_autoscaler"), message, fix, "warning")]


async def agent_problems(cluster: pulumi.Input[str], opts: Options) -> list[Problem]:
    """Without the agent, a pod with a role silently gets its node's credentials, or none."""
    found = await _described(cluster, opts)
    name = found.get("name")
    try:
        if found and not _is_auto(found):
            await cached("eks/getAddon", {"clusterName": name, "addonName": _AGENT}, opts)
    except InvokeError:
        message = f"gives pods no credentials without the add-on {_AGENT}, which was not found."
        fix = f"Run `aws eks create-addon --cluster-name {name} --addon-name {_AGENT}`."
        return [Problem(("iam",), message, fix, severity="warning")]
    return []


def zone_problems(domain: Domain, opts: Options) -> Iterator[Problem]:
    try:
        options = invoke_options(opts)
        with typed_errors():
            aws.route53.get_zone(name=domain.zone, private_zone=False, opts=options)
    except InvokeError as error:
        if not error.has_no_match:
            raise
        message = f"this account has no public hosted zone {domain.zone}."
        fix = "Name one that `aws route53 list-hosted-zones` lists. ACM cannot see a private one."
        yield Problem(("domain", "zone"), message, fix)
