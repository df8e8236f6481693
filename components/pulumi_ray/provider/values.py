"""Reads the values that Pulumi's engine sends.

The SDK's own reader drops each null, which in an override removes a field, and makes a whole
object secret for one secret in it.
"""

from dataclasses import dataclass
from typing import Any

import pulumi
from google.protobuf.struct_pb2 import ListValue, Struct
from pulumi.runtime import rpc

_SIGNATURE, _RESOURCE = rpc._special_sig_key, rpc._special_resource_sig
# From here on a float has lost digits, and is not the number that was written.
_LARGEST_EXACT = 2**53


@dataclass(frozen=True)
class Reference:
    """A resource that was passed as a value."""

    urn: str


def decode(value: Any) -> Any:
    """Return the value as a Python program would have passed it."""
    if isinstance(value, float):
        return int(value) if value.is_integer() and abs(value) < _LARGEST_EXACT else value
    if isinstance(value, ListValue):
        return [decode(item) for item in value.items()]
    if value == rpc.UNKNOWN:
        return pulumi.Output.from_input(pulumi.UNKNOWN)
    if not isinstance(value, Struct):
        return value
    if _SIGNATURE not in value:
        # They arrive in any order, and another order could replace a head.
        return {key: decode(value[key]) for key in sorted(value)}
    if value[_SIGNATURE] == _RESOURCE:
        return Reference(str(value["urn"]))
    if "value" in value and isinstance(inner := decode(value["value"]), Reference):
        return inner
    special = rpc.deserialize_property(value)
    if rpc.is_rpc_secret(special):
        special = pulumi.Output.secret(rpc.unwrap_rpc_secret(special))
    return special.apply(_sort_keys) if isinstance(special, pulumi.Output) else special


def _sort_keys(value: object) -> object:
    if isinstance(value, dict):
        return {key: _sort_keys(value[key]) for key in sorted(value)}
    return [_sort_keys(item) for item in value] if isinstance(value, list) else value
