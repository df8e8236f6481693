"""A chart's CRDs. They are upgraded, never downgraded and never deleted.

They stay out of Pulumi's state, where they would be 50 MB that every preview has to compare.
"""

import asyncio
import json
import time
from collections.abc import Iterator
from importlib.metadata import version as installed
from typing import Any, NamedTuple

import pulumi
from packaging.version import Version

from pulumi_ray.core.data import Json, dig, merge
from pulumi_ray.core.problems import Problem, listed
from pulumi_ray.core.rules import error, rule
from pulumi_ray.kubernetes.client.reads import ApiError, LiveCluster
from pulumi_ray.kubernetes.client.writes import WRITER, Write, Writer
from pulumi_ray.kubernetes.labels import INSTALLATION
from pulumi_ray.kubernetes.ownership.claims import annotation
from pulumi_ray.kubernetes.status import condition
from pulumi_ray.runtime.reporting import report

CRD = ("apiextensions.k8s.io/v1", "CustomResourceDefinition")
# The version of the chart that a CRD came from, and how many CRDs that has.
_VERSION, _COUNT = "pulumi-ray/version", "pulumi-ray/crd-count"
_ESTABLISHED_SECONDS = 60


class Source(NamedTuple):
    chart: str
    version: str
    repository: str | None  # None while it is unknown


async def installed_crds(cluster: LiveCluster, chart: str) -> list[Json]:
    """Returns the metadata of the chart's CRDs that any stack has applied."""
    return await cluster.find_metadata(*CRD, label_selector=f"{INSTALLATION}={chart}")


async def pending_write(name: str, source: Source, cluster: LiveCluster, main: str) -> Write | None:
    """Returns the write that upgrades the CRDs, or None if they are up to date.

    `main` names a CRD that every version of the chart has.
    """
    live, wanted = await installed_crds(cluster, source.chart), Version(source.version)
    versions = [Version(annotation(crd, _VERSION) or "0") for crd in live]
    if versions and max(versions) > wanted:
        return None
    current = [crd for crd, version in zip(live, versions, strict=True) if version == wanted]
    if current and len(current) >= int(annotation(current[0], _COUNT) or 0):
        return None
    rendered: list[Json] = []
    only_ours = {crd["metadata"]["name"] for crd in live if _has_our_schema(crd)}
    if source.repository and main not in only_ours and await cluster.get(*CRD, main):
        rendered = await _render(source, cluster)
        for crd in rendered:
            report(
                name, crd_downgrade(source, crd, await cluster.get(*CRD, crd["metadata"]["name"]))
            )

    async def apply(writer: Writer) -> None:
        crds = rendered or await _render(source, cluster)
        annotations = {_VERSION: source.version, _COUNT: str(len(crds))}
        metadata = {"labels": {INSTALLATION: source.chart}, "annotations": annotations}
        for crd in crds:
            await writer.apply(crd | {"metadata": merge(crd["metadata"], metadata)})
        for crd in crds:
            await _until_established(cluster, crd["metadata"]["name"])

    return Write(f"applies the CRDs of {source.chart} {source.version}", apply)


def _has_our_schema(crd: Json) -> bool:
    """Whoever changes a schema becomes its field manager, though our annotations may stay."""
    return any(
        entry["manager"] == WRITER and dig(entry, "fieldsV1", "f:spec", "f:versions") is not None
        for entry in crd["metadata"].get("managedFields", [])
    )


async def _render(source: Source, cluster: LiveCluster) -> list[Json]:
    """Returns the chart's CRDs. The provider fetches it, as it does for the other objects."""
    options = {
        "chart": source.chart,
        "version": source.version,
        "release_name": source.chart,
        "fetch_opts": {"repo": source.repository},
    }
    answer = await pulumi.runtime.invoke_async(
        "kubernetes:helm:template",
        {"jsonOpts": json.dumps(options)},
        pulumi.InvokeOptions(provider=cluster.provider, version=installed("pulumi-kubernetes")),
    )
    objects = dig(answer, "result") or []
    return [_with_integers(obj) for obj in objects if obj["kind"] == CRD[1]]


def _with_integers(value: Any) -> Any:
    """Pulumi's protocol has only floats."""
    if isinstance(value, dict):
        return {key: _with_integers(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_with_integers(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value


@rule("crd-downgrade", mandatory=True)
def crd_downgrade(source: Source, crd: Json, live: Json | None) -> Iterator[Problem]:
    """A chart's CRDs do not replace newer ones that someone else has applied."""
    # Someone else's CRD does not state its version, but a newer one has more fields.
    theirs, ours = _schema_paths(live), _schema_paths(crd)
    if len(theirs) > len(ours):
        lost = sorted(theirs - ours, key=lambda path: (path.count("."), path))
        yield error(
            ("version",),
            f"The cluster's CRD {crd['metadata']['name']} is newer than that of {source.chart} "
            f"{source.version}. Applying ours would drop fields such as {listed(lost[:3])} from "
            "everyone's objects.",
            "Set version to that of the installation that left it, or to a later one.",
        )


def _schema_paths(crd: Json | None) -> set[str]:
    def paths(schema: Json, path: str) -> Iterator[str]:
        for key, inner in (schema.get("items") or schema).get("properties", {}).items():
            yield path + key
            yield from paths(inner, f"{path}{key}.")

    stored = (served for served in dig(crd, "spec", "versions") or [] if served.get("storage"))
    return {path for served in stored for path in paths(served["schema"]["openAPIV3Schema"], "")}


async def _until_established(cluster: LiveCluster, name: str) -> None:
    deadline = time.monotonic() + _ESTABLISHED_SECONDS
    while True:
        if condition(await cluster.get(*CRD, name), "Established").get("status") == "True":
            return
        if time.monotonic() > deadline:
            raise ApiError(f"the API server has not established the CRD {name}")
        await asyncio.sleep(0.5)
