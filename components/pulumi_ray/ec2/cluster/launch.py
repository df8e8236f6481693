"""Launches a cluster's head once all that it needs is there, and waits until Ray works."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import pulumi
import pulumi_aws as aws

from pulumi_ray import remote
from pulumi_ray.ec2.cluster import head, policies
from pulumi_ray.ec2.cluster.cluster_yaml import cluster_config, cluster_yaml, fingerprint
from pulumi_ray.ec2.cluster.deployed import Deployed
from pulumi_ray.ec2.cluster.lifecycle import Lifecycle
from pulumi_ray.ec2.cluster.roles import Identity, autoscaler_policy
from pulumi_ray.ec2.cluster.settings import Ec2ClusterSpec
from pulumi_ray.ec2.cluster.user_data import sha256
from pulumi_ray.ec2.cluster.watch import Watch
from pulumi_ray.ec2.features import node_runtime_resources
from pulumi_ray.runtime.component import Child
from pulumi_ray.runtime.inputs import as_placeholder, with_outputs


class HeadDependencies(NamedTuple):
    """What outlasts a head."""

    bucket: aws.s3.Bucket
    interface: aws.ec2.NetworkInterface
    head_role: Identity
    worker_role: Identity
    own_subnets: list[str]  # those that a RayNetwork has made
    used_by_workers: list[pulumi.Resource]
    is_safeguarded: bool  # by `protect` or `retain_on_delete`, so the Lambda terminates nothing


def launch(
    name: str, spec: Ec2ClusterSpec, deployed: Deployed, grounds: HeadDependencies, child: Child
) -> tuple[pulumi.Output[str] | None, pulumi.Output[str]]:
    """The head's id, and its address. Whoever uses that waits until Ray answers there.

    A suspended cluster has an address and no head.
    """
    bucket, interface, head_role, worker_role, own_subnets, used_by_workers, is_safeguarded = (
        grounds
    )
    lifecycle = Lifecycle(name, spec, deployed, child)
    deployed = replace(deployed, agent=fingerprint(remote.agent_archive()))
    config = cluster_config(spec, deployed)
    text = cluster_yaml(config)

    in_subnets = [
        lifecycle.workers_in(position, subnet, is_safeguarded)
        for position, subnet in enumerate(own_subnets)
    ]
    workers = lifecycle.workers([*used_by_workers, *in_subnets], bool(own_subnets))
    edit = lifecycle.edit(sha256(text), workers)
    policy = autoscaler_policy(name, deployed, config, head_role, worker_role, child)
    for_nodes = [
        *_read_only(name, spec, deployed, grounds, lifecycle.function_name, child),
        *node_runtime_resources.rights(name, spec, deployed, head_role, worker_role, child),
        *node_runtime_resources.uploads(name, spec, bucket, child),
    ]
    files = head.files(name, bucket, text, child, after=[policy, workers, edit, *for_nodes])
    if spec.suspended:
        if not is_safeguarded:
            lifecycle.suspend(edit)
        return None, interface.private_ip
    before = child(depends_on=[*files, *head_role.resources], deleted_by_edits=True)
    instance = head.instance(name, spec, deployed, config, interface, head_role.profile, before)

    watch = Watch(bucket, instance, with_outputs(sha256(text)), spec.wait_for_workers, child())
    head_id = as_placeholder("head", instance.id)
    reasons = {"edit": edit.result, "trouble": watch.trouble()}
    ready = lifecycle.ready(head_id, sha256(text), spec.wait_for_workers, reasons, files)
    watch.narrate(until=ready)
    return instance.id, pulumi.Output.all(interface.private_ip, ready.urn)[0]


def _read_only(
    name: str,
    spec: Ec2ClusterSpec,
    deployed: Deployed,
    grounds: HeadDependencies,
    function: str,
    child: Child,
) -> Iterator[pulumi.Resource]:
    """Not for an existing role, which may be the very one that deploys the stack."""
    for nodes, identity, existing in (
        ("head", grounds.head_role, spec.iam.head_profile),
        ("workers", grounds.worker_role, spec.iam.worker_profile),
    ):
        if existing:
            continue
        role, token = as_placeholder("role", identity.role_arn), deployed.token_parameter(spec)
        document = policies.read_only(deployed.cluster_name, deployed.region, role, function, token)
        yield aws.iam.RolePolicy(
            f"{name}-{nodes}-read-only",
            role=identity.role_name,
            policy=with_outputs(document),
            opts=child(deleted_by_edits=True),
        )
