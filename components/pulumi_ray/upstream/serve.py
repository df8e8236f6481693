"""What Ray Serve takes as its config.

A record stands for one of Ray's models, with what Serve checks later as it builds an application.
"""

import math
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace

from pulumi_ray.core.shapes import (
    ANYTHING,
    TEXT,
    Either,
    Leaf,
    ListOf,
    MapOf,
    Record,
    Shape,
    matching,
    one_of,
    or_null,
)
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
_LOG_ATTRIBUTES = (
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
    """Serve takes a number in quotes too."""
    try:
        return float(value) if isinstance(value, int | float | str) else None
    except (ValueError, OverflowError):
        return None


def is_on(value: object) -> bool:
    return str(value).lower() in _YES


def _number(limits: str = "", holds: Callable[[float], bool] = lambda _: True) -> Leaf:
    return Leaf(
        f"a number{limits}", lambda value: (read := as_number(value)) is not None and holds(read)
    )


def _whole(limits: str = "", holds: Callable[[float], bool] = lambda _: True) -> Leaf:
    whole = _number(holds=lambda read: read.is_integer() and holds(read))
    return replace(whole, in_words=f"a whole number{limits}")


def _unquoted(leaf: Leaf) -> Leaf:
    in_words = f"{leaf.in_words}, with no quotes"
    return Leaf(in_words, lambda value: not isinstance(value, str) and leaf.accepts(value))


def _model(
    fields: Mapping[str, Shape], required: Collection[str] = (), closed: bool = False
) -> Record:
    return Record(fields, required, null_is_absent=False, ignores_unknown=not closed)


_SWITCH = Leaf("true or false", lambda value: str(value).lower() in (*_YES, *_NO))
_MAPPING = MapOf(ANYTHING)
_POSITIVE = _number(" above 0", lambda read: read > 0)
_NOT_NEGATIVE = _number(" of 0 or more", lambda read: read >= 0)
_COUNT = _whole(" of 0 or more", lambda read: read >= 0)
_POSITIVE_COUNT = _whole(" above 0", lambda read: read > 0)
_AMOUNT = _number(
    f" that is 0, or {SMALLEST_SHARE} or more",
    lambda read: read == 0 or SMALLEST_SHARE <= read < math.inf,
)
_IMPORT_PATH = matching(r"[^:]+:[^:]+|[^:]+\.[^:.]+", "like module:name")
_QUEUE_LENGTH = _unquoted(_whole(" above 0 or -1", lambda read: read > 0 or read == -1))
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

LOGGING = _model(
    {
        "encoding": one_of("TEXT", "JSON"),
        "log_level": Leaf(
            "DEBUG, INFO, WARNING, ERROR or CRITICAL",
            lambda value: value in (*LOG_LEVELS, *range(0, 51, 10)),
            LOG_LEVELS,
        ),
        "logs_dir": or_null(TEXT),
        "enable_access_log": _SWITCH,
        "additional_log_standard_attrs": ListOf(one_of(*_LOG_ATTRIBUTES.split())),
    },
    closed=True,
)
POLICY = _model({"policy_function": _IMPORT_PATH, "policy_kwargs": _MAPPING})
AUTOSCALING = _model(
    {
        "min_replicas": _COUNT,
        "initial_replicas": or_null(_COUNT),
        "max_replicas": _POSITIVE_COUNT,
        "target_ongoing_requests": _POSITIVE,
        "metrics_interval_s": _POSITIVE,
        "look_back_period_s": _POSITIVE,
        "smoothing_factor": _POSITIVE,
        "upscale_smoothing_factor": or_null(_POSITIVE),
        "downscale_smoothing_factor": or_null(_POSITIVE),
        "upscaling_factor": or_null(_POSITIVE),
        "downscaling_factor": or_null(_POSITIVE),
        "upscale_delay_s": _NOT_NEGATIVE,
        "downscale_delay_s": _NOT_NEGATIVE,
        "downscale_to_zero_delay_s": or_null(_NOT_NEGATIVE),
        "aggregation_function": matching("(?i)mean|max|min", "mean, max or min"),
        "policy": POLICY,
    }
)
ACTOR_OPTIONS = _model(
    {
        "runtime_env": RUNTIME_ENV,
        "num_cpus": or_null(_AMOUNT),
        "num_gpus": or_null(_AMOUNT),
        "memory": or_null(_AMOUNT),
        "resources": MapOf(_unquoted(_AMOUNT)),
        "accelerator_type": or_null(TEXT),
        "label_selector": or_null(_SELECTOR),
        "fallback_strategy": or_null(ListOf(_FALLBACK)),
    }
)
ROUTER = _model(
    {
        "request_router_class": Either((matching("", ""), _IMPORT_PATH)),
        "request_router_kwargs": _MAPPING,
        "request_routing_stats_period_s": _POSITIVE,
        "request_routing_stats_timeout_s": _POSITIVE,
        "initial_backoff_s": _POSITIVE,
        "backoff_multiplier": _POSITIVE,
        "max_backoff_s": _POSITIVE,
    }
)
BACKPRESSURE = _model(
    {
        "status_code": Leaf("503 or 429", lambda value: value in (503, 429)),
        "retry_after_s": or_null(_NOT_NEGATIVE),
    },
    closed=True,
)
GANG = _model(
    {
        "gang_size": _POSITIVE_COUNT,
        "gang_placement_strategy": one_of("PACK", "SPREAD"),
        "runtime_failure_policy": one_of("RESTART_GANG"),
    },
    required=["gang_size"],
)
DEPLOYMENT_ACTOR = _model(
    {
        "name": TEXT,
        "actor_class": TEXT,
        "init_args": ListOf(ANYTHING),
        "init_kwargs": _MAPPING,
        "actor_options": _MAPPING,
    },
    required=["name", "actor_class"],
)
DEPLOYMENT = _model(
    {
        "name": TEXT,
        "num_replicas": Leaf(
            "a whole number above 0, with no quotes, or auto",
            lambda value: value in (None, "auto") or _unquoted(_POSITIVE_COUNT).accepts(value),
            ["auto"],
        ),
        "max_ongoing_requests": _POSITIVE_COUNT,
        "max_queued_requests": replace(
            _QUEUE_LENGTH, accepts=lambda value: value is not True and _QUEUE_LENGTH.accepts(value)
        ),
        "backpressure_config": BACKPRESSURE,
        "user_config": ANYTHING,
        "autoscaling_config": or_null(AUTOSCALING),
        "graceful_shutdown_wait_loop_s": _NOT_NEGATIVE,
        "graceful_shutdown_timeout_s": _NOT_NEGATIVE,
        "health_check_period_s": _POSITIVE,
        "health_check_timeout_s": _POSITIVE,
        "ray_actor_options": ACTOR_OPTIONS,
        "placement_group_bundles": ListOf(MapOf(_NOT_NEGATIVE)),
        "placement_group_strategy": one_of("PACK", "SPREAD", "STRICT_PACK", "STRICT_SPREAD", ""),
        "placement_group_bundle_label_selector": ListOf(_SELECTOR),
        "max_replicas_per_node": _whole(" from 1 to 100", lambda read: 1 <= read <= 100),
        "logging_config": LOGGING,
        "request_router_config": ROUTER,
        "gang_scheduling_config": or_null(GANG),
        "deployment_actors": or_null(ListOf(DEPLOYMENT_ACTOR)),
        "rolling_update_percentage": _number(" above 0, up to 1", lambda read: 0 < read <= 1),
        "max_surge_percent": _whole(" from 0 to 100", lambda read: 0 <= read <= 100),
    },
    required=["name"],
)
APPLICATION = _model(
    {
        "name": matching(".+", "text that is not empty"),
        "route_prefix": or_null(
            matching(r"/([^{}]*[^{}/])?", "a path like /a, with no braces and no / at its end")
        ),
        "import_path": _IMPORT_PATH,
        "runtime_env": RUNTIME_ENV,
        # Left from the config of a single application, and refused with any value.
        "host": ANYTHING,
        "port": ANYTHING,
        "deployments": ListOf(DEPLOYMENT),
        "autoscaling_policy": or_null(POLICY),
        "args": _MAPPING,
        "logging_config": or_null(LOGGING),
        "external_scaler_enabled": _SWITCH,
    },
    required=["import_path"],
)
HTTP = _model(
    {
        "host": TEXT,
        "port": _whole(),
        "root_path": TEXT,
        "request_timeout_s": or_null(_number()),
        "keep_alive_timeout_s": _whole(),
        "ssl_keyfile": or_null(TEXT),
        "ssl_certfile": or_null(TEXT),
        "ssl_keyfile_password": or_null(TEXT),
        "ssl_ca_certs": or_null(TEXT),
    }
)
GRPC = _model(
    {
        "port": _whole(),
        "grpc_servicer_functions": ListOf(TEXT),
        "request_timeout_s": or_null(_number()),
        "enable_reflection": _SWITCH,
    }
)
CONTROLLER = _model(
    {"runtime_env": or_null(_model({"env_vars": MapOf(TEXT)}, closed=True))}, closed=True
)
TRACING = _model(
    {
        "enabled": _SWITCH,
        "exporter_import_path": matching(".+", "text that is not empty"),
        "sampling_ratio": _number(" from 0 to 1", lambda read: 0 <= read <= 1),
    },
    closed=True,
)
SERVE_CONFIG = _model(
    {
        "applications": ListOf(APPLICATION),
        "proxy_location": one_of("EveryNode", "HeadOnly", "Disabled"),
        "http_options": HTTP,
        "grpc_options": GRPC,
        "controller_options": or_null(CONTROLLER),
        "logging_config": or_null(LOGGING),
        "tracing_config": or_null(TRACING),
        "target_capacity": or_null(_number(" from 0 to 100", lambda read: 0 <= read <= 100)),
        "config_id": or_null(TEXT),
    },
    required=["applications"],
)
# Fields of older examples, which no supported Ray has.
RENAMED = {
    "max_concurrent_queries": "max_ongoing_requests",
    "target_num_ongoing_requests_per_replica": "target_ongoing_requests",
}
