"""Ec2RayCluster: a head instance that boots itself and launches its own workers."""

import asyncio
from collections.abc import Awaitable, Iterable, Iterator, Mapping
from functools import partial
from typing import NamedTuple

import pulumi
from typing_extensions import Unpack

from pulumi_ray.args import Ec2ClusterArgs, NetworkArgs
from pulumi_ray.aws import ownership
from pulumi_ray.aws.login import provider_login
from pulumi_ray.aws.machine import Machine
from pulumi_ray.core.data import Json
from pulumi_ray.core.preview_keys import CLUSTER_YAML_INPUT, TYPE_PREFIX
from pulumi_ray.core.problems import KeyPath, Problem
from pulumi_ray.core.rules import error, rule
from pulumi_ray.ec2.cluster import head
from pulumi_ray.ec2.cluster.access import ec2_access
from pulumi_ray.ec2.cluster.cluster_yaml import cluster_config, cluster_yaml
from pulumi_ray.ec2.cluster.deployed import Deployed
from pulumi_ray.ec2.cluster.efa import declare_efa
from pulumi_ray.ec2.cluster.feature_resources import declare_features
from pulumi_ray.ec2.cluster.images import choose_images, image_problems
from pulumi_ray.ec2.cluster.instance_types import look_up_machines
from pulumi_ray.ec2.cluster.placement import Placement, instance_types_to_place
from pulumi_ray.ec2.cluster.preflight import ClusterPreflight
from pulumi_ray.ec2.cluster.roles import declare_role
from pulumi_ray.ec2.cluster.settings import Ec2ClusterSpec
from pulumi_ray.ec2.cluster.stray_head import stray_head_problems
from pulumi_ray.ec2.cluster.validate import ec2_problems
from pulumi_ray.ec2.network.component import NetworkPlan, RayNetwork, shared_or_own
from pulumi_ray.ec2.network.security_groups import RaySecurityGroups
from pulumi_ray.ec2.network.settings import NetworkSpec, SecurityGroupsSpec
from pulumi_ray.ec2.network.validate import network_problems
from pulumi_ray.runtime.arguments import Arguments
from pulumi_ray.runtime.component import (
    ClusterOutputs,
    Component,
    from_plan,
    handle_of,
    settings_input,
)
from pulumi_ray.runtime.inputs import as_placeholder
from pulumi_ray.runtime.late_validation import validate_when_resolved
from pulumi_ray.runtime.reporting import report
from pulumi_ray.runtime.state import recorded_resources
from pulumi_ray.settings.files import hashes
from pulumi_ray.settings.shared import Firewall
from pulumi_ray.upstream.listeners import ROLES

_SAFEGUARDED, _INSTANCE = f"{TYPE_PREFIX}Safeguarded", "aws:ec2/instance:Instance"
_NAME_ANOTHER = "Name one that stays, or put back the settings that created this one."


class Ec2Plan(NamedTuple):
    spec: Ec2ClusterSpec
    network: RayNetwork | NetworkSpec
    machines: Mapping[str, Machine]


