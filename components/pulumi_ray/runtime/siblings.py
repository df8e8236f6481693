"""The other resources of the program, which may create what a setting names by a plain string."""

import asyncio
import gc
import re
import time
import traceback

import pulumi

from pulumi_ray.runtime.component import declared_so_far, descendants
from pulumi_ray.runtime.per_run import once_per_run

# Matches the types whose resources create nothing but themselves.
_INERT = "(pulumi|random|tls):"
_LONGEST_BLOCKING_CALL_SECONDS = 30


@once_per_run
def watch_program() -> set[pulumi.Resource]:
    """Returns the program's resources, in a set that grows as more are declared.

    Pulumi keeps no list of the resources that have no parent. A transformation sees those that come
    later, and only the garbage collector knows those that came before.
    """
    loop = asyncio.get_event_loop()

    def is_of_this_run(resource: pulumi.Resource) -> bool:  # a process may run several programs
        parts = getattr(vars(resource).get("urn"), "__dict__", {}).values()
        return any(isinstance(part, asyncio.Future) and part.get_loop() is loop for part in parts)

    if not sees_whole_program():
        return set()
    # `isinstance` would make each of the SDKs' lazy modules load.
    alive = (obj for obj in gc.get_objects() if issubclass(type(obj), pulumi.Resource))
    resources = set(filter(is_of_this_run, alive))
    pulumi.runtime.register_stack_transformation(lambda args: resources.add(args.resource))
    return resources


def sees_whole_program() -> bool:
    """False in the plugin, where the program is in another process."""
    return isinstance(pulumi.runtime.get_root_resource(), pulumi.ComponentResource)


async def program_resources() -> set[pulumi.Resource]:
    """Returns the resources that the program declares, but for those in an `apply` still to run."""
    deadline = time.monotonic() + _LONGEST_BLOCKING_CALL_SECONDS
    while _is_inside_blocking_call() and time.monotonic() < deadline:
        await asyncio.sleep(0.05)
    roots = {*watch_program(), *declared_so_far()}
    found = {*roots, *(child for root in roots for child in descendants(root))}
    return {resource for resource in found if "_type" in vars(resource)}  # not mere references


def _is_inside_blocking_call() -> bool:
    """A blocking look-up runs the event loop in the middle of the program."""
    return any(frame.f_code.co_name == "_sync_await" for frame, _ in traceback.walk_stack(None))


def may_create_anything(resource: pulumi.Resource, inert: str) -> bool:
    """True for such as a Helm chart, a controller's object or a command, unless it is `inert`."""
    is_deployed = isinstance(resource, pulumi.CustomResource) or vars(resource).get("_remote")
    return bool(is_deployed) and not re.match(f"{_INERT}|{inert}", resource.pulumi_resource_type)
