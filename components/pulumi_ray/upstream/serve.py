"""What Ray Serve takes as its config.

The fields and their types are generated from Ray's models. This module adds what their validators
check, and what Serve checks later as it builds an application.
"""

import functools
import math
from collections.abc import Callable

from pulumi_ray.core.data import Json
from pulumi_ray.core.shapes import (
    ANYTHING,
    TEXT,
    Either,
    Leaf,
    ListOf,
    Loaded,
    MapOf,
    Record,
    Shape,
    matching,
    one_of,
    or_null,
)
from pulumi_ray.upstream.ray_schema import RAY_SCHEMA, to_record
from pulumi_ray.upstream.runtime_env import RUNTIME_ENV

# The max_replicas of `num_replicas: auto`. Otherwise both limits are 1 by default.
AUTO_MAX_REPLICAS = 100
# The counts in which an actor can ask for an accelerator that cannot be shared. Empty is any.
WHOLE_ACCELERATORS: dict[str, tuple[int, ...]] = {
    "TPU": (1, 2, 4, 8),
    **dict.fromkeys(("neuron_cores", "HPU", "RBLN", "FURIOSA", "MBLT", "TTNPU"), ()),
}
SMALLEST_SHARE = 0.0001
LOG_LEVELS = ("DEBUG", "INFO", "WARNING", "ERROR", "CRITICAL", "WARN", "FATAL", "NOTSET")
LOG_ATTRIBUTES = (
    "args asctime created exc_info exc_text filename funcName levelname levelno lineno message "
    "module msecs msg name pathname process processName relativeCreated stack_info taskName "
    "thread threadName"
)
_YES, _NO = (
    ("true", "1", "1.0", "yes", "y", "on", "t"),
    ("false", "0", "0.0", "no", "n", "off", "f"),
)
_LABEL = r"[a-zA-Z0-9]([\w.-]{0,61}[a-zA-Z0-9])?"


def as_number(value: object) -> float | None:
    """Returns the value as Serve reads a number, which may be in quotes, or None."""
    try:
        return float(value) if isinstance(value, int | float | str) else None
    except (ValueError, OverflowError):
        return None


def is_on(value: object) -> bool:
    return str(value).lower() in _YES


def _number(schema: Json) -> Leaf:
    is_whole, low, high = schema["type"] == "integer", schema.get("minimum"), schema.get("maximum")
    above = schema.get("exclusiveMinimum")
    bounds = ""
    if above is not None:
        bounds = f" above {above:g}" if high is None else f" above {above:g}, up to {high:g}"
    elif low is not None:
        bounds = f" of {low:g} or more" if high is None else f" from {low:g} to {high:g}"
    return _number_where(
        f"a whole number{bounds}" if is_whole else f"a number{bounds}",
        lambda number: (
            (number.is_integer() or not is_whole)
            and (above is None or number > above)
            and (low is None or number >= low)
            and (high is None or number <= high)
        ),
    )


def _number_where(in_words: str, holds: Callable[[float], bool]) -> Leaf:
    return Leaf(in_words, lambda value: (number := as_number(value)) is not None and holds(number))


def _unquoted(leaf: Leaf) -> Leaf:
    in_words = f"{leaf.in_words}, with no quotes"
    return Leaf(in_words, lambda value: not isinstance(value, str) and leaf.accepts(value))


_SWITCH = Leaf("true or false", lambda value: str(value).lower() in (*_YES, *_NO))
_NOT_EMPTY = matching(".+", "text that is not empty")
_REPLICAS = _unquoted(_number({"type": "integer", "minimum": 1}))
_AMOUNT = _number_where(
    f"a number that is 0, or {SMALLEST_SHARE} or more",
    lambda number: number == 0 or SMALLEST_SHARE <= number < math.inf,
)
_IMPORT_PATH = matching(r"[^:]+:[^:]+|[^:]+\.[^:.]+", "like module:name")
_QUEUE_LENGTH = _unquoted(
    _number_where("a whole number above 0 or -1", lambda n: n.is_integer() and (n > 0 or n == -1))
)
_LABEL_TEST = matching(
    rf"|!?({_LABEL}|(in)?\({_LABEL}(, ?{_LABEL})*\))", "a label's value, such as a, !a or in(a,b)"
)
_LABEL_KEY = matching(
    rf"([\w.-]*/)?{_LABEL}", "a label's key, which starts and ends with a letter or a digit"
)
_SELECTOR = MapOf(_LABEL_TEST, _LABEL_KEY)
_LOOSE_SELECTOR = MapOf(or_null(_LABEL_TEST), _LABEL_KEY)
_FALLBACK = Record(
    {"label_selector": Either((Leaf("", lambda value: not value), _LOOSE_SELECTOR))},
    required=["label_selector"],
    null_is_absent=False,
)


