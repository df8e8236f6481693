"""What an unquoted value means to each program that reads YAML. They differ on `yes` and `08`."""

import json
import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from typing import TypeAlias

import yaml

Scalar: TypeAlias = str | int | float | bool | None
TAG = "tag:yaml.org,2002:"
_MAX_NUMBER_LENGTH = 400  # beyond any float, and Python refuses to print a very long number


@dataclass(frozen=True)
class Dialect:
    """`value` and `key` parse unquoted text, and raise ValueError where the reader fails."""

    reader: str
    value: Callable[[str], Scalar]
    key: Callable[[str], str]
    allows_any_tag: bool = True
    allows_repeated_merge: bool = True  # a mapping may have several `<<`
    merge_overwrites: bool = False  # `<<` wins over the keys above it


class Misread(str):
    """Unquoted text that its reader turns into something else. It is kept here as it was typed."""


class Date(Misread):
    """Unquoted text that its reader takes for a date."""


_PYYAML = yaml.SafeLoader("")


def _pyyaml_value(text: str) -> Scalar:
    tag = _PYYAML.resolve(yaml.ScalarNode, text, (True, False))  # type: ignore[no-untyped-call]
    if tag == f"{TAG}str" or len(text) > _MAX_NUMBER_LENGTH:
        return text
    if tag not in _PYYAML.yaml_constructors:
        raise ValueError(text)
    value: Scalar = _PYYAML.yaml_constructors[tag](_PYYAML, yaml.ScalarNode(tag, text))
    return Date(text) if tag == f"{TAG}timestamp" else value


def _pyyaml_key(text: str) -> str:
    """Returns the key as JSON has it, since Ray sends its configuration to the head as JSON."""
    key = text if text == "=" else _pyyaml_value(text)
    return key if isinstance(key, str) else json.dumps(key)


def _in_any_case(value: Scalar, *words: str) -> dict[str, Scalar]:
    return {spelling: value for word in words for spelling in (word, word.title(), word.upper())}


_GO_WORDS = (
    _in_any_case(None, "", "~", "null")
    | _in_any_case(True, "true")
    | _in_any_case(False, "false")
    | _in_any_case(math.inf, ".inf", "+.inf")
    | _in_any_case(-math.inf, "-.inf")
    | dict.fromkeys((".nan", ".NaN", ".NAN"), math.nan)
)
_YAML_1_1_BOOLEANS = _in_any_case(True, "y", "yes", "on") | _in_any_case(False, "n", "no", "off")
_GO_INTEGER = re.compile(r"[-+]?(0[xX][\da-fA-F]+|0[bB][01]+|0[oO]?[0-7]+|[1-9]\d*|0)", re.ASCII)
_GO_FLOAT = re.compile(r"[-+]?(\.\d+|\d+(\.\d*)?)([eE][-+]?\d+)?", re.ASCII)
# After a T a time must have a zone, and after a space it must have none.
_GO_DATE = re.compile(
    r"""(\d{4})-(\d\d?)-(\d\d?)
    (?: [Tt] (\d\d?):(\d\d?):(\d\d?) (?:[.,]\d+)? (?:Z|[-+](?:[01]\d|2[0-3]):[0-5]\d)
      | [ ]+ (\d\d?):(\d\d?):(\d\d?) (?:[.,]\d+)? )?""",
    re.ASCII | re.VERBOSE,
)


def _go_scalar(text: str, signed_prefixes: str = "bo") -> Scalar:
    """Parses text as go-yaml does, which also allows a sign after some prefixes, as in 0b-1."""
    if text in _GO_WORDS:
        return _GO_WORDS[text]
    if text[0] not in "+-.0123456789" or len(text) > _MAX_NUMBER_LENGTH:
        return text
    digits = re.sub(r"(?<=\d)_(?=\d)", "", text) if text[0] == "." else text.replace("_", "")
    if inner_sign := re.fullmatch(f"(0[{signed_prefixes}])([-+])(.+)", digits):
        digits = inner_sign.expand(r"\2\1\3")
    if _GO_INTEGER.fullmatch(digits):
        integer = int(digits, 8 if re.fullmatch(r"[-+]?0\d+", digits) else 0)
        if -(2**63) <= integer < 2 ** (63 if digits[0] == "+" else 64):
            return integer
    return float(digits) if _GO_FLOAT.fullmatch(digits) and math.isfinite(float(digits)) else text


def _is_go_date(text: str) -> bool:
    if not (match := _GO_DATE.fullmatch(text)):
        return False
    try:
        datetime(*(int(part) for part in match.groups() if part))  # type: ignore[arg-type]
    except ValueError:
        return False
    return True


def _after_json(value: Scalar) -> Scalar:
    """Go's JSON has a float with no fraction as an integer, and cannot hold infinity at all."""
    if not isinstance(value, float):
        return value
    if not math.isfinite(value):
        raise ValueError(value)
    if not value.is_integer() or abs(value) >= 1e21:
        return value
    from decimal import Decimal  # few files need it

    return int(Decimal(repr(value)))


def _go_key(text: str, key: Scalar) -> str:
    if isinstance(key, str | int):
        return key if isinstance(key, str) else json.dumps(key)
    # Go keeps the spelling of a short fraction, such as 0.5.
    return text if key and f"{key:g}" == text and abs(key) < 1e6 else Misread(text)


def _kubernetes_scalar(text: str) -> Scalar:
    return _YAML_1_1_BOOLEANS[text] if text in _YAML_1_1_BOOLEANS else _go_scalar(text, "b")


def _kubernetes_key(text: str) -> str:
    key = _kubernetes_scalar(text)
    if key is None or (isinstance(key, int) and key >= 2**63):
        raise ValueError(text)
    return _go_key(text, key)


def _pulumi_scalar(text: str) -> Scalar:
    return Date(text) if _is_go_date(text) else _go_scalar(text)


def _pulumi_value(text: str) -> Scalar:
    value = _pulumi_scalar(text)
    return _after_json(float(value) if isinstance(value, int) and value >= 2**63 else value)


RAY = Dialect("Ray", _pyyaml_value, _pyyaml_key, allows_any_tag=False)
# kubectl, the API server and KubeRay's operator all turn YAML into JSON with sigs.k8s.io/yaml.
KUBERNETES = Dialect(
    "Kubernetes",
    lambda text: _after_json(_kubernetes_scalar(text)),
    _kubernetes_key,
    merge_overwrites=True,
)
PULUMI = Dialect(
    "Pulumi",
    _pulumi_value,
    lambda text: _go_key(text, _pulumi_scalar(text)),
    allows_repeated_merge=False,
)
# For a document that none of the three will read.
AS_TYPED = Dialect("YAML", lambda text: text or None, str)
