"""Namespaces, which a stack makes but never deletes: that would take others' objects with them."""

from collections.abc import Mapping

import pulumi
import pulumi_kubernetes as k8s

from pulumi_ray.kubernetes.base import FORCE
from pulumi_ray.kubernetes.handover import STACK, Declared, release
from pulumi_ray.kubernetes.live import LiveCluster
from pulumi_ray.placeholders import Late

_BUILT_IN = ("default", "kube-system")


def namespace(
    prefix: str, name: str, opts: pulumi.ResourceOptions, labels: Mapping[str, str] | None = None
) -> list[pulumi.Resource]:
    """The namespace, unless it is built in or comes from another resource."""
    if not _is_ours_to_make(name):
        return []
    # A patch makes the namespace, or uses the one that is there. It names no owner, as many may.
    annotations = {**FORCE, STACK: "any"}
    metadata = k8s.meta.v1.ObjectMetaPatchArgs(
        name=name, labels=labels or None, annotations=annotations
    )
    earlier = pulumi.Alias(type_="kubernetes:core/v1:Namespace")
    opts = opts.merge(pulumi.ResourceOptions(retain_on_delete=True, aliases=[earlier]))
    return [k8s.core.v1.NamespacePatch(f"{prefix}-{name}", metadata=metadata, opts=opts)]


def release_namespace(
    prefix: str, name: str, cluster: LiveCluster | None, opts: pulumi.ResourceOptions
) -> None:
    """Keep Pulumi from deleting a namespace that release 0.1.0 made."""
    if _is_ours_to_make(name):
        release(cluster, Declared(f"{prefix}-{name}", "v1", "Namespace", name), opts)


def _is_ours_to_make(name: str) -> bool:
    return name not in _BUILT_IN and not isinstance(name, Late)
