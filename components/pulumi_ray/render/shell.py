"""Shell commands in which every word stays one word."""

import shlex

from pulumi_ray.core.placeholders import derived


@derived
def command_line(*words: str) -> str:
    return shlex.join(words)
