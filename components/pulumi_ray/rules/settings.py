"""Rules for settings that EC2, EKS and Kubernetes share: names, `env`, quotas and YAML's types."""

import json
import re
import shlex
from collections.abc import Iterator
from posixpath import normpath

from pulumi_ray.core import templates
from pulumi_ray.core.credentials import is_credential
from pulumi_ray.core.problems import KeyPath, Problem, closest_match, suggestion
from pulumi_ray.core.rules import error, rule, warning
from pulumi_ray.core.yaml_dialects import Date, Misread
from pulumi_ray.core.yaml_reader import as_written
from pulumi_ray.formats.cluster_context import QueueReference
from pulumi_ray.formats.stack import ConfigValue
from pulumi_ray.rules.shared import invalid_ray_variable, likely_credential
from pulumi_ray.upstream import env_vars
from pulumi_ray.upstream.aws import Usage
from pulumi_ray.upstream.env_vars import InstanceVariable, Variable
from pulumi_ray.upstream.names import Name
from pulumi_ray.upstream.volcano import DEFAULT_QUEUE, ROOT_QUEUE

WRITE_IN_FULL = "Write the value in full, or set it with ENV in your image."

_MAPPINGS_OF_TEXT = ("env", "env_vars", "tags", "labels", "annotations", "node_selector")
_OCTAL_ON_PURPOSE = ("mode", "defaultMode")
_NEVER_TEMPLATED = ("image", "ami", "instance_type", "namespace")
_TILDE = re.compile(r"(?<![^:])~(?![^/:])")
_EXPANSION = re.compile(rf"\$[{{(]?[A-Za-z_]|{_TILDE.pattern}")
_HARMFUL_VARIABLES = {
    "HOME": "moves ~/.ray, so the node's setup does not find its installer",
    "PYTHONHOME": "makes every Python on the node, the installer's too, load its library there",
    **dict.fromkeys(env_vars.BASH_READ_ONLY, "is read-only in bash, so it is never set"),
    **dict.fromkeys(env_vars.SET_BY_AUTOSCALER, "replaces what the autoscaler tells each node"),
}


@rule("name", Name)
def invalid_name(name: Name) -> Iterator[Problem]:
    """The name of a cluster, group or queue is safe in DNS names and shell commands, and is short
    enough: 53 characters for a RayCluster, and 47 for a job or a service."""
    if not re.fullmatch(name.pattern, name.text, re.ASCII):
        yield error(name.path, f"{name.text!r} cannot be the name of {name.of}.", name.advice)
    elif len(name.text) > name.longest:
        message = f"The name has {len(name.text)} characters, too many for {name.limited_by}."
        yield error(name.path, message, f"Shorten it to {name.longest} characters.")


@rule("aws-quota", Usage)
def aws_quota(usage: Usage) -> Iterator[Problem]:
    """Rules in a security group, security groups on a node and policies on a role stay within
    AWS's default quotas. Switch it off once your account's are higher."""
    name, default, maximum = usage.quota
    need = f'With these settings {usage.by} would take {usage.count} of the quota "{name}"'
    if maximum and usage.count > maximum:
        yield error(usage.path, f"{need}, which cannot be raised above {maximum}.", usage.advice)
    elif usage.count > default:
        fix = f"{usage.advice} Or have the quota raised, and add aws-quota to ignore_rules."
        yield warning(usage.path, f"{need}, which is {default} by default.", fix)


@rule("queue-unknown", QueueReference)
def unknown_queue(queue: QueueReference) -> Iterator[Problem]:
    """Volcano refuses an object that names a missing queue. A stack declares each queue that it
    uses. Manifests are checked only if there are queues among them."""
    name, declared = queue.name, queue.declared
    if name.text in ("", DEFAULT_QUEUE, ROOT_QUEUE, *declared):
        return
    if queue.is_complete:
        how = f"it under queues, as `{name.text}: {{existing: true}}` if someone else manages it."
        meant = closest_match(name.text, declared)
        yield error(
            name.path,
            f"The queue {name.text} is not declared, and Volcano refuses an object that names a "
            "missing queue.",
            f"Did you mean {meant}? Otherwise declare {how}" if meant else f"Declare {how}",
        )
    elif declared:
        yield warning(
            name.path,
            f"The queue {name.text} is not among these files' queues, and Volcano refuses a gang "
            "whose queue is missing.",
            suggestion(name.text, declared, "Add it, or make sure that the cluster has it."),
        )


