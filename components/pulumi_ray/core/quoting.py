"""Shell commands in which every word stays one word."""

import shlex

from pulumi_ray.core.placeholders import accepts_placeholders


@accepts_placeholders
def command_line(*words: str) -> str:
    return shlex.join(words)
