"""The shapes of Kubernetes' own types, as they stand inside KubeRay's CRDs.

They come from Pulumi's SDK, which is generated from Kubernetes' OpenAPI document. To import it
takes a second, so its source is read as text, and only for the types that a manifest uses.
"""

import importlib.util
import re
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

from pulumi_ray.core.quantity import amount
from pulumi_ray.core.shapes import ANYTHING, BOOLEAN, TEXT, Leaf, ListOf, MapOf, Record, Shape

_GETTER = re.compile(
    r'@pulumi\.getter(?:\(name="(\w+)"\))?\n(?: +@.*\n)* +def (\w+)\(self\) -> (.*):'
)
_CLASS = re.compile(r"'(?:_(\w+)\.v1\.)?(\w+)Args'")


@dataclass(frozen=True, kw_only=True)
class Type(Record):
    """A record with upstream's name for it, by which tables refer to its fields."""

    name: str


def whole(minimum: int, maximum: int, in_words: str = "") -> Leaf:
    def accepts(value: object) -> bool:
        if isinstance(value, bool) or not isinstance(value, int | float):
            return False
        return minimum <= value <= maximum and value % 1 == 0  # 1.0 reaches the API server as 1

    return Leaf(in_words or f"a whole number from {minimum} to {maximum}", accepts)


def at_least(minimum: int) -> Leaf:
    return whole(minimum, 2**31 - 1, f"a whole number of {minimum} or more")


def map_of(value: Leaf) -> MapOf:
    """Returns a mapping that also takes null values, which the API server drops."""
    return MapOf(Leaf(value.in_words, lambda entry: entry is None or value.accepts(entry)))


INT32 = whole(-(2**31), 2**31 - 1, "a whole number of 32 bits")
INT64 = whole(-(2**63), 2**63 - 1, "a whole number")
QUANTITY = Leaf(
    'a quantity, such as 2, "0.5", 500m or 4Gi',
    lambda value: amount(value) is not None if isinstance(value, str) else INT64.accepts(value),
)
TEXTS, TEXT_MAP, QUANTITIES = ListOf(TEXT), map_of(TEXT), map_of(QUANTITY)
_NUMBER_OR_NAME = Leaf(
    "a port's number or name", lambda value: isinstance(value, str) or INT32.accepts(value)
)
# Below an object's top level a CRD keeps only these fields of ObjectMeta.
_INNER_METADATA = Type(
    {
        "annotations": TEXT_MAP,
        "finalizers": TEXTS,
        "labels": TEXT_MAP,
        "name": TEXT,
        "namespace": TEXT,
    },
    name="ObjectMeta",
)

# The SDK has one kind of text and one of whole number. By the field's name:
_QUANTITY_FIELDS = {"divisor", "limits", "overhead", "requests", "sizeLimit"}
_INT64_FIELDS = {
    *("activeDeadlineSeconds", "deletionGracePeriodSeconds", "expirationSeconds", "fsGroup"),
    *("generation", "observedGeneration", "runAsGroup", "runAsUser", "seconds"),
    *("supplementalGroups", "terminationGracePeriodSeconds", "tolerationSeconds"),
}
# The SDK keeps a requirement that Kubernetes has dropped.
_NOTHING_REQUIRED = ("ProjectedVolumeSource",)


def kubernetes(name: str, group: str = "core") -> Shape:
    return partial(_read, name, group)


@cache
def _read(name: str, group: str) -> Type:
    source = _source(group)
    start = source.index(f"\nclass {name}Args:")
    end = source.find("\nclass ", start + 1)
    getters = _GETTER.findall(source[start:end])
    hints = {spelt or own: hint for spelt, own, hint in getters}
    required = [field for field, hint in hints.items() if not re.search("Optional|None", hint)]
    fields = {field: _shape(field, hint, group) for field, hint in hints.items()}
    return Type(fields, [] if name in _NOTHING_REQUIRED else required, name=name)


@cache
def _source(group: str) -> str:
    sdk = importlib.util.find_spec("pulumi_kubernetes")
    if not (sdk and sdk.origin):
        raise ModuleNotFoundError("pulumi_kubernetes is not installed")
    return (Path(sdk.origin).parent / group / "v1" / "_inputs.py").read_text(encoding="utf-8")


def _shape(field: str, hint: str, group: str) -> Shape:
    if "Mapping[" in hint:
        return QUANTITIES if field in _QUANTITY_FIELDS else TEXT_MAP
    item: Shape = ANYTHING
    if named := _CLASS.search(hint):
        is_metadata = named[2] == "ObjectMeta"
        item = _INNER_METADATA if is_metadata else kubernetes(named[2], named[1] or group)
    elif ".int" in hint:
        item = _NUMBER_OR_NAME if ".str" in hint else INT64 if field in _INT64_FIELDS else INT32
    elif ".bool" in hint:
        item = BOOLEAN
    elif ".str" in hint or "Literal[" in hint:
        item = QUANTITY if field in _QUANTITY_FIELDS else TEXT
    return ListOf(item) if "Sequence[" in hint else item
