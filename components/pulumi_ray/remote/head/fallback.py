"""Tries a group's other choices when AWS has no capacity for its first."""

from collections.abc import Callable, Iterator
from typing import Any

from .metadata import ClusterConfig, Fallback
from .starts import cause_of, lacks_capacity
from .status import log

_MARKET = "InstanceMarketOptions"
# The zones were chosen for the first type, so one of them may lack another.
_NOT_IN_THE_ZONE = "Unsupported"


def launch_any(
    launch: Callable[[ClusterConfig], Any], first: ClusterConfig, fallback: Fallback | None
) -> Any:
    """Fails as the first choice did, unless another has a fault that waiting will not mend."""
    try:
        return launch(first)
    except Exception as error:
        if not (fallback and lacks_capacity(cause_of(error)[0])):
            raise
        for choice in _other_choices(first, fallback):
            market = "Spot" if _MARKET in choice else "on-demand"
            log(f"fall back to {choice['InstanceType']}, {market}")
            try:
                return launch(choice)
            except Exception as later:
                code = cause_of(later)[0]
                if not (lacks_capacity(code) or code == _NOT_IN_THE_ZONE):
                    raise
        raise


def _other_choices(first: ClusterConfig, fallback: Fallback) -> Iterator[ClusterConfig]:
    others = [first | {"InstanceType": each} for each in fallback["instance_types"]]
    yield from others
    if fallback["on_demand"]:
        for choice in (first, *others):
            yield {key: value for key, value in choice.items() if key != _MARKET}
