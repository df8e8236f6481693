"""What a new EKS cluster needs inside it, before it can run a pod."""

import pulumi
import pulumi_aws as aws
import pulumi_kubernetes as k8s

from pulumi_ray.aws.policies import trust
from pulumi_ray.eks import access, node_pools
from pulumi_ray.eks.control_plane import declare_role
from pulumi_ray.eks.settings import EksSpec
from pulumi_ray.kubernetes.client.annotations import FORCE, wait_for
from pulumi_ray.kubernetes.component import custom_resource
from pulumi_ray.kubernetes.normalize import like_kuberay
from pulumi_ray.runtime.component import Child
from pulumi_ray.runtime.inputs import as_placeholder
from pulumi_ray.upstream import eks

_READY = FORCE | wait_for("condition=Ready")
# Deleting a pool waits for its nodes, so the class and the role outlast them.
_TIMEOUTS = pulumi.CustomTimeouts(delete="30m")


def declare_node_pools(
    name: str,
    spec: EksSpec,
    sizes: node_pools.Sizes,
    cluster: aws.eks.Cluster,
    subnets: list[str],
    child: Child,
    in_cluster: Child,
) -> list[pulumi.Resource]:
    """Declares the pools and what their nodes need. `in_cluster` is for Kubernetes objects."""
    role, policies = declare_role(f"{name}-nodes", trust("ec2"), eks.NODE_POLICIES, spec, child)
    entry = access.declare_access_entry(
        f"{name}-nodes", cluster, role.arn, eks.NODE_ACCESS, spec, child
    )
    # AWS's policy lets the load balancers open only this group, which EKS has created.
    group = as_placeholder("security group", cluster.vpc_config.cluster_security_group_id)
    manifest = node_pools.node_class(spec, as_placeholder("role", role.name), group, subnets)
    network_policies = k8s.core.v1.ConfigMapPatch(
        f"{name}-network-policies",
        metadata={"name": "amazon-vpc-cni", "namespace": "kube-system", "annotations": FORCE},
        data={"enable-network-policy-controller": "true"},
        opts=in_cluster(retain_on_delete=True),
    )
    opts = in_cluster(depends_on=[*policies, entry, network_policies], custom_timeouts=_TIMEOUTS)
    node_class = custom_resource(name, manifest, _READY, opts)
    opts = in_cluster(depends_on=[node_class], custom_timeouts=_TIMEOUTS)
    return [
        custom_resource(f"{name}-{key}", like_kuberay(pool), _READY, opts)
        for key, pool in node_pools.node_pools(spec, sizes).items()
    ]


def declare_storage_class(name: str, in_cluster: Child) -> pulumi.Resource:
    """Auto Mode has no default class, so a volume claim that names none would stay pending."""
    default = {"storageclass.kubernetes.io/is-default-class": "true"}
    return k8s.storage.v1.StorageClass(
        name,
        metadata={"name": "ebs", "annotations": default},
        provisioner="ebs.csi.eks.amazonaws.com",
        parameters={"type": "gp3", "encrypted": "true"},
        volume_binding_mode="WaitForFirstConsumer",
        allow_volume_expansion=True,
        opts=in_cluster(),
    )
