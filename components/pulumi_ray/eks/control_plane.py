"""An EKS cluster itself, with its roles, its logs and its API's security group."""

import hashlib
from typing import Any

import pulumi
import pulumi_aws as aws

from pulumi_ray.aws.invoke import invoke_options
from pulumi_ray.aws.policies import partition_of, trust
from pulumi_ray.aws.roles import new_role
from pulumi_ray.ec2.network.component import CONTROL_ZONES, RayNetwork
from pulumi_ray.eks import policies
from pulumi_ray.eks.settings import EksSpec
from pulumi_ray.runtime.component import Child, handle_of
from pulumi_ray.runtime.inputs import with_outputs
from pulumi_ray.runtime.outputs import known
from pulumi_ray.upstream import eks

_HTTPS = 443


def declare_role(
    name: str, trust_policy: str, managed: tuple[str, ...], spec: EksSpec, child: Child
) -> tuple[aws.iam.Role, list[pulumi.Resource]]:
    """Returns a new role, and its attachments of these AWS-managed policies."""
    role = new_role(name, trust_policy, spec.roles, with_outputs(spec.tags), child)
    prefix = role.arn.apply(lambda arn: f"arn:{partition_of(arn)}:iam::aws:policy/")
    attachments: list[pulumi.Resource] = [
        aws.iam.RolePolicyAttachment(
            f"{name}-{policy}",
            role=role.name,
            policy_arn=pulumi.Output.concat(prefix, policy),
            opts=child(),
        )
        for policy in managed
    ]
    return role, attachments


def declare_api_security_group(
    name: str, spec: EksSpec, network: RayNetwork, child: Child
) -> tuple[aws.ec2.SecurityGroup, pulumi.Output[list[pulumi.Resource]]]:
    """Lets the VPC, and the private ranges of `api_access`, reach the private endpoint.

    Returns the group, and the rules of those ranges.
    """
    name, tags = f"{name}-api", with_outputs(spec.tags)
    group = aws.ec2.SecurityGroup(
        name,
        description="Who reaches the Kubernetes API",
        vpc_id=network.vpc_id,
        tags={"Name": name, **tags},
        opts=child(),
    )
    vpc_cidr: pulumi.Input[str] = handle_of(network).spec.cidr
    if handle_of(network).spec.existing:
        options = invoke_options(child())
        vpc_cidr = aws.ec2.get_vpc_output(id=network.vpc_id, opts=options).cidr_block

    def allow(label: str, source: pulumi.Input[str], **options: Any) -> pulumi.Resource:
        return aws.vpc.SecurityGroupIngressRule(
            f"{name}-{label}",
            security_group_id=group.id,
            cidr_ipv4=source,
            ip_protocol="tcp",
            from_port=_HTTPS,
            to_port=_HTTPS,
            tags=tags,
            opts=child(deleted_by_edits=True, **options),
        )

    async def allow_ranges() -> list[pulumi.Resource]:
        """AWS refuses a duplicate rule. A preview that does not know the VPC shows every range."""
        vpc = await known(vpc_cidr)
        return [allow(source, source) for source in spec.private_ranges if source != vpc]

    # 0.2.0 named this rule by the range, which a preview may not know.
    alias = pulumi.Output.from_input(vpc_cidr).apply(lambda vpc: pulumi.Alias(name=f"{name}-{vpc}"))
    allow("vpc", vpc_cidr, aliases=[alias])
    return group, pulumi.Output.from_input(allow_ranges())


def control_plane_subnets(network: RayNetwork) -> pulumi.Output[list[str]]:
    """Returns only two, since EKS can never change its zones. Nodes use all of the subnets."""
    first = handle_of(network).private_subnets[:CONTROL_ZONES]
    subnets = pulumi.Output.from_input(with_outputs(first))
    return subnets.apply(lambda ids: ids[:CONTROL_ZONES])  # one placeholder may be a whole list


def cluster_name(name: str, group: aws.ec2.SecurityGroup) -> pulumi.Output[str]:
    """Returns a name that changes with the group's VPC, so that a new VPC replaces the cluster."""
    return group.id.apply(lambda id_: f"{name}-{hashlib.sha256(id_.encode()).hexdigest()[:7]}")


def declare_cluster(
    name: str,
    spec: EksSpec,
    eks_name: pulumi.Output[str],
    group: aws.ec2.SecurityGroup,
    network: RayNetwork,
    child: Child,
    after: pulumi.Output[list[pulumi.Resource]],
) -> aws.eks.Cluster:
    tags, trust_policy = with_outputs(spec.tags), trust("eks", tags_sessions=True)
    role, managed = declare_role(f"{name}-cluster", trust_policy, eks.CLUSTER_POLICIES, spec, child)
    # Even with no tags now: nodes may be launched with tags that an update is taking away.
    tagging = aws.iam.RolePolicy(
        f"{name}-cluster-tags", role=role.name, policy=policies.node_tagging(), opts=child()
    )
    logs = aws.cloudwatch.LogGroup(  # EKS's own would keep every line for ever
        name,
        name=pulumi.Output.concat("/aws/eks/", eks_name, "/cluster"),
        retention_in_days=30,
        tags=tags,
        opts=child(delete_before_replace=False),
    )
    # The cluster uses its policies, and its nodes the network's routes, until it has cleaned up.
    needs = after.apply(lambda more: [*managed, tagging, logs, network, *more])
    return aws.eks.Cluster(
        name,
        name=eks_name,
        version=spec.version,
        role_arn=role.arn,
        vpc_config=aws.eks.ClusterVpcConfigArgs(
            subnet_ids=control_plane_subnets(network),
            security_group_ids=[group.id],
            endpoint_private_access=True,
            endpoint_public_access=bool(spec.public_ranges),
            public_access_cidrs=spec.public_ranges or None,
        ),
        access_config={
            "authentication_mode": "API",
            "bootstrap_cluster_creator_admin_permissions": False,
        },
        enabled_cluster_log_types=["api", "audit", "authenticator"],
        # Auto Mode is these four together. Its built-in pools would be consolidated under heads.
        bootstrap_self_managed_addons=False,
        compute_config={"enabled": True},
        kubernetes_network_config={"elastic_load_balancing": {"enabled": True}},
        storage_config={"block_storage": {"enabled": True}},
        tags=tags,
        # Pulumi cannot delete Kubernetes objects on its way to deleting their cluster first.
        opts=child(depends_on=needs, delete_before_replace=False),
    )
