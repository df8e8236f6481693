"""Rules for what a shell makes of one command, and for what the setup installs."""

import re
from collections.abc import Iterator

from pulumi_ray.core.problems import Problem
from pulumi_ray.core.rules import error, rule, warning
from pulumi_ray.formats import shell
from pulumi_ray.formats.blocking import blocking_command
from pulumi_ray.formats.launcher import HEAD_START, WORKER_START, Launcher, ray_start_arguments
from pulumi_ray.formats.located import Located
from pulumi_ray.formats.pip import installs_in
from pulumi_ray.formats.script import (
    commands_in,
    has_open_quote,
    simple_commands,
    without_heredoc_data,
)
from pulumi_ray.rules.shared import redirected_bounds
from pulumi_ray.upstream.launcher_keys import EXTRAS_WITH_DASHBOARD


def script_problems(command: Located, certain: bool = False) -> Iterator[Problem]:
    """`certain` is for a command that is known to run, and that no node can do without."""
    if has_open_quote(command.text):
        message = "a quote in this command is never closed."
        yield (error if certain else warning)(command.path, message, "Close it.")
    if blocker := blocking_command(without_heredoc_data(command.text)):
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
            yield from redirected_bounds(command.text, command.path)
            yield from _waits(command, always_agrees)
    if not (launcher.is_rendered_by_us or "ray" in launcher.images["the head"].text):
        yield from _missing_packages(launcher)


def _waits(command: Located, always_agrees: bool) -> Iterator[Problem]:
    is_answered = always_agrees or re.search(r"\b(yes|echo \W?[yY]\W?) *\|", command.text)
    for each in commands_in(command.text) if not is_answered else ():
        if each.prompting:
            message = f"`{each.prompting}` may ask before it goes on, and nobody answers."
            yield warning(command.path, message, "Add -y.")
    for words in simple_commands(command.text):
        blocks = any(word.text == "--block" for word in ray_start_arguments(words) or ())
        if blocks and not shell.in_background(words[0], command.text):
            message = "`ray start --block` never ends, so the node never counts as up."
            yield warning(command.path, message, "Remove it: the start commands start Ray.")


def _missing_packages(launcher: Launcher) -> Iterator[Problem]:
    commands = launcher.commands_by_node[0]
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
