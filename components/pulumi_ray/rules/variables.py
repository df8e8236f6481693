"""Rules for `env`, whose values reach a node exactly as they are written."""

import re
import shlex
from collections.abc import Iterator
from posixpath import normpath

from pulumi_ray.core.problems import Problem
from pulumi_ray.core.rules import error, rule, warning
from pulumi_ray.formats.manifest import Workload
from pulumi_ray.upstream import variables
from pulumi_ray.upstream.variables import InstanceVariable, Variable

_TILDE = re.compile(r"(?<![^:])~(?![^/:])")
_EXPANSION = re.compile(rf"\$[{{(]?[A-Za-z_]|{_TILDE.pattern}")
_IN_FULL = "Write the value in full, or set it with ENV in your image."
_EFFECTS = {
    "HOME": "moves ~/.ray, so the node's setup does not find its installer",
    "PYTHONHOME": "makes every Python on the node, the installer's too, load its library there",
    **dict.fromkeys(variables.BASH_READ_ONLY, "is read-only in bash, so it is never set"),
    **dict.fromkeys(variables.SET_BY_AUTOSCALER, "replaces what the autoscaler tells each node"),
}


@rule("env-literal", Variable)
def env_literal(variable: Variable) -> Iterator[Problem]:
    """Nothing expands `$NAME`, `$(command)` or `~` in a value of `env`."""
    if not _EXPANSION.search(variable.value) or _hides_bash(variable):
        return
    fix = _IN_FULL
    if isinstance(variable, InstanceVariable):
        fix = _export_instead(variable, variable.value)
    message = "is set as it is written: no shell expands its $ or ~."
    yield warning(variable.path, message, fix)


@rule("env-literal", Workload)
def search_path_in_pod(workload: Workload) -> Iterator[Problem]:
    """In a manifest, a value such as `/opt/bin:$PATH` keeps its `$PATH`."""
    for group in workload.groups if workload.context.from_files else ():
        for name, variable in group.env.items():
            value, own = variable.at("value"), (f"${name}", f"${{{name}}}")
            if ":" in value.text and not set(own).isdisjoint(value.text.split(":")):
                message = f"no shell expands the ${name} in this value, so the image's is lost."
                yield warning(value.path, message, _IN_FULL)


@rule("env-breaks-node", InstanceVariable)
def env_breaks_node(variable: InstanceVariable) -> Iterator[Problem]:
    """`env` leaves alone what an EC2 node needs to set itself up and join: a `PATH` with bash and
    Ray on it, `HOME`, `PYTHONHOME`, the head's AWS identity and the autoscaler's own variables."""
    name, value, path = variable.name, variable.value, variable.path
    if name == "PATH":
        yield from _path_problems(variable)
    elif name in _EFFECTS and (name, normpath(value)) != ("HOME", f"/home/{variable.user}"):
        fix = "Remove it. If a job needs it, set it in the env_vars of the job's runtime_env."
        yield warning(path, f"{_EFFECTS[name]}.", fix)
    elif name in variables.AWS_IDENTITY and path[0] == "head":
        message = "takes the place of the head's role, which it needs to report and to autoscale."
        yield warning(path, message, "Remove it, and grant access with iam.policy_arns.")


def _path_problems(variable: InstanceVariable) -> Iterator[Problem]:
    value = variable.value
    fix = _export_instead(variable, value if re.search(r"\$\{?PATH\b", value) else f"{value}:$PATH")
    if _hides_bash(variable):
        message = "becomes the whole PATH, unexpanded, so the node's setup does not find bash."
        yield error(variable.path, message, fix)
    elif not any(each.endswith("/.ray/venv/bin") and each[0] == "/" for each in _folders(value)):
        message = "becomes the whole PATH, so the Ray that is installed in ~/.ray/venv is lost."
        yield warning(variable.path, message, fix)


def _folders(search_path: str) -> set[str]:
    return set(map(normpath, search_path.split(":")))


def _hides_bash(variable: Variable) -> bool:
    is_search_path = variable.name == "PATH" and isinstance(variable, InstanceVariable)
    return is_search_path and not _folders(variable.value) & {"/bin", "/usr/bin"}


def _export_instead(variable: InstanceVariable, value: str) -> str:
    expanding = _TILDE.sub("$HOME", re.sub(r'["\\`]', r"\\\g<0>", value))
    line = shlex.quote(f'export {variable.name}="{expanding}"')
    return f"Remove it, and add this to setup_commands: echo {line} >> {variable.file}"
