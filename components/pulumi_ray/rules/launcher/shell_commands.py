"""Rules for how a shell runs a launcher's commands, and for what the setup installs."""

import re
from collections.abc import Iterator
from contextlib import suppress

from pulumi_ray.core.problems import Problem
from pulumi_ray.core.rules import error, rule, warning
from pulumi_ray.formats import shell
from pulumi_ray.formats.launcher import HEAD_START, WORKER_START, Launcher, ray_start_arguments
from pulumi_ray.formats.located import Located
from pulumi_ray.formats.pip import installs_in
from pulumi_ray.formats.script import (
    blocking_command,
    commands_in,
    has_open_quote,
    simple_commands,
    statements,
    without_heredoc_data,
    words_of,
)
from pulumi_ray.rules.shared import unquoted_requirements
from pulumi_ray.upstream.launcher_keys import EXTRAS_WITH_DASHBOARD

_QUERY_PARAMETER = re.compile(r"&[\w.-]+=")
_ACTIVATION = r"(?:(?:\S*/)?(?:conda|mamba|micromamba) |(?:source|\.) (?:\S*/)?)activate\b(?: \S+)?"
# A statement that changes only the shell that runs it. No match holds a variable's value.
_STATE_CHANGE = re.compile(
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
_NO_OP = re.compile(r"true|echo[\w .!]*")
_WRITES_PROFILE = re.compile(
    r"(>|tee\b|sed -i).*(bashrc|profile|/etc/environment|\.ray/env|limits\.)"
)
_ALWAYS_SET = ("PATH", "HOME", "USER", "PWD", "LD_LIBRARY_PATH", "PYTHONPATH")


def script_problems(command: Located, is_essential: bool = False) -> Iterator[Problem]:
    """An essential command is known to run, and no node can do without it."""
    if has_open_quote(command.text):
        message = "A quote in this command is never closed."
        yield (error if is_essential else warning)(command.path, message, "Close it.")
    if blocker := blocking_command(without_heredoc_data(command.text)):
        message = f"`{blocker}` never ends, so the node never counts as up."
        yield warning(command.path, message, "Run it as `nohup ... >log 2>&1 &`, or as a service.")


@rule("setup-command", Launcher)
def setup_command(launcher: Launcher) -> Iterator[Problem]:
    """A setup command returns, asks no question, and quotes a requirement such as `numpy<2`. The
    head gets Ray with its `default` extra, and on AWS boto3."""
    assumes_yes = any(
        re.search("(?i)always_yes|assume-yes|assumeyes=", command.text)
        for command in launcher.commands
    )
    for command in launcher.commands:
        if command.path[0] in (HEAD_START, WORKER_START):
            continue
        yield from script_problems(command)
        yield from unquoted_requirements(command.text, command.path)
        if not assumes_yes:
            yield from _unanswered_prompts(command)
        yield from _blocking_ray_start(command)
    if not (launcher.is_rendered_by_us or "ray" in launcher.images["the head"].text):
        yield from _missing_packages(launcher)


def _unanswered_prompts(script: Located) -> Iterator[Problem]:
    if re.search(r"\b(yes|echo \W?[yY]\W?) *\|", script.text):
        return
    for command in commands_in(script.text):
        if command.prompting:
            message = f"`{command.prompting}` may ask before it goes on, and nobody answers."
            yield warning(script.path, message, "Add -y.")


def _blocking_ray_start(command: Located) -> Iterator[Problem]:
    for words in simple_commands(command.text):
        blocks = any(word.text == "--block" for word in ray_start_arguments(words) or ())
        if blocks and not shell.in_background(words[0], command.text):
            message = "`ray start --block` never ends, so the node never counts as up."
            yield warning(command.path, message, "Remove it: the start commands start Ray.")


def _missing_packages(launcher: Launcher) -> Iterator[Problem]:
    commands = launcher.commands_by_node[0]
    installs = [(command, install) for command in commands for install in installs_in(command.text)]
    of_ray = [(command, install.ray_extras) for command, install in installs if install.has_ray]
    if not of_ray or any(install.reads_files for _, install in installs):
        return
    if not any(extras & EXTRAS_WITH_DASHBOARD for _, extras in of_ray):
        yield warning(
            of_ray[-1][0].path,
            "This command installs Ray without its default extra. Unless the image has those "
            "packages, the cluster has no dashboard, Jobs API or runtime environments.",
            "Install 'ray[default]'.",
        )
    head_setup = launcher.root.at("head_setup_commands")
    if launcher.on_aws and head_setup and not any("boto3" in command.text for command in commands):
        yield warning(
            head_setup.path,
            "head_setup_commands takes the place of Ray's default, which installs boto3. Unless "
            "the image has boto3, the autoscaler cannot start.",
            "Install boto3 beside Ray.",
        )


@rule("shell-splits", Launcher)
def word_splitting(launcher: Launcher) -> Iterator[Problem]:
    """Ray pastes Docker's options, the names of node types and the paths of `file_mounts` into
    shell commands without quotes. In a command, a URL that holds `&` has quotes."""
    for script in launcher.commands:
        text = shell.join_continuations(script.text)
        for word in (word for command in commands_in(text) for word in command.words):
            parameter = _QUERY_PARAMETER.match(text, word.end)
            if parameter and "://" in word.text:
                message = f"The shell cuts a URL at {parameter[0]}, and leaves the rest out."
                yield warning(script.path, message, "Put the URL in quotes.")
    pasted = {str(name): node for name, node in launcher.workers.items()} | launcher.mounts
    for text, entry in pasted.items():
        if (special := re.search(r"[\s;&|<>()'\"]", text)) and not launcher.is_rendered_by_us:
            message = (
                f"Ray pastes {text!r} into a shell command, which splits it at {special[0]!r}."
            )
            yield warning(entry.path, message, "Rename it.")
    for options in launcher.run_options:
        with suppress(shell.ShellSyntaxError):
            yield from _stray_docker_argument(options)


def _stray_docker_argument(options: Located) -> Iterator[Problem]:
    words, _ = shell.first_command(" ".join(option.text for option in options.items))
    for previous, word in zip([None, *words], words, strict=False):
        is_value = previous and (previous.expands or re.fullmatch(r"-[\w-]+", previous.text))
        if not (is_value or word.expands or word.text.startswith("-")):
            after = f" after {previous.text.partition('=')[0]}" if previous else ""
            message = f"The word{after} belongs to no option, so Docker takes it as the image."
            yield warning(options.path, message, "Quote a value that holds a space.")
            return


@rule("shell-state", Launcher)
def shell_state(launcher: Launcher) -> Iterator[Problem]:
    """Each command has a shell of its own, so `cd`, `export`, `ulimit` and an activated environment
    do not reach the next one."""
    for command in launcher.commands:
        opener = next(filter(_NEW_SHELL.fullmatch, statements(command.text)), None)
        if opener and not re.search(r"<|\| ", command.text):
            message = f"`{opener}` opens a shell of its own, in which no later command runs."
            fix = "Remove it, and put sudo or `poetry run` before each command that needs it."
            yield warning(command.path, message, fix)
    for commands in launcher.commands_by_node:
        # The commands that write to a file which every new shell reads.
        persisted = "\n".join(filter(_WRITES_PROFILE.search, (item.text for item in commands)))
        if lost := list(_trailing_state_changes(commands, persisted, launcher.is_rendered_by_us)):
            yield from lost
        else:
            yield from _lost_variables(commands, persisted)
            yield from _inactive_environment(commands, persisted)


def _trailing_state_changes(
    commands: list[Located], persisted: str, is_rendered: bool
) -> Iterator[Problem]:
    """Warns of a command that ends by changing its shell, unless a later one repeats the change."""
    scripts = [
        [statement for statement in statements(command.text) if not _NO_OP.fullmatch(statement)]
        for command in commands
    ]
    last_repeated = {text: index for index, script in enumerate(scripts) for text in script[:-1]}
    persisted_names, unquoted = set(re.findall(r"\b(\w+)=", persisted)), persisted.replace('"', "")
    for index, (command, script) in enumerate(zip(commands, scripts, strict=True)):
        change = _STATE_CHANGE.match(script[-1]) if script else None
        if not change or last_repeated.get(script[-1], -1) > index:
            continue
        name = change["exported"] or change["assigned"]
        if f"&{name}=" in command.text.replace("&&", ""):
            continue  # the rest of a URL, which shell-splits reports
        if name in persisted_names if name else change[0] in unquoted:
            continue
        otherwise = "append it to ~/.bashrc"
        if is_rendered and (name or "activate" in change[0]):
            otherwise = "use env" if name else "name Ray's packages under pip"
        yield warning(
            command.path,
            f"`{change[0]}` is gone when this command ends, since each has a shell of its own.",
            f"Join it with && to each command that needs it, or {otherwise}.",
        )


def _lost_variables(commands: list[Located], persisted: str) -> Iterator[Problem]:
    set_earlier: set[str] = set()
    in_profile = _maybe_assigned(persisted)
    for command in commands:
        used = {name for word in words_of(command.text) for name in word.variables}
        may_set_any = re.search(r"(^|[;&\n] *)(source|\.|eval) ", command.text)
        if not may_set_any:
            for name in sorted((used & set_earlier) - _maybe_assigned(command.text) - in_profile):
                message = f"${name} is empty here: the command that set it had a shell of its own."
                yield warning(command.path, message, "Set it in this command too.")
        for change in filter(None, map(_STATE_CHANGE.match, statements(command.text))):
            set_earlier |= {change["exported"] or change["assigned"]} - {None, *_ALWAYS_SET}


def _maybe_assigned(script: str) -> set[str]:
    """Returns the names that occur other than in an expansion, or that get a default in one."""
    return set(re.findall(r"(?<![$\w{])\w+|(?<=\{)\w+(?=:?[-=])", script))


def _inactive_environment(commands: list[Located], persisted: str) -> Iterator[Problem]:
    """Warns if Ray is installed only in a virtual environment, and started outside it."""
    environments = [env for command in commands for env in _ray_environments(command)]
    is_on_path = re.search("PATH|activate", persisted) or any(
        re.search(r"\bln -\w*s|conda (init|config)", command.text) for command in commands
    )
    if is_on_path or not (environments and all(environments)):
        return
    for command in commands:
        if re.search(r"activate|PATH|\brun\b|source |(^|[;&] *)\. ", command.text):
            continue
        for words in simple_commands(command.text):
            if ray_start_arguments(words) is not None and "ray" in (word.raw for word in words):
                yield warning(
                    command.path,
                    f"Ray is installed with `{environments[-1]}`, and this command's shell does "
                    "not activate that environment.",
                    "Activate it here too, joined with &&.",
                )


def _ray_environments(command: Located) -> Iterator[str | None]:
    """Yields for each install of Ray the words that send it to a virtual environment, if any."""
    activations = (re.match(_ACTIVATION, statement) for statement in statements(command.text))
    activation = next((match[0] for match in activations if match), None)
    for install in installs_in(command.text):
        if install.has_ray:
            is_in_environment = re.search(r"env[\w.-]*/(.*/)?bin/", install.program)
            yield install.program if is_in_environment else activation
