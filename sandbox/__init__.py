"""A local AWS and Kubernetes on which the real Pulumi CLI runs with no account."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sandbox.core import Sandbox
    from sandbox.stack import PulumiError, Stack
    from sandbox.tools import UnavailableError

__all__ = ["PulumiError", "Sandbox", "Stack", "UnavailableError"]

_MODULES = {
    "PulumiError": "stack",
    "Sandbox": "core",
    "Stack": "stack",
    "UnavailableError": "tools",
}


def __getattr__(name: str) -> Any:
    # Loaded on demand, since every run of Pulumi starts the plugins, which need none of this.
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"sandbox.{_MODULES[name]}"), name)
