"""RayNetwork: a VPC with public and private subnets."""

import asyncio
from collections.abc import Iterable, Iterator, Sequence
from itertools import cycle
from typing import Any, NamedTuple

import pulumi
import pulumi_aws as aws
from typing_extensions import Unpack

from pulumi_ray.args import NetworkArgs
from pulumi_ray.aws import lookups, policies
from pulumi_ray.aws.invoke import Options, cached
from pulumi_ray.aws.ownership import Ownership, refuse_deletion
from pulumi_ray.aws.roles import new_role
from pulumi_ray.core.placeholders import accepts_placeholders, concat, first
from pulumi_ray.core.problems import KeyPath, Problem
from pulumi_ray.core.rules import error, rule
from pulumi_ray.ec2.network.layout import InstanceTypesToPlace, next_zone, zone_cidrs
from pulumi_ray.ec2.network.settings import ExistingNetwork, NetworkSpec
from pulumi_ray.ec2.network.validate import network_problems
from pulumi_ray.runtime.arguments import Arguments
from pulumi_ray.runtime.component import Component, descendants, provider_for, retained_if
from pulumi_ray.runtime.inputs import as_placeholder, with_outputs
from pulumi_ray.runtime.outputs import known_unless_secret
from pulumi_ray.runtime.reporting import report
from pulumi_ray.upstream.eks import BARRED_ZONES

ANYWHERE = "0.0.0.0/0"
# The first zones, which hold the control plane of an EKS cluster.
CONTROL_ZONES = 2
# Kubernetes load balancers choose their subnets by these.
_BALANCER_TAGS = {"public": "kubernetes.io/role/elb", "private": "kubernetes.io/role/internal-elb"}
_HAND_OVER = (
    "To keep the network, put it back as it was, add `retain_on_delete: true` to it, and run "
    "`pulumi up`. Then set `existing`, and run `pulumi up` again."
)


class NetworkHandle(NamedTuple):
    spec: NetworkSpec
    # A placeholder each: as one Output, all would be unknown in the preview that adds a zone.
    private_subnets: list[str]
    owns_subnets: bool
    zones: list[pulumi.Output[str]]  # of the subnets that it owns
    is_retained: bool = False
    provider: pulumi.ProviderResource | None = None  # of the subnets that it owns


class NetworkPlan(NamedTuple):
    spec: NetworkSpec
    instance_types: InstanceTypesToPlace = InstanceTypesToPlace()
    holds_eks: bool = False


