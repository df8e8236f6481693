"""Requirements such as `numpy<2`, which a shell cuts in two unless they are quoted."""

from collections.abc import Iterator

from pulumi_ray.check.registry import warning
from pulumi_ray.core.problems import Path, Problem
from pulumi_ray.documents.script import commands_in


def redirected_bounds(script: str, path: Path) -> Iterator[Problem]:
    for each in commands_in(script):
        for word, bound in each.cut_bounds(script):
            effect = "reads from" if bound[0] == "<" else "writes to"
            yield warning(
                path,
                f"the shell cuts {bound} from {word.text}, and {effect} a file {bound[1:]}.",
                f"Put it in quotes: '{word.text}{bound}'.",
            )
