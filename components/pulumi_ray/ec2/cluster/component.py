"""Ec2RayCluster: a head instance that boots itself and launches its own workers."""

import asyncio
from collections.abc import Awaitable, Iterable, Mapping
from functools import partial
from typing import NamedTuple

import pulumi
from typing_extensions import Unpack

from pulumi_ray.args import Ec2ClusterArgs, NetworkArgs
from pulumi_ray.aws import ownership
from pulumi_ray.aws.login import provider_login
from pulumi_ray.aws.machine import Machine
from pulumi_ray.core.data import Json
from pulumi_ray.core.preview_keys import CLUSTER_YAML_INPUT
from pulumi_ray.core.problems import KeyPath, Problem
from pulumi_ray.ec2.cluster import head, lookups, suspension
from pulumi_ray.ec2.cluster import images as nodes
from pulumi_ray.ec2.cluster.access import ec2_access
from pulumi_ray.ec2.cluster.cluster_yaml import cluster_config, cluster_yaml
from pulumi_ray.ec2.cluster.deployed import Deployed
from pulumi_ray.ec2.cluster.launch import HeadDependencies, launch
from pulumi_ray.ec2.cluster.placement import Placement, instance_types_to_place
from pulumi_ray.ec2.cluster.roles import identity
from pulumi_ray.ec2.cluster.settings import Ec2ClusterSpec
from pulumi_ray.ec2.cluster.validate import ec2_problems
from pulumi_ray.ec2.features import node_runtime_resources
from pulumi_ray.ec2.features.log_group import log_group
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
from pulumi_ray.settings.files import hashes
from pulumi_ray.settings.shared import Firewall

_NAME_ANOTHER = "Name one that stays, or put back the settings that made this one."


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
    """The head's security group, for rules that admit it elsewhere."""
    worker_security_group_id: pulumi.Output[str]
    """The workers' security group, for rules that admit them elsewhere."""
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
        machines, problems = lookups.machines(spec, opts)
        own = own.within(spec.tags, spec.roles)
        report(name, [*problems, *(each.under("network") for each in network_problems(own))])
        self._declare_plan(name, Ec2Plan(spec, shared or own, machines), opts)

    def _declare_plan(self, name: str, plan: Ec2Plan, opts: pulumi.ResourceOptions | None) -> None:
        spec, network, machines = plan
        shown = {CLUSTER_YAML_INPUT: cluster_yaml(cluster_config(spec, Deployed(machines)))}
        super().__init__(
            "Ec2RayCluster", name, spec, opts, settings_input(spec) | shown | hashes(spec.files)
        )
        child = self._child
        is_safeguarded = bool(self._protect) or self._retained
        if is_safeguarded:
            suspension.mark_as_safeguarded(name, self)

        if isinstance(network, NetworkSpec):
            network = from_plan(
                RayNetwork, name, NetworkPlan(network, instance_types_to_place([spec])), child()
            )
        subnets = handle_of(network).private_subnets
        firewall = SecurityGroupsSpec.model_construct(
            vpc_id=as_placeholder("VPC", network.vpc_id),
            **{key: getattr(spec, key) for key in (*Firewall.model_fields, "head", "workers")},
        )
        groups = from_plan(RaySecurityGroups, name, firewall, child())
        ids = [groups.head_security_group_id, groups.worker_security_group_id]
        node_runtime_resources.say_what_volumes_need(spec, network.vpc_id, ids, self)
        fabric = nodes.fabric(name, spec, network.vpc_id, child)
        head_role = identity(f"{name}-head", spec, "head_profile", child)
        worker_role = identity(f"{name}-workers", spec, "worker_profile", child)
        logs = log_group(name, spec, head_role, worker_role, child)
        bucket = head.bucket(name, spec, child)
        interface = head.interface(name, spec, subnets, groups.head_security_group_id, child)
        images = nodes.images(name, spec, machines, child)
        placement = Placement(spec, handle_of(network), bucket.bucket, child())
        misfits = [
            placement.problems(),
            nodes.misfit_images(spec, Deployed(machines, images), child()),
            ownership.deletion_problems(_references(spec), _NAME_ANOTHER),
        ]
        if spec.suspended:
            misfits.append(suspension.suspension_problems(name, is_safeguarded))
        cluster_name = _once_judged(name, spec, bucket.bucket, misfits)
        deployed = Deployed(
            machines=machines,
            images=images,
            placement_groups=fabric.placement_groups,
            group_subnets=placement.group_subnets,
            subnet_ids=subnets,
            cluster_name=as_placeholder("cluster name", cluster_name),
            region=as_placeholder("region", bucket.region),
            head_address=as_placeholder("head address", interface.private_ip),
            worker_security_group=as_placeholder(
                "worker security group", groups.worker_security_group_id
            ),
            efa_security_group=fabric.security_group,
            worker_profile=as_placeholder("worker instance profile", worker_role.profile),
            log_group=Deployed.log_group if logs is None else as_placeholder("log group", logs),
        )

        grounds = HeadDependencies(
            bucket,
            interface,
            head_role,
            worker_role,
            own_subnets=subnets if handle_of(network).owns_subnets else [],
            used_by_workers=[network, groups, *fabric.resources, *worker_role.resources],
            is_safeguarded=is_safeguarded,
        )
        head_id, address = launch(name, spec, deployed, grounds, child)
        connection = {
            "platform": "ec2",
            "region": bucket.region,
            "cluster": bucket.bucket,
            "head": "" if head_id is None else head_id,
            "dashboard_port": spec.ports.dashboard,
            "token_parameter": deployed.token_parameter(spec),
            "user": spec.ssh_user,
            "login": pulumi.Output.from_input(provider_login(opts)),
        }
        self._export(
            **ec2_access(
                spec.ports,
                as_placeholder("head address", address),
                None if head_id is None else as_placeholder("head", head_id),
                deployed.region,
                deployed.token_parameter(spec),
            ),
            cluster_name=bucket.bucket,
            head_instance_id="" if head_id is None else head_id,
            head_security_group_id=groups.head_security_group_id,
            worker_security_group_id=groups.worker_security_group_id,
            head_role_arn=head_role.role_arn,
            worker_role_arn=worker_role.role_arn,
            log_group=logs,
            connection=connection,
        )


def _references(spec: Ec2ClusterSpec) -> dict[KeyPath, object]:
    """The settings that can name what another cluster or a network has made."""
    of_nodes: dict[KeyPath, object] = {
        (*path, key): getattr(node, key)
        for path, node in spec.nodes().items()
        for key in ("subnet_ids", "security_group_ids", "node_config")
    }
    own: dict[KeyPath, object] = {
        (key,): getattr(spec, key) for key in ("security_group_ids", "token_parameter")
    }
    return own | of_nodes


def _once_judged(
    name: str,
    spec: Ec2ClusterSpec,
    gate: pulumi.Output[str],
    misfits: Iterable[Awaitable[list[Problem]]],
) -> pulumi.Output[str]:
    """`gate`, which fails if an Output among the settings breaks a rule, or if one of the
    `misfits` finds an error."""

    async def refuse_misfits() -> None:
        report(name, [problem for found in await asyncio.gather(*misfits) for problem in found])

    def launches(judged: Ec2ClusterSpec) -> Json:
        node_types = cluster_config(judged, Deployed())["available_node_types"]
        return {key: each["node_config"] for key, each in node_types.items()}

    judged = validate_when_resolved(name, spec, partial(ec2_problems, name), launches)
    return pulumi.Output.all(gate, refuse_misfits(), judged)[0]
