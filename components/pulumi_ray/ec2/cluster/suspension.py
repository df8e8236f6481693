"""Keeps `suspended` from terminating a cluster that is protected or retained.

The Lambda terminates the instances before Pulumi comes to the head, so Pulumi cannot refuse.
"""

from collections.abc import Iterator

import pulumi

from pulumi_ray.core.preview_keys import TYPE_PREFIX
from pulumi_ray.core.problems import Problem
from pulumi_ray.core.rules import error, rule
from pulumi_ray.runtime.state import recorded_resources

_MARKER, _HEAD = f"{TYPE_PREFIX}Safeguarded", "aws:ec2/instance:Instance"


def mark_as_safeguarded(name: str, cluster: pulumi.Resource) -> None:
    """Leaves a marker in the state, where a head keeps its options until an update drops them."""
    opts = pulumi.ResourceOptions(parent=cluster, protect=False)
    pulumi.ComponentResource(_MARKER, name, None, opts).register_outputs({})


async def suspension_problems(name: str, is_safeguarded: bool) -> list[Problem]:
    state = {(resource.type, resource.name) for resource in await recorded_resources()}
    has_head = (_HEAD, f"{name}-head") in state
    return list(_suspends_protected(has_head, is_safeguarded or (_MARKER, name) in state))


@rule("suspend-protected", mandatory=True)
def _suspends_protected(has_head: bool, is_safeguarded: bool) -> Iterator[Problem]:
    """`suspended` terminates no cluster that is deployed with `protect` or `retain_on_delete`."""
    if has_head and is_safeguarded:
        yield error(
            ("suspended",),
            "Suspending would terminate the head and the workers of a cluster that is deployed "
            "with `protect` or `retain_on_delete`.",
            "Run `pulumi up` once without that option and without `suspended`. Then set "
            "`suspended`.",
        )
