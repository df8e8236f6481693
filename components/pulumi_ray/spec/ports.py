"""The settings for ports: each has one name and one place to change it."""

from collections.abc import Iterator
from typing import Annotated

from pydantic import AfterValidator

from pulumi_ray.core.problems import Problem
from pulumi_ray.spec.base import Invalid, Spec
from pulumi_ray.spec.types import Whole
from pulumi_ray.upstream.listeners import (
    DEFAULT_PORTS,
    LISTENERS,
    RESERVED_ON_WORKERS,
    Role,
    Span,
    collisions,
)


def _unprivileged(port: int) -> int:
    if not 1024 <= port <= 65535:
        raise Invalid(
            f"{port} is not a port that Ray can listen on.", "Choose one from 1024 to 65535."
        )
    return port


Port = Annotated[Whole, AfterValidator(_unprivileged)]


class PortRange(Spec):
    """A range of ports, both ends included."""

    first: Port = Span.first
    """The lowest port."""
    last: Port = Span.last
    """The highest port."""

    def __str__(self) -> str:
        return str(Span(self.first, self.last))

    def __contains__(self, port: object) -> bool:
        return port in Span(self.first, self.last)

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

    gcs: Port = DEFAULT_PORTS["gcs"]
    """The Global Control Service, which workers join."""
    dashboard: Port = DEFAULT_PORTS["dashboard"]
    """The dashboard, and the Jobs and state APIs."""
    client: Port = DEFAULT_PORTS["client"]
    """Ray Client, for `ray://` addresses."""
    metrics: Port = DEFAULT_PORTS["metrics"]
    """A node's Prometheus metrics."""
    agent: Port = DEFAULT_PORTS["agent"]
    """The node agent's HTTP server: health checks and jobs."""
    agent_grpc: Port = DEFAULT_PORTS["agent_grpc"]
    """The node agent's gRPC server: logs and profiling."""
    runtime_env_agent: Port = DEFAULT_PORTS["runtime_env_agent"]
    """The agent that builds runtime environments for its own node."""
    node_manager: Port = DEFAULT_PORTS["node_manager"]
    """The raylet's scheduler."""
    object_manager: Port = DEFAULT_PORTS["object_manager"]
    """The raylet's object transfers."""
    autoscaler_metrics: Port = DEFAULT_PORTS["autoscaler_metrics"]
    """The autoscaler's Prometheus metrics."""
    dashboard_metrics: Port = DEFAULT_PORTS["dashboard_metrics"]
    """The dashboard's Prometheus metrics."""
    serve: Port = DEFAULT_PORTS["serve"]
    """Ray Serve's HTTP proxy."""
    worker_range: PortRange = PortRange()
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
