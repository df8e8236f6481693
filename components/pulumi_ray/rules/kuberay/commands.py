"""A rule for the Ray container's own command, which KubeRay joins to `ray start`."""

import re
from collections.abc import Iterator
from contextlib import suppress

from pulumi_ray.core.problems import KeyPath, Problem
from pulumi_ray.core.rules import error, rule, warning
from pulumi_ray.formats import shell
from pulumi_ray.formats.blocking import blocking_command
from pulumi_ray.formats.manifest import Group, Workload
from pulumi_ray.rules.shared import redirected_bounds

_OVERWRITE = "ray.io/overwrite-container-cmd"
_GENERATED = "KUBERAY_GEN_RAY_START_CMD"
_APPENDED = "ulimit"  # the first word of what KubeRay appends


@rule("start-command", Workload)
def container_command(workload: Workload) -> Iterator[Problem]:
    """KubeRay joins the Ray container's `command` and `args` with spaces, and appends `&&` and
    `ray start`. So they must return, and lose their grouping. A command that starts Ray itself
    must not return."""
    for group in workload.groups:
        parts = [part for part in map(group.container.at, ("command", "args")) if part.items]
        words = [word.text for part in parts for word in part.items]
        if not words:
            continue
        holders = (workload.root, group.spec.at("template"))
        overwritten = any(
            each.at("metadata", "annotations", _OVERWRITE).is_true for each in holders
        )
        if overwritten or "ray start" in " ".join(words):
            yield from _own_start_problems(group, words, parts[-1].path)
        else:
            yield from _preamble_problems(group, words, parts[-1].path)


def _preamble_problems(group: Group, words: list[str], path: KeyPath) -> Iterator[Problem]:
    script = " ".join(words)
    as_it_is = f'To run it as it stands, annotate the pod with {_OVERWRITE}: "true".'
    if blocker := blocking_command(script):
        yield warning(
            path,
            f"KubeRay runs `ray start` on {group.name} only after `{blocker}`, which never ends.",
            "Move it to a sidecar container, or remove it.",
        )
    elif _GENERATED in script:
        message = f"KubeRay adds a `ray start` of its own to this command of {group.name}."
        yield warning(path, message, as_it_is)
    elif ending := re.search(r"(?<!\\)[;&\n][ \t]*\Z", script):
        # Bash runs the lines before the error, and one of them may start Ray and never return.
        yield (warning if "\n" in script else error)(
            path,
            f"KubeRay appends && and `ray start` to this command, which ends in {ending[0]!r}, so "
            "bash aborts with a syntax error.",
            "End it with a word. For a block of lines, write |- in place of |.",
        )
    elif cut := _cut_short(script):
        cause, fix = cut
        message = f"KubeRay appends `ray start` to this command of {group.name}, but {cause}."
        yield warning(path, message, fix)
    elif lost := _split_script(words):
        yield warning(
            path,
            f"KubeRay joins these words with no quotes, so {words[0]} runs {lost!r} alone, "
            "without its arguments.",
            f"Leave out {' '.join(words[:2])}, since bash reads the text anyway.",
        )
    elif program := _split_code(words):
        message = f"KubeRay joins these words with no quotes, so the code for {program} is split."
        yield warning(path, message, "Put quotes around the code, inside its text.")
    else:
        yield from redirected_bounds(script, path)


def _cut_short(script: str) -> tuple[str, str] | None:
    """Why bash never reaches what is appended to a script, and the fix."""
    if "<<" in script:  # the text of a here-document is no command
        return None
    try:
        commands = list(shell.commands(f"{script} && {_APPENDED}"))
    except shell.ShellSyntaxError:
        return "a quote in it is never closed", "Close it."
    if not commands or [word.raw for word in commands.pop()] != [_APPENDED]:
        return "its last line has a comment, which swallows that too", "Remove the comment."
    match [word.text for last in commands[-1:] for word in last]:
        case ["exec", program, *_]:
            return f"`exec` replaces the shell with {program} first", "Leave out exec."
        case ["exit"] | ["exit", "0"] if not re.search(r"\|\|\s*exit\b[ 0]*\Z", script):
            return "`exit` ends the shell first", "Leave out exit."
    return None


def _split_code(words: list[str]) -> str | None:
    """The Python whose -c is followed by several words with no quotes of their own."""
    for program, option, code in zip(words, words[1:], words[2:], strict=False):
        is_python = re.fullmatch(r"(\S*/)?python[\d.]*", program)
        if is_python and option == "-c" and re.match(r"""[^'"\s]+[\s(;]""", code):
            return program
    return None


def _split_script(words: list[str]) -> str | None:
    """The first word of a script for `sh -c`, if more words of that command are cut from it."""
    if found := re.match(r"(?:\S*/)?(?:ba)?sh +-\w*c +(?:-- +)?(.*)", " ".join(words), re.DOTALL):
        with suppress(shell.ShellSyntaxError):
            command, _ = shell.first_command(found[1])
            return command[0].text if len(command) > 1 else None
    return None


def _own_start_problems(group: Group, words: list[str], path: KeyPath) -> Iterator[Problem]:
    before, starts, after = re.split(rf"(ray start|{_GENERATED}|\Z)", words[-1], maxsplit=1)
    if starts and (blocker := blocking_command(before)):
        message = f"`ray start` on {group.name} comes after `{blocker}`, which never ends."
        yield warning(path, message, "End that command with &, or move it to a sidecar container.")
    with suppress(shell.ShellSyntaxError):
        flags, rest = shell.first_command(after)
        may_block = rest or any(word.text == "--block" or word.expands for word in flags)
        if starts == "ray start" and not may_block:
            message = f"`ray start` has no --block, so the container of {group.name} ends at once."
            yield warning(path, message, "Add --block.")
