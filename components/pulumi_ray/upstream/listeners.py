"""Every port that a Ray node listens on, and how it is wired.

The setting, the flag, the firewall rules, the container port and the checks all follow from a row.
"""

import itertools
from collections.abc import Collection, Container, Iterator, Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple

Role = Literal["head", "workers"]
ROLES: tuple[Role, ...] = ("head", "workers")
_HEAD, _WORKERS = ROLES[:1], ROLES[1:]


class Listener(NamedTuple):
    """One port, or range of ports, of a Ray node."""

    about: str  # for the manual
    default: int | None = None  # without one, nothing mentions the port until a user sets it
    container_port: str | None = None  # its name in a pod; KubeRay looks some of them up
    flag: str | None = None  # the `ray start` flag that sets it,
    variable: str | None = None  # or the environment variable
    head_only: bool = False
    callers: tuple[Role, ...] = ()  # the cluster's own nodes that connect to it
    random: bool = False  # left to itself, Ray picks a port at random and not the default


@dataclass(frozen=True)
class Span:
    """A range of ports, both ends included. By default, that of Ray's worker processes."""

    first: int = 10002
    last: int = 19999

    def __str__(self) -> str:
        return f"{self.first}-{self.last}"

    def __contains__(self, port: object) -> bool:
        return port in range(self.first, self.last + 1)


LISTENERS = {
    "gcs": Listener(
        "The Global Control Service, which workers join.",
        6379,
        "gcs-server",
        "port",
        head_only=True,
        callers=_WORKERS,
    ),
    "dashboard": Listener(
        "The dashboard, and the Jobs and state APIs.",
        8265,
        "dashboard",
        "dashboard-port",
        head_only=True,
        callers=_WORKERS,
    ),
    "client": Listener(
        "Ray Client, for `ray://` addresses.",
        10001,
        "client",
        "ray-client-server-port",
        head_only=True,
    ),
    "metrics": Listener(
        "A node's Prometheus metrics.",
        8080,
        "metrics",
        "metrics-export-port",
        callers=_HEAD,
        random=True,
    ),
    "agent": Listener(
        "The node agent's HTTP server: health checks and jobs.",
        52365,
        "agent",
        "dashboard-agent-listen-port",
        callers=_HEAD,
    ),
    "agent_grpc": Listener(
        "The node agent's gRPC server: logs and profiling.",
        8078,
        "agent-grpc",
        "dashboard-agent-grpc-port",
        callers=_HEAD,
        random=True,
    ),
    "runtime_env_agent": Listener(
        "The agent that builds runtime environments for its own node.",
        8079,
        "runtime-env",
        "runtime-env-agent-port",
        random=True,
    ),
    "node_manager": Listener(
        "The raylet's scheduler.",
        8077,
        "node-manager",
        "node-manager-port",
        callers=ROLES,
        random=True,
    ),
    "object_manager": Listener(
        "The raylet's object transfers.",
        8076,
        "object-manager",
        "object-manager-port",
        callers=ROLES,
        random=True,
    ),
    "autoscaler_metrics": Listener(
        "The autoscaler's Prometheus metrics.",
        44217,
        "as-metrics",
        variable="AUTOSCALER_METRIC_PORT",
        head_only=True,
    ),
    "dashboard_metrics": Listener(
        "The dashboard's Prometheus metrics.",
        44227,
        "dash-metrics",
        variable="DASHBOARD_METRIC_PORT",
        head_only=True,
    ),
    "serve": Listener("Ray Serve's HTTP proxy.", 8000, "serve"),
    "serve_grpc": Listener(
        "Ray Serve's gRPC proxy. A service with `grpc_options` has it on 9000 by default.",
        container_port="serve-grpc",
    ),
    "worker_range": Listener("Worker processes and drivers, one port listener.", callers=ROLES),
}
# Serve's proxies. Its own config sets them, and not `ray start`.
SERVE_PORTS = ("serve", "serve_grpc")
SERVE_GRPC_DEFAULT = 9000
SINGLE_PORTS = [name for name in LISTENERS if name != "worker_range"]
DEFAULT_PORTS = {name: listener.default for name, listener in LISTENERS.items() if listener.default}
# The same on every node of a cluster: the head's own ports, and Serve's, which it sets only once.
CLUSTER_WIDE = (*(name for name, listener in LISTENERS.items() if listener.head_only), *SERVE_PORTS)
# `ray start` on a worker reserves these, whatever the head uses.
RESERVED_ON_WORKERS = {name: DEFAULT_PORTS[name] for name in ("dashboard", "client")}
WORKER_RANGE_FLAGS = ("min-worker-port", "max-worker-port")
PORT_FLAGS = (
    *(listener.flag for listener in LISTENERS.values() if listener.flag),
    *WORKER_RANGE_FLAGS,
    "worker-port-list",
)


def collisions(ports: Mapping[str, int], worker_range: Container[int]) -> Iterator[tuple[str, str]]:
    """Pairs of names that claim the same port. The second may be `worker_range`."""
    for earlier, later in itertools.combinations(ports, 2):
        if ports[earlier] == ports[later]:
            yield later, earlier
    yield from ((name, "worker_range") for name, port in ports.items() if port in worker_range)


def free_port(wanted: int, taken: Collection[int], ranges: Collection[Container[int]]) -> int:
    """Returns the first free port from `wanted` on, or `wanted` if no port is free."""
    nearby = itertools.chain(range(wanted, 65536), range(wanted, 1023, -1))
    free = (port for port in nearby if port not in taken and not any(port in r for r in ranges))
    return next(free, wanted)
