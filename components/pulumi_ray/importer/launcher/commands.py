"""The settings of an EC2 node, from a launcher's setup and start commands."""

import re
from dataclasses import replace

from pulumi_ray.core.data import Json, json_object
from pulumi_ray.ec2.cluster import commands
from pulumi_ray.formats.launcher import (
    HEAD_START,
    INITIALIZATION,
    WORKER_START,
    Launcher,
    ray_start_arguments,
)
from pulumi_ray.formats.located import Located
from pulumi_ray.formats.ray_start import Start
from pulumi_ray.formats.script import simple_commands
from pulumi_ray.formats.shell import Word, text_of
from pulumi_ray.importer.launcher import docker
from pulumi_ray.importer.launcher.losses import Losses
from pulumi_ray.importer.launcher.setup import Setup
from pulumi_ray.importer.notes import Notes
from pulumi_ray.importer.starts import is_derived

# Flags that say how a node is started, and not what it is like.
_WIRING = ("head", "address", "block", "no-monitor", "autoscaling-config")
_ONE_START = "a node has one `ray start`, and the last is taken."
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)=(.*)", re.ASCII | re.DOTALL)


def start_of(launcher: Launcher, node: str | None) -> Start:
    """The `ray start` of a node type, or with None of the head."""
    if node is None:
        return launcher.head_start or Start("the head", True, [], (HEAD_START,), None)
    default = Start("a worker", False, [], (WORKER_START,), None)
    for start in reversed(launcher.worker_starts):
        if commands.read_node_type(launcher.root.at(*start.path).text) in (None, node):
            return start
    return default


def with_variables(start: Start, env: Json) -> Start:
    return replace(start, variables={name: Located(text, start.path) for name, text in env.items()})


def flag_settings(start: Start, notes: Notes) -> Json:
    settings: Json = {"start_params": {}, "resources": {}, "labels": {}}
    for flag in start.flags:
        if flag.name in _WIRING or is_derived(flag.name, flag.value):
            continue
        if not flag.known:
            notes.dropped(flag.path, "its value is expanded by the shell; start_params are not.")
        elif flag.name == "resources" and (resources := json_object(flag.value)) is not None:
            settings["resources"] = resources
        elif flag.name == "labels":
            pairs = (pair.partition("=") for pair in (flag.value or "").split(",") if pair)
            settings["labels"] = json_object(flag.value) or {key: text for key, _, text in pairs}
        else:
            settings["start_params"][flag.name] = (
                Located(flag.value).typed if flag.value is not None else True
            )
    return settings


def foreign_setup(launcher: Launcher, node: Located, start: Start, ray: str, notes: Notes) -> Json:
    """Everything that runs before Ray starts becomes a setup command."""
    first = node.at(INITIALIZATION) or launcher.root.at(INITIALIZATION)
    losses = Losses(launcher, node, start.is_head, notes)
    setup = Setup(ray, losses, notes)
    for command in first.items:
        if losses.keeps_container:
            docker.note_host_command(command, notes)
        elif setup.add(command):
            notes.changed(command.path, "is now a setup command, and runs once Ray is installed.")
    for command in launcher.setup_commands(node):
        setup.add(command)
    _note_wiring(start, notes)
    env: Json = {}
    for command in launcher.root.at(start.path[0]).items:
        parts = list(simple_commands(command.text))
        for words in parts:
            _note_limit(command, words, notes)
        if command.path == start.path:
            env = _variables(command, parts, notes)
        elif all(map(_is_routine, parts)):
            continue
        elif any(ray_start_arguments(words) is not None for words in parts):
            if "RAY_NODE_TYPE_NAME" not in command.text:
                notes.dropped(command.path, _ONE_START)
        elif len(start.path) == 1:
            why = "may start Ray in a way that cannot be read. Set ports and start_params to match."
            notes.dropped(command.path, why)
        elif command.path > start.path:
            notes.dropped(command.path, "nothing runs after `ray start`. Submit it as a job.")
        elif setup.add(command):
            notes.changed(command.path, "is now a setup command, and so runs only once.")
    for flag in (each for each in start.flags if each.name not in _WIRING):
        losses.link_value(Located(flag.value, flag.path))
    for name, value in env.items():
        losses.link_value(Located(value, (*start.path, name)))
    return {"env": env, "setup_commands": setup.commands}


def _note_wiring(start: Start, notes: Notes) -> None:
    if not start.complete:
        notes.dropped(start.path, "the flags that the shell supplies. Add them as start_params.")
    if flag := start.flag("no-monitor"):
        notes.dropped(flag.path, "the head always runs the autoscaler.")
    if start.is_head and start.flags and not start.flag("dashboard-host"):
        how = "the dashboard listens beyond localhost, for the workers and those in `allow`."
        notes.changed(start.path, how)


def _is_routine(words: list[Word]) -> bool:
    return commands.is_preamble(text_of(words))


def _note_limit(command: Located, words: list[Word], notes: Notes) -> None:
    if _is_routine(words) and words[0].text == "ulimit" and text_of(words) != commands.FILE_LIMIT:
        notes.changed(command.path, f"Ray now starts with `{commands.FILE_LIMIT}`.")


def _variables(command: Located, parts: list[list[Word]], notes: Notes) -> Json:
    """The variables that a command gives its last `ray start`. The rest of it is dropped."""
    starts = {
        index: words[: -len(arguments) - 1]
        for index, words in enumerate(parts)
        if (arguments := ray_start_arguments(words)) is not None
    }
    last, env = max(starts), {}
    if len(starts) > 1:
        notes.dropped(command.path, _ONE_START)
    *prefix, program = starts[last]
    if "/" in program.text:
        notes.changed(command.path, "Ray no longer runs from this path. Name packages under pip.")
    for index, words in enumerate(parts):
        if _is_routine(words) or (index in starts and index != last):
            continue
        reaches_ray = index == last or (index < last and words[0].text == "export")
        for word in prefix if index == last else words:
            found = _ASSIGNMENT.fullmatch(word.text)
            if found and not reaches_ray:
                notes.dropped(command.path, f"{found[1]} was not exported to `ray start`.")
            elif found and word.expands:
                notes.dropped(command.path, f"{found[1]} is expanded by the shell; env is not.")
            elif found:
                env[found[1]] = found[2]
            elif word.text not in ("export", "env", "exec"):
                notes.dropped(command.path, f"`{word.text} ...`, which ran beside `ray start`.")
                break
    return env
