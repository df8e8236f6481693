"""Rules for what a shell makes of one command, and for what the setup installs."""

import re
from collections.abc import Iterator

from pulumi_ray.check.registry import error, rule, warning
from pulumi_ray.core.problems import Problem
from pulumi_ray.documents import shell
from pulumi_ray.documents.blocking import never_returning
from pulumi_ray.documents.launcher import (
    HEAD_START,
    WORKER_START,
    Launcher,
    ray_start_arguments,
    simple_commands,
    without_here_documents,
)
from pulumi_ray.documents.part import Part
from pulumi_ray.documents.pip import installs_in
from pulumi_ray.upstream.launcher_keys import EXTRAS_WITH_DASHBOARD

_PROMPTING = re.compile(
    r"(?:sudo |-\w+ |\w+=\S* |\S*python\S* )*(?:\S*/)?"
    r"(?P<command>(?:apt|apt-get|yum|dnf) (?:install|upgrade|remove)"
    r"|(?:conda|mamba) (?:install|create|update|remove)|pip3? uninstall)\b"
)
_AGREEING = re.compile(r" -[a-z]*(y|qq)|\byes\b|_yes\b|--assumeyes|-q=2", re.IGNORECASE)
# To the shell this is a word and a redirection.
_BOUND = re.compile(r"[<>]=[\w.*]+|[<>]\d[\d.*]*(?![\w/-])")


def script_problems(command: Part, certain: bool = False) -> Iterator[Problem]:
    """`certain` is for commands so plain that our reading of their quotes can be relied on."""
    script = without_here_documents(command.text)
    try:
        list(shell.commands(script))
    except shell.Unbalanced:
        if "<<" not in script:
            message = "a quote in this command is never closed."
            yield (error if certain else warning)(command.path, message, "Close it.")
    if blocker := never_returning(script):
        message = f"`{blocker}` never ends, so the node never counts as up."
        yield warning(command.path, message, "Run it as `nohup ... >log 2>&1 &`, or as a service.")


@rule("setup-command", Launcher)
def setup_command(launcher: Launcher) -> Iterator[Problem]:
    """A setup command returns, asks no question, and quotes a requirement such as `numpy<2`. The
    head gets Ray with its `default` extra, and on AWS boto3."""
    always_agrees = any(
        re.search("(?i)always_yes|assume-yes|assumeyes=", each.text) for each in launcher.commands
    )
    for command in launcher.commands:
        if command.path[0] not in (HEAD_START, WORKER_START):
            yield from script_problems(command)
            yield from _redirected_bounds(command)
            yield from _waits(command, always_agrees)
    if not (launcher.boots_itself or "ray" in launcher.images["the head"].text):
        yield from _missing_packages(launcher)


def _waits(command: Part, always_agrees: bool) -> Iterator[Problem]:
    is_answered = always_agrees or re.search(r"\b(yes|echo \W?[yY]\W?) *\|", command.text)
    for words in simple_commands(command.text):
        text = " ".join(word.text for word in words)
        if (found := _PROMPTING.match(text)) and not (is_answered or _AGREEING.search(text)):
            message = f"`{found['command']}` may ask before it goes on, and nobody answers."
            yield warning(command.path, message, "Add -y.")
        blocks = any(word.text == "--block" for word in ray_start_arguments(words) or ())
        if blocks and not shell.in_background(words[0], command.text):
            message = "`ray start --block` never ends, so the node never counts as up."
            yield warning(command.path, message, "Remove it: the start commands start Ray.")


def _redirected_bounds(command: Part) -> Iterator[Problem]:
    script = without_here_documents(command.text).replace("\\\n", "")
    for word in (word for install in installs_in(script) for word in install.arguments):
        bound = _BOUND.match(script, word.start + len(word.raw))
        # A word inside `bash -c` has its place in that script.
        if bound and script.startswith(word.raw, word.start):
            effect = "reads from" if bound[0][0] == "<" else "writes to"
            yield warning(
                command.path,
                f"the shell cuts {bound[0]} from {word.text}, and {effect} a file {bound[0][1:]}.",
                f"Put it in quotes: '{word.text}{bound[0]}'.",
            )


def _missing_packages(launcher: Launcher) -> Iterator[Problem]:
    commands = launcher.sequences[0]
    installs = [(each, install) for each in commands for install in installs_in(each.text)]
    of_ray = [(each, install.ray_extras) for each, install in installs if install.has_ray]
    if not of_ray or any(install.reads_files for _, install in installs):
        return
    last = of_ray[-1][0]
    if not any(extras & EXTRAS_WITH_DASHBOARD for _, extras in of_ray):
        yield warning(
            last.path,
            "installs Ray without its default extra. Unless the image has those packages, the "
            "cluster has no dashboard, Jobs API or runtime environments.",
            "Install 'ray[default]'.",
        )
    own = launcher.root.at("head_setup_commands")
    if launcher.on_aws and own and not any("boto3" in each.text for each in commands):
        yield warning(
            own.path,
            "takes the place of Ray's default, which installs boto3. Unless the image has it, "
            "the autoscaler cannot start.",
            "Install boto3 beside Ray.",
        )
