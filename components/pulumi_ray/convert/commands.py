"""The settings of an EC2 node, from a launcher's setup and start commands."""

import re
import shlex
from contextlib import suppress
from dataclasses import replace

from pulumi_ray.check.launcher import (
    HEAD_START,
    WORKER_START,
    Launcher,
    ray_start_arguments,
    simple_commands,
)
from pulumi_ray.check.part import Part
from pulumi_ray.check.ray_start import Start
from pulumi_ray.check.shell import Word
from pulumi_ray.convert.notes import Notes
from pulumi_ray.convert.starts import is_derived, json_object
from pulumi_ray.data import Json
from pulumi_ray.render import commands
from pulumi_ray.render.deployed import is_marked

# Flags that say how a node is started, and not what it is like.
_WIRING = ("head", "address", "block", "no-monitor", "autoscaling-config")
_ROUTINE = re.compile(rf"ray stop\b.*|ulimit -n \d+|source {commands.ENV_FILE}|\[ .*")
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)=(.*)", re.ASCII | re.DOTALL)
_RAY_PACKAGE = re.compile(r"""(?<=[\s"'])ray(\[[\w, -]*\])?(?:[=<>~]=[\w.*]+)?(?=[\s"';&]|$)""")
_PIP_INSTALL = re.compile(r"\bpip3? +install\b[^\n;&|]*")
_ONLY_RAY = re.compile(
    r"""\s*(python3? -m |uv )?pip3? install( -[\w-]+)* ["']?ray(\[default\])?==[\d.]+["']?\s*"""
)


def start_of(launcher: Launcher, node: str | None) -> Start:
    """The `ray start` of a node type, or with None of the head."""
    if node is None:
        return launcher.head_start or Start("the head", True, [], (HEAD_START,), None)
    default = Start("a worker", False, [], (WORKER_START,), None)
    for start in reversed(launcher.worker_starts):
        text = launcher.root.at(*start.path).text
        only_for = re.search(r'\[ "\$RAY_NODE_TYPE_NAME" != (\S+) \] \|\|', text)
        if not only_for or only_for[1] == node:
            return start
    return default


def with_variables(start: Start, env: Json) -> Start:
    return replace(start, variables={name: Part(text, start.path) for name, text in env.items()})


def flag_settings(start: Start, notes: Notes) -> Json:
    settings: Json = {"start_params": {}, "resources": {}, "labels": {}}
    for flag in start.flags:
        if flag.name in _WIRING or is_derived(flag.name, flag.value):
            continue
        if not flag.name:
            notes.dropped(flag.path, "a word that belongs to no flag.")
        elif not flag.known and not is_marked(flag.value or ""):
            notes.dropped(flag.path, "its value is expanded by the shell; start_params are not.")
        elif flag.name == "resources" and (resources := json_object(flag.value)) is not None:
            settings["resources"] = resources
        elif flag.name == "labels":
            pairs = (pair.partition("=") for pair in (flag.value or "").split(",") if pair)
            settings["labels"] = json_object(flag.value) or {key: text for key, _, text in pairs}
        else:
            settings["start_params"][flag.name] = (
                Part(flag.value).typed if flag.value is not None else True
            )
    return settings


def own_setup(setup: list[Part]) -> Json:
    """The inverse of `render.commands.setup`."""
    texts = [each.text for each in setup]
    settings: Json = {"setup_commands": texts}
    with suppress(ValueError):  # edited since
        written, installer, *rest = texts
        exported = shlex.split("\n".join(written.split("\n")[1:-2]))[1::2]
        python, ray = re.findall(r" (\d{1,4}(?:\.\d{1,4})+)", installer, re.ASCII)
        env = {name: value for name, _, value in (each.partition("=") for each in exported)}
        settings = {
            "env": env,
            "python_version": python,
            "ray_version": ray,
            "setup_commands": rest,
        }
        pip = commands.shell(*commands.PIP_INSTALL, f"ray=={ray}")
        packages = (
            shlex.split(rest[0].removeprefix(pip)) if rest and rest[0].startswith(pip) else []
        )
        if packages and rest[0] == f"{pip} {commands.shell(*packages)}":
            settings |= {"pip": packages, "setup_commands": rest[1:]}
    return settings


def foreign_setup(launcher: Launcher, node: Part, is_head: bool, ray: str, notes: Notes) -> Json:
    """Everything that runs before Ray starts becomes a setup command."""
    first = node.at("initialization_commands") or launcher.root.at("initialization_commands")
    for command in first.items:
        notes.changed(command.path, "is now a setup command, and runs once Ray is installed.")
    env: Json = {}
    before_start, started = [], False
    for command in launcher.root.at(HEAD_START if is_head else WORKER_START).items:
        parts = list(simple_commands(command.text))
        if any(ray_start_arguments(words) is not None for words in parts):
            env |= _variables(command, parts, notes)
            started = True
        elif all(map(_is_routine, parts)):
            continue
        elif started:
            notes.dropped(command.path, "nothing runs after `ray start`. Submit it as a job.")
        else:
            notes.changed(command.path, "is now a setup command, and so runs only once.")
            before_start.append(command)
    setup = (*first.items, *launcher.setup_commands(node), *before_start)
    kept = (_keeping_ray(command, ray, notes) for command in setup)
    return {"env": env, "setup_commands": [text for text in kept if text.strip()]}


def _is_routine(words: list[Word]) -> bool:
    return bool(_ROUTINE.fullmatch(" ".join(word.text for word in words)))


def _variables(command: Part, parts: list[list[Word]], notes: Notes) -> Json:
    """The variables that a start command sets. Whatever else it does is dropped."""
    env = {}
    for words in (each for each in parts if not _is_routine(each)):
        if (arguments := ray_start_arguments(words)) is not None:
            words = words[: -len(arguments) - 2]
        for word in words:
            found = _ASSIGNMENT.fullmatch(word.text)
            if found and word.expands:
                notes.dropped(command.path, f"{found[1]} is expanded by the shell; env is not.")
            elif found:
                env[found[1]] = found[2]
            elif word.text not in ("export", "env", "exec"):
                notes.dropped(command.path, f"`{word.text} ...`, which ran beside `ray start`.")
                break
    return env


def _keeping_ray(command: Part, ray: str, notes: Notes) -> str:
    """The command, made to leave Ray at `ray_version`."""
    if not isinstance(command.value, str):
        notes.dropped(command.path, "was not read as a command's text.")
        return ""
    if re.search(r"\bray-\d[\w.-]*\.whl", command.text):
        notes.dropped(command.path, "installs a wheel of Ray, which comes from ray_version here.")
        return ""

    def pinned(install: re.Match[str]) -> str:
        return _RAY_PACKAGE.sub(lambda found: f"ray{found[1] or ''}=={ray}", install[0])

    text = _PIP_INSTALL.sub(pinned, command.text)
    if text != command.text:
        notes.changed(command.path, f"now installs Ray {ray}, so that every node has one version.")
    return "" if _ONLY_RAY.fullmatch(text) else text