def _optional_policy() -> Loaded:
    return or_null(_model("AutoscalingPolicy"))


# By model and field, where Ray's code asks for more than the field's type.
VALIDATED: dict[str, dict[str, Shape]] = {
    "AutoscalingConfig": {"aggregation_function": matching("(?i)mean|max|min", "mean, max or min")},
    "AutoscalingPolicy": {"policy_function": _IMPORT_PATH},
    "BackpressureConfig": {"status_code": Leaf("503 or 429", lambda value: value in (503, 429))},
    "ControllerOptions": {
        "runtime_env": or_null(Record({"env_vars": MapOf(TEXT)}, null_is_absent=False))
    },
    "DeploymentSchema": {
        "num_replicas": Leaf(
            "a whole number above 0, with no quotes, or auto",
            lambda value: value in (None, "auto") or _REPLICAS.accepts(value),
            ["auto"],
        ),
        "max_queued_requests": _QUEUE_LENGTH._replace(
            accepts=lambda value: value is not True and _QUEUE_LENGTH.accepts(value)
        ),
        "placement_group_bundles": ListOf(MapOf(_number({"type": "number", "minimum": 0}))),
        "placement_group_strategy": one_of("PACK", "SPREAD", "STRICT_PACK", "STRICT_SPREAD", ""),
        "placement_group_bundle_label_selector": ListOf(_SELECTOR),
        "max_replicas_per_node": _number({"type": "integer", "minimum": 1, "maximum": 100}),
    },
    "GangSchedulingConfig": {"runtime_failure_policy": one_of("RESTART_GANG")},
    "LoggingConfig": {
        "log_level": Leaf(
            "DEBUG, INFO, WARNING, ERROR or CRITICAL",
            lambda value: value in (*LOG_LEVELS, *range(0, 51, 10)),
            LOG_LEVELS,
        ),
        "additional_log_standard_attrs": ListOf(one_of(*LOG_ATTRIBUTES.split())),
    },
    "RayActorOptionsSchema": {
        "runtime_env": RUNTIME_ENV,
        **dict.fromkeys(("num_cpus", "num_gpus", "memory"), or_null(_AMOUNT)),
        "resources": MapOf(_unquoted(_AMOUNT)),
        "label_selector": or_null(_SELECTOR),
        "fallback_strategy": or_null(ListOf(_FALLBACK)),
    },
    "RequestRouterConfig": {"request_router_class": Either((matching("", ""), _IMPORT_PATH))},
    "ServeApplicationSchema": {
        "name": _NOT_EMPTY,
        "route_prefix": or_null(
            matching(r"/([^{}]*[^{}/])?", "a path like /a, with no braces and no / at its end")
        ),
        "import_path": _IMPORT_PATH,
        "runtime_env": RUNTIME_ENV,
        # Left from the config of a single application, and refused with any value.
        **dict.fromkeys(("host", "port"), ANYTHING),
        "autoscaling_policy": _optional_policy,
    },
    "TracingConfig": {
        "exporter_import_path": _NOT_EMPTY,
        "sampling_ratio": _number({"type": "number", "minimum": 0, "maximum": 1}),
    },
}


@functools.cache
def _model(name: str) -> Record:
    return to_record(RAY_SCHEMA["serve"][name], _convert, **VALIDATED.get(name, {}))


def _convert(schema: Json) -> Loaded:
    if "model" in schema:
        return _model(schema["model"])
    return _SWITCH if schema["type"] == "boolean" else _number(schema)


SERVE_CONFIG = _model("ServeDeploySchema")
# Fields of older examples, which no supported Ray has.
RENAMED = {
    "max_concurrent_queries": "max_ongoing_requests",
    "target_num_ongoing_requests_per_replica": "target_ongoing_requests",
}
