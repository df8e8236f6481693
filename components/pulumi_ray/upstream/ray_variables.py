"""The values that Ray takes in the variables that it reads as it starts."""

import re
from typing import NamedTuple

from pulumi_ray.core.data import json_object

# Ray's core parses these strictly, and aborts on anything else.
WHOLE_NUMBERS = (
    *("RAY_health_check_period_ms", "RAY_health_check_timeout_ms"),
    *("RAY_health_check_initial_delay_ms", "RAY_health_check_failure_threshold"),
    *("RAY_gcs_rpc_server_reconnect_timeout_s", "RAY_gcs_rpc_server_connect_timeout_s"),
    *("RAY_gcs_server_request_timeout_seconds", "RAY_py_gcs_connect_timeout_s"),
    *("RAY_worker_register_timeout_seconds", "RAY_raylet_start_wait_time_s"),
    *("RAY_memory_monitor_refresh_ms", "RAY_min_memory_free_bytes", "RAY_task_oom_retries"),
    *("RAY_grpc_keepalive_time_ms", "RAY_grpc_keepalive_timeout_ms"),
    *("RAY_max_io_workers", "RAY_num_workers_soft_limit", "RAY_worker_niceness"),
    *("RAY_task_events_max_num_task_in_gcs", "RAY_max_lineage_bytes"),
    *("RAY_metrics_report_interval_ms", "RAY_idle_worker_killing_time_threshold_ms"),
)
FRACTIONS = (
    *("RAY_memory_usage_threshold", "RAY_object_spilling_threshold"),
    *("RAY_local_fs_capacity_threshold", "RAY_scheduler_spread_threshold"),
)
_UNITS = ("_ms", "_milliseconds", "_s", "_seconds", "_bytes")
_JSON_OBJECTS = ("RAY_object_spilling_config", "RAY_OVERRIDE_RESOURCES")
_NUMBER = r"\s*[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?"


class Expected(NamedTuple):
    in_words: str
    aborts: bool  # if not, Ray may start and not do what was meant


def expected_instead(name: str, value: str) -> Expected | None:
    """Returns what the variable takes, if that is known and the value is something else."""
    is_of_core = name.startswith("RAY_") and name[4:].islower()
    if name in WHOLE_NUMBERS or (is_of_core and name.endswith(_UNITS)):
        if not re.fullmatch(r"\s*[-+]?\d+", value, re.ASCII):
            return Expected("a whole number with no unit", name in WHOLE_NUMBERS)
    elif name in FRACTIONS or name == "RAY_DEFAULT_OBJECT_STORE_MEMORY_PROPORTION":
        is_number = re.fullmatch(_NUMBER, value, re.ASCII)
        if not (is_number and 0 <= float(value) <= 1):
            return Expected("a number from 0 to 1", name in FRACTIONS and not is_number)
    elif name in _JSON_OBJECTS and value and json_object(value) is None:
        return Expected("a JSON object", aborts=False)
    elif name == "RAY_REDIS_ADDRESS" and not redis_host(value):
        return Expected("HOST:PORT, or rediss://HOST:PORT for TLS", aborts=False)  # only on a head
    elif is_of_core and name.startswith("RAY_enable_") and value.lower() in ("yes", "on", "y"):
        return Expected("1 or true, since anything else counts as false", aborts=False)
    return None


def redis_host(address: str) -> str | None:
    """Returns the host of the first Redis in an address, or None if Ray would refuse it."""
    pattern = r"(?:rediss?://)?(\[[\w:.%]+\]|[\w.-]+):(\d{1,5})\s*"
    match = re.fullmatch(pattern, address.partition(",")[0], re.ASCII)
    return match[1].strip("[]") if match and 0 < int(match[2]) <= 65535 else None
