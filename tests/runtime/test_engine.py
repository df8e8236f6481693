"""A program that fails reports its error, and a finished one leaves nothing in memory."""

import asyncio
import gc
import subprocess
import sys
import weakref
from unittest.mock import patch

import grpc
import pulumi
import pytest
from pulumi.runtime.proto.callback_pb2 import CallbackInvokeRequest
from pulumi.runtime.proto.callback_pb2_grpc import CallbacksStub
from pulumi.runtime.proto.resource_pb2 import TransformRequest

import pulumi_ray
from pulumi_ray.runtime.engine import in_thread
from tests.mocks import Declared, declare


def cluster():
    pulumi_ray.RayCluster("a", ray_version="2.61.0")


def test_no_resource_starts_a_transform_server_of_its_own():
    """It would start at any moment, and gRPC segfaults if a failure then stops it."""

    def program():
        cluster()
        assert server.call_count == 1

    with patch.object(grpc.aio, "server", wraps=grpc.aio.server) as server:
        declared = declare(program)
    assert sum("transforms" in resource.options for resource in declared.resources) > 1
    assert server.call_count == 1


def test_the_engine_reaches_a_transform_on_that_server():
    declared = Declared()

    async def program():
        cluster()
        while not declared.all("RayCluster"):
            await asyncio.sleep(0.01)
        callback = declared.one("RayCluster").options["transforms"][0]
        component = TransformRequest(type="ray:index:Any", name="b").SerializeToString()
        request = CallbackInvokeRequest(token=callback["token"], request=component)
        with grpc.insecure_channel(callback["target"], [("grpc.enable_http_proxy", 0)]) as channel:
            await in_thread(lambda: CallbacksStub(channel).Invoke(request, timeout=30))
        return "answered"

    assert declare(program, declared=declared).returned == "answered"


@pytest.mark.parametrize("turns", range(4))
def test_a_failure_while_the_transform_server_starts_is_reported(turns):
    async def program():
        cluster()
        for _ in range(turns):
            await asyncio.sleep(0)
        raise pulumi.RunError("made to fail")

    with pytest.raises(pulumi.RunError, match="made to fail"):
        declare(program)


def test_an_sdk_without_that_private_class_starts_its_own_servers(monkeypatch):
    monkeypatch.setitem(sys.modules, "pulumi.runtime._callbacks", None)
    assert declare(cluster).one("RayCluster").options["transforms"]


USERS_UNIT_TEST = """
import pulumi
import pulumi_ray

class Mocks(pulumi.runtime.Mocks):
    def new_resource(self, args):
        return args.name, args.inputs

    def call(self, args):
        return {}

pulumi.runtime.set_mocks(Mocks(), preview=True)
volcano = pulumi_ray.Volcano("v", enabled=False)
pulumi.runtime.test(lambda: volcano.namespace.apply(print))()
"""


def test_a_component_can_be_declared_before_an_event_loop_runs():
    """That is how Pulumi's guide to unit tests imports a program."""
    run = subprocess.run([sys.executable, "-c", USERS_UNIT_TEST], capture_output=True, text=True)
    assert run.stdout == "volcano-system\n", run.stderr


def test_the_caches_of_a_run_are_freed_with_it():
    stacks = []

    def program():
        cluster()
        stacks.append(weakref.ref(pulumi.runtime.get_root_resource()))

    declare(program)
    declare(program)  # the SDK remembers the latest run
    gc.collect()
    assert stacks[0]() is None
