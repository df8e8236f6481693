"""Checks that someone else's KubeRay would run a workload as it is written, with its token."""

import asyncio
from collections.abc import Iterator
from typing import NamedTuple

import pulumi

from pulumi_ray.core.data import Json, dig
from pulumi_ray.core.problems import KeyPath, Problem, dotted, listed
from pulumi_ray.core.rules import error, rule
from pulumi_ray.kubernetes.client.reads import ApiError, LiveCluster
from pulumi_ray.runtime.per_run import once_per_run
from pulumi_ray.runtime.reporting import report
from pulumi_ray.upstream import kinds, versions
from pulumi_ray.upstream.images import kuberay_version

_FIX = "Upgrade KubeRay, or set operator.version to the version that is installed."


class _Operator(NamedTuple):
    schemas: Json
    versions: list[str]  # none if the stack may not see its Deployment
    deployments: list[Json]


@once_per_run
def _operator_of(provider: pulumi.ProviderResource | None) -> asyncio.Future[_Operator]:
    return asyncio.ensure_future(_read_operator(LiveCluster(provider)))


async def operator_deployments(cluster: LiveCluster) -> list[Json]:
    return (await _operator_of(cluster.provider)).deployments


async def refuse_if_too_old(name: str, manifest: Json, cluster: LiveCluster) -> None:
    report(name, _too_old(manifest, await _operator_of(cluster.provider)))


@rule("operator-too-old", mandatory=True)
def _too_old(manifest: Json, operator: _Operator) -> Iterator[Problem]:
    """An `existing` operator knows every field of a workload, and would give it its token."""
    # The API server drops the fields that a CRD lacks, and an old operator ignores new ones.
    kind = kinds.KINDS[manifest["kind"]]
    schema = dig(operator.schemas, f"io.ray.v1.{kind.name}", "properties", "spec") or {}
    if dropped := [*map(dotted, _unknown_fields(manifest["spec"], schema, ("spec",)))]:
        message = (
            f"The cluster's KubeRay does not know {listed(dropped[:3])}, so the workload would run "
            "without that."
        )
        yield error((), message, _FIX)
    elif dig(manifest, *kind.cluster_path, "authOptions", "mode") == "token":
        for version in operator.versions:
            if not versions.TOKEN_AUTH.holds(kuberay=version):
                message = f"The cluster's KubeRay is {version}, which would run it with no token."
                yield error((), message, _FIX)


async def _read_operator(cluster: LiveCluster) -> _Operator:
    selector = "app.kubernetes.io/name in (kuberay, kuberay-operator)"
    try:
        deployments = await cluster.find("apps/v1", "Deployment", label_selector=selector)
    except ApiError as failure:
        if not failure.is_forbidden:  # a team may have rights only in its own namespace
            raise
        deployments = []
    images = (
        dig(deployment, "spec", "template", "spec", "containers", 0, "image")
        for deployment in deployments
    )
    tags = (kuberay_version(image or "") for image in images)
    schemas = await cluster.schemas(kinds.API_VERSION)
    return _Operator(schemas, [tag for tag in tags if tag], deployments)


def _unknown_fields(value: object, schema: Json, path: KeyPath) -> Iterator[KeyPath]:
    if isinstance(value, list) and "items" in schema:
        for index, item in enumerate(value):
            yield from _unknown_fields(item, schema["items"], (*path, index))
    elif isinstance(value, dict) and "properties" in schema:
        for key, item in value.items():
            if key in schema["properties"]:
                yield from _unknown_fields(item, schema["properties"][key], (*path, key))
            elif not schema.get("x-kubernetes-preserve-unknown-fields"):
                yield (*path, key)
