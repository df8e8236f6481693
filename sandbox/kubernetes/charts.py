"""The sandbox's stand-in for a Helm chart: its CRDs, idle Deployments, and its values."""

import hashlib
import json
import re
import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import yaml

from sandbox.kubernetes.client import Object
from sandbox.tools import CACHE
from sandbox.upstream import UPSTREAM

CRD = ("apiextensions.k8s.io/v1", "CustomResourceDefinition")


@dataclass(frozen=True)
class _Source:
    folder: str
    minors: tuple[str, ...]
    group: str
    version: str
    scopes: dict[str, str]
    # Read by the templates, but only commented out in the default values.
    optional_values: tuple[str, ...] = ()


_SOURCES = {
    "kuberay-operator": _Source(
        folder="kuberay",
        minors=("1.5", "1.6", "1.7"),
        group="ray.io",
        version="v1",
        scopes=dict.fromkeys(("RayCluster", "RayJob", "RayService"), "Namespaced"),
        optional_values=("watchNamespace", "useKubernetesProxy", "resources.requests"),
    ),
    "volcano": _Source(
        folder="volcano",
        minors=("1.15",),
        group="scheduling.volcano.sh",
        version="v1beta1",
        scopes={"Queue": "Cluster", "PodGroup": "Namespaced"},
    ),
}


class Chart:
    """One version of a chart, read from the upstream folder where there is one."""

    def __init__(self, name: str, version: str) -> None:
        minor = version.removeprefix("v").rpartition(".")[0]
        if name not in _SOURCES or minor not in _SOURCES[name].minors:
            known = "; ".join(f"{n} {', '.join(s.minors)}" for n, s in _SOURCES.items())
            raise ValueError(f"The sandbox has no chart {name} {version}. It has {known}.")
        self._title = f"{name} {version}"
        self._source = _SOURCES[name]
        folders = UPSTREAM.glob(f"{self._source.folder}-*") if UPSTREAM else ()
        older = [folder for folder in folders if _minor(folder.name) <= _minor(version)]
        self.folder = max(older, key=lambda folder: _minor(folder.name), default=None)

    def crds(self) -> list[Object]:
        """The CRDs, each with a reference in place of its schema; see `with_schemas`."""
        if self.folder is None:
            group, version = self._source.group, self._source.version
            return [schemaless_crd(group, version, *item) for item in self._source.scopes.items()]
        return [
            _replace_schemas(_load(path), {"$ref": str(path.relative_to(self.folder.parent))})
            for path in sorted(self.folder.glob("crds/*.yaml"))
        ]

    def _cron_job_crd(self) -> list[Object]:
        """Returns the CRD of RayCronJob if the chart has one. Its file is outside crds/."""
        if self._source.folder != "kuberay" or _minor(self._title) < [1, 6]:
            return []
        if not (self.folder and (file := self.folder / "ray.io_raycronjobs.yaml").exists()):
            return [schemaless_crd("ray.io", "v1", "RayCronJob", "Namespaced")]
        return [_replace_schemas(_load(file), {"$ref": str(file.relative_to(self.folder.parent))})]

    def all_crds(self) -> list[Object]:
        return [*self.crds(), *self._cron_job_crd()]

    def validate(self, values: Object) -> None:
        """Refuse the keys that Helm would silently ignore."""
        if self.folder is None:
            return
        defaults = _load(next(self.folder.glob("*values.yaml")))
        if unknown := set(_unknown_keys(values, defaults)) - set(self._source.optional_values):
            raise ValueError(f"Chart {self._title} has no value {', '.join(sorted(unknown))}.")


def schemaless_crd(group: str, version: str, kind: str, scope: str) -> Object:
    plural = kind.lower() + ("es" if kind.endswith("s") else "s")
    anything = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    served = {
        "name": version,
        "served": True,
        "storage": True,
        "schema": {"openAPIV3Schema": anything},
        "subresources": {"status": {}},
    }
    return {
        "apiVersion": CRD[0],
        "kind": CRD[1],
        "metadata": {"name": f"{plural}.{group}"},
        "spec": {
            "group": group,
            "names": {"kind": kind, "plural": plural},
            "scope": scope,
            "versions": [served],
        },
    }


def deployments(chart: str, version: str, namespace: str, values: Object) -> list[Object]:
    """Returns Deployments with the names of the chart's real ones, but with no pods."""
    custom = values.get("custom", {})
    parts = {"admission": "admission", "scheduler": "scheduler", "controllers": "controller"}
    names = [f"volcano-{name}" for name, key in parts.items() if custom.get(f"{key}_enable", True)]

    def deployment(name: str) -> Object:
        labels = {"app": name}
        if chart != "volcano":
            labels |= dict.fromkeys(
                ("app.kubernetes.io/name", "app.kubernetes.io/component"), chart
            )
        pod = {"containers": [{"name": "main", "image": f"{chart}:{version}"}]}
        template = {"metadata": {"labels": labels}, "spec": pod}
        return {
            "apiVersion": "apps/v1",
            "kind": "Deployment",
            "metadata": {"name": name, "namespace": namespace, "labels": labels},
            "spec": {
                "replicas": 0,
                "selector": {"matchLabels": {"app": name}},
                "template": template,
            },
        }

    return [
        *map(deployment, names if chart == "volcano" else [values.get("fullnameOverride", chart)])
    ]


def values_config_map(release: str, namespace: str, values: Object) -> Object:
    return {
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"name": f"{release}-values", "namespace": namespace},
        "data": {"values.json": json.dumps(values, indent=2, sort_keys=True)},
    }


def with_schemas(obj: Object) -> Object:
    """Returns the object with a CRD's schemas in place of the reference to them.

    KubeRay's schemas would add 20 MB to a state file that is rewritten after every step, so the
    engine sees only a reference to them.
    """
    if not (UPSTREAM and (reference := _reference(obj))):
        return obj
    versions = _load(UPSTREAM / reference["$ref"])["spec"]["versions"]
    return obj | {"spec": obj["spec"] | {"versions": versions}}


def without_schemas(live: Object, inputs: Object) -> Object:
    """The reverse of `with_schemas`, for what the server sends back."""
    reference = _reference(inputs)
    return _replace_schemas(live, reference) if reference else live


def _reference(obj: Object) -> Object | None:
    match obj:
        case {"spec": {"versions": [{"schema": {"$ref": str(path)}}, *_]}}:
            return {"$ref": path}
    return None


def _replace_schemas(crd: Object, schema: Object) -> Object:
    versions = [version | {"schema": schema} for version in crd["spec"]["versions"]]
    return crd | {"spec": crd["spec"] | {"versions": versions}}


def _unknown_keys(values: Any, defaults: Any, prefix: str = "") -> Iterator[str]:
    if isinstance(values, dict) and isinstance(defaults, dict) and defaults:
        for key, value in values.items():
            if key in defaults:
                yield from _unknown_keys(value, defaults[key], f"{prefix}{key}.")
            else:
                yield prefix + key


def _minor(text: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", text)[:2]]


@cache
def _load(path: Path) -> Any:
    # KubeRay's CRDs take seconds to parse as YAML, and every run starts new plugin processes.
    text = path.read_bytes()
    parsed = CACHE / "charts" / f"{hashlib.sha256(text).hexdigest()}.json"
    if not parsed.exists():
        parsed.parent.mkdir(parents=True, exist_ok=True)
        draft = parsed.with_suffix(f".{uuid.uuid4()}")
        document = yaml.load(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader))
        draft.write_text(json.dumps(document))
        draft.replace(parsed)
    return json.loads(parsed.read_text())
