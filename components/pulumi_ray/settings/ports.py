"""The settings for ports: each has one name and one place to change it."""

from typing import TYPE_CHECKING, Annotated, Any

from pydantic import AfterValidator, Field, create_model

from pulumi_ray.core.errors import InvalidValueError
from pulumi_ray.settings.base import Spec
from pulumi_ray.settings.types import Whole
from pulumi_ray.upstream.listeners import (
    LISTENERS,
    SINGLE_PORTS,
    Listener,
    Role,
    Span,
)


def _unprivileged(port: int) -> int:
    if not 1024 <= port <= 65535:
        raise InvalidValueError(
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


def _port_field(listener: Listener) -> Any:
    kind = Port if listener.default else Port | None
    return kind, Field(listener.default, description=listener.about)


if TYPE_CHECKING:

    class _SinglePorts(Spec):
        def __getattr__(self, name: str) -> int: ...

else:
    _SinglePorts = create_model(
        "_SinglePorts",
        __base__=Spec,
        **{name: _port_field(LISTENERS[name]) for name in SINGLE_PORTS},
    )


class Ports(_SinglePorts):
    """The ports of a Ray node."""

    worker_range: PortRange = Field(
        default=PortRange(), description=LISTENERS["worker_range"].about
    )

    def numbers(self, role: Role = "head") -> dict[str, int]:
        """Returns the single ports that a node listens on, by name."""
        return {
            name: port
            for name in SINGLE_PORTS
            if (port := getattr(self, name)) and (role == "head" or not LISTENERS[name].head_only)
        }

    def spans(self, role: Role = "head") -> dict[str, tuple[int, int]]:
        """Returns the first and the last number of each port that a node listens on, by name."""
        spans = {name: (port, port) for name, port in self.numbers(role).items()}
        return spans | {"worker_range": (self.worker_range.first, self.worker_range.last)}
