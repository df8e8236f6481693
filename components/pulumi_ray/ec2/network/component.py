"""RayNetwork: a VPC with public and private subnets."""

from typing import NamedTuple

import pulumi
import pulumi_aws as aws
from typing_extensions import Unpack

from pulumi_ray.args import NetworkArgs
from pulumi_ray.aws import lookups, policies
from pulumi_ray.aws.ownership import Ownership, refuse_deletion
from pulumi_ray.aws.roles import new_role
from pulumi_ray.core.placeholders import accepts_placeholders, concat, first
from pulumi_ray.core.problems import KeyPath
from pulumi_ray.ec2.network.settings import ExistingNetwork, NetworkSpec
from pulumi_ray.ec2.network.subnets import zone_cidrs
from pulumi_ray.ec2.network.validate import network_problems
from pulumi_ray.ec2.network.zones import InstanceTypesToPlace, zone_after
from pulumi_ray.runtime.arguments import Arguments
from pulumi_ray.runtime.component import Component, descendants, retained_if
from pulumi_ray.runtime.inputs import as_placeholder, with_outputs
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


class NetworkPlan(NamedTuple):
    spec: NetworkSpec
    tenants: InstanceTypesToPlace = InstanceTypesToPlace()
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
        self._held = CONTROL_ZONES if plan.holds_eks else 0
        super().__init__("RayNetwork", name, spec, retained_if(spec.retain_on_delete, opts))
        if spec.existing:
            self._use(name, spec.existing, opts)
            return

        ownership = Ownership(name, self._retained, self)
        self._vpc = vpc = aws.ec2.Vpc(
            name,
            cidr_block=spec.cidr,
            enable_dns_hostnames=True,
            tags=self._tags(name),
            opts=self._child(),
        )
        public, private = self._subnets(name, plan.tenants, opts)
        self._handle = NetworkHandle(
            spec,
            [as_placeholder("private subnet", each.id) for each in private],
            owns_subnets=True,
            zones=[each.availability_zone for each in private],
            is_retained=self._retained,
        )

        # It cannot move to a new VPC while the old one has public addresses.
        moving = self._child(replace_on_changes=["vpcId"] if plan.holds_eks else None)
        internet = aws.ec2.InternetGateway(name, vpc_id=vpc.id, tags=self._tags(name), opts=moving)
        public_table = self._route_table(f"{name}-public", public)
        way_out = aws.ec2.Route(
            f"{name}-public",
            route_table_id=public_table.id,
            destination_cidr_block=ANYWHERE,
            gateway_id=internet.id,
            opts=self._child(),
        )
        with_nat = {"none": [], "single": public[:1], "per_zone": public}[spec.nat]
        gateways = [self._nat(f"{name}-{i}", subnet, way_out) for i, subnet in enumerate(with_nat)]
        # A table for each zone whatever `nat` is, so that changing it only changes routes.
        tables = [
            self._route_table(f"{name}-private-{i}", [each]) for i, each in enumerate(private)
        ]
        for position, table in enumerate(tables if gateways else []):
            aws.ec2.Route(
                f"{name}-private-{position}",
                route_table_id=table.id,
                destination_cidr_block=ANYWHERE,
                nat_gateway_id=gateways[position % len(gateways)].id,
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
            self._flow_logs(f"{name}-flow-logs")
        ownership.record([*descendants(self)])
        self._export(
            vpc_id=vpc.id,
            private_subnet_ids=[subnet.id for subnet in private],
            public_subnet_ids=[subnet.id for subnet in public],
        )

    def _use(
        self, name: str, existing: ExistingNetwork, opts: pulumi.ResourceOptions | None
    ) -> None:
        self._handle = NetworkHandle(self._spec, existing.subnet_ids, owns_subnets=False, zones=[])
        vpc_id = with_outputs(existing.vpc_id) or lookups.vpc_of(
            with_outputs(first(existing.subnet_ids)), opts
        )
        named: dict[KeyPath, object] = {
            ("existing", "subnet_ids"): existing.subnet_ids,
            ("existing",): vpc_id,
        }
        self._export(
            # All that is built in the network waits for this.
            vpc_id=pulumi.Output.all(vpc_id, refuse_deletion(name, named, _HAND_OVER))[0],
            private_subnet_ids=existing.subnet_ids,
            public_subnet_ids=[],
        )

    def _tags(self, name: str) -> dict[str, pulumi.Input[str]]:
        return {"Name": name, **with_outputs(self._spec.tags)}

    def _subnets(
        self, name: str, tenants: InstanceTypesToPlace, opts: pulumi.ResourceOptions | None
    ) -> tuple[list[aws.ec2.Subnet], list[aws.ec2.Subnet]]:
        """A zone that was chosen, and not named, is kept by its public subnet for good."""
        wanted = self._spec.zones
        is_chosen = isinstance(wanted, int)
        public: list[aws.ec2.Subnet] = []
        private = []
        for position in range(wanted if isinstance(wanted, int) else len(wanted)):
            earlier = [each.availability_zone for each in public]
            barred = BARRED_ZONES if position < self._held and is_chosen else ()
            zone = zone_after(name, earlier, wanted, tenants, barred, opts)
            public.append(self._subnet(name, "public", position, zone, stays=is_chosen))
            private.append(self._subnet(name, "private", position, public[-1].availability_zone))
        return public, private

    def _subnet(
        self, name: str, kind: str, position: int, zone: pulumi.Input[str], stays: bool = False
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
                delete_before_replace=position >= self._held,
                ignore_changes=["availabilityZone"] if stays else None,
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

    def _nat(self, name: str, subnet: aws.ec2.Subnet, way_out: aws.ec2.Route) -> aws.ec2.NatGateway:
        address = aws.ec2.Eip(name, domain="vpc", tags=self._tags(name), opts=self._child())
        return aws.ec2.NatGateway(
            name,
            subnet_id=subnet.id,
            allocation_id=address.allocation_id,
            tags=self._tags(name),
            opts=self._child(depends_on=[way_out], delete_before_replace=True),
        )

    def _flow_logs(self, name: str) -> None:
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


def shared_or_own(arguments: Arguments, given: object) -> tuple[RayNetwork | None, NetworkSpec]:
    """A cluster's argument `network`: the component to share, or else the settings of its own."""
    shared = given if isinstance(given, RayNetwork) else None
    own = arguments.parse_inline(RayNetwork, "network", NetworkSpec, None if shared else given)
    return shared, own


@accepts_placeholders
def flow_logs_policy(log_group_arn: str) -> str:
    actions = ["logs:CreateLogStream", "logs:PutLogEvents", "logs:DescribeLogStreams"]
    return policies.document(
        policies.allow(actions, [log_group_arn, f"{log_group_arn}:*"]),
        policies.allow(["logs:DescribeLogGroups"], ["*"]),
    )
