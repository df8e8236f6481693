"""Converts a launcher's start commands to a node's flags and variables."""

import re
from collections.abc import Iterable
from dataclasses import replace

from pulumi_ray.core.data import Json, json_object
from pulumi_ray.ec2.cluster.commands import FILE_LIMIT
from pulumi_ray.formats.launcher import HEAD_START, WORKER_START, Launcher, ray_start_arguments
from pulumi_ray.formats.located import Located
from pulumi_ray.formats.pip import installs_in
from pulumi_ray.formats.ray_start import Flag, Start
from pulumi_ray.formats.script import Command, commands_in, simple_commands
from pulumi_ray.formats.shell import Word, text_of
from pulumi_ray.importer.launcher.setup_commands import NO_LASTING_EFFECT
from pulumi_ray.importer.notes import Notes
from pulumi_ray.importer.ports import is_generated_flag

# These say how a node is started, which the stack decides itself.
_STARTUP_FLAGS = ("head", "address", "block", "no-monitor", "autoscaling-config")
_OWN_ADDRESS_FLAGS = ("dashboard-host", "node-ip-address")
_VALID_ON_ANY_NODE = re.compile(r"0\.0\.0\.0|127\.0\.0\.1|localhost|::1?")
_BOILERPLATE = re.compile(r"ray stop\b.*|ulimit -n \d+")
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)=(.*)", re.ASCII | re.DOTALL)
_NO_SETUP = re.compile(r"(echo|eval|exit|pkill|ray (start|status|stop)|set|test|unset|wait)\b")
_IN_OWN_ENVIRONMENT = re.compile(r"env[\w.-]*/(\S*/)?bin/ray$")
_ACTIVATES = re.compile(r"(conda|mamba|micromamba|source|\.) (\S*/)?activate\b")
_READS_VARIABLES = re.compile(r"(source|\.) (?!\S*(bashrc|profile|conda\.sh)$)")
_CREATES_VENV = re.compile(r"(-m venv|uv venv|virtualenv) (?!.*--system-site-packages)")
_ON_EVERY_NODE = re.compile(r"-[\w-]+|(ray|boto3|pip)(?![\w.-]).*")
_ONE_START = "A node has one `ray start`, so only the last is kept."


def last_start(launcher: Launcher, is_head: bool, notes: Notes) -> Start:
    """Returns a node's last `ray start`, with each flag once, and without old nodes' addresses."""
    if is_head:
        start = launcher.head_start or Start("the head", True, [], (HEAD_START,), None)
    else:
        *_, start = Start("a worker", False, [], (WORKER_START,), None), *launcher.worker_starts
    flags = []
    # Ray too takes the last of a repeated flag. `check` reports a word that belongs to no flag.
    for flag in {flag.name: flag for flag in start.flags if flag.name}.values():
        if _holds_old_address(flag):
            notes.dropped(flag.path, f"No new node has the address {flag.value}.")
        else:
            flags.append(flag)
    if not start.complete:
        message = "The flags that the shell supplies are unknown, so Ray would lack them."
        notes.error(start.path, message, "Add them to start_params.")
    if no_monitor := start.flag("no-monitor"):
        notes.dropped(no_monitor.path, "The head always runs the autoscaler.")
    if is_head and flags and not start.flag("dashboard-host"):
        text = "The dashboard listens beyond localhost, for the workers and for those in `allow`."
        notes.changed(start.path, text)
    return replace(start, flags=flags)


def _holds_old_address(flag: Flag) -> bool:
    if flag.name not in _OWN_ADDRESS_FLAGS or not (flag.known and flag.value):
        return False
    return not _VALID_ON_ANY_NODE.fullmatch(flag.value)


def flag_settings(start: Start, notes: Notes) -> Json:
    settings: Json = {"start_params": {}, "resources": {}, "labels": {}}
    for flag in start.flags:
        if flag.name in _STARTUP_FLAGS or is_generated_flag(flag.name, flag.value):
            continue
        if not flag.known and flag.name in (*_OWN_ADDRESS_FLAGS, "node-name"):
            notes.dropped(flag.path, "The shell expands its value, and start_params are literal.")
        elif not flag.known:
            message = "The shell expands its value, and settings are literal, so Ray would lack it."
            fix = "Write the value in full, under start_params, resources or labels."
            notes.error(flag.path, message, fix)
        elif flag.name == "resources" and (resources := json_object(flag.value)) is not None:
            settings["resources"] = resources
        elif flag.name == "labels":
            pairs = (pair.partition("=") for pair in (flag.value or "").split(",") if pair)
            settings["labels"] = json_object(flag.value) or {key: text for key, _, text in pairs}
        else:
            value = True if flag.value is None else Located(flag.value).typed
            settings["start_params"][flag.name] = value
    return settings


