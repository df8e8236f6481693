"""What `ray start` is told: its flags and its environment."""

import shlex
from collections.abc import Mapping

from pulumi_ray.settings.ports import Ports
from pulumi_ray.upstream.listeners import LISTENERS, WORKER_RANGE_FLAGS, Role
from pulumi_ray.upstream.ray_start_flags import VALUED_BOOLEANS


def flags(ports: Ports, role: Role) -> dict[str, str]:
    """Returns the flags that pin every port of a node."""
    pinned = {LISTENERS[name].flag: port for name, port in ports.numbers(role).items()}
    pinned |= zip(WORKER_RANGE_FLAGS, ports.spans()["worker_range"], strict=True)
    # The dashboard's default is loopback, which would make `allow` and probes fail silently.
    host = {"dashboard-host": "0.0.0.0"} if role == "head" else {}
    return {flag: str(port) for flag, port in pinned.items() if flag} | host


def variables(ports: Ports, role: Role, token: bool) -> dict[str, str]:
    pinned = {LISTENERS[name].variable: port for name, port in ports.numbers(role).items()}
    return auth_variables(token) | {name: str(port) for name, port in pinned.items() if name}


def auth_variables(token: bool) -> dict[str, str]:
    # Always set, because Ray's default changed in 2.61.
    return {"RAY_AUTH_MODE": "token" if token else "disabled"}


def shell_flags(params: Mapping[str, str]) -> list[str]:
    """Returns flags as quoted shell words."""
    words = []
    for flag, value in params.items():
        if value not in ("true", "false") or flag in VALUED_BOOLEANS:
            words.append(shlex.quote(f"--{flag}={value}"))
        elif value == "true":
            words.append(f"--{flag}")
    return words
