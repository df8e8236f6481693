"""Tries a group's subnets and fallbacks in turn, at a pace that EC2 allows."""

import random
import time
from collections.abc import Callable, Iterator
from typing import Any

from ..shared.errors import LaunchError
from . import quotas
from .failures import THROTTLED, lacks_capacity
from .metadata import Fallback
from .reporter import log

NodeConfig = dict[str, Any]  # the parameters of RunInstances, with Ray's `SubnetIds`
Launch = Callable[[NodeConfig], Any]

MARKET = "InstanceMarketOptions"
# The zones were chosen for the first instance type, so one of them may lack a fallback type.
NOT_IN_THE_ZONE = "Unsupported"
# A whole account may call RunInstances twice a second.
_PAUSE_SECONDS = 0.5
_THROTTLED_SECONDS = (1, 2, 4, 8, 16)


def as_launch_error(error: Exception) -> LaunchError:
    """Return EC2's code and message, from an error that Ray's node provider has raised."""
    code = getattr(error, "category", type(error).__name__)
    return LaunchError(code, getattr(error, "description", str(error)))


def launch_first_available(
    launch: Launch, first: NodeConfig, fallback: Fallback | None, region: str
) -> Any:
    """Launch the first choice, or the others in turn while capacity or a quota is lacking.

    If any choice only lacks capacity, that is the error, since waiting may then be enough.
    """
    errors: list[LaunchError] = []
    advice: dict[str, None] = {}
    for choice in choices(first, fallback):
        if errors:
            market = "Spot" if MARKET in choice else "on-demand"
            log(f"fall back to {choice['InstanceType']}, {market}")
        try:
            return _in_any_subnet(launch, choice)
        except LaunchError as error:
            code = error.category
            if quotas.is_quota(code):
                advice[quotas.advice(code, choice.get("InstanceType", ""), region)] = None
            elif not (lacks_capacity(code) or (errors and code == NOT_IN_THE_ZONE)):
                raise
            errors.append(error)
    cause = next((error for error in errors if lacks_capacity(error.category)), errors[0])
    raise LaunchError(cause.category, "\n".join([cause.description, *advice]))


def choices(first: NodeConfig, fallback: Fallback | None) -> Iterator[NodeConfig]:
    yield first
    if fallback:
        others = [first | {"InstanceType": name} for name in fallback["instance_types"]]
        yield from others
        if fallback["on_demand"]:
            for choice in (first, *others):
                yield {key: value for key, value in choice.items() if key != MARKET}


def _in_any_subnet(launch: Launch, choice: NodeConfig) -> Any:
    """Try one subnet at a time. Given all, Ray would not pause, and tell only the last error."""
    errors = []
    for subnet in choice["SubnetIds"]:
        try:
            return _despite_throttling(launch, choice | {"SubnetIds": [subnet]})
        except LaunchError as error:
            time.sleep(_PAUSE_SECONDS)
            if error.category == THROTTLED or quotas.is_quota(error.category):
                raise  # every zone would say the same
            errors.append(error)
    raise next((error for error in errors if lacks_capacity(error.category)), errors[-1])


def _despite_throttling(launch: Launch, choice: NodeConfig) -> Any:
    """Repeat a throttled call, which says nothing about the choice."""
    pauses = iter(_THROTTLED_SECONDS)
    while True:
        try:
            return launch(choice)
        except Exception as error:
            refusal = as_launch_error(error)
            if refusal.category != THROTTLED or not (seconds := next(pauses, None)):
                raise refusal from error
        time.sleep(seconds * random.uniform(0.5, 1))
