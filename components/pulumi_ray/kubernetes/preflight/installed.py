"""Checks that an `existing` KubeRay or Volcano is installed."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from pulumi_ray.core.data import Json, dig
from pulumi_ray.core.problems import Problem
from pulumi_ray.core.rules import error, rule
from pulumi_ray.kubernetes.charts import crds
from pulumi_ray.kubernetes.charts.installations import DEPLOYMENT, Product
from pulumi_ray.kubernetes.client.reads import ApiError, LiveCluster
from pulumi_ray.kubernetes.preflight.inventory import INSTALLERS, Inventory, need
from pulumi_ray.runtime.per_run import once_per_run
from pulumi_ray.runtime.preflight import Need
from pulumi_ray.runtime.reporting import as_warning
from pulumi_ray.runtime.siblings import program_resources


def installation_need(name: str, product: Product, cluster: LiveCluster) -> Need:
    async def check(inventory: Inventory) -> list[Problem]:
        problems = await inventory.once(_installation_problems, product, inventory)
        if not problems or await _is_installed_by_program(product, cluster):
            return []
        is_repeated = problems[0].severity == "warning" and product in _warned(cluster.provider)
        _warned(cluster.provider).add(product)
        return [] if is_repeated else problems

    return need(name, cluster, product.title, check, INSTALLERS)


@once_per_run
def installed_by_program(product: Product) -> list[LiveCluster]:
    """Returns the clusters on which a component installs the product. Each adds its own."""
    return []


async def _is_installed_by_program(product: Product, cluster: LiveCluster) -> bool:
    await program_resources()  # that component may come further down
    targets = installed_by_program(product)
    accesses = [await target.access() for target in targets]
    if None in accesses or await cluster.access() in accesses:
        return True
    others = {await _identity(target) for target in targets} - {None}
    return bool(others) and await _identity(cluster) in others


async def _identity(cluster: LiveCluster) -> str | None:
    """Two providers may reach one cluster with different kubeconfigs."""
    with suppress(ApiError):
        uid: str | None = dig(
            await cluster.get("v1", "Namespace", "kube-system"), "metadata", "uid"
        )
        return uid
    return None


@once_per_run
def _warned(provider: object) -> set[Product]:
    return set()


async def _installation_problems(product: Product, inventory: Inventory) -> list[Problem]:
    cluster = inventory.cluster
    if not await cluster.serves_group(product.main_crd.partition(".")[2]):
        return list(_not_installed(product, "The cluster has none of its CRDs"))
    try:
        if await _deployments(product, cluster):
            return []
        # Only then is it sure that no provider runs it outside the cluster, as GKE does.
        was_ours = await crds.installed_crds(cluster, product.chart)
    except ApiError as failure:
        if failure.is_forbidden:  # a team may have rights only in its own namespace
            return []
        raise
    (problem,) = _not_installed(product, "The cluster has its CRDs, but no Deployment of it")
    doubt = replace(problem, fix=f"{problem.fix} If it runs elsewhere, ignore this rule.")
    return [problem if was_ours else as_warning(doubt)]


async def _deployments(product: Product, cluster: LiveCluster) -> list[Json]:
    """The label of its pods is on the Deployment too, unless it was installed in an unusual way."""
    labelled = await cluster.find(*DEPLOYMENT, label_selector="=".join(product.pod_label))
    return labelled or [*filter(product.runs_in, await cluster.find(*DEPLOYMENT))]


@rule("not-installed")
def _not_installed(product: Product, evidence: str) -> Iterator[Problem]:
    """An `existing` KubeRay or Volcano is installed."""
    yield error(
        (),
        f"{product.title} is meant to exist already. {evidence}, so no workload would start.",
        f"Check that this is the right cluster. To install {product.title} with this stack, remove "
        f"{product.key}.existing, or in Python declare its component.",
    )
