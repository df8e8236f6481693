"""Keeps `suspended` from terminating a cluster that is protected or retained.

The Lambda terminates the instances before Pulumi comes to the head, so Pulumi cannot refuse.
"""

import pulumi

from pulumi_ray.core.preview_keys import TYPE_PREFIX
from pulumi_ray.core.problems import Problem
from pulumi_ray.runtime.state import recorded_resources

_MARK, _HEAD = f"{TYPE_PREFIX}Safeguarded", "aws:ec2/instance:Instance"


def mark_as_safeguarded(name: str, cluster: pulumi.Resource) -> None:
    """The head in the state keeps its options until an update declares it without them."""
    opts = pulumi.ResourceOptions(parent=cluster, protect=False)
    pulumi.ComponentResource(_MARK, name, None, opts).register_outputs({})


async def suspension_problems(name: str, is_safeguarded: bool) -> list[Problem]:
    state = {(resource.type, resource.name) for resource in await recorded_resources()}
    if (_HEAD, f"{name}-head") not in state or not (is_safeguarded or (_MARK, name) in state):
        return []
    message = (
        "would terminate the head and the workers of a cluster that is deployed with `protect` "
        "or `retain_on_delete`."
    )
    fix = "Run `pulumi up` once without that option and without `suspended`. Then set `suspended`."
    return [Problem(("suspended",), message, fix)]
