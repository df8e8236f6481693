"""The shapes of EC2's parameters, from the service model that botocore validates them by."""

import functools
import json
import pathlib
import re
import zlib
from importlib.util import find_spec

from pulumi_ray.core.data import Json
from pulumi_ray.core.shapes import (
    ANYTHING,
    BOOLEAN,
    NUMBER,
    TEXT,
    WHOLE,
    Leaf,
    ListOf,
    Record,
    Shape,
    one_of,
)

_GZIP = 16 + zlib.MAX_WBITS
_TIME = Leaf(
    "a time in quotes",
    lambda value: NUMBER.accepts(value) or bool(isinstance(value, str) and re.search(r"\d", value)),
)
_LEAVES = {
    "string": TEXT,
    "boolean": BOOLEAN,
    "timestamp": _TIME,
    **dict.fromkeys(["integer", "long"], WHOLE),
    **dict.fromkeys(["float", "double"], NUMBER),
}


def structure(name: str) -> Record:
    definition = _definition(name)
    fields = {key: shape_of(member["shape"]) for key, member in definition["members"].items()}
    return Record(fields, definition.get("required", ()), null_is_absent=False)


def shape_of(name: str) -> Shape:
    """Returns a lazy shape, which is read only if a document has a value for it."""
    return functools.partial(_shape, name)


@functools.cache
def _shape(name: str) -> Shape:
    match _definition(name):
        case {"type": "structure"}:
            return structure(name)
        case {"type": "list", "member": {"shape": item}}:
            return ListOf(shape_of(item))
        case {"enum": choices}:
            return one_of(*choices)
        case {"type": "integer", "min": least}:
            return Leaf(f"a whole number from {least}", lambda n: type(n) is int and n >= least)
        case {"type": "string", "min": least} if least:
            in_words = f"text of {least} or more characters"
            return Leaf(in_words, lambda text: isinstance(text, str) and len(text) >= least)
        case other:
            return _LEAVES.get(other["type"], ANYTHING)


def _definition(name: str) -> Json:
    definition: Json = json.JSONDecoder().raw_decode(_definitions()[name.encode()].decode())[0]
    return definition


@functools.cache
def _definitions() -> dict[bytes, bytes]:
    """Returns, by a shape's name, text that starts with its definition.

    To import botocore, or to parse all of the model's megabytes, would make `check` much slower.
    """
    package = find_spec("botocore")
    if not (package and package.origin):
        raise ModuleNotFoundError("No module named 'botocore'")
    file = max(pathlib.Path(package.origin).parent.glob("data/ec2/*/service-2.json*"))
    model = zlib.decompress(file.read_bytes(), _GZIP) if file.suffix == ".gz" else file.read_bytes()
    _, *pieces = re.split(rb'\n    "(\w+)": ?', model)
    definitions = dict(zip(pieces[::2], pieces[1::2], strict=True))
    if not definitions.get(b"RunInstancesRequest"):  # it is indented in another way
        shapes = json.loads(model)["shapes"]
        return {name.encode(): json.dumps(shape).encode() for name, shape in shapes.items()}
    return definitions
