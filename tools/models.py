"""What the generators need to know about the spec models."""

import ast
import functools
import inspect
import itertools
import types
import typing
from typing import Annotated, Any, Literal

from pydantic import PlainValidator
from pydantic.fields import FieldInfo

from pulumi_ray.ec2.network.settings import SecurityGroupsSpec
from pulumi_ray.environment.settings import EnvironmentSpec
from pulumi_ray.settings.base import Spec
from pulumi_ray.settings.parse import nested
from pulumi_ray.settings.types import Input


def models() -> list[type[Spec]]:
    """Returns every model that users write, each after the models in it."""

    def walk(model: type[Spec]) -> list[type[Spec]]:
        return [*(inner for child, _ in nested(model).values() for inner in walk(child)), model]

    return list(dict.fromkeys([*walk(EnvironmentSpec), *walk(SecurityGroupsSpec)]))


def title(model: type[Spec]) -> str:
    return model.__name__.removesuffix("Spec")


@functools.cache
def descriptions(model: type) -> dict[str, str]:
    """Returns the docstrings of a class's attributes. Pydantic would read them on every import."""
    fields = getattr(model, "model_fields", {})
    texts: dict[str, str] = {key: f.description for key, f in fields.items() if f.description}
    for base in reversed(model.__mro__):
        if base.__module__.startswith("pulumi_ray") and not base.__name__.startswith("_"):
            (definition,) = ast.parse(inspect.getsource(base)).body
            for pair in itertools.pairwise(getattr(definition, "body", [])):
                match pair:
                    case ast.AnnAssign(ast.Name(key)), ast.Expr(ast.Constant(str(text))):
                        texts[key] = " ".join(text.split())
    return texts


def python_type(field: FieldInfo) -> str:
    """Returns the type of a field as an argument of a component."""
    return _format_type(field.annotation, field.metadata)


def _format_type(annotation: Any, metadata: typing.Sequence[object] = ()) -> str:
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is Annotated:
        return _format_type(arguments[0], [*arguments[1:], *metadata])
    if any(isinstance(item, Input) for item in metadata):
        plain = [item for item in metadata if not isinstance(item, Input)]
        return f"Input[{_format_type(annotation, plain)}]"
    for item in metadata:
        if isinstance(item, PlainValidator):
            return _format_type(item.json_schema_input_type)
    if origin in (typing.Union, types.UnionType):
        return " | ".join(_format_type(member) for member in arguments if member is not type(None))
    if origin is Literal:
        return f"Literal[{', '.join(map(repr, arguments))}]"
    if origin is dict:
        return f"Mapping[str, {_format_type(arguments[1])}]"
    if origin is list:
        return f"Sequence[{_format_type(arguments[0])}]"
    if annotation is Any:
        return "Any"
    return f"{title(annotation)}Args" if issubclass(annotation, Spec) else annotation.__name__
