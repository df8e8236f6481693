"""What the settings of a Kubernetes provider, and the version of the CLI, allow."""

import os
from typing import Any

import pulumi
from pulumi.runtime.proto.resource_pb2 import SupportsFeatureRequest
from pulumi.runtime.settings import get_monitor

from pulumi_ray.core.data import Json
from pulumi_ray.kubernetes.client.kubeconfig import (
    cluster_flags,
    kubeconfig_content,
    kubeconfig_text,
)
from pulumi_ray.runtime.engine import provider_config
from pulumi_ray.runtime.outputs import as_output

_SETTINGS = (
    *("kubeconfig", "context", "cluster", "clusterIdentifier"),
    *("enableServerSideApply", "renderYamlToDirectory"),
)


async def provider_settings(provider: pulumi.ProviderResource | None) -> Json | None:
    return await provider_config(provider, "kubernetes", _SETTINGS)


def kubeconfig_input(kubeconfig: pulumi.Input[str] | None) -> pulumi.Input[str]:
    """Returns a new provider's `kubeconfig` argument: a secret, or "" for the ambient one.

    For None the SDK would put this machine's $KUBECONFIG in the state, and every other machine's
    preview would show a change.
    """
    return pulumi.Output.secret(kubeconfig) if kubeconfig else ""


def context_flags(provider: pulumi.ProviderResource | None) -> pulumi.Output[list[str]]:
    """Returns kubectl's `--context`. No path is given, since the SDK fills in this machine's."""

    async def flags() -> Any:
        if (settings := await provider_settings(provider)) is None:
            return pulumi.UNKNOWN
        content = kubeconfig_content(kubeconfig_text(settings["kubeconfig"]))
        return cluster_flags(settings["context"], content)

    return pulumi.Output.from_input(flags())


def supports_patches(provider: pulumi.ProviderResource | None) -> pulumi.Output[bool]:
    """False without server-side apply, and where a patch would overwrite its object's YAML file."""

    async def check() -> bool:
        settings = await provider_settings(provider) or {}
        ambient = os.environ.get("PULUMI_K8S_ENABLE_SERVER_SIDE_APPLY")
        applies = str(settings.get("enableServerSideApply") or ambient).lower() != "false"
        return applies and not settings.get("renderYamlToDirectory")

    return pulumi.Output.from_input(check())


def only_renders_yaml(provider: pulumi.ProviderResource | None) -> pulumi.Output[bool]:
    """True if the provider writes YAML files instead of deploying them."""
    settings = as_output(provider_settings(provider))
    return settings.apply(lambda known: bool(known and known["renderYamlToDirectory"]))


def cli_predates_3_151() -> bool:
    """True if the CLI may be older than 3.151. Hooks are the first feature that came after it."""
    monitor: Any = get_monitor()
    return not monitor.SupportsFeature(SupportsFeatureRequest(id="resourceHooks")).hasSupport
