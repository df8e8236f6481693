"""Generates docs/reference.md, and the table of ports, from the models and the components."""

import inspect
import json
import re
from collections.abc import Iterable, Iterator

from pulumi_ray.ec2.cluster.settings import Ec2Node
from pulumi_ray.kubernetes.workloads.pod_settings import Pods, PodSettings
from pulumi_ray.kubernetes.workloads.settings import WorkloadSpec
from pulumi_ray.settings.base import Spec
from pulumi_ray.settings.parse import nested
from pulumi_ray.settings.ports import Ports
from pulumi_ray.settings.shared import Shared
from pulumi_ray.upstream.listeners import LISTENERS, SERVE_PORTS, WORKER_RANGE_FLAGS
from tools import components
from tools.models import descriptions, models, python_type, title

_HEAD = """\
<!-- Written by `make generate` from the models and the components. -->

# Reference

A stack file's `ray:environment` is an [Environment](#environment). A component takes the same
keys as keyword arguments, after its name. A key whose type has `Input` also takes an
[Output](outputs.md).

Settings merge by key from the environment to a cluster, and from there to its head and groups.
"""
_LINKS = """\
These arguments link a component to others, and choose its Kubernetes cluster. Without `eks`,
`context` or `kubeconfig`, it goes to the cluster of its provider, or of one that it is linked to.
"""
# Groups of keys that several models have, and that are listed once.
_SHARED_BASES: list[type[Spec]] = [Shared, PodSettings, WorkloadSpec, Pods, Ec2Node]


def _table(heading: str, rows: Iterable[Iterable[str]]) -> str:
    cells = [heading.split(", "), *([cell.replace("|", r"\|") for cell in row] for row in rows)]
    first, *others = (f"| {' | '.join(row)} |\n" for row in cells)
    return first + "|---" * len(cells[0]) + "|\n" + "".join(others)


def _link(model: type[Spec]) -> str:
    return f"[{title(model)}](#{title(model).lower()})"


def _row(model: type[Spec], key: str) -> list[str]:
    field = model.model_fields[key]
    kind = "`" + re.sub(r"Literal\[(.{60,})\]", "str", python_type(field)) + "`"
    if key in nested(model):
        child, several = nested(model)[key]
        kind = f"name → {_link(child)}" if several else _link(child)
    default = f"`{json.dumps(field.default)}`" if isinstance(field.default, str | int) else ""
    return [
        f"`{key}`",
        kind,
        "required" if field.is_required() else default,
        descriptions(model)[key],
    ]


def _section(model: type[Spec]) -> str:
    bases = [base for base in _SHARED_BASES if base is not model and issubclass(model, base)]
    own = [key for key in model.model_fields if not any(key in b.model_fields for b in bases)]
    also = f" It also has the keys of {', '.join(map(_link, bases))}." if bases else ""
    table = _table("Key, Type, Default, Meaning", (_row(model, key) for key in own)) if own else ""
    return f"### {title(model)}\n\n{inspect.getdoc(model)}{also}\n\n{table}".rstrip() + "\n"


def _component(component: components.PublicComponent) -> list[str]:
    takes = [_link(component.model), *(f"`{key}`" for key in component.links)]
    return [f"`{component.name}`", component.description, ", ".join(takes)]


def _outputs(public: list[components.PublicComponent]) -> Iterator[list[str]]:
    owners: dict[tuple[str, str], list[str]] = {}
    for component in public:
        for key in component.outputs:
            owners.setdefault((key, component.output_meanings[key]), []).append(component.name)
    for (key, meaning), names in sorted(owners.items()):
        yield [f"`{key}`", ", ".join(names), meaning]


def page() -> str:
    public = components.public_components()
    links = ([f"`{key}`", meaning] for key, meaning in components.LINKS.items())
    return "\n".join(
        [
            _HEAD,
            "## Components\n",
            _table("Component, Is, Takes", map(_component, public)),
            _LINKS,
            _table("Argument, Meaning", links),
            "## Outputs\n",
            _table("Output, Of, Meaning", _outputs(public)),
            "## Settings\n",
            *map(_section, dict.fromkeys(sorted(models() + _SHARED_BASES, key=title))),
        ]
    )


def _port_set_by(name: str) -> str:
    listener = LISTENERS[name]
    if name == "worker_range":
        return ", ".join(f"`--{flag}`" for flag in WORKER_RANGE_FLAGS)
    if listener.flag:
        return f"`--{listener.flag}`"
    if listener.variable:
        return f"`{listener.variable}`"
    return "The Serve config" if name in SERVE_PORTS else ""


def ports_table() -> str:
    def row(name: str) -> list[str]:
        listener = LISTENERS[name]
        return [
            f"`{name}`",
            str(getattr(Ports(), name) or ""),
            descriptions(Ports)[name],
            "head" if listener.head_only else "all",
            ", ".join(listener.callers),
            _port_set_by(name),
            f"`{listener.container_port}`" if listener.container_port else "",
        ]

    heading = "Port, Default, What, Listens on, Open to, Set by, Container port"
    return _table(heading, map(row, LISTENERS))
