"""A rule for text that Ray pastes into shell commands of its own."""

import re
from collections.abc import Iterator
from contextlib import suppress

from pulumi_ray.core.problems import Problem
from pulumi_ray.core.rules import rule, warning
from pulumi_ray.formats import shell
from pulumi_ray.formats.launcher import Launcher
from pulumi_ray.formats.script import commands_in

_PARAMETER = re.compile(r"&[\w.-]+=")


@rule("shell-splits", Launcher)
def shell_splits(launcher: Launcher) -> Iterator[Problem]:
    """Ray pastes Docker's options, the names of node types and the paths of `file_mounts` into
    shell commands without quotes. In a command, an address that holds `&` has quotes."""
    for command in launcher.commands:
        script = command.text.replace("\\\n", "")
        for word in (word for each in commands_in(script) for word in each.words):
            cut = _PARAMETER.match(script, word.start + len(word.raw))
            if cut and "://" in word.text:
                message = f"the shell cuts an address at {cut[0]}, and leaves the rest out."
                yield warning(command.path, message, "Put the address in quotes.")
    pasted = {str(name): node for name, node in launcher.workers.items()} | launcher.mounts
    for text, part in pasted.items():
        if (found := re.search(r"[\s;&|<>()'\"]", text)) and not launcher.is_rendered_by_us:
            message = f"Ray pastes {text!r} into a shell command, which splits it at {found[0]!r}."
            yield warning(part.path, message, "Rename it.")
    for options in launcher.run_options:
        with suppress(shell.ShellSyntaxError):
            words, _ = shell.first_command(" ".join(each.text for each in options.items))
            for before, word in zip([None, *words], words, strict=False):
                takes_value = before and (before.expands or re.fullmatch(r"-[\w-]+", before.text))
                if not (takes_value or word.expands or word.text.startswith("-")):
                    after = f" after {before.text.partition('=')[0]}" if before else ""
                    message = (
                        f"the word{after} belongs to no option, so Docker takes it as the image."
                    )
                    yield warning(options.path, message, "Quote a value that holds a space.")
                    break