def commands_before(start: Start, launcher: Launcher, notes: Notes) -> list[Located]:
    """Returns the start commands that do other work before `ray start`, and notes the rest."""
    kept = []
    for command in launcher.root.at(start.path[0]).items:
        statements = list(simple_commands(command.text))
        for words in filter(_is_boilerplate, statements):
            if words[0].text == "ulimit" and text_of(words) != FILE_LIMIT:
                notes.changed(command.path, f"Ray now starts with `{FILE_LIMIT}`.")
        if command.path == start.path or all(map(_is_boilerplate, statements)):
            continue
        if any(ray_start_arguments(words) is not None for words in statements):
            notes.dropped(command.path, _ONE_START)
        elif len(start.path) == 1:  # no command has a `ray start`
            message = "This command may start Ray from a script, and all that it does is lost."
            fix = "Set ports, start_params, env and setup_commands to match it."
            notes.error(command.path, message, fix)
        elif command.path > start.path:
            notes.dropped(command.path, "Nothing runs after `ray start`.")
            _report_work_after_start(commands_in(command.text), command, notes)
        else:
            kept.append(command)
    return kept


def start_variables(start: Start, launcher: Launcher, notes: Notes) -> Json:
    """Returns the variables that a command gives its `ray start`, and notes the rest of it."""
    command = launcher.root.at(*start.path)
    statements = list(simple_commands(command.text))
    starts = {
        index: words[: -len(arguments) - 1]
        for index, words in enumerate(statements)
        if (arguments := ray_start_arguments(words)) is not None
    }
    if len(start.path) == 1 or not starts:
        return {}
    if len(starts) > 1:
        notes.dropped(command.path, _ONE_START)
    _report_lost_work(command, launcher, notes)
    last, env = max(starts), {}
    *prefix, program = starts[last]
    if _IN_OWN_ENVIRONMENT.search(program.text):
        _report_environment(command, launcher, notes)
    elif "/" in program.text:
        notes.changed(command.path, "Ray no longer runs from this path. List packages under pip.")
    for index, words in enumerate(statements):
        if _is_boilerplate(words) or (index in starts and index != last):
            continue
        reaches_ray = index == last or (index < last and words[0].text == "export")
        for word in prefix if index == last else words:
            assignment = _ASSIGNMENT.fullmatch(word.text)
            if word.text in ("export", "env", "exec"):
                continue
            if not assignment:
                notes.dropped(command.path, f"`{word.text} ...` no longer runs beside `ray start`.")
                break
            name, value = assignment.groups()
            if not reaches_ray:
                notes.dropped(command.path, f"{name} was not exported to `ray start`.")
            elif word.expands and name not in ("PATH", "RAY_HEAD_IP"):
                message = f"The shell expands {name}, and env is literal, so Ray would lack it."
                notes.error(command.path, message, "Add it to env, with its value in full.")
            elif word.expands:
                notes.dropped(command.path, f"The shell expands {name}, and env is literal.")
            else:
                env[name] = value
    return env


def _report_lost_work(script: Located, launcher: Launcher, notes: Notes) -> None:
    """Reports the first program that does other work in the same command as `ray start`."""
    commands = commands_in(script.text)
    for command in commands:
        if "ray start" in command.text:  # perhaps inside a `bash -c`
            _report_work_after_start(commands, script, notes)
        elif _ACTIVATES.match(command.text):
            _report_environment(script, launcher, notes)
        elif _READS_VARIABLES.match(command.text):
            message = "Ray no longer gets the variables of the file that this command reads."
            notes.error(script.path, message, "Add them to env, or to secret_env.")
        elif _does_work(command):
            message = f"`{command.program}` ran before `ray start` in this command, and is lost."
            fix = "Add what Ray needs of it to setup_commands, or use volumes for EFS."
            notes.error(script.path, message, fix)
            return


def _report_environment(start: Located, launcher: Launcher, notes: Notes) -> None:
    """Reports the Python environment that Ray ran in, unless setup built it with Ray alone."""
    scripts = [command.text for command in launcher.commands]
    installs = [install for script in scripts for install in installs_in(script)]
    packages = [word.text for install in installs for word in install.arguments]
    if not (
        any(map(_CREATES_VENV.search, scripts)) and all(map(_ON_EVERY_NODE.fullmatch, packages))
    ):
        message = "Ray ran in this Python environment, and now runs without its packages."
        notes.error(start.path, message, "List the packages that you need under pip.")


def _report_work_after_start(commands: Iterable[Command], script: Located, notes: Notes) -> None:
    if command := next(filter(_does_work, commands), None):
        message = f"`{command.program}` ran after `ray start`, and is lost."
        fix = "Submit it as a job, or add it to setup_commands if it does not need Ray."
        notes.error(script.path, message, fix)


def _does_work(command: Command) -> bool:
    is_harmless = NO_LASTING_EFFECT.match(command.text) or _NO_SETUP.match(command.text)
    return not (is_harmless or _ASSIGNMENT.fullmatch(command.call[0].text))


def _is_boilerplate(words: list[Word]) -> bool:
    return bool(_BOILERPLATE.fullmatch(text_of(words)))
