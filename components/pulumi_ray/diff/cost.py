"""What a stack costs when it is idle and when it is full, before and after."""

import functools
from collections.abc import Callable, Iterator
from decimal import Decimal

from pulumi_ray.core.errors import CommandError
from pulumi_ray.diff.markdown import code, join_some
from pulumi_ray.diff.nodes import HEAD, Fleet, Nodes, fleets, largest_total
from pulumi_ray.diff.preview import Preview, Step, is_hidden, name_in
from pulumi_ray.live import prices
from pulumi_ray.live.prices import Prices, Product

HOURS = 730
_Price = Callable[[Product, str], Decimal | None]
_FIXED = {
    "ec2/natGateway:NatGateway": prices.NAT_GATEWAY,
    "ec2/eip:Eip": prices.PUBLIC_ADDRESS,
    "eks/cluster:Cluster": prices.EKS_CLUSTER,
}
_ASSUMPTIONS = (
    f"On-demand list prices for Linux, and a month of {HOURS} hours. Spot counts at the on-demand "
    "price, which is the most that it costs. A pod counts as a whole node of its types. Traffic, "
    "load balancers, logs, S3, extra IOPS, EKS's extended support and your discounts are left out."
)


def cost_section(preview: Preview, price_list: Prices) -> str:
    """Return the cost before and after the update, in Markdown."""
    whole, price = preview.with_unchanged, functools.cache(price_list.look_up)
    all_fleets = list(fleets(whole))
    try:
        old, new = (_Bill(whole, all_fleets, price, is_after) for is_after in (False, True))
    except CommandError as error:
        return f"Prices are not available: {code(str(error), 500)}"
    unpriced = list({**new.unpriced, **old.unpriced})
    rows = [
        f"| {'**Only a part** of the cost' if unpriced else ''} | Before | After | Change |",
        "|---|--:|--:|--:|",
        _row("Idle, a month", old.idle * HOURS, new.idle * HOURS),
        _row("At most, an hour", old.peak, new.peak),
    ]
    parts = ["\n".join(rows)] if old.peak or new.peak else []
    if unpriced:
        parts.append(f"**Not counted, for lack of a price:** {join_some(unpriced, 12)}.")
    if not preview.has_unchanged:
        parts.append(
            "Only what changes is counted. To count everything, preview with `--show-sames`."
        )
    return "\n\n".join([*parts, _ASSUMPTIONS] if parts else ["Nothing here has a price."])


def _row(title: str, old: Decimal, new: Decimal) -> str:
    change = f"**{'+' if new > old else '-'}${abs(new - old):,.2f}**" if new != old else ""
    return f"| {title} | ${old:,.2f} | ${new:,.2f} | {change} |"


class _Bill:
    """Dollars an hour, on one side of a preview."""

    def __init__(
        self, preview: Preview, all_fleets: list[Fleet], price: _Price, is_after: bool
    ) -> None:
        self.idle = self.peak = Decimal()
        self.unpriced: dict[str, None] = {}
        self._preview, self._price, self._is_after = preview, price, is_after
        for type_suffix, product in _FIXED.items():
            for step in self._existing("RayNetwork|EksCluster", type_suffix):
                hourly = self._hourly(product, self._region_of(step))
                self.idle += hourly
                self.peak += hourly
        self._eks = next(self._existing("EksCluster", "eks/cluster:Cluster"), None)
        if self._eks:
            self.unpriced["the nodes of KubeRay and Volcano, and the disks of EKS's nodes"] = None
        for fleet in all_fleets:
            self._add_fleet(fleet)

    def _existing(self, component: str, type_suffix: str) -> Iterator[Step]:
        for step in self._preview.steps:
            if step.is_under(component, type_suffix) and (step.new if self._is_after else step.old):
                yield step

    def _add_fleet(self, fleet: Fleet) -> None:
        groups = fleet.new if self._is_after else fleet.old
        if groups is None:
            self.unpriced[f"{fleet.title}, whose size is not known"] = None
            return
        children = (step for step in self._preview.steps if step.parent == fleet.urn)
        in_aws = next((step for step in children if step.type.startswith("aws:")), None)
        region = self._region_of(in_aws if fleet.is_ec2 else self._eks)
        used = {name: nodes for name, nodes in groups.items() if nodes.max}
        if not all(nodes.types for nodes in used.values()):
            self.unpriced[f"the pods of {fleet.title} that name no instance type"] = None
        has_fee, workers = bool(self._eks) and not fleet.is_ec2, []
        for name, nodes in used.items():
            if not nodes.types:
                continue
            first, highest = self._node_prices(nodes, region, has_fee)
            self.idle += nodes.always_on * first
            if name == HEAD:
                self.peak += nodes.max * highest
            else:
                workers.append((highest, nodes.always_on, nodes.max))
        self.peak += largest_total(workers, fleet.new_limit if self._is_after else fleet.old_limit)

    def _node_prices(self, nodes: Nodes, region: str, has_fee: bool) -> tuple[Decimal, Decimal]:
        """Return a node's price with disks: for its first type, and for its most expensive."""
        first = highest = Decimal()
        products = [prices.instance, prices.auto_mode_fee] if has_fee else [prices.instance]
        for product in products:
            choices = [self._hourly(product(name), region) for name in nodes.types]
            first, highest = first + choices[0], highest + max(choices)
        disks = sum(
            gib * self._hourly(prices.gib_of_disk(kind), region) for kind, gib in nodes.disks
        )
        return first + disks, highest + disks

    def _hourly(self, product: Product, region: str) -> Decimal:
        """Return the price of an hour. If there is none, note that and return zero."""
        if not region or (price := self._price(product, region)) is None:
            place = code(region) if region else "a region that is not known"
            self.unpriced[f"{code(product.label)} in {place}"] = None
            return Decimal()
        return price / HOURS if product.is_monthly else price

    def _region_of(self, step: Step | None) -> str:
        root = self._preview.root
        stated = [root.at("config", "aws:region")]
        if step:
            is_default = name_in(step.provider).startswith("default") or not step.provider
            provider = self._preview.by_urn.get(step.provider)
            sources = [step, provider] if provider else [step]
            own = [
                (source.new if self._is_after else source.old).at("region") for source in sources
            ]
            stated = own + stated if is_default else own
        return next(
            (region.text for region in stated if region.text and not is_hidden(region.text)), ""
        )
