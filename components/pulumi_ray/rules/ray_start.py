"""Rules for `ray start`, on EC2 and on Kubernetes."""

import re
from collections.abc import Iterator

from pulumi_ray.core.data import json_object
from pulumi_ray.core.problems import Problem, suggestion
from pulumi_ray.core.rules import error, rule, warning
from pulumi_ray.formats.node_ports import NodePorts
from pulumi_ray.formats.ray_start import Flag, Start
from pulumi_ray.upstream import versions
from pulumi_ray.upstream.listeners import LISTENERS, collisions
from pulumi_ray.upstream.ray_start_flags import (
    FLAGS,
    PRIVATE_FLAGS,
    RESOURCE_FLAGS,
    RETIRED_FLAGS,
    SMALLEST_OBJECT_STORE,
)

_HEAD_ONLY = ("head", "port", "redis-shard-ports", "include-dashboard")
# A pattern for the value, its description, and the fix.
_FORMAT_BY_TYPE = {
    "integer": (r"[-+]?\d+(_\d+)*", "a whole number", "Write digits only; memory is in bytes."),
    "number": (r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?", "a number", "Write it like 1.5."),
    "boolean": ("true|false|t|f|yes|no|y|n|on|off|1|0", "true or false", "Write true or false."),
}
_FORMAT_BY_FLAG = {
    "worker-port-list": (r"\d+( *, *\d+)*", "a list of ports", "Write it like 20000,20001."),
    "log-style": ("auto|record|pretty", "a known style", "Use auto, record or pretty."),
    "log-color": ("auto|false|true", "a known choice", "Use auto, false or true."),
}
_LABELS = re.compile(r'"?([^=,]+=[^=,]*(,[^=,]+=[^=,]*)*)?"?')


@rule("start-flag-unknown", Start)
def unknown_flag(start: Start) -> Iterator[Problem]:
    """`ray start` aborts on a flag that it does not have, and on a head's flag on a worker."""
    for flag in start.flags:
        if flag.name in _HEAD_ONLY and not start.is_head:
            message = f"--{flag.name} is for the head alone, but it is set for {start.node_name}."
            yield error(flag.path, message, "Remove it. Workers find the head by --address.")
        elif flag.name == "system-config" and not start.is_head and json_object(flag.value):
            message = f"--system-config is for the head alone, but it is set for {start.node_name}."
            yield error(flag.path, message, "Set it only on the head, which passes it on.")
        elif flag.name and flag.name not in FLAGS:
            ray, is_retired = start.ray_version, flag.name in RETIRED_FLAGS
            may_be_older = is_retired and not (ray and ray in versions.RAY)
            report = warning if may_be_older or versions.is_newer_than_known(ray) else error
            yield report(
                flag.path,
                f"`ray start` has no flag --{flag.name} in Ray {versions.OLDEST_RAY} to "
                f"{versions.NEWEST_RAY}, and would abort.",
                "Remove it." if is_retired else suggestion(flag.name, FLAGS, "Remove it."),
            )


@rule("start-flag-repeated", Start)
def repeated_flag(start: Start) -> Iterator[Problem]:
    """Of a flag that is given twice, only the last value counts."""
    first: dict[str, Flag] = {}
    for flag in start.flags:
        if flag.name and (earlier := first.setdefault(flag.name, flag)).value != flag.value:
            last, lost = flag.value, earlier.value
            if flag.name in PRIVATE_FLAGS:
                last, lost = "the last", "the first"
            yield warning(
                flag.path,
                f"--{flag.name} is given twice, so {last} silently replaces {lost}.",
                "Keep one. The other may have been meant for another flag.",
            )


@rule("start-flag-value", Start)
def invalid_flag_value(start: Start) -> Iterator[Problem]:
    """Each flag's value has the right type once the shell has split it and removed its quotes."""
    for previous, flag in zip([None, *start.flags], start.flags, strict=False):
        if not flag.name:
            is_reported = previous and (not previous.name or _value_error(previous))
            if not is_reported:
                word = "a word" if previous and previous.name in PRIVATE_FLAGS else repr(flag.value)
                message = f"`ray start` would abort on {word}, which belongs to no flag."
                yield error(flag.path, message, "Quote a value that holds a space.")
        elif value_error := _value_error(flag):
            cause, fix = value_error
            if flag.name == "temp-dir" and flag.value and not start.is_head:
                message = f"--temp-dir {cause}. Ray aborts, or an older one ignores the flag."
                yield warning(flag.path, message, fix)
            else:
                yield error(flag.path, f"--{flag.name} {cause}, so `ray start` aborts.", fix)


def _value_error(flag: Flag) -> tuple[str, str] | None:
    """Returns what is wrong with the value, as words to follow the flag's name, and the fix."""
    kind, value = FLAGS.get(flag.name), flag.value
    if not kind or not flag.known:
        return None
    if kind == "switch":
        return None if value is None else ("takes no value", "Give the flag alone.")
    if value is None:
        return "has no value", "Give it one."
    if kind == "json":
        return _json_error(flag.name, value)
    if value_format := _FORMAT_BY_TYPE.get(kind) or _FORMAT_BY_FLAG.get(flag.name):
        pattern, description, fix = value_format
        if not re.fullmatch(pattern, value.strip().lower(), re.ASCII):
            return f"is {value!r}, which is not {description}", fix
    if flag.name.endswith("port") and not 0 <= (flag.integer or 0) <= 65535:
        return f"is {value}, which is not a port", "Choose one from 1024 to 65535."
    if flag.name in RESOURCE_FLAGS and (flag.integer or 0) < 0:
        return f"is {value}, which is below zero", "Write 0 or more."
    if flag.name == "object-store-memory" and 0 < (flag.integer or 0) < SMALLEST_OBJECT_STORE:
        return f"is {value} bytes, below Ray's minimum of 75 MiB", "Give the node more memory."
    # Whether a shell expands a ~ depends on how the command is written.
    if flag.name == "temp-dir" and not value.startswith(("/", "~", "$")):
        return f"is {value!r}, which is not an absolute path", "Write the whole path, from /."
    if flag.name == "labels" and not (_LABELS.fullmatch(value) or json_object(value) is not None):
        return f"is {value!r}, which is not a list of labels", "Write it like zone=a,spot=true."
    return None


def _json_error(name: str, text: str) -> tuple[str, str] | None:
    if (value := json_object(text)) is None:
        received = "" if name in PRIVATE_FLAGS else f"reaches Ray as {text!r}, which "
        return (
            f"{received}is not a JSON object once the shell has read it",
            """Wrap the JSON in single quotes that reach the shell: '{"name": 1}'.""",
        )
    if name != "resources":
        return None
    for flag, resource in RESOURCE_FLAGS.items():
        if resource in value:
            return f"holds {resource}, which is not a custom resource", f"Use --{flag}."
    for resource, amount in value.items():
        if not isinstance(amount, int | float) or amount < 0:
            return f"gives {resource} the amount {amount!r}", "Write a number, without quotes."
        if amount % 1:
            return f"gives {resource} the amount {amount!r}", "Write a whole number."
    return None


@rule("spill-directory", Start)
def spill_directory(start: Start) -> Iterator[Problem]:
    """`--object-spilling-directory` is a folder on the node, and not an address."""
    if (flag := start.flag("object-spilling-directory")) and "://" in (flag.value or ""):
        yield warning(
            flag.path,
            "--object-spilling-directory takes a local folder, so nothing reaches this address.",
            "Name a folder on a disk or a volume.",
        )


@rule("port-collision", NodePorts)
def port_collision(node: NodePorts) -> Iterator[Problem]:
    """No two of a node's ports are the same, and none lies among its worker ports. Defaults count,
    and on a worker so do 8265 and 10001."""
    claims, span = node.claims, node.worker_range
    if span and span.first and not 1024 <= span.first < span.last:
        message = f"{span} is not a valid range of worker ports, so `ray start` would abort."
        yield error(node.range_path, message, "Use ports from 1024 up, with the max above the min.")
    numbers = {name: claim.number for name, claim in claims.items()}
    pairs = list(collisions(numbers, span or ()))
    pairs += [(name, "worker_range") for name in claims if numbers[name] in node.listed]
    of_node = node.node_name and f" of {node.node_name}"
    on_node = node.node_name and f" on {node.node_name}"
    for name, other in pairs:
        checked_by_ray = LISTENERS[name].flag and (other == "worker_range" or LISTENERS[other].flag)
        outcome = "`ray start` would abort" if checked_by_ray else "one of them cannot listen"
        if other == "worker_range":
            yield (error if checked_by_ray else warning)(
                claims[name].path or node.range_path,
                f"{claims[name].short_label or claims[name].label} lies inside the worker port "
                f"range {span or 'list'}{of_node}, so {outcome}.",
                f"Choose a port outside that range, or move the range with {node.range_setting}.",
            )
        else:
            yield error(
                claims[name].path or claims[other].path or node.range_path,
                f"{claims[name].label} and {claims[other].label} are one port{on_node}, "
                f"so {outcome}.",
                "Give each port a number of its own.",
            )
