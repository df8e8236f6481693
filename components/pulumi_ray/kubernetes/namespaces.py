"""Namespaces, which a stack makes but never deletes: that would take others' objects with them."""

from collections.abc import Mapping
from typing import Any

import pulumi
import pulumi_kubernetes as k8s

from pulumi_ray.core.data import Json, dig, drop_empty
from pulumi_ray.core.placeholders import DeferredText
from pulumi_ray.core.problems import listed
from pulumi_ray.kubernetes.client.annotations import FORCE
from pulumi_ray.kubernetes.client.provider import supports_patches
from pulumi_ray.kubernetes.client.reads import MANAGER, Address, LiveCluster, stop_on_api_error
from pulumi_ray.kubernetes.ownership.claims import (
    STACK,
    annotation,
    kubectl_command,
    stack_name,
    stop_managing,
)
from pulumi_ray.kubernetes.ownership.state import field_managers, recorded_object, recorded_objects
from pulumi_ray.runtime.inputs import with_outputs
from pulumi_ray.runtime.outputs import in_background

_BUILT_IN = ("default", "kube-system")


def declare_namespace(
    prefix: str,
    name: str,
    cluster: LiveCluster,
    opts: pulumi.ResourceOptions,
    labels: Mapping[str, str] | None = None,
) -> pulumi.Input[list[pulumi.Resource]]:
    """The namespace, unless it is built in or comes from another resource.

    One that this stack has not made is used as it is.
    """
    if not _is_ours_to_make(name):
        return []
    resource, address = f"{prefix}-{name}", Address("v1", "Namespace", name)
    mark = {STACK: stack_name()}
    metadata: Any = drop_empty(
        {"name": name, "labels": with_outputs(labels), "annotations": FORCE | mark}
    )
    kept = opts.merge(pulumi.ResourceOptions(retain_on_delete=True))

    async def declare(as_patch: bool) -> list[pulumi.Resource]:
        with stop_on_api_error(prefix, f"whether the namespace {name} exists"):
            live = await cluster.get(*address)
        if live and not (as_patch and await _is_ours(address, live)):
            there = dig(live, "metadata", "labels") or {}
            if others := [key for key, value in (labels or {}).items() if there.get(key) != value]:
                command = kubectl_command(
                    "annotate", address, "--overwrite", f"{STACK}={stack_name()}"
                )
                pulumi.log.info(
                    f"{prefix}: the namespace {name} is not this stack's, so it is not labelled "
                    f"with {listed(others)}. To make it this stack's, run {command}."
                )
            await stop_managing(resource, address, cluster, opts)
            return []
        if not as_patch:
            return [k8s.core.v1.Namespace(resource, metadata=metadata, opts=kept)]
        # A patch makes the namespace, or uses the one that an earlier destroy has left.
        earlier = pulumi.Alias(type_="kubernetes:core/v1:Namespace")
        aliased = kept.merge(pulumi.ResourceOptions(aliases=[earlier]))
        return [k8s.core.v1.NamespacePatch(resource, metadata=metadata, opts=aliased)]

    return supports_patches(cluster.provider).apply(declare)


def release_namespace(
    prefix: str, name: str, cluster: LiveCluster, opts: pulumi.ResourceOptions
) -> None:
    """Keep Pulumi from deleting a namespace that release 0.1.0 made."""
    if _is_ours_to_make(name):
        in_background(
            stop_managing(f"{prefix}-{name}", Address("v1", "Namespace", name), cluster, opts)
        )


async def _is_ours(address: Address, live: Json) -> bool:
    """Whether this stack made it, under any name."""
    maker, patch = annotation(live, STACK), (await recorded_objects("NamespacePatch")).get(address)
    if maker in (None, "any"):  # no release before 0.3.0 named one
        writers = field_managers(live)
        is_only_writer = len(writers) == 1 and writers[0].startswith(MANAGER)
        return is_only_writer and bool(patch or await recorded_object(address))
    marked = dig(patch and patch.output("metadata"), "annotations", STACK)
    return maker in (stack_name(), marked)


def _is_ours_to_make(name: str) -> bool:
    return name not in _BUILT_IN and not isinstance(name, DeferredText)
