"""Makes a component as the plugin does, from what Pulumi's engine would send."""

import pulumi
from google.protobuf import json_format
from google.protobuf.struct_pb2 import Struct

from pulumi_ray.provider import adapter, schema
from pulumi_ray.provider.keys import to_camel_case
from pulumi_ray.provider.values import decode

SIGNATURE = "4dabf18193072939515e22adb298388d"


def output(*value, secret=False):
    """With no value, one that is not known yet."""
    held = {"value": value[0]} if value else {}
    return {SIGNATURE: "d0e6a833031e9bbcd3f4e8bde6ca49a4", "secret": secret, **held}


def reference(urn):
    return {SIGNATURE: "5cf8f73096256a8f31e491e813e4eb8e", "urn": urn}


def received(inputs):
    """Every number is a float on the way, and keys lose their order."""
    return decode(json_format.ParseDict(inputs, Struct()))


def construct(kind, name, inputs, earlier=()):
    options = pulumi.ResourceOptions()
    return adapter.construct(f"ray:index:{kind}", name, received(inputs), options, dict(earlier))


def respelt(value, shape):
    """A Python program's settings as another language writes them."""
    if isinstance(value, list):
        return [respelt(item, schema.items_of(shape)) for item in value]
    if not isinstance(value, dict):
        return value
    if (keys := schema.keys_of(shape)) is None:
        return {key: respelt(item, schema.items_of(shape)) for key, item in value.items()}
    return {
        to_camel_case(key): respelt(item, keys[to_camel_case(key)]) for key, item in value.items()
    }
