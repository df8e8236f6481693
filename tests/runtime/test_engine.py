"""A program that fails reports its error, and a finished one leaves nothing in memory."""

import asyncio
import gc
import weakref
from unittest.mock import patch

import grpc
import pulumi
import pytest

import pulumi_ray
from tests.mocks import declare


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


@pytest.mark.parametrize("turns", range(4))
def test_a_failure_while_the_transform_server_starts_is_reported(turns):
    async def program():
        cluster()
        for _ in range(turns):
            await asyncio.sleep(0)
        raise pulumi.RunError("made to fail")

    with pytest.raises(pulumi.RunError, match="made to fail"):
        declare(program)


def test_the_caches_of_a_run_are_freed_with_it():
    stacks = []

    def program():
        cluster()
        stacks.append(weakref.ref(pulumi.runtime.get_root_resource()))

    declare(program)
    declare(program)  # the SDK remembers the latest run
    gc.collect()
    assert stacks[0]() is None
