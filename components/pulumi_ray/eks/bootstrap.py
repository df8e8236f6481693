"""What a new EKS cluster needs inside it, before it can run a pod."""

import pulumi
import pulumi_aws as aws
import pulumi_kubernetes as k8s

from pulumi_ray.eks import access
from pulumi_ray.eks import node_pools as nodes
from pulumi_ray.eks.control_plane import node_role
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


def node_pools(
    name: str,
    spec: EksSpec,
    sizes: nodes.Sizes,
    cluster: aws.eks.Cluster,
    subnets: list[str],
    child: Child,
    inside: Child,
) -> list[pulumi.Resource]:
    role, policies = node_role(name, spec, child)
    joining = access.entry(f"{name}-nodes", cluster, role.arn, eks.NODE_ACCESS, spec, child)
    # AWS's policy lets the load balancers open only this group, which EKS has made.
    group = as_placeholder("security group", cluster.vpc_config.cluster_security_group_id)
    manifest = nodes.node_class(spec, as_placeholder("role", role.name), group, subnets)
    enforcing = k8s.core.v1.ConfigMapPatch(
        f"{name}-network-policies",
        metadata={"name": "amazon-vpc-cni", "namespace": "kube-system", "annotations": FORCE},
        data={"enable-network-policy-controller": "true"},
        opts=inside(retain_on_delete=True),
    )
    first = inside(depends_on=[*policies, joining, enforcing], custom_timeouts=_TIMEOUTS)
    then = inside(
        depends_on=[custom_resource(name, manifest, _READY, first)], custom_timeouts=_TIMEOUTS
    )
    return [
        custom_resource(f"{name}-{key}", like_kuberay(pool), _READY, then)
        for key, pool in nodes.node_pools(spec, sizes).items()
    ]


def storage_class(name: str, inside: Child) -> pulumi.Resource:
    """Auto Mode brings none, so a claim that names no class would stay pending."""
    default = {"storageclass.kubernetes.io/is-default-class": "true"}
    return k8s.storage.v1.StorageClass(
        name,
        metadata={"name": "ebs", "annotations": default},
        provisioner="ebs.csi.eks.amazonaws.com",
        parameters={"type": "gp3", "encrypted": "true"},
        volume_binding_mode="WaitForFirstConsumer",
        allow_volume_expansion=True,
        opts=inside(),
    )
