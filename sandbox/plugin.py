"""What the stand-in provider plugins share: Pulumi's wire format and a gRPC server."""

import json
import os
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import grpc
from google.protobuf import empty_pb2, json_format, struct_pb2
from pulumi.runtime.proto import plugin_pb2, provider_pb2, provider_pb2_grpc

UNKNOWN = "04da6b54-80e4-46f7-96ec-b56ff0331ba9"
SIGNATURE = "4dabf18193072939515e22adb298388d"
_SECRET = "1b47061264138c4ac30d75fd1eb44270"

GRPC_OPTIONS = [("grpc.max_receive_message_length", -1), ("grpc.max_send_message_length", -1)]


class PluginError(Exception):
    """A failure whose message is all that the user needs to see."""


def from_struct(struct: Any) -> dict[str, Any]:
    """Return a Struct as plain data, with whole numbers as `int`."""
    return {key: _from_value(value) for key, value in sorted(struct.fields.items())}


def _from_value(value: Any) -> Any:
    kind = value.WhichOneof("kind")
    if kind == "struct_value":
        return from_struct(value.struct_value)
    if kind == "list_value":
        return [_from_value(item) for item in value.list_value.values]
    if kind == "number_value" and value.number_value.is_integer():
        return int(value.number_value)
    return None if kind in (None, "null_value") else getattr(value, kind)


def to_struct(data: Mapping[str, Any]) -> Any:
    return json_format.ParseDict(dict(data), struct_pb2.Struct())


def has_unknowns(value: Any) -> bool:
    if isinstance(value, dict):
        return any(map(has_unknowns, value.values()))
    if isinstance(value, list):
        return any(map(has_unknowns, value))
    return bool(value == UNKNOWN)


def secret(value: Any) -> Any:
    return value if is_secret(value) else {SIGNATURE: _SECRET, "value": value}


def is_secret(value: Any) -> bool:
    return isinstance(value, dict) and value.get(SIGNATURE) == _SECRET


def unwrap_secrets(value: Any) -> Any:
    if is_secret(value):
        return unwrap_secrets(value["value"])
    if isinstance(value, dict):
        return {key: unwrap_secrets(item) for key, item in value.items()}
    if isinstance(value, list):
        return [unwrap_secrets(item) for item in value]
    return value


def rewrap_secrets(value: Any, like: Any) -> Any:
    """Make `value` secret in the places where `like` is."""
    if is_secret(like):
        return secret(value)
    if isinstance(value, dict) and isinstance(like, dict):
        return {key: rewrap_secrets(item, like.get(key)) for key, item in value.items()}
    if isinstance(value, list) and isinstance(like, list):
        return [*map(rewrap_secrets, value, like), *value[len(like) :]]
    return value


def type_of(urn: str) -> str:
    """The resource's own type, without those of its parents."""
    return urn.split("::")[2].rpartition("$")[2]


def journal(op: str, urn: str) -> None:
    """Record a finished create, update or delete, so that tests can assert their order."""
    if path := os.environ.get("SANDBOX_JOURNAL"):
        with Path(path).open("a") as file:
            file.write(json.dumps({"op": op, "urn": urn}) + "\n")


class Provider(provider_pb2_grpc.ResourceProviderServicer):
    """Defaults for the trivial calls. A subclass's `Configure` must return this one's response."""

    version = ""

    def GetPluginInfo(self, request: Any, context: Any) -> Any:
        return plugin_pb2.PluginInfo(version=self.version)

    def CheckConfig(self, request: Any, context: Any) -> Any:
        return provider_pb2.CheckResponse(inputs=request.news)

    def DiffConfig(self, request: Any, context: Any) -> Any:
        return provider_pb2.DiffResponse()

    def Configure(self, request: Any, context: Any) -> Any:
        return provider_pb2.ConfigureResponse(acceptSecrets=True, supportsPreview=True)

    def Cancel(self, request: Any, context: Any) -> Any:
        return empty_pb2.Empty()


class _CleanErrors(grpc.ServerInterceptor):  # type: ignore[misc]
    def intercept_service(self, continuation: Callable[[Any], Any], details: Any) -> Any:
        handler = continuation(details)
        if handler is None or handler.unary_unary is None:
            return handler

        def call(request: Any, context: Any) -> Any:
            try:
                return handler.unary_unary(request, context)
            except NotImplementedError:
                context.abort(grpc.StatusCode.UNIMPLEMENTED, f"no stand-in for {details.method}")
            except PluginError as error:
                context.abort(grpc.StatusCode.UNKNOWN, str(error))
            except Exception as error:
                context.abort(grpc.StatusCode.UNKNOWN, f"the stand-in plugin failed: {error!r}")

        return handler._replace(unary_unary=call)


def serve(servicer: Provider) -> None:
    """Serve the Pulumi engine on loopback until the engine exits."""
    engine = os.getppid()
    server = grpc.server(
        ThreadPoolExecutor(max_workers=128), interceptors=[_CleanErrors()], options=GRPC_OPTIONS
    )
    provider_pb2_grpc.add_ResourceProviderServicer_to_server(servicer, server)
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    print(port, flush=True)
    while os.getppid() == engine:
        time.sleep(0.2)
    os._exit(1)  # a normal exit would wait for the calls in flight
