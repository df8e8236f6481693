"""The plugin: the SDK's server for components, with what a whole Python program would give them.

It builds on private parts of the SDK, so requirements.txt pins the plugin's version of it.
"""

import argparse
import asyncio
import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from contextvars import ContextVar
from importlib.metadata import version
from typing import Any

import grpc
import pulumi
from pulumi.provider import ConstructResult, Provider
from pulumi.provider.server import ProviderServicer
from pulumi.resource import DependencyResource
from pulumi.runtime import proto, settings
from pulumi.runtime._grpc_settings import _GRPC_CHANNEL_OPTIONS
from pulumi.runtime.proto.provider_pb2_grpc import add_ResourceProviderServicer_to_server
from pulumi.runtime.stack import wait_for_rpcs

from pulumi_ray.provider import adapter
from pulumi_ray.provider.errors import with_property_paths
from pulumi_ray.provider.schema import SCHEMA
from pulumi_ray.provider.values import decode
from pulumi_ray.runtime.reporting import RefusedError

_MAX_THREADS = 1024  # started only as needed. The engine applies --parallel


class _Run:
    """What the components of one preview or update share, as they would in one program."""

    def __init__(self, project: str, stack: str) -> None:
        urn = f"urn:pulumi:{stack}::{project}::pulumi:pulumi:Stack::{project}-{stack}"
        self.root = DependencyResource(urn)
        self.components: dict[str, pulumi.Resource] = {}  # by URN
        self.providers: dict[str, pulumi.ProviderResource] = {}  # by reference


class _Call:
    def __init__(self, run: _Run) -> None:
        self.run = run
        self.inputs: dict[str, Any] = {}
        self.component: pulumi.Resource


_CALL: ContextVar[_Call] = ContextVar("call")


class _Components(Provider):
    def construct(
        self, name: str, resource_type: str, inputs: Any, options: Any = None
    ) -> ConstructResult:
        call = _CALL.get()
        call.inputs = inputs
        settings.set_root_resource(call.run.root)
        call.component, result = adapter.construct(
            resource_type, name, inputs, options, call.run.components
        )
        return result


class Servicer(ProviderServicer):
    def __init__(self, engine: str) -> None:
        release = version("pulumi-ray")
        super().__init__(
            _Components(release, json.dumps(SCHEMA | {"version": release})), [], engine
        )
        self._runs: dict[str, _Run] = {}

    async def _construct(
        self, request: proto.ConstructRequest, context: object
    ) -> proto.ConstructResponse:
        if request.monitorEndpoint not in self._runs:
            self._runs[request.monitorEndpoint] = _Run(request.project, request.stack)
        _CALL.set(call := _Call(self._runs[request.monitorEndpoint]))
        try:
            response = await super()._construct(request, context)
            # The SDK leaves work in the background unfinished: late validation, and hand-overs.
            await wait_for_rpcs(await_all_outstanding_tasks=True)
        except RefusedError as refused:
            raise with_property_paths(refused, request.type, request.name, call.inputs) from None
        except pulumi.RunError as error:  # the SDK would show it as an unexpected exception
            raise pulumi.InputPropertiesError(str(error)) from None
        call.run.components[response.urn] = call.component
        return response

    @staticmethod
    async def _construct_inputs(inputs: Any, input_dependencies: object) -> Any:
        return decode(inputs)  # each Output in them has its own dependencies

    @staticmethod
    def _construct_options(request: proto.ConstructRequest) -> pulumi.ResourceOptions:
        """Use one object for each provider, since look-ups and queue trees are keyed by it."""
        opts: Any = ProviderServicer._construct_options(request)
        for package, reference in request.providers.items():
            provider = opts.providers[package]
            opts.providers[package] = _CALL.get().run.providers.setdefault(reference, provider)
        return opts  # type: ignore[no-any-return]


async def _serve(engine: str) -> None:
    # Each resource holds a thread until it is ready, and Python's default is a handful.
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(_MAX_THREADS))
    server = grpc.aio.server(options=_GRPC_CHANNEL_OPTIONS)
    add_ResourceProviderServicer_to_server(Servicer(engine), server)
    port = server.add_insecure_port("127.0.0.1:0")
    await server.start()
    print(port, flush=True)
    await server.wait_for_termination()


def main() -> None:
    parser = argparse.ArgumentParser(
        description="The plugin that Pulumi starts. The command for people is pulumi-ray."
    )
    parser.add_argument("engine", help="the address of Pulumi's engine")
    with suppress(KeyboardInterrupt):
        asyncio.run(_serve(parser.parse_known_args()[0].engine))
