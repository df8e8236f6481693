"""Namespaces, which a stack creates but never deletes, since others' objects would go with them."""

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
    marking_command,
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
    """Declares a namespace, unless it is built in or an Output. Returns what to depend on.

    One that this stack has not created is used as it is.
    """
    if not _may_create(name):
        return []
    resource, address = f"{prefix}-{name}", Address("v1", "Namespace", name)
    annotations = FORCE | {STACK: stack_name()}
    metadata: Any = drop_empty(
        {"name": name, "labels": with_outputs(labels), "annotations": annotations}
    )
    retained = opts.merge(pulumi.ResourceOptions(retain_on_delete=True))

    async def declare(as_patch: bool) -> list[pulumi.Resource]:
        with stop_on_api_error(prefix, f"whether the namespace {name} exists"):
            live = await cluster.get(*address)
        if live and not (as_patch and await _is_ours(address, live)):
            actual = dig(live, "metadata", "labels") or {}
            if unset := [key for key, value in (labels or {}).items() if actual.get(key) != value]:
                command = marking_command(address)
                pulumi.log.info(
                    f"{prefix}: The namespace {name} is not this stack's, so it is not labelled "
                    f"with {listed(unset)}. To make it this stack's, run {command}."
                )
            await stop_managing(resource, address, cluster, opts)
            return []
        if not as_patch:
            return [k8s.core.v1.Namespace(resource, metadata=metadata, opts=retained)]
        # A patch creates the namespace, or uses the one that an earlier destroy has left.
        earlier = pulumi.Alias(type_="kubernetes:core/v1:Namespace")
        aliased = retained.merge(pulumi.ResourceOptions(aliases=[earlier]))
        return [k8s.core.v1.NamespacePatch(resource, metadata=metadata, opts=aliased)]

    return supports_patches(cluster.provider).apply(declare)


def release_namespace(
    prefix: str, name: str, cluster: LiveCluster, opts: pulumi.ResourceOptions
) -> None:
    """Keeps Pulumi from deleting a namespace that release 0.1.0 created."""
    if _may_create(name):
        in_background(
            stop_managing(f"{prefix}-{name}", Address("v1", "Namespace", name), cluster, opts)
        )


async def _is_ours(address: Address, live: Json) -> bool:
    """True if this stack created the namespace, whatever the stack was called then."""
    creator = annotation(live, STACK)
    patch = (await recorded_objects("NamespacePatch")).get(address)
    if creator in (None, "any"):  # no release before 0.3.0 named one
        writers = field_managers(live)
        is_only_writer = len(writers) == 1 and writers[0].startswith(MANAGER)
        return is_only_writer and bool(patch or await recorded_object(address))
    recorded = dig(patch and patch.output("metadata"), "annotations", STACK)
    return creator in (stack_name(), recorded)


def _may_create(name: str) -> bool:
    return name not in _BUILT_IN and not isinstance(name, DeferredText)
