"""What the generators need to know about the public components."""

import inspect
import typing
from dataclasses import dataclass
from typing import Any

import pulumi
from typing_extensions import get_type_hints

import pulumi_ray
from pulumi_ray import args
from pulumi_ray.core.data import Json
from pulumi_ray.kubernetes.platform import Connection
from pulumi_ray.kubernetes.workloads.component import Links
from pulumi_ray.settings.base import Spec
from tools.models import descriptions, models, title

_COMPONENTS = {name: getattr(pulumi_ray, name) for name in pulumi_ray.__all__}
# The arguments that are no key of a model, or that take more in a component than in a stack file.
LINKS = {
    "network": "A RayNetwork to share, or the settings of a network for this cluster alone.",
    "volcano": "The Volcano component, or the settings of a Volcano that is installed already.",
    "parent": "The parent queue: a VolcanoQueue, or the name of an existing queue.",
    **descriptions(Links),
    **descriptions(Connection),
}


@dataclass(frozen=True)
class PublicComponent:
    name: str
    description: str
    model: type[Spec]
    links: Json  # their types, by key
    outputs: Json  # likewise
    output_meanings: dict[str, str]


def public_components() -> list[PublicComponent]:
    return [_inspect(name, component) for name, component in _COMPONENTS.items()]


def setting_types(model: type[Spec]) -> Json:
    """Returns the type of each key. A key that args.py leaves to a component takes a name."""
    hints = _hints(getattr(args, f"{title(model)}Args"))
    return {key: hints.get(key, str | pulumi.Output[str]) for key in model.model_fields}


def _hints(annotated: object) -> Json:
    """Resolves type hints. `pulumi.Input` and some links use names that their modules lack."""
    return get_type_hints(annotated, localns=_COMPONENTS | {"Output": pulumi.Output, "T": object})


def _inspect(name: str, component: Any) -> PublicComponent:
    parameters = _hints(component.__init__)
    (settings,) = typing.get_args(parameters["settings"])
    wanted = (settings.__name__, settings.__name__.removeprefix("Ray"))
    model = next(model for model in models() if f"{title(model)}Args" in wanted)
    own = getattr(args, f"{title(model)}Args").__annotations__
    declared = parameters | _hints(settings)
    ours = [
        base for base in reversed(component.__mro__) if base.__module__.startswith("pulumi_ray")
    ]
    return PublicComponent(
        name,
        inspect.getdoc(component) or "",
        model,
        {
            k: v
            for k, v in declared.items()
            if k not in ("name", "opts", "settings", "return", *own)
        },
        {k: v for base in ours for k, v in inspect.get_annotations(base).items() if k[0] != "_"},
        descriptions(component),
    )
