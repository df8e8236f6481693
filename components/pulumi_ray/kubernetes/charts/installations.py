"""Finds who has installed a chart on a cluster, and refuses to take over or remove theirs."""

from typing import NamedTuple

import pulumi

from pulumi_ray.core.data import Json, dig
from pulumi_ray.kubernetes.charts import crds
from pulumi_ray.kubernetes.client.annotations import AWAITED
from pulumi_ray.kubernetes.client.reads import Address, LiveCluster, stop_on_api_error
from pulumi_ray.kubernetes.labels import INSTALLATION
from pulumi_ray.kubernetes.ownership.claims import (
    CLUSTER_WIDE,
    HELM_RELEASE,
    LEASE,
    STACK,
    ClaimTarget,
    annotation,
    describe_owner,
    how_to_adopt,
    is_adoptable,
    is_declared,
    is_ours,
    ownership_error,
)
from pulumi_ray.kubernetes.ownership.state import is_in_state, recorded_object, recorded_objects
from pulumi_ray.kubernetes.ownership.usage import refuse_if_used

DEPLOYMENT = ("apps/v1", "Deployment")
# On the claim and the record of an installation that a destroy would uninstall.
UNINSTALLS = {"pulumi-ray/uninstalls": "true"}
_CONFLICT = "two installations would fight over every workload"


class Product(NamedTuple):
    """What a chart installs, and how to recognise it on a cluster."""

    title: str
    key: str  # in a stack file
    chart: str
    repository: str
    main_crd: str
    pod_label: tuple[str, str]  # of its main Deployment's pods, however it was installed
    runs_gangs: bool = False  # whether any PodGroup counts as a user of it

    @property
    def claim(self) -> Address:
        return Address(*LEASE, f"pulumi-ray-{self.chart}", CLUSTER_WIDE)

    def runs_in(self, deployment: Json) -> bool:
        key, value = self.pod_label
        return bool(dig(deployment, "spec", "template", "metadata", "labels", key) == value)


class Installation(NamedTuple):
    """A product on one cluster, as the component `name` sees it."""

    name: str
    product: Product
    namespace: str
    cluster: LiveCluster

    def to_claim(self, is_kept: bool) -> ClaimTarget:
        async def inspect(has_claim: bool) -> bool:
            is_adopted = not await self._predates_claims() and await self._adopts(has_claim)
            if not is_kept:
                await self._refuse_if_used(f"Remove {self.product.key}.keep_on_destroy.")
            return is_adopted

        annotations = {} if is_kept else UNINSTALLS
        return ClaimTarget(
            self.product.title, self.product.claim, self._how_to_use, inspect, annotations
        )

    @property
    def _how_to_use(self) -> str:
        return (
            f"To use it, set {self.product.key}.existing: true. To take it over, set that in its "
            "owner's stack first, and run `pulumi up` there."
        )

    async def _predates_claims(self) -> bool:
        """Whether this stack installed it with a release before 0.3.0, which held the CRDs."""
        crd = Address(*crds.CRD, self.product.main_crd)
        live = await recorded_object(crd) and await self.cluster.get(*crd)
        return bool(live and await is_in_state(crd, live))

    async def _adopts(self, has_claim: bool) -> bool:
        """Whether the stack takes over an installation with no owner. Refuses someone else's."""
        name, product, cluster = self.name, self.product, self.cluster
        in_state = (await recorded_objects("Deployment")).values()
        if has_claim and any(product.runs_in({"spec": ours.output("spec")}) for ours in in_state):
            return False
        selector = f"{INSTALLATION}={product.chart}"
        for record in await cluster.find("v1", "ConfigMap", label_selector=selector):
            stack = str(annotation(record, STACK)).rpartition("/")[0]  # less its component
            raise ownership_error(
                name, f"{product.title} belongs to the stack {stack}.", self._how_to_use
            )
        deployments = [*filter(product.runs_in, await cluster.find(*DEPLOYMENT))]
        for deployment in deployments:
            address = Address.of(*DEPLOYMENT, deployment)
            if await recorded_object(product.claim) and await is_in_state(address, deployment):
                return False  # someone has deleted the claim
            # The objects of a release with another name have other names.
            same_release = annotation(deployment, HELM_RELEASE) in (None, product.chart)
            if not (same_release and (is_adoptable(deployment) or annotation(deployment, AWAITED))):
                uninstall = "To replace it, uninstall it first."
                instead = how_to_adopt(address) if same_release else uninstall
                raise ownership_error(
                    name,
                    f"{product.title} runs already, and {_CONFLICT}. Its {address} belongs to "
                    f"{describe_owner(deployment)}.",
                    f"To use it, set {product.key}.existing: true. {instead}",
                )
            if address.namespace != self.namespace:
                raise ownership_error(
                    name,
                    f"{product.title} was left running in {address.namespace}, and {_CONFLICT}.",
                    f"To take it over, set {product.key}.namespace to {address.namespace}.",
                )
        # After a first update that failed, there may be some objects but no Deployment.
        return bool(
            deployments or (not has_claim and await crds.installed_crds(cluster, product.chart))
        )

    async def refuse_unintended_removal(self, is_used: bool) -> None:
        """For a stack that does not install the chart now, but may have installed it earlier."""
        name, product, cluster = self.name, self.product, self.cluster
        title, key, has_claim = product.title, product.key, await recorded_object(product.claim)
        with stop_on_api_error(name, f"whether this update would remove {title}"):
            claim = await cluster.get(*product.claim) if has_claim else None
            predates_claims = await self._predates_claims()
            if await is_declared(product.claim, cluster):
                return  # another component of this program installs it
            if claim and not await is_ours(product.claim, claim):
                return
            if has_claim and not (predates_claims or await self._uninstalls()):
                pulumi.log.info(
                    f"{name}: {title} stays installed. Pulumi shows its objects as deleted, but "
                    "only drops them from the state."
                )
            elif has_claim or predates_claims:
                fix = (
                    f"First run `pulumi up` with {title} still installed by this stack, and with "
                    f"no {key}.keep_on_destroy. Then make this edit."
                )
                if is_used:
                    message = f"{key}.existing would uninstall {title}, which this stack installed."
                    raise ownership_error(name, message, fix)
                await self._refuse_if_used(fix)

    async def _uninstalls(self) -> bool:
        """Whether the last update set the installation to be uninstalled when it leaves the stack.

        An update edits the claim first and the record last, and may have failed in between.
        """
        records = [
            *(await recorded_objects("Lease")).items(),
            *(await recorded_objects("ConfigMap")).items(),
        ]
        return any(
            dig(resource.output("metadata"), "annotations", *UNINSTALLS)
            for address, resource in records
            if address.name == self.product.claim.name
        )

    async def _refuse_if_used(self, fix: str) -> None:
        product = self.product
        await refuse_if_used(self.name, self.cluster, product.title, fix, gangs=product.runs_gangs)
