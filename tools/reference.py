"""Makes docs/reference.md, and the table of ports, from the models and the components."""

import inspect
import json
import re
import typing
from collections.abc import Iterable, Iterator

import pulumi_ray
from pulumi_ray.spec.base import Spec
from pulumi_ray.spec.ec2.cluster import Ec2Node
from pulumi_ray.spec.kubernetes.pods import Pods, PodSettings
from pulumi_ray.spec.kubernetes.workloads import WorkloadSpec
from pulumi_ray.spec.parse import nested
from pulumi_ray.spec.ports import Ports
from pulumi_ray.spec.shared import Shared
from pulumi_ray.upstream.listeners import LISTENERS, WORKER_RANGE_FLAGS
from tools.models import descriptions, models, python_type, title

_HEAD = """\
<!-- Written by `make generate` from the models and the components. -->

# Reference

A stack file's `ray:environment` is an [Environment](#environment). A component takes the same
keys as keyword arguments, after its name. A key whose type has `Input` also takes an
[Output](outputs.md).

Settings merge by key from the environment to a cluster, and from there to its head and groups.
"""
# Groups of keys that several models have, and that are listed once.
_PARTS: list[type[Spec]] = [Shared, PodSettings, WorkloadSpec, Pods, Ec2Node]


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
    bases = [part for part in _PARTS if part is not model and issubclass(model, part)]
    own = [key for key in model.model_fields if not any(key in b.model_fields for b in bases)]
    also = f" It also has the keys of {', '.join(map(_link, bases))}." if bases else ""
    table = _table("Key, Type, Default, Meaning", (_row(model, key) for key in own)) if own else ""
    return f"### {title(model)}\n\n{inspect.getdoc(model)}{also}\n\n{table}".rstrip() + "\n"


def _component(name: str) -> Iterator[str]:
    component = getattr(pulumi_ray, name)
    parameters = inspect.signature(component.__init__).parameters
    (settings,) = typing.get_args(parameters["settings"].annotation)
    wanted = (settings.__name__, settings.__name__.removeprefix("Ray"))
    model = next(each for each in models() if f"{title(each)}Args" in wanted)
    declared = [*parameters, *settings.__annotations__]
    more = [
        key
        for key in declared
        if key not in ("self", "name", "opts", "settings", *model.model_fields)
    ]
    ours = (
        base for base in reversed(component.__mro__) if base.__module__.startswith("pulumi_ray")
    )
    outputs = [key for base in ours for key in inspect.get_annotations(base) if key[0] != "_"]
    yield f"`{name}`"
    yield ", ".join([_link(model), *(f"`{key}`" for key in more)])
    yield ", ".join(f"`{key}`" for key in outputs)


def page() -> str:
    components = _table("Component, Takes, Outputs", map(_component, pulumi_ray.__all__))
    links = """\
`operator`, `volcano` and `network` take that component or a dict of its settings, and `queue` and
`parent` take a `VolcanoQueue` or the name of an existing queue. `object_name` is the name in
Kubernetes, by default the component's. `context` and `kubeconfig` choose the cluster; without them
a component goes to that of its provider, or of the component that it is given.
"""
    sections = [_section(model) for model in dict.fromkeys([*sorted(models() + _PARTS, key=title)])]
    return "\n".join([_HEAD, "## Components\n", components, links, "## Settings\n", *sections])


def ports_table() -> str:
    def row(name: str) -> list[str]:
        listener = LISTENERS[name]
        flags = (
            WORKER_RANGE_FLAGS if name == "worker_range" else [listener.flag] * bool(listener.flag)
        )
        set_by = ", ".join(f"`--{flag}`" for flag in flags) or (
            listener.variable and f"`{listener.variable}`"
        )
        return [
            f"`{name}`",
            str(getattr(Ports(), name) or ""),
            descriptions(Ports)[name],
            "head" if listener.head_only else "all",
            ", ".join(listener.callers),
            set_by or ("The Serve config" if name == "serve" else ""),
            f"`{listener.container_port}`" if listener.container_port else "",
        ]

    heading = "Port, Default, What, Listens on, Open to, Set by, Container port"
    return _table(heading, map(row, LISTENERS))
