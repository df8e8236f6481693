"""Rules for `ray start`, on EC2 and on Kubernetes."""

import re
from collections.abc import Iterator

from packaging.version import Version

from pulumi_ray.check.registry import error, rule, warning
from pulumi_ray.core.data import json_object
from pulumi_ray.core.problems import Problem, suggestion
from pulumi_ray.documents.ray_start import Flag, PortInUse, Start
from pulumi_ray.upstream import versions
from pulumi_ray.upstream.flags import FLAGS, RESOURCE_FLAGS, RETIRED_FLAGS
from pulumi_ray.upstream.listeners import (
    LISTENERS,
    RESERVED_ON_WORKERS,
    WORKER_RANGE_FLAGS,
    Span,
    collisions,
)

_HEAD_ONLY = ("head", "port", "redis-shard-ports", "include-dashboard")
# Findings end up in CI logs, so these values are never quoted.
_PRIVATE = ("redis-password", "system-config")
_SHAPES = {
    "integer": (r"[-+]?\d+(_\d+)*", "a whole number", "Write digits only; memory is in bytes."),
    "number": (r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?", "a number", "Write it like 1.5."),
    "boolean": ("true|false|t|f|yes|no|y|n|on|off|1|0", "true or false", "Write true or false."),
}
_TEXT_SHAPES = {
    "worker-port-list": (r"\d+( *, *\d+)*", "a list of ports", "Write it like 20000,20001."),
    "log-style": ("auto|record|pretty", "a style", "Use auto, record or pretty."),
    "log-color": ("auto|false|true", "a choice", "Use auto, false or true."),
}
_SMALLEST_OBJECT_STORE = 75 * 2**20
_NO_RANGE = Span(first=0, last=0)


@rule("start-flag-unknown", Start)
def start_flag_unknown(start: Start) -> Iterator[Problem]:
    """`ray start` aborts on a flag that it does not have, and on a head's flag on a worker."""
    for flag in start.flags:
        if flag.name in _HEAD_ONLY and not start.is_head:
            message = f"--{flag.name} is for the head alone, and {start.who} is given it."
            yield error(flag.path, message, "Remove it. Workers find the head by --address.")
        elif flag.name and flag.name not in FLAGS:
            ray = start.ray_version
            older = flag.name in RETIRED_FLAGS and not (ray and ray in versions.RAY)
            newer = ray and Version(ray).release[:2] > Version(versions.NEWEST_RAY).release[:2]
            yield (warning if older or newer else error)(
                flag.path,
                f"`ray start` has no flag --{flag.name} in Ray {versions.OLDEST_RAY} to "
                f"{versions.NEWEST_RAY}, and would abort.",
                suggestion(
                    flag.name, FLAGS if flag.name not in RETIRED_FLAGS else (), "Remove it."
                ),
            )


@rule("start-flag-repeated", Start)
def start_flag_repeated(start: Start) -> Iterator[Problem]:
    """Of a flag that is given twice, only the last value counts."""
    first: dict[str, Flag] = {}
    for flag in start.flags:
        if flag.name and (earlier := first.setdefault(flag.name, flag)).value != flag.value:
            last, lost = (
                ("the last", "the first") if flag.name in _PRIVATE else (flag.value, earlier.value)
            )
            yield warning(
                flag.path,
                f"--{flag.name} is given twice, so {last} silently replaces {lost}.",
                "Keep one. The other may have been meant for another flag.",
            )


@rule("start-flag-value", Start)
def start_flag_value(start: Start) -> Iterator[Problem]:
    """Each flag's value has the right type once the shell has split it and removed its quotes."""
    for before, flag in zip([None, *start.flags], start.flags, strict=False):
        if not flag.name:
            if not (before and (not before.name or _bad_value(before))):  # said already
                word = "a word" if before and before.name in _PRIVATE else repr(flag.value)
                message = f"`ray start` would abort on {word}, which belongs to no flag."
                yield error(flag.path, message, "Quote a value that holds a space.")
        elif found := _bad_value(flag):
            yield error(flag.path, f"--{flag.name} {found[0]}, so `ray start` aborts.", found[1])


def _bad_value(flag: Flag) -> tuple[str, str] | None:
    kind, value = FLAGS.get(flag.name), flag.value
    if not kind or not flag.known:
        return None
    if kind == "switch":
        return None if value is None else ("takes no value", "Give the flag alone.")
    if value is None:
        return "has no value", "Give it one."
    if kind == "json":
        return _bad_json(flag.name, value)
    pattern, what, fix = _SHAPES.get(kind) or _TEXT_SHAPES.get(flag.name, (".*", "", ""))
    if not re.fullmatch(pattern, value.strip().lower(), re.ASCII | re.DOTALL):
        return f"is {value!r}, which is not {what}", fix
    if flag.name.endswith("port") and not 0 <= (flag.whole or 0) <= 65535:
        return f"is {value}, which is no port", "Choose one from 1024 to 65535."
    if flag.name == "object-store-memory" and 0 < (flag.whole or 0) < _SMALLEST_OBJECT_STORE:
        return f"is {value} bytes, below Ray's least of 75 MiB", "Give the node more memory."
    return None


def _bad_json(name: str, text: str) -> tuple[str, str] | None:
    if (value := json_object(text)) is None:
        seen = "" if name in _PRIVATE else f"reaches Ray as {text!r}, which "
        return (
            f"{seen}is no JSON object once the shell has read it",
            """Wrap the JSON in single quotes that reach the shell: '{"name": 1}'.""",
        )
    for flag, resource in RESOURCE_FLAGS.items():
        if name == "resources" and resource in value:
            return f"holds {resource}, which is no custom resource", f"Use --{flag}."
    return None


def _reserved_range(start: Start) -> Span | None:
    """What `ray start` keeps for workers. It counts from a min of 0, but not to a max of 0."""
    first, last = (flag.whole if (flag := start.flag(n)) else None for n in WORKER_RANGE_FLAGS)
    if last == 0:
        return None
    if first == 0 and start.complete and not start.flag("worker-port-list"):
        return Span(first=0, last=last or Span().last)
    return start.worker_range


@rule("port-collision", Start)
def port_collision(start: Start) -> Iterator[Problem]:
    """No two of a node's ports are the same, and none lies among its worker ports. Defaults count,
    and on a worker so do 8265 and 10001."""
    ports, span = dict(start.ports), _reserved_range(start)
    flags = (start.flag(name) for name in (*WORKER_RANGE_FLAGS, "worker-port-list"))
    range_path = next((flag.path for flag in flags if flag), start.path)
    if span and span.first and not 1024 <= span.first < span.last:
        message = f"{span} is no range of worker ports, so `ray start` would abort."
        yield error(range_path, message, "Use ports from 1024 up, with the max above the min.")
    for name, default in zip(("dashboard", "client"), RESERVED_ON_WORKERS, strict=True):
        flag = start.flag(str(LISTENERS[name].flag))
        if not start.is_head and (number := flag.whole if flag else default):
            ports[name] = PortInUse(number, flag.path if flag else None)

    def spell(name: str) -> str:
        number, path = ports[name]
        setting = LISTENERS[name].variable or f"--{LISTENERS[name].flag}"
        return f"{number} ({setting if path else f'the default of {setting}'})"

    numbers = {name: port.number for name, port in ports.items()}
    found = list(collisions(numbers, span or _NO_RANGE))
    if listed := start.flag("worker-port-list"):
        taken = re.findall(r"\d+", listed.value or "")
        found += [(name, "worker_range") for name in ports if str(numbers[name]) in taken]
    for name, other in found:
        checked_by_ray = LISTENERS[name].flag and not LISTENERS[other].variable
        outcome = "`ray start` would abort" if checked_by_ray else "one of them cannot listen"
        if other == "worker_range":
            yield (error if checked_by_ray else warning)(
                ports[name].path or range_path,
                f"{spell(name)} lies inside the worker port range {span or 'list'} of {start.who}, "
                f"so {outcome}.",
                "Choose a port outside that range, or move the range with --min-worker-port.",
            )
        else:
            yield error(
                ports[name].path or ports[other].path or start.path,
                f"{spell(name)} and {spell(other)} are one port on {start.who}, so {outcome}.",
                "Give each port a number of its own.",
            )
