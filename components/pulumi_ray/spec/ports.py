"""Every port that a Ray node listens on: one name, one default and one place to change it."""

import itertools
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import AfterValidator

from pulumi_ray.problems import Problem
from pulumi_ray.spec.base import Invalid, Spec
from pulumi_ray.spec.types import Whole

Role = Literal["head", "workers"]
ROLES: tuple[Role, ...] = ("head", "workers")
WORKER_RANGE_FLAGS = ("min-worker-port", "max-worker-port")


@dataclass(frozen=True)
class Listener:
    """How one port is wired. Everything that mentions a port is derived from this."""

    container_port: str | None = None  # its name in a pod; KubeRay looks some of them up
    flag: str | None = None  # the `ray start` flag that sets it,
    variable: str | None = None  # or the environment variable
    head_only: bool = False
    callers: tuple[Role, ...] = ()  # the cluster's own nodes that connect to it


def _unprivileged(port: int) -> int:
    if not 1024 <= port <= 65535:
        raise Invalid(
            f"{port} is not a port that Ray can listen on.", "Choose one from 1024 to 65535."
        )
    return port


Port = Annotated[Whole, AfterValidator(_unprivileged)]


class PortRange(Spec):
    """A range of ports, both ends included."""

    first: Port = 10002
    """The lowest port."""
    last: Port = 19999
    """The highest port."""

    def __str__(self) -> str:
        return f"{self.first}-{self.last}"

    def __contains__(self, port: int) -> bool:
        return self.first <= port <= self.last

    def problems(self) -> Iterator[Problem]:
        if self.first >= self.last:
            yield Problem(
                (),
                f"{self} is no range, so `ray start` would abort.",
                "Make last higher than first. Each worker process and driver takes one port.",
                rule="port-collision",
            )


class Ports(Spec):
    """The ports of a Ray node."""

    gcs: Annotated[Port, Listener("gcs-server", "port", head_only=True, callers=("workers",))] = (
        6379
    )
    """The Global Control Service, which workers join."""
    dashboard: Annotated[
        Port, Listener("dashboard", "dashboard-port", head_only=True, callers=("workers",))
    ] = 8265
    """The dashboard, and the Jobs and state APIs."""
    client: Annotated[Port, Listener("client", "ray-client-server-port", head_only=True)] = 10001
    """Ray Client, for `ray://` addresses."""
    metrics: Annotated[Port, Listener("metrics", "metrics-export-port", callers=("head",))] = 8080
    """A node's Prometheus metrics."""
    agent: Annotated[Port, Listener("agent", "dashboard-agent-listen-port", callers=("head",))] = (
        52365
    )
    """The node agent's HTTP server: health checks and jobs."""
    agent_grpc: Annotated[
        Port, Listener("agent-grpc", "dashboard-agent-grpc-port", callers=("head",))
    ] = 8078
    """The node agent's gRPC server: logs and profiling."""
    runtime_env_agent: Annotated[Port, Listener("runtime-env", "runtime-env-agent-port")] = 8079
    """The agent that builds runtime environments for its own node."""
    node_manager: Annotated[Port, Listener("node-manager", "node-manager-port", callers=ROLES)] = (
        8077
    )
    """The raylet's scheduler."""
    object_manager: Annotated[
        Port, Listener("object-manager", "object-manager-port", callers=ROLES)
    ] = 8076
    """The raylet's object transfers."""
    autoscaler_metrics: Annotated[
        Port, Listener("as-metrics", variable="AUTOSCALER_METRIC_PORT", head_only=True)
    ] = 44217
    """The autoscaler's Prometheus metrics."""
    dashboard_metrics: Annotated[
        Port, Listener("dash-metrics", variable="DASHBOARD_METRIC_PORT", head_only=True)
    ] = 44227
    """The dashboard's Prometheus metrics."""
    serve: Annotated[Port, Listener("serve")] = 8000
    """Ray Serve's HTTP proxy."""
    worker_range: Annotated[PortRange, Listener(callers=ROLES)] = PortRange()
    """Worker processes and drivers, one port each."""

    def numbers(self, role: Role = "head") -> dict[str, int]:
        """The single ports that a node listens on, by name."""
        return {
            name: getattr(self, name)
            for name, listener in LISTENERS.items()
            if name != "worker_range" and (role == "head" or not listener.head_only)
        }

    def span(self, name: str) -> tuple[int, int]:
        port = getattr(self, name)
        return (port.first, port.last) if isinstance(port, PortRange) else (port, port)

    def problems(self) -> Iterator[Problem]:
        for name, other in collisions(self.numbers(), self.worker_range):
            port = getattr(self, name)
            blamed = name if name in self.model_fields_set else other
            if other == "worker_range":
                message = f"{port} lies inside the worker port range {self.worker_range}"
                message = message if blamed == name else f"the {name} port {message}"
                fix = "Choose a port outside that range, or move ports.worker_range."
            else:
                message = f"{port} is also the {other if blamed == name else name} port"
                fix = "Give each port a number of its own."
            aborts = LISTENERS[name].flag and (other == "worker_range" or LISTENERS[other].flag)
            outcome = "`ray start` would abort" if aborts else "one of the two could not listen"
            yield Problem((blamed,), f"{message}, so {outcome}.", fix, rule="port-collision")

    def worker_problems(self) -> Iterator[Problem]:
        """`ray start` on a worker reserves the head's default ports, whatever the head uses."""
        for port in RESERVED_ON_WORKERS:
            names = [name for name, used in self.numbers("workers").items() if used == port]
            for name in names + ["worker_range"] * (port in self.worker_range):
                if port not in (self.dashboard, self.client) and name != "serve":
                    yield Problem(
                        (name,),
                        f"takes {port}, which `ray start` reserves on every worker even when the "
                        "head uses another port, so it would abort.",
                        f"Keep {port} free.",
                        rule="port-collision",
                    )


LISTENERS = {
    name: next(item for item in field.metadata if isinstance(item, Listener))
    for name, field in Ports.model_fields.items()
}
# The same on every node of a cluster: the head's own ports, and Serve's, which it sets only once.
CLUSTER_WIDE = (*(name for name, listener in LISTENERS.items() if listener.head_only), "serve")
PORT_FLAGS = (
    *(listener.flag for listener in LISTENERS.values() if listener.flag),
    *WORKER_RANGE_FLAGS,
    "worker-port-list",
)
RESERVED_ON_WORKERS = tuple(Ports.model_fields[name].default for name in ("dashboard", "client"))


def collisions(ports: Mapping[str, int], worker_range: PortRange) -> Iterator[tuple[str, str]]:
    """Pairs of names that claim the same port. The second may be `worker_range`."""
    for earlier, later in itertools.combinations(ports, 2):
        if ports[earlier] == ports[later]:
            yield later, earlier
    yield from ((name, "worker_range") for name, port in ports.items() if port in worker_range)


def free_port(wanted: int, taken: Collection[int], ranges: Collection[PortRange]) -> int:
    """The wanted port or the next one that is free; where none is, the wanted one."""
    nearby = itertools.chain(range(wanted, 65536), range(wanted, 1023, -1))
    free = (port for port in nearby if port not in taken and not any(port in r for r in ranges))
    return next(free, wanted)
