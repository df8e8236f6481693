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
from pulumi_ray.runtime.outputs import as_output
from pulumi_ray.runtime.providers import provider_config

_SETTINGS = (
    *("kubeconfig", "context", "cluster", "clusterIdentifier"),
    *("enableServerSideApply", "renderYamlToDirectory"),
)


async def provider_settings(provider: pulumi.ProviderResource | None) -> Json | None:
    return await provider_config(provider, "kubernetes", _SETTINGS)


def context_flags(provider: pulumi.ProviderResource | None) -> pulumi.Output[list[str]]:
    """For kubectl. A kubeconfig's path is left out, since the SDK fills in this machine's."""

    async def find() -> Any:
        if (settings := await provider_settings(provider)) is None:
            return pulumi.UNKNOWN
        content = kubeconfig_content(kubeconfig_text(settings["kubeconfig"]))
        return cluster_flags(settings["context"], content)

    return pulumi.Output.from_input(find())


def supports_patches(provider: pulumi.ProviderResource | None) -> pulumi.Output[bool]:
    """Not without server-side apply, nor where a patch would overwrite its object's YAML file."""

    async def judge() -> bool:
        settings = await provider_settings(provider) or {}
        ambient = os.environ.get("PULUMI_K8S_ENABLE_SERVER_SIDE_APPLY")
        applies = str(settings.get("enableServerSideApply") or ambient).lower() != "false"
        return applies and not settings.get("renderYamlToDirectory")

    return pulumi.Output.from_input(judge())


def only_renders_yaml(provider: pulumi.ProviderResource | None) -> pulumi.Output[bool]:
    """Whether it writes YAML files in place of deploying them."""
    settings = as_output(provider_settings(provider))
    return settings.apply(lambda known: bool(known and known["renderYamlToDirectory"]))


def cli_predates_3_151() -> bool:
    """Whether the CLI may be older than 3.151. This feature is the first that came after it."""
    monitor: Any = get_monitor()
    return not monitor.SupportsFeature(SupportsFeatureRequest(id="resourceHooks")).hasSupport