class RayNetwork(Component[NetworkPlan]):
    """A VPC for Ray, or with `existing` a handle on your own."""

    vpc_id: pulumi.Output[str]
    """The VPC, new or existing."""
    private_subnet_ids: pulumi.Output[list[str]]
    """The subnets that nodes run in."""
    public_subnet_ids: pulumi.Output[list[str]]
    """The subnets that face the internet. Empty with `existing`."""

    def __init__(
        self,
        name: str,
        *,
        opts: pulumi.ResourceOptions | None = None,
        **settings: Unpack[NetworkArgs],
    ) -> None:
        spec = Arguments(name, opts).accept(NetworkSpec, settings, network_problems)
        self._declare_plan(name, NetworkPlan(spec), opts)

    def _declare_plan(
        self, name: str, plan: NetworkPlan, opts: pulumi.ResourceOptions | None
    ) -> None:
        self._spec = spec = plan.spec
        self._eks_zones = CONTROL_ZONES if plan.holds_eks else 0
        super().__init__("RayNetwork", name, spec, retained_if(spec.retain_on_delete, opts))
        if spec.existing:
            self._use_existing(name, spec.existing, opts)
            return

        ownership = Ownership(name, self._retained, self)
        self._vpc = vpc = aws.ec2.Vpc(
            name,
            cidr_block=spec.cidr,
            enable_dns_hostnames=True,
            tags=self._tags(name),
            opts=self._child(),
        )
        public, private = self._declare_subnets(name, plan.instance_types, opts)
        self._handle = NetworkHandle(
            spec,
            [as_placeholder("private subnet", subnet.id) for subnet in private],
            owns_subnets=True,
            zones=[subnet.availability_zone for subnet in private],
            is_retained=self._retained,
            provider=provider_for("aws", opts),
        )

        # It cannot move to a new VPC while the old one has public addresses.
        gateway_opts = self._child(replace_on_changes=["vpcId"] if plan.holds_eks else None)
        internet = aws.ec2.InternetGateway(
            name, vpc_id=vpc.id, tags=self._tags(name), opts=gateway_opts
        )
        public_table = self._route_table(f"{name}-public", public)
        internet_route = aws.ec2.Route(
            f"{name}-public",
            route_table_id=public_table.id,
            destination_cidr_block=ANYWHERE,
            gateway_id=internet.id,
            opts=self._child(),
        )
        with_nat = {"none": [], "single": public[:1], "per_zone": public}[spec.nat]
        gateways = [
            self._nat_gateway(f"{name}-{i}", subnet, internet_route)
            for i, subnet in enumerate(with_nat)
        ]
        # A table for each zone whatever `nat` is, so that changing it only changes routes.
        tables = [
            self._route_table(f"{name}-private-{i}", [subnet]) for i, subnet in enumerate(private)
        ]
        for position, (table, gateway) in enumerate(zip(tables, cycle(gateways))):
            aws.ec2.Route(
                f"{name}-private-{position}",
                route_table_id=table.id,
                destination_cidr_block=ANYWHERE,
                nat_gateway_id=gateway.id,
                opts=self._child(),
            )
        aws.ec2.VpcEndpoint(
            f"{name}-s3",
            vpc_id=vpc.id,
            service_name=with_outputs(
                concat("com.amazonaws.", as_placeholder("region", vpc.region), ".s3")
            ),
            vpc_endpoint_type="Gateway",
            route_table_ids=[table.id for table in (public_table, *tables)],
            tags=self._tags(f"{name}-s3"),
            opts=self._child(),
        )
        if spec.flow_logs:
            self._declare_flow_logs(f"{name}-flow-logs")
        ownership.record([*descendants(self)])
        self._export(
            vpc_id=vpc.id,
            private_subnet_ids=[subnet.id for subnet in private],
            public_subnet_ids=[subnet.id for subnet in public],
        )

    def _use_existing(
        self, name: str, existing: ExistingNetwork, opts: pulumi.ResourceOptions | None
    ) -> None:
        self._handle = NetworkHandle(self._spec, existing.subnet_ids, owns_subnets=False, zones=[])
        vpc_id = with_outputs(existing.vpc_id) or lookups.vpc_of(
            with_outputs(first(existing.subnet_ids)), opts
        )
        references: dict[KeyPath, object] = {
            ("existing", "subnet_ids"): existing.subnet_ids,
            ("existing",): vpc_id,
        }
        self._export(
            # All that is built in the network waits for this.
            vpc_id=pulumi.Output.all(vpc_id, refuse_deletion(name, references, _HAND_OVER))[0],
            private_subnet_ids=existing.subnet_ids,
            public_subnet_ids=[],
        )

    def _tags(self, name: str) -> dict[str, pulumi.Input[str]]:
        return {"Name": name, **with_outputs(self._spec.tags)}

    def _declare_subnets(
        self, name: str, instance_types: InstanceTypesToPlace, opts: Options
    ) -> tuple[list[aws.ec2.Subnet], list[aws.ec2.Subnet]]:
        """Declares the public and private subnets. A zone that is chosen never changes."""
        zones = self._spec.zones
        is_chosen = isinstance(zones, int)
        public: list[aws.ec2.Subnet] = []
        private = []
        for position in range(zones if isinstance(zones, int) else len(zones)):
            earlier = [subnet.availability_zone for subnet in public]
            excluded = BARRED_ZONES if position < self._eks_zones and is_chosen else ()
            zone = _choose_zone(name, earlier, zones, instance_types, excluded, opts)
            public.append(self._subnet(name, "public", position, zone, keeps_zone=is_chosen))
            private.append(self._subnet(name, "private", position, public[-1].availability_zone))
        return public, private

    def _subnet(
        self, name: str, kind: str, position: int, zone: pulumi.Input[str], keeps_zone: bool = False
    ) -> aws.ec2.Subnet:
        name = f"{name}-{kind}-{position}"
        return aws.ec2.Subnet(
            name,
            vpc_id=self._vpc.id,
            availability_zone=zone,
            cidr_block=getattr(zone_cidrs(self._spec.cidr, position), kind),
            tags={**self._tags(name), _BALANCER_TAGS[kind]: "1"},
            # Two subnets of a VPC cannot hold one range, even for a moment. But EKS leaves its
            # subnets only once its successor runs, in another VPC.
            opts=self._child(
                delete_before_replace=position >= self._eks_zones,
                ignore_changes=["availabilityZone"] if keeps_zone else None,
            ),
        )

    def _route_table(self, name: str, subnets: list[aws.ec2.Subnet]) -> aws.ec2.RouteTable:
        table = aws.ec2.RouteTable(
            name, vpc_id=self._vpc.id, tags=self._tags(name), opts=self._child()
        )
        for position, subnet in enumerate(subnets):
            aws.ec2.RouteTableAssociation(
                f"{name}-{position}",
                route_table_id=table.id,
                subnet_id=subnet.id,
                opts=self._child(),
            )
        return table

    def _nat_gateway(
        self, name: str, subnet: aws.ec2.Subnet, internet_route: aws.ec2.Route
    ) -> aws.ec2.NatGateway:
        address = aws.ec2.Eip(name, domain="vpc", tags=self._tags(name), opts=self._child())
        return aws.ec2.NatGateway(
            name,
            subnet_id=subnet.id,
            allocation_id=address.allocation_id,
            tags=self._tags(name),
            opts=self._child(depends_on=[internet_route], delete_before_replace=True),
        )

    def _declare_flow_logs(self, name: str) -> None:
        tags = self._tags(name)
        logs = aws.cloudwatch.LogGroup(name, retention_in_days=30, tags=tags, opts=self._child())
        role = new_role(name, policies.trust("vpc-flow-logs"), self._spec.roles, tags, self._child)
        policy = aws.iam.RolePolicy(
            name,
            role=role.name,
            policy=with_outputs(flow_logs_policy(as_placeholder("log group", logs.arn))),
            opts=self._child(),
        )
        aws.ec2.FlowLog(
            name,
            vpc_id=self._vpc.id,
            traffic_type="ALL",
            log_destination=logs.arn,
            iam_role_arn=role.arn,
            tags=tags,
            opts=self._child(depends_on=[policy]),
        )


