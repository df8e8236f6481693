"""What clusters on EC2 and on Kubernetes have to meet alike."""

import re
from collections.abc import Iterator

from pulumi_ray.core.problems import KeyPath, Problem
from pulumi_ray.core.rules import error, rule, warning
from pulumi_ray.formats.located import Located
from pulumi_ray.formats.script import commands_in
from pulumi_ray.upstream import images
from pulumi_ray.upstream.names import Name


@rule("name", Name)
def name(given: Name) -> Iterator[Problem]:
    """The name of a cluster, group or queue is safe in DNS names and shell commands, and is short
    enough: 53 characters for a RayCluster, and 47 for a job or a service."""
    if not re.fullmatch(given.pattern, given.text, re.ASCII):
        yield error(given.path, f"{given.text!r} cannot be the name of {given.of}.", given.advice)
    elif len(given.text) > given.longest:
        message = f"the name has {len(given.text)} characters, too many for {given.limited_by}."
        yield error(given.path, message, f"Shorten it to {given.longest} characters.")


def mismatched_images(nodes: dict[str, Located]) -> Iterator[Problem]:
    """Judge the images of a cluster's nodes, the head's first."""
    for product, version_of in (("Ray", images.ray_version), ("Python", images.python_version)):
        known = {who: found for who, image in nodes.items() if (found := version_of(image.text))}
        first = next(iter(known), "")
        for who, version in known.items():
            if version != known[first]:
                yield error(
                    nodes[who].path,
                    f"{who} has {product} {version} and {first} has {known[first]}, so the two "
                    "cannot be in one cluster.",
                    f"Use the same version of {product} in every image.",
                )


def impossible_limits(path: KeyPath, fewest: int, most: int) -> Problem:
    """`path` is that of a worker group's least size."""
    fault = "is below zero" if fewest < 0 else f"is above max, which is {most}"
    return error(path, f"{fewest} {fault}.", "Keep the group's min from 0 to its max.")


def redirected_bounds(script: str, path: KeyPath) -> Iterator[Problem]:
    """Requirements such as `numpy<2`, which a shell cuts in two unless they are quoted."""
    for each in commands_in(script):
        for word, bound in each.unquoted_bounds(script):
            effect = "reads from" if bound[0] == "<" else "writes to"
            yield warning(
                path,
                f"the shell cuts {bound} from {word.text}, and {effect} a file {bound[1:]}.",
                f"Put it in quotes: '{word.text}{bound}'.",
            )