@rule("value-unquoted", ConfigValue)
def value_changed_by_pulumi(environment: ConfigValue) -> Iterator[Problem]:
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
            if node.text[0] == "0" and not _expects_text(path):
                fix += " If it is a number, drop the leading zero."
            yield warning(path, f"Pulumi reads {node.text} as {_printed(value)}.", fix)


def _printed(value: object) -> str:
    if isinstance(value, Date):
        return "a date, and passes it on as other text"
    return value if isinstance(value, str) else json.dumps(value)


def _expects_text(path: KeyPath) -> bool:
    *_, parent, key = (None, *path)
    return parent in _MAPPINGS_OF_TEXT or str(key).lower().endswith("version")


def _is_changed(path: KeyPath, typed: str, value: object) -> bool:
    """Where a number may be meant, another spelling of the same number is not a change."""
    if value is None or _printed(value) == typed:
        return False
    if isinstance(value, str) or _expects_text(path):
        return True
    if re.fullmatch(r"[-+]?0[\d_]+", typed):
        return path[-1] not in _OCTAL_ON_PURPOSE
    return typed.isdecimal()  # too long to keep its digits


@rule("template-unfilled", ConfigValue)
def placeholder_in_stack(environment: ConfigValue) -> Iterator[Problem]:
    """Pulumi fills in no `$VAR` and no `{{ name }}`. Commands and variables may hold them."""
    for path, placeholder in templates.unfilled(environment.raw):
        report = error if path[-1] in _NEVER_TEMPLATED else warning
        fix = "Write the value itself: Pulumi hands a stack file's text over as it is."
        yield report(path, placeholder.message, fix)


@rule("env-credential", InstanceVariable)
def credential_on_instance(variable: InstanceVariable) -> Iterator[Problem]:
    """A value of `env` is in the instance's user data, so it is no place for a credential."""
    yield from likely_credential(
        variable.path,
        variable.name,
        variable.value,
        "the head's user data and the cluster's bucket",
        "Keep it in SSM or Secrets Manager, and name it in secret_env.",
    )


@rule("env-literal", Variable)
def unexpanded_variable(variable: Variable) -> Iterator[Problem]:
    """Nothing expands `$NAME`, `$(command)` or `~` in a value of `env`."""
    if not _EXPANSION.search(variable.value) or _hides_bash(variable):
        return
    fix = WRITE_IN_FULL
    if isinstance(variable, InstanceVariable):
        fix = _export_instead(variable, variable.value)
    message = f"{variable.name} is set as it is written: no shell expands its $ or ~."
    yield warning(variable.path, message, fix)


@rule("ray-variable", Variable)
def ray_variable(variable: Variable) -> Iterator[Problem]:
    """Ray's own variables have values that it can parse, such as a number with no unit."""
    return invalid_ray_variable(variable.path, variable.name, variable.value)


@rule("env-breaks-node", InstanceVariable)
def variable_breaks_node(variable: InstanceVariable) -> Iterator[Problem]:
    """`env` leaves alone what an EC2 node needs to set itself up and join: a `PATH` with bash and
    Ray on it, `HOME`, `PYTHONHOME`, the head's AWS identity and the autoscaler's own variables."""
    name, value, path = variable.name, variable.value, variable.path
    is_default_home = (name, normpath(value)) == ("HOME", f"/home/{variable.user}")
    if name == "PATH":
        yield from _search_path_problems(variable)
    elif name in _HARMFUL_VARIABLES and not is_default_home:
        fix = "Remove it. If a job needs it, set it in the env_vars of the job's runtime_env."
        yield warning(path, f"{name} {_HARMFUL_VARIABLES[name]}.", fix)
    elif name in env_vars.AWS_IDENTITY and path[0] == "head":
        yield warning(
            path,
            f"{name} replaces the head's role, which the head needs to report and to autoscale.",
            "Remove it, and grant access with iam.policy_arns.",
        )


def _search_path_problems(variable: InstanceVariable) -> Iterator[Problem]:
    value = variable.value
    fix = _export_instead(variable, value if re.search(r"\$\{?PATH\b", value) else f"{value}:$PATH")
    absolute = [folder for folder in _folders(value) if folder.startswith("/")]
    effect = "This value becomes the whole PATH"
    if _hides_bash(variable):
        message = f"{effect}, unexpanded, so the node's setup does not find bash."
        yield error(variable.path, message, fix)
    elif not any(folder.endswith("/.ray/venv/bin") for folder in absolute):
        message = f"{effect}, so the Ray that is installed in ~/.ray/venv is lost."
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