def shared_or_own(arguments: Arguments, network: object) -> tuple[RayNetwork | None, NetworkSpec]:
    """Parses a cluster's argument `network`: a component to share, or settings for its own."""
    shared = network if isinstance(network, RayNetwork) else None
    own = arguments.parse_inline(RayNetwork, "network", NetworkSpec, None if shared else network)
    return shared, own


@accepts_placeholders
def flow_logs_policy(log_group_arn: str) -> str:
    actions = ["logs:CreateLogStream", "logs:PutLogEvents", "logs:DescribeLogStreams"]
    return policies.document(
        policies.allow(actions, [log_group_arn, f"{log_group_arn}:*"]),
        policies.allow(["logs:DescribeLogGroups"], ["*"]),
    )


def _choose_zone(
    name: str,
    earlier: Sequence[pulumi.Output[str]],
    zones: int | list[str],
    instance_types: InstanceTypesToPlace,
    excluded_ids: Sequence[str],
    opts: Options,
) -> pulumi.Output[str]:
    """Returns the next subnets' zone, with no dependencies for a replacement to spread by."""

    async def offerings(types: Iterable[str]) -> list[frozenset[str]]:
        answers = await asyncio.gather(*(lookups.zones_offering(name, opts) for name in types))
        return [offered for offered in answers if offered]

    async def choose() -> Any:
        available = await lookups.zone_names(opts, excluded_ids)
        if not available and pulumi.runtime.is_dry_run():
            return pulumi.UNKNOWN
        report(name, _missing_zones(zones, available, for_eks=bool(excluded_ids)))
        if isinstance(zones, list):
            return zones[len(earlier)]
        heads, workers = await asyncio.gather(*map(offerings, instance_types))
        taken = [await known_unless_secret(zone) for zone in earlier]
        return next_zone(available, taken, zones, heads, workers) if all(taken) else pulumi.UNKNOWN

    return pulumi.Output.from_input(choose()).apply(str)


@rule("zone-unavailable", mandatory=True)
def _missing_zones(
    zones: int | list[str], available: list[str], for_eks: bool
) -> Iterator[Problem]:
    """The region has the zones that a network asks for."""
    has_zones = len(available) >= zones if isinstance(zones, int) else {*zones} <= {*available}
    if not has_zones:
        purpose = " for EKS" if for_eks else ""
        message = f"The region has only these zones{purpose}: {', '.join(available)}."
        yield error(("zones",), message, "Choose among them.")


async def region_problems(network: NetworkHandle, opts: Options) -> list[Problem]:
    """Validates that a cluster with these options is in the region of the VPC that it is given."""
    if not network.owns_subnets or network.provider is provider_for("aws", opts):
        return []

    async def region_of(options: Options) -> str | None:
        return (await cached("index/getRegion", {}, options)).get("region")

    network_region = await region_of(pulumi.ResourceOptions(provider=network.provider))
    return list(_region_mismatch(network_region, await region_of(opts)))


@rule("network-region", mandatory=True)
def _region_mismatch(network: str | None, cluster: str | None) -> Iterator[Problem]:
    """A cluster's AWS provider has the same region as that of the RayNetwork which it is given."""
    if network and cluster and network != cluster:
        yield error(
            ("network",),
            f"The network is in {network}, but this cluster's AWS provider is for {cluster}, so "
            "it cannot use the network's VPC.",
            "Give the cluster the network's provider, with "
            "opts=pulumi.ResourceOptions(provider=...).",
        )
