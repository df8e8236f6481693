"""Rules for values that do not reach their reader as the user meant them."""

import json
import re
from collections.abc import Iterator

from pulumi_ray.core import templates
from pulumi_ray.core.credentials import is_credential
from pulumi_ray.core.problems import KeyPath, Problem
from pulumi_ray.core.rules import error, rule, warning
from pulumi_ray.core.yaml_dialects import Date, Misread
from pulumi_ray.core.yaml_reader import as_written
from pulumi_ray.formats.launcher import Launcher
from pulumi_ray.formats.manifest import Workload
from pulumi_ray.formats.script import without_heredoc_data
from pulumi_ray.formats.stack import ConfigValue

_MAPPINGS_OF_TEXT = ("env", "env_vars", "tags", "labels", "annotations", "node_selector")
_OCTAL_ON_PURPOSE = ("mode", "defaultMode")
_NEVER_TEMPLATED = ("image", "ami", "instance_type", "namespace")


@rule("value-unquoted", ConfigValue)
def changed_by_pulumi(environment: ConfigValue) -> Iterator[Problem]:
    """Pulumi [changes](yaml.md) dates, leading zeros and numbers that were meant as text."""
    for path, (key, node), value in as_written(environment.raw):
        if key and (key.text != path[-1] or isinstance(path[-1], Misread)):
            read_as = "other text" if isinstance(path[-1], Misread) else path[-1]
            message = f"Pulumi reads the key {key.text} as {read_as}."
            yield warning(path, message, f'Put it in quotes: "{key.text}".')
        if node.kind == "plain" and not node.tag and _is_changed(path, node.text, value):
            if is_credential(str(path[-1]).replace("-", "_"), node.text):
                yield warning(path, "Pulumi does not read it as it is typed.", "Put it in quotes.")
                continue
            fix = f'Put it in quotes: "{node.text}".'
            if node.text[0] == "0" and not _is_text(path):
                fix += " If it is a number, drop the leading zero."
            yield warning(path, f"Pulumi reads {node.text} as {_printed(value)}.", fix)


def _printed(value: object) -> str:
    if isinstance(value, Date):
        return "a date, and passes it on as other text"
    return value if isinstance(value, str) else json.dumps(value)


def _is_text(path: KeyPath) -> bool:
    *_, holder, key = (None, *path)
    return holder in _MAPPINGS_OF_TEXT or str(key).lower().endswith("version")


def _is_changed(path: KeyPath, typed: str, value: object) -> bool:
    """Where a number may be meant, another spelling of the same number is no change."""
    if value is None or _printed(value) == typed:
        return False
    if isinstance(value, str) or _is_text(path):
        return True
    if re.fullmatch(r"[-+]?0[\d_]+", typed):
        return path[-1] not in _OCTAL_ON_PURPOSE
    return typed.isdecimal()  # too long to keep its digits


@rule("value-unquoted", Launcher)
def date_in_launcher(launcher: Launcher) -> Iterator[Problem]:
    """Ray turns its configuration into JSON, and stops at a date."""
    for path, _, value in as_written(launcher.root.value):
        if isinstance(value, Date):
            message = f"Ray reads {value} as a date, and fails when it turns that into JSON."
            yield error(path, message, f'Put it in quotes: "{value}".')


@rule("template-unfilled", ConfigValue)
def placeholder_in_stack(environment: ConfigValue) -> Iterator[Problem]:
    """Pulumi fills in no `$VAR` and no `{{ name }}`. Commands and variables may hold them."""
    for path, placeholder in templates.unfilled(environment.raw):
        report = error if path[-1] in _NEVER_TEMPLATED else warning
        fix = "Write the value itself: Pulumi hands a stack file's text over as it is."
        yield report(path, placeholder.message, fix)


@rule("template-unfilled", Launcher)
def placeholder_in_command(launcher: Launcher) -> Iterator[Problem]:
    """Ray fills in no `{{ name }}` in a command or in `file_mounts`."""
    parts = [*launcher.commands, *launcher.mounts.values()]
    for part in parts if not launcher.is_rendered_by_us else ():
        if found := templates.jinja_variable(without_heredoc_data(part.text)):
            yield warning(part.path, found.message, "Render the file first, or write the value.")


@rule("template-unfilled", Workload)
def placeholder_in_variable(workload: Workload) -> Iterator[Problem]:
    """A variable whose whole value is `$VAR` or `{{ name }}` gets that very text."""
    for group in workload.groups if workload.context.from_files else ():
        for variable in group.env.values():
            value = variable.at("value")
            if (found := templates.placeholder_in(value.text)) and found.text == value.text:
                fix = "Render the file first. Kubernetes fills in only $(NAME)."
                yield warning(value.path, found.message, fix)
