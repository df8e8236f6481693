"""What the stack's own state holds, from the updates before this one.

The state says which stack owns a resource. A tag would not: it outlives `pulumi stack rename`
with the old name, and a resource that was deployed without one looks like anybody's.
"""

import asyncio
import json
import os
import subprocess
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import grpc
import pulumi
from google.protobuf import json_format, struct_pb2
from pulumi.runtime import rpc

from pulumi_ray.core.data import dig
from pulumi_ray.core.preview_keys import TYPE_PREFIX
from pulumi_ray.core.problems import Problem
from pulumi_ray.core.rules import rule, warning
from pulumi_ray.runtime.engine import in_thread, invoke_builtin
from pulumi_ray.runtime.per_run import once_per_run
from pulumi_ray.runtime.reporting import UpdateError, report

# What every self-managed backend calls its organization. Older ones take only a stack's bare name.
_SELF_MANAGED = "organization"


class RecordedResource(NamedTuple):
    urn: str
    type: str
    name: str
    outputs: struct_pb2.Struct

    def output(self, key: str) -> Any:
        if key not in self.outputs:
            return None
        return rpc.unwrap_rpc_secret(json_format.MessageToDict(self.outputs.fields[key]))


@once_per_run
def recorded_resources() -> asyncio.Future[list[RecordedResource]]:
    """Returns our components and their children, with those that this update will delete."""
    return asyncio.ensure_future(_read_state())


async def _read_state() -> list[RecordedResource]:
    name = pulumi.get_stack()
    if (organization := pulumi.get_organization()) != _SELF_MANAGED:
        name = f"{organization}/{pulumi.get_project()}/{name}"
    elif await _has_no_checkpoint(name):
        return []
    try:
        response = await invoke_builtin("readStackResourceOutputs", stackName=name)
        cause = "; ".join(failure.reason for failure in response.failures)
    except grpc.RpcError as error:
        cause = error.details() or str(error)
    if cause:
        raise UpdateError(
            f"The state of {name} could not be read, so it is not known what this update would "
            f"delete: {cause}",
            "Restore access to Pulumi's backend, and run this again.",
        )
    resources = getattr(response, "return").fields["outputs"].struct_value
    ours = []
    for urn, resource in resources.items():
        _, _, lineage, own_name = urn.split("::", 3)
        if TYPE_PREFIX in lineage:
            ours.append(RecordedResource(urn, resource["type"], own_name, resource["outputs"]))
    return ours


async def _has_no_checkpoint(stack: str) -> bool:
    """True for a stack that has never been deployed. The CLI crashes if a program reads one."""
    if not pulumi.runtime.is_dry_run():  # an update writes one before it runs the program
        is_skipping = "PULUMI_SKIP_CHECKPOINTS" in os.environ
        return is_skipping and await in_thread(lambda: has_resources(stack)) is False
    # Reading the state leaves Pulumi's own provider in it, and a preview knows only old ids.
    urn = f"urn:pulumi:{stack}::{pulumi.get_project()}::pulumi:providers:pulumi::default"
    with suppress(Exception):  # this is only a shortcut for the slower way below
        response = await invoke_builtin("getResource", urn=urn)
        if getattr(response, "return")["id"] not in ("", rpc.UNKNOWN):
            return False
    if (is_deployed := await in_thread(lambda: has_resources(stack))) is None:
        report(stack, _export_failed())
    return not is_deployed


@rule("state-unreadable")
def _export_failed() -> Iterator[Problem]:
    """A preview can run `pulumi stack export`, to learn whether the stack has been deployed."""
    yield warning(
        (),
        "`pulumi stack export` failed, so this preview assumes that the stack is new.",
        "Run that command to see why. An update reads the state in another way, and checks again "
        "before it changes anything.",
    )


def has_resources(stack: str) -> bool | None:
    """Asks the CLI whether the stack has any resources. Returns None if the CLI fails."""
    command = ["pulumi", "stack", "export", "--non-interactive", "--stack", stack]
    try:
        exported = subprocess.run(command, capture_output=True, check=True).stdout
    except (OSError, subprocess.CalledProcessError):
        return None
    return bool(dig(json.loads(exported), "deployment", "resources"))
