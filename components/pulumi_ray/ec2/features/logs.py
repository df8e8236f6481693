"""Where an EC2 cluster's logs are kept."""

from typing import Annotated

from pydantic import AfterValidator

from pulumi_ray.core.errors import InvalidValueError
from pulumi_ray.core.problems import listed
from pulumi_ray.settings.base import Spec
from pulumi_ray.settings.types import Positive
from pulumi_ray.upstream.aws import LOG_RETENTION_DAYS


def _retention(days: int) -> int:
    if days in LOG_RETENTION_DAYS:
        return days
    shorter = [each for each in LOG_RETENTION_DAYS if each < days]
    longer = [each for each in LOG_RETENTION_DAYS if each > days]
    nearest = listed(map(str, [*shorter[-1:], *longer[:1]]), "or")
    raise InvalidValueError(f"CloudWatch Logs has no retention of {days} days.", f"Use {nearest}.")


class Logs(Spec):
    """Boot, autoscaler, job and worker logs, in a CloudWatch log group that outlives the stack."""

    retention_days: Annotated[Positive, AfterValidator(_retention)] = 30
    """How long each line is kept: one of CloudWatch's periods, such as 7, 30, 90 or 365."""
