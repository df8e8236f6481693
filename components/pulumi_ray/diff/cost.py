"""What a stack costs when it is idle and when it is full, before and after."""

import functools
from collections.abc import Callable, Iterator
from decimal import Decimal

from pulumi_ray.core.errors import CommandError
from pulumi_ray.diff.markdown import code, some_of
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
_ASSUMED = (
    f"On-demand list prices for Linux, and a month of {HOURS} hours. Spot counts at the on-demand "
    "price, which is the most that it costs. A pod counts as a whole node of its types. Traffic, "
    "load balancers, logs, S3, extra IOPS, EKS's extended support and your discounts are left out."
)


def cost_of(preview: Preview, price_list: Prices) -> str:
    """In Markdown."""
    whole, price = preview.with_unchanged, functools.cache(price_list.look_up)
    counted = list(fleets(whole))
    try:
        old, new = (_Bill(whole, counted, price, is_after) for is_after in (False, True))
    except CommandError as error:
        return f"No prices could be had: {code(str(error), 500)}"
    lacking = list({**new.unpriced, **old.unpriced})
    rows = [
        f"| {'**Only a part** of the cost' * bool(lacking)} | Before | After | Change |",
        "|---|--:|--:|--:|",
        _row("Idle, a month", old.idle * HOURS, new.idle * HOURS),
        _row("At most, an hour", old.most, new.most),
    ]
    parts = ["\n".join(rows)] if old.most or new.most else []
    if lacking:
        parts.append(f"**Not counted, for lack of a price:** {some_of(lacking, 12)}.")
    if not preview.has_unchanged:
        parts.append("Only what changes is counted. For all, run the preview with `--show-sames`.")
    return "\n\n".join([*parts, _ASSUMED] if parts else ["Nothing here has a price."])


def _row(title: str, old: Decimal, new: Decimal) -> str:
    change = f"**{'+' if new > old else '-'}${abs(new - old):,.2f}**" if new != old else ""
    return f"| {title} | ${old:,.2f} | ${new:,.2f} | {change} |"


class _Bill:
    """Dollars an hour, on one side of a preview."""

    def __init__(
        self, preview: Preview, counted: list[Fleet], price: _Price, is_after: bool
    ) -> None:
        self.idle = self.most = Decimal()
        self.unpriced: dict[str, None] = {}
        self._preview, self._price, self._is_after = preview, price, is_after
        for ending, product in _FIXED.items():
            for step in self._existing("RayNetwork|EksCluster", ending):
                hourly = self._hourly(product, self._region_of(step))
                self.idle += hourly
                self.most += hourly
        self._eks = next(self._existing("EksCluster", "eks/cluster:Cluster"), None)
        if self._eks:
            self.unpriced["the nodes of KubeRay and Volcano, and the disks of EKS's nodes"] = None
        for fleet in counted:
            self._add_fleet(fleet)

    def _existing(self, component: str, ending: str) -> Iterator[Step]:
        for step in self._preview.steps:
            if step.is_under(component, ending) and (step.new if self._is_after else step.old):
                yield step

    def _add_fleet(self, fleet: Fleet) -> None:
        groups = fleet.new if self._is_after else fleet.old
        if groups is None:
            self.unpriced[f"{fleet.title}, whose size is not known"] = None
            return
        children = (each for each in self._preview.steps if each.parent == fleet.urn)
        in_aws = next((each for each in children if each.type.startswith("aws:")), None)
        region = self._region_of(in_aws if fleet.is_ec2 else self._eks)
        used = {name: nodes for name, nodes in groups.items() if nodes.most}
        if not all(each.types for each in used.values()):
            self.unpriced[f"the pods of {fleet.title} that name no instance type"] = None
        has_fee, workers = bool(self._eks) and not fleet.is_ec2, []
        for name, nodes in used.items():
            if not nodes.types:
                continue
            first, dearest = self._of_one(nodes, region, has_fee)
            self.idle += nodes.always * first
            if name == HEAD:
                self.most += nodes.most * dearest
            else:
                workers.append((dearest, nodes.always, nodes.most))
        self.most += largest_total(workers, fleet.new_limit if self._is_after else fleet.old_limit)

    def _of_one(self, nodes: Nodes, region: str, has_fee: bool) -> tuple[Decimal, Decimal]:
        """One node with its disks: of its first choice of type, and of the dearest."""
        first = dearest = Decimal()
        for product in (prices.instance, *[prices.auto_mode_fee] * has_fee):
            choices = [self._hourly(product(each), region) for each in nodes.types]
            first, dearest = first + choices[0], dearest + max(choices)
        disks = sum(
            gib * self._hourly(prices.gib_of_disk(kind), region) for kind, gib in nodes.disks
        )
        return first + disks, dearest + disks

    def _hourly(self, product: Product, region: str) -> Decimal:
        """Nothing, with a note, where there is no price."""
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
            holders = [step, provider] if provider else [step]
            own = [(each.new if self._is_after else each.old).at("region") for each in holders]
            stated = own + stated * is_default
        return next((each.text for each in stated if each.text and not is_hidden(each.text)), "")
