"""A client for the real terraform-provider-aws, and a disk cache of its schema."""

import json
import os
import subprocess
import tempfile
import zipfile
from functools import cache
from pathlib import Path
from typing import Any

import grpc
import msgpack
from google.protobuf import descriptor_pool, message_factory
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)

from sandbox.plugin import GRPC_OPTIONS, UNKNOWN, PluginError
from sandbox.processes import kill_with_parent
from sandbox.tools import conda_env

VERSION = "6.46.0"
_SERVICE = "tfplugin5.Provider"
_HANDSHAKE = {
    "TF_PLUGIN_MAGIC_COOKIE": "d602bf8f470bc67ca7faa0386276bbdd4330efaf76d1a219cb4d6991ca9872b2",
    "PLUGIN_PROTOCOL_VERSIONS": "5",
}
_ERROR = 1

# Attribute name -> {"type", "input", "computed", "sensitive", "block", "single"}. A type is
# "string", "number", "bool", ["list" | "set" | "map", type] or ["object", Fields].
Fields = dict[str, dict[str, Any]]


@cache
def _prefix() -> Path:
    return conda_env("terraform-aws", f"terraform-provider-aws=={VERSION}")


class Terraform:
    """One provider process, which Linux kills when the thread that started it exits."""

    def __init__(self, socket_dir: str) -> None:
        program = next(_prefix().glob("plugins/**/terraform-provider-aws*"))
        self.process = subprocess.Popen(
            kill_with_parent([program]),
            # Left alone it formats a trace of every call, and collects garbage while starting.
            env={
                **os.environ,
                **_HANDSHAKE,
                "PLUGIN_UNIX_SOCKET_DIR": socket_dir,
                "TF_LOG_SDK": "off",
                "TF_LOG_PROVIDER_AWS": "off",
                "GOGC": "300",
            },
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            text=True,
        )
        assert self.process.stdout
        greeting = self.process.stdout.readline().split("|")
        if len(greeting) < 4:
            raise PluginError(f"{program} did not start")
        self._channel = grpc.insecure_channel(f"unix:{greeting[3]}", options=GRPC_OPTIONS)
        pool = descriptor_pool.DescriptorPool(ProtoReflectionDescriptorDatabase(self._channel))
        self._methods = pool.FindServiceByName(_SERVICE).methods_by_name

    def send(self, method: str, **fields: Any) -> Any:
        described = self._methods[method]
        request = message_factory.GetMessageClass(described.input_type)(**fields)
        response = self._channel.unary_unary(f"/{_SERVICE}/{method}")(request.SerializeToString())
        return message_factory.GetMessageClass(described.output_type).FromString(response)

    def call(self, method: str, **fields: Any) -> Any:
        """Like `send`, but raise the errors that the response holds."""
        response = self.send(method, **fields)
        if problems := errors(response):
            raise PluginError("\n".join(problems))
        return response


def errors(response: Any) -> list[str]:
    return [
        ": ".join(filter(None, [".".join(map(str, steps(d.attribute))), d.summary, d.detail]))
        for d in response.diagnostics
        if d.severity == _ERROR
    ]


def steps(path: Any) -> list[str | int]:
    return [getattr(step, step.WhichOneof("selector")) for step in path.steps]


def pack(value: Any) -> dict[str, bytes]:
    def mark(item: Any) -> Any:
        if isinstance(item, dict):
            return {key: mark(inner) for key, inner in item.items()}
        if isinstance(item, list):
            return [mark(inner) for inner in item]
        return msgpack.ExtType(0, b"\0") if item == UNKNOWN else item

    return {"msgpack": msgpack.packb(mark(value))}


def unpack(value: Any) -> Any:
    return msgpack.unpackb(value.msgpack, ext_hook=lambda *_: UNKNOWN) if value.msgpack else None


@cache
def cache_schema() -> Path:
    """Install the provider and store its schema, which takes seconds to produce."""
    stored = _prefix() / "schema-1.zip"
    if not stored.exists():
        with tempfile.TemporaryDirectory() as scratch:
            terraform = Terraform(scratch)
            try:
                response = terraform.call("GetSchema")
            finally:
                terraform.process.kill()
                terraform.process.communicate()
        schemas = {"provider/aws": response.provider}
        schemas |= {f"resource/{name}": s for name, s in response.resource_schemas.items()}
        schemas |= {f"data/{name}": s for name, s in response.data_source_schemas.items()}
        partial = stored.with_suffix(f".{os.getpid()}")
        with zipfile.ZipFile(partial, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, definition in schemas.items():
                archive.writestr(name, json.dumps(_block(definition.block)))
        partial.replace(stored)
    return stored


@cache
def schema(kind: str, name: str) -> Fields | None:
    """The fields of a `provider`, `resource` or `data` source, if there is one of that name."""
    with zipfile.ZipFile(cache_schema()) as archive:
        try:
            fields: Fields = json.loads(archive.read(f"{kind}/{name}"))
        except KeyError:
            return None
    return fields


def _block(block: Any) -> Fields:
    fields: Fields = {
        attribute.name: {
            "type": _type(json.loads(attribute.type)),
            "input": attribute.required or attribute.optional,
            "computed": attribute.computed,
            "sensitive": attribute.sensitive,
        }
        for attribute in block.attributes
    }
    for nested in block.block_types:
        element = ["object", _block(nested.block)]
        collection = {2: "list", 3: "set", 4: "map"}.get(nested.nesting)
        fields[nested.type_name] = {
            "type": [collection, element] if collection else element,
            "input": True,
            "block": bool(collection),
            "single": bool(collection) and nested.max_items == 1,
        }
    return fields


def _type(cty: Any) -> Any:
    if isinstance(cty, str):
        return cty
    if cty[0] == "object":
        return ["object", {name: {"type": _type(t), "input": True} for name, t in cty[1].items()}]
    return [cty[0], _type(cty[1])]