class Ec2RayCluster(Component[Ec2Plan], ClusterOutputs):
    """A Ray cluster on EC2, with its security groups and IAM roles."""

    cluster_name: pulumi.Output[str]
    """The `ray-cluster-name` tag of its instances, and the name of its bucket."""
    head_instance_id: pulumi.Output[str]
    """The head. Empty while the cluster is suspended."""
    head_security_group_id: pulumi.Output[str]
    """The head's security group, for rules that allow it elsewhere."""
    worker_security_group_id: pulumi.Output[str]
    """The workers' security group, for rules that allow them elsewhere."""
    head_role_arn: pulumi.Output[str]
    """The IAM role of the head."""
    worker_role_arn: pulumi.Output[str]
    """The IAM role of the workers."""
    log_group: pulumi.Output[str | None]
    """The name of its group in CloudWatch Logs. None without `logs`."""

    def __init__(
        self,
        name: str,
        *,
        network: RayNetwork | NetworkArgs | None = None,
        opts: pulumi.ResourceOptions | None = None,
        **settings: Unpack[Ec2ClusterArgs],
    ) -> None:
        """`network` is a RayNetwork to share, or the settings of one for this cluster alone."""
        arguments = Arguments(name, opts)
        shared, own = shared_or_own(arguments, network)
        spec = arguments.accept(Ec2ClusterSpec, settings, partial(ec2_problems, arguments.name))
        machines, problems = look_up_machines(spec, opts)
        own = own.within(spec.tags, spec.roles)
        problems += (problem.under("network") for problem in network_problems(own))
        report(name, problems)
        self._declare_plan(name, Ec2Plan(spec, shared or own, machines), opts)

    def _declare_plan(self, name: str, plan: Ec2Plan, opts: pulumi.ResourceOptions | None) -> None:
        spec, network, machines = plan
        preview = {CLUSTER_YAML_INPUT: cluster_yaml(cluster_config(spec, Deployed(machines)))}
        inputs = settings_input(spec) | preview | hashes(spec.files)
        super().__init__("Ec2RayCluster", name, spec, opts, inputs)
        child = self._child
        is_safeguarded = bool(self._protect) or self._retained
        if is_safeguarded:
            # A marker in the state, where a head keeps its options until an update drops them.
            marker_opts = pulumi.ResourceOptions(parent=self, protect=False)
            pulumi.ComponentResource(_SAFEGUARDED, name, None, marker_opts).register_outputs({})

        if isinstance(network, NetworkSpec):
            network_plan = NetworkPlan(network, instance_types_to_place([spec]))
            network = from_plan(RayNetwork, name, network_plan, child())
        subnets, vpc_id = handle_of(network).private_subnets, as_placeholder("VPC", network.vpc_id)
        firewall = SecurityGroupsSpec.model_construct(
            vpc_id=vpc_id,
            **{key: getattr(spec, key) for key in (*Firewall.model_fields, "head", "workers")},
        )
        groups = from_plan(RaySecurityGroups, name, firewall, child())
        head_group = as_placeholder("head security group", groups.head_security_group_id)
        efa = declare_efa(name, spec, network.vpc_id, child)
        roles = {role: declare_role(name, spec, role, child) for role in ROLES}
        bucket = head.declare_bucket(name, spec, child)
        interface = head.declare_interface(name, spec, subnets, head_group, child)
        images = choose_images(name, spec, machines, child)
        placement = Placement(spec, handle_of(network), bucket.bucket, child())
        checks = [
            placement.problems(),
            ClusterPreflight(spec, machines, handle_of(network), network.vpc_id, child()).run(name),
            image_problems(spec, Deployed(machines, images), child()),
            ownership.deletion_problems(_references(spec), _NAME_ANOTHER),
        ]
        if spec.suspended:
            checks.append(_suspension_problems(name, is_safeguarded))
        else:
            checks.append(stray_head_problems(bucket, child()))
        cluster_name = _after_validation(name, spec, bucket.bucket, checks)
        deployed = Deployed(
            machines=machines,
            images=images,
            placement_groups=efa.placement_groups,
            group_subnets=placement.group_subnets,
            subnet_ids=subnets,
            role_arns={key: as_placeholder("role", role.arn) for key, role in roles.items()},
            cluster_name=as_placeholder("cluster name", cluster_name),
            region=as_placeholder("region", bucket.region),
            vpc_id=vpc_id,
            head_address=as_placeholder("head address", interface.private_ip),
            head_security_group=head_group,
            worker_security_group=as_placeholder(
                "worker security group", groups.worker_security_group_id
            ),
            efa_security_group=efa.security_group,
            worker_profile=as_placeholder("worker instance profile", roles["workers"].profile),
        )
        features = declare_features(name, spec, deployed, roles, bucket, child)

        dependencies = head.HeadDependencies(
            bucket,
            interface,
            roles,
            own_subnets=subnets if handle_of(network).owns_subnets else [],
            used_by_workers=[network, groups, *efa.resources, *roles["workers"].resources],
            before_agent=features.before_agent,
            is_safeguarded=is_safeguarded,
        )
        head_id, address = head.launch(name, spec, features.deployed, dependencies, child)
        token_parameter = spec.token_parameter_name(deployed)
        self._export(
            **ec2_access(
                spec.ports,
                as_placeholder("head address", address),
                None if head_id is None else as_placeholder("head", head_id),
                deployed.region,
                token_parameter,
            ),
            cluster_name=bucket.bucket,
            head_instance_id="" if head_id is None else head_id,
            head_security_group_id=groups.head_security_group_id,
            worker_security_group_id=groups.worker_security_group_id,
            head_role_arn=roles["head"].arn,
            worker_role_arn=roles["workers"].arn,
            log_group=features.log_group,
            connection={
                "platform": "ec2",
                "region": bucket.region,
                "cluster": bucket.bucket,
                "head": "" if head_id is None else head_id,
                "dashboard_port": spec.ports.dashboard,
                "token_parameter": token_parameter,
                "user": spec.ssh_user,
                "login": pulumi.Output.from_input(provider_login(opts)),
            },
        )


def _references(spec: Ec2ClusterSpec) -> dict[KeyPath, object]:
    """Returns the settings that can name a resource of another cluster or of a network."""
    references: dict[KeyPath, object] = {
        ("security_group_ids",): spec.security_group_ids,
        ("token_parameter",): spec.token_parameter,
    }
    for path, node in spec.nodes().items():
        for key in ("subnet_ids", "security_group_ids", "node_config"):
            references[(*path, key)] = getattr(node, key)
    return references


async def _suspension_problems(name: str, is_safeguarded: bool) -> list[Problem]:
    """The Lambda terminates the instances before Pulumi comes to the head and could refuse."""
    state = {(resource.type, resource.name) for resource in await recorded_resources()}
    has_head = (_INSTANCE, f"{name}-head") in state
    return list(_suspends_protected(has_head, is_safeguarded or (_SAFEGUARDED, name) in state))


@rule("suspend-protected", mandatory=True)
def _suspends_protected(has_head: bool, is_safeguarded: bool) -> Iterator[Problem]:
    """`suspended` terminates no cluster that is deployed with `protect` or `retain_on_delete`."""
    if has_head and is_safeguarded:
        yield error(
            ("suspended",),
            "Suspending would terminate the head and the workers of a cluster that is deployed "
            "with `protect` or `retain_on_delete`.",
            "Run `pulumi up` once without that option and without `suspended`. Then set "
            "`suspended`.",
        )


def _after_validation(
    name: str,
    spec: Ec2ClusterSpec,
    value: pulumi.Output[str],
    checks: Iterable[Awaitable[list[Problem]]],
) -> pulumi.Output[str]:
    """Returns `value` once the checks pass, and the Outputs among the settings are validated."""

    async def run_checks() -> None:
        results = await asyncio.gather(*checks)
        report(name, [problem for problems in results for problem in problems])

    def node_configs(resolved: Ec2ClusterSpec) -> Json:
        node_types = cluster_config(resolved, Deployed())["available_node_types"]
        return {key: node_type["node_config"] for key, node_type in node_types.items()}

    validated = validate_when_resolved(name, spec, partial(ec2_problems, name), node_configs)
    return pulumi.Output.all(value, run_checks(), validated)[0]
