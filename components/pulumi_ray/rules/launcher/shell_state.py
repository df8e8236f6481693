"""A rule for commands that count on the shell of an earlier one."""

import re
from collections.abc import Iterator

from pulumi_ray.core.problems import Problem
from pulumi_ray.core.rules import rule, warning
from pulumi_ray.formats.launcher import Launcher, ray_start_arguments
from pulumi_ray.formats.located import Located
from pulumi_ray.formats.pip import installs_in
from pulumi_ray.formats.script import simple_commands, statements, words_of

_ACTIVATION = r"(?:(?:\S*/)?(?:conda|mamba|micromamba) |(?:source|\.) (?:\S*/)?)activate\b(?: \S+)?"
# What changes the shell that runs it, and nothing else. No match holds a variable's value.
_STATE = re.compile(
    rf"""(?x: {_ACTIVATION.replace(" ", "[ ]")}
    | (?:source|\.) [ ] \S*(?:[./]env|conda\.sh) $
    | (?:cd|pushd) [ ] (?! \.\. | -$ | (?:~|\$HOME)/?$ ) .+
    | (?:export|alias) [ ] (?P<exported>\w+) (?==)
    | (?P<assigned>\w+) = (?=\S*$)
    | (?:ulimit[ ]-\w+|umask|pyenv[ ]shell|nvm[ ]use|workon|module[ ]load) [ ] \S+ )"""
)
_NEW_SHELL = re.compile(
    r"(sudo )?su( -| -l)?( \w+)?|sudo (-i|-s|bash)|newgrp \w+|(poetry|pipenv) shell"
)
_IDLE = re.compile(r"true|echo[\w .!]*")
# The files that every new shell reads.
_START_UP = re.compile(r"(>|tee\b|sed -i).*(bashrc|profile|/etc/environment|\.ray/env|limits\.)")
_ALWAYS_SET = ("PATH", "HOME", "USER", "PWD", "LD_LIBRARY_PATH", "PYTHONPATH")


@rule("shell-state", Launcher)
def shell_state(launcher: Launcher) -> Iterator[Problem]:
    """Each command has a shell of its own, so `cd`, `export`, `ulimit` and an activated environment
    do not reach the next one."""
    for command in launcher.commands:
        opening = (each for each in statements(command.text) if _NEW_SHELL.fullmatch(each))
        if (opened := next(opening, None)) and not re.search(r"<|\| ", command.text):
            message = f"`{opened}` opens a shell of its own, in which no later command runs."
            fix = "Remove it, and put sudo or `poetry run` before each command that needs it."
            yield warning(command.path, message, fix)
    for commands in launcher.commands_by_node:
        kept = "\n".join(each.text for each in commands if _START_UP.search(each.text))
        if lost := list(_lost_at_once(commands, kept, launcher.is_rendered_by_us)):
            yield from lost
        else:
            yield from _lost_variables(commands, kept)
            yield from _lost_environment(commands, kept)


def _lost_at_once(commands: list[Located], kept: str, is_ours: bool) -> Iterator[Problem]:
    """A command that ends by changing its shell, unless a later one does that again."""
    work = [[s for s in statements(each.text) if not _IDLE.fullmatch(s)] for each in commands]
    for index, (command, own) in enumerate(zip(commands, work, strict=True)):
        found = _STATE.match(own[-1]) if own else None
        if not found or any(own[-1] in later[:-1] for later in work[index + 1 :]):
            continue
        name = found["exported"] or found["assigned"]
        if f"&{name}=" in command.text.replace("&&", ""):
            continue  # the rest of an address, which shell-splits reports
        if re.search(rf"\b{name}=", kept) if name else found[0] in kept.replace('"', ""):
            continue
        otherwise = "append it to ~/.bashrc"
        if is_ours and (name or "activate" in found[0]):
            otherwise = "use env" if name else "name Ray's packages under pip"
        yield warning(
            command.path,
            f"`{found[0]}` is gone when this command ends, since each has a shell of its own.",
            f"Join it with && to each command that needs it, or {otherwise}.",
        )


def _lost_variables(commands: list[Located], kept: str) -> Iterator[Problem]:
    earlier: set[str] = set()
    for command in commands:
        used = {name for word in words_of(command.text) for name in word.variables}
        may_set = re.search(r"(^|[;&\n] *)(source|\.|eval) ", command.text)
        for name in sorted(used & earlier) if not may_set else ():
            if not re.search(rf"(?<![$\w{{]){name}\b|\{{{name}:?[-=]", f"{kept}\n{command.text}"):
                message = f"${name} is empty here: the command that set it had a shell of its own."
                yield warning(command.path, message, "Set it in this command too.")
        for found in filter(None, map(_STATE.match, statements(command.text))):
            earlier |= {found["exported"] or found["assigned"]} - {None, *_ALWAYS_SET}


def _lost_environment(commands: list[Located], kept: str) -> Iterator[Problem]:
    """Ray is installed only in an environment, and started outside it."""
    places = [
        _environment(command, install.program)
        for command in commands
        for install in installs_in(command.text)
        if install.has_ray
    ]
    is_linked = any(re.search(r"\bln -\w*s|conda (init|config)", each.text) for each in commands)
    if not (places and all(places)) or is_linked or re.search("PATH|activate", kept):
        return
    for command in commands:
        for words in simple_commands(command.text):
            is_bare = ray_start_arguments(words) is not None and "ray" in (w.raw for w in words)
            if is_bare and not re.search(
                r"activate|PATH|\brun\b|source |(^|[;&] *)\. ", command.text
            ):
                yield warning(
                    command.path,
                    f"Ray is installed with `{places[-1]}`, and this command's shell does not "
                    "activate that environment.",
                    "Activate it here too, joined with &&.",
                )


def _environment(command: Located, program: str) -> str | None:
    if re.search(r"env[\w.-]*/(.*/)?bin/", program):
        return program
    activations = (re.match(_ACTIVATION, each) for each in statements(command.text))
    return next((found[0] for found in activations if found), None)
