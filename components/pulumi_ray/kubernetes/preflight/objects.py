"""Checks that the cluster has an object that a manifest names, or serves a kind."""

from collections.abc import Iterator
from dataclasses import replace

import pulumi

from pulumi_ray.core.problems import Problem, suggestion
from pulumi_ray.core.rules import error, rule, warning
from pulumi_ray.kubernetes.client.reads import Address, ApiError, LiveCluster
from pulumi_ray.kubernetes.preflight.inventory import INSTALLERS, Inventory, need, suppliers_of
from pulumi_ray.kubernetes.preflight.references import Reference
from pulumi_ray.runtime.preflight import Need, provisional


def object_need(name: str, reference: Reference, namespace: str, cluster: LiveCluster) -> Need:
    kind = reference.kind
    scope = namespace if kind.is_namespaced else None
    address = Address(kind.api_version, kind.name, reference.name, scope)

    async def check(inventory: Inventory) -> list[Problem]:
        problems = list(_object_not_found(reference, address, await inventory.keys(address)))
        # Nobody can put anything in a namespace until an update has created it.
        if problems and scope and pulumi.runtime.is_dry_run() and await _lacks(scope, inventory):
            return [provisional(problem) for problem in problems]
        return problems

    found = need(name, cluster, f"the {address}", check, suppliers_of(address))
    return replace(found, is_dormant=reference.is_dormant)


async def _lacks(namespace: str, inventory: Inventory) -> bool:
    try:
        return namespace != "default" and not await inventory.get("v1", "Namespace", namespace)
    except ApiError:  # the check of the namespace reports it
        return False


@rule("not-found")
def _object_not_found(
    reference: Reference, address: Address, keys: list[str] | None
) -> Iterator[Problem]:
    """The cluster has each namespace, Secret, ConfigMap, key, claim, service account, CSI driver,
    and priority, runtime or storage class that a workload's pods name, unless it is `optional`."""
    if keys is None and reference.is_for_pulls:
        message = f"The {address} does not exist, so an image that needs it cannot be pulled."
        yield warning(reference.path, message, "Create it, or name one that exists.")
    elif keys is None:
        message = f"The {address} does not exist, and the workload's pods need it."
        yield error(reference.path, message, "Create it, or name one that exists.")
    elif reference.key and reference.key not in keys:
        message = f"The {address} has no key {reference.key}, so the pods cannot start."
        fix = suggestion(reference.key, keys, "Add that key, or name one that it has.")
        yield error(reference.path, message, fix)


def kind_need(name: str, api_version: str, kind: str, cluster: LiveCluster) -> Need:
    async def check(inventory: Inventory) -> list[Problem]:
        served = await inventory.once(inventory.cluster.kinds, api_version)
        return list(_kind_not_served(api_version, kind, served))

    return need(name, cluster, f"the API {api_version}", check, INSTALLERS)


@rule("not-installed")
def _kind_not_served(api_version: str, kind: str, served: list[str]) -> Iterator[Problem]:
    """The cluster has the CRD of each object that a workload brings, such as its PodMonitor."""
    if kind not in served:
        yield error(
            (),
            f"The cluster does not know the kind {kind} of {api_version}, which is needed here.",
            "Install the operator that has it, or remove the setting that asks for it.",
        )
