"""Finds clusters in a stack's state, since an update that fails exports no new outputs."""

import json
from collections.abc import Iterator
from typing import Any, NamedTuple

from pulumi_ray.core import yaml_reader
from pulumi_ray.core.data import Json, dig, drop_empty
from pulumi_ray.core.preview_keys import TYPE_PREFIX
from pulumi_ray.formats.located import Located
from pulumi_ray.kubernetes.client.kubeconfig import cluster_flags, kubeconfig_content
from pulumi_ray.kubernetes.labels import owner
from pulumi_ray.remote.shared.bucket import CLUSTER_YAML
from pulumi_ray.upstream.kinds import API_VERSION, KINDS
from pulumi_ray.upstream.listeners import LISTENERS

_SECRET = "4dabf18193072939515e22adb298388d"  # Pulumi's key for a value of a special type
_WORKLOADS = {f"kubernetes:{API_VERSION}:{name}": kind for name, kind in KINDS.items()}


class Recorded(NamedTuple):
    path: str  # as an environment would export it
    connection: Json
    kubeconfig: str | None = None  # its content, if the provider was given that


def identity(connection: Json) -> tuple[object, ...]:
    return tuple(connection.get(key) for key in ("cluster", "kind", "namespace", "name"))


def recorded_clusters(exported: Json) -> Iterator[Recorded]:
    """Yield the clusters in the output of `pulumi stack export`."""
    recorded = dig(exported, "deployment", "resources") or []
    resources = {item["urn"]: _plain(item) for item in recorded if not item.get("delete")}
    for resource in resources.values():
        provider = resources.get(resource.get("provider", "").rpartition("::")[0], {})
        settings = provider.get("inputs") or {}
        if resource["type"] in _WORKLOADS:
            yield from _workload(resource, settings)
        elif resource["type"].startswith("aws:s3/bucketObject"):
            yield from _ec2_cluster(resource, settings, resources)


def _plain(value: Any) -> Any:
    """Unwrap secrets. One that has not been decrypted becomes None."""
    if isinstance(value, list):
        return [*map(_plain, value)]
    if not isinstance(value, dict):
        return value
    if _SECRET in value:
        return _plain(json.loads(value.get("plaintext", "null")))
    return {key: _plain(item) for key, item in value.items()}


def _workload(resource: Json, provider: Json) -> Iterator[Recorded]:
    kind, manifest = _WORKLOADS[resource["type"]], resource.get("inputs")
    if not (owner(manifest) and TYPE_PREFIX in resource.get("parent", "")):
        return
    metadata, kubeconfig = dig(manifest, "metadata"), provider.get("kubeconfig")
    parameters = Located(manifest).at(*kind.cluster_path, "headGroupSpec", "rayStartParams")
    port = parameters.at("dashboard-port").text
    port_number = int(port) if port.isdecimal() else LISTENERS["dashboard"].default
    has_content = bool(kubeconfig_content(kubeconfig))
    flags = cluster_flags(provider.get("context"), kubeconfig if has_content else None)
    # A default provider has recorded the $KUBECONFIG of whichever machine deployed.
    if kubeconfig and not has_content and "::default" not in resource["provider"]:
        flags = ["--kubeconfig", kubeconfig, *flags]
    connection = {
        "platform": "kubernetes",
        "kubectl_flags": flags,
        "namespace": metadata.get("namespace"),
        "kind": kind.name,
        "name": metadata["name"],
        "dashboard_port": port_number,
    }
    path = f"kubernetes.{kind.section}.{metadata['name']}"
    yield Recorded(path, connection, kubeconfig if has_content else None)


def _ec2_cluster(upload: Json, provider: Json, resources: dict[str, Json]) -> Iterator[Recorded]:
    component, inputs = resources.get(upload.get("parent", ""), {}), upload.get("inputs") or {}
    is_ours = component.get("type") == f"{TYPE_PREFIX}Ec2RayCluster"
    if not (is_ours and inputs.get("key") == CLUSTER_YAML):
        return
    config = yaml_reader.safe_load(inputs.get("content") or "{}")
    heads = [
        item["id"]
        for item in resources.values()
        if item.get("parent") == component["urn"] and item["type"] == "aws:ec2/instance:Instance"
    ]
    roles = provider.get("assumeRoles") or []
    login = {
        "profile": provider.get("profile"),
        "roles": [
            drop_empty({"arn": role.get("roleArn"), "external_id": role.get("externalId")})
            for role in (json.loads(roles) if isinstance(roles, str) else roles)
        ],
    }
    connection = {
        "platform": "ec2",
        "region": dig(config, "provider", "region"),
        "cluster": inputs["bucket"],
        "head": next(iter(heads), ""),
        "dashboard_port": dig(config, "metadata", "health", "gcs", "port"),
        "token_parameter": dig(config, "metadata", "token", "parameter"),
        "user": dig(config, "auth", "ssh_user"),
        "login": drop_empty(login),
    }
    name, parent = _name(component), resources.get(component.get("parent", ""), {})
    if parent.get("type") == f"{TYPE_PREFIX}RayEnvironment":
        name = name.removeprefix(f"{_name(parent)}-")
    yield Recorded(f"ec2.clusters.{name}", connection)


def _name(resource: Json) -> str:
    return str(resource["urn"].split("::", 3)[3])
