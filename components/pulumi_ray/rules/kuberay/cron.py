"""What KubeRay refuses in a RayCronJob. Its template is judged as a RayJob."""

import re
import zoneinfo
from collections.abc import Iterator

from pulumi_ray.core.problems import Problem, suggestion
from pulumi_ray.core.rules import error, rule, warning
from pulumi_ray.formats.cron import CronJob
from pulumi_ray.upstream import kinds, versions
from pulumi_ray.upstream.names import NAME
from pulumi_ray.upstream.schedules import never_occurs, schedule_fault

_LONGEST_NAME = kinds.CRON_JOB.longest_name


@rule("cron-settings", CronJob)
def cron_settings(cron: CronJob) -> Iterator[Problem]:
    """The schedule has five fields or is a word like `@daily`, the time zone exists, and the name
    leaves room for those of the jobs."""
    name = cron.root.at("metadata", "name")
    schedule, zone = cron.root.at("spec", "schedule"), cron.root.at("spec", "timeZone")
    has_zone_field = versions.CRON_TIME_ZONE.holds(kuberay=cron.kuberay)
    if name and not (re.fullmatch(NAME, name.text) and len(name.text) <= _LONGEST_NAME):
        fix = f"Use up to {_LONGEST_NAME} lower-case letters, digits and dashes."
        report = error if has_zone_field else warning
        yield report(name.path, f"{name.text!r} cannot start the name of a RayJob.", fix)
    if has_zone_field and "TZ" in schedule.text:
        message = f"KubeRay refuses the time zone in {schedule.text!r}."
        yield error(schedule.path, message, "Move it to timeZone (the setting time_zone).")
    elif isinstance(schedule.value, str) and (fault := schedule_fault(schedule.text)):
        fix = "Write minute, hour, day, month and weekday, like `30 2 * * mon-fri`."
        yield error(schedule.path, f"KubeRay refuses {schedule.text!r}: {fault}.", fix)
    elif isinstance(schedule.value, str) and never_occurs(schedule.text):
        message = f"{schedule.text!r} names a day that never comes, so KubeRay runs it at once."
        yield error(schedule.path, message, "To pause it, set the manifest's spec.suspend.")
    # A machine without a database of time zones knows none.
    known = zoneinfo.available_timezones() if zone.text else set()
    if known and zone.text not in (*known, "Local"):
        fix = suggestion(zone.text, sorted(known), "Use a name like Europe/Paris.")
        yield error(zone.path, f"{zone.text} is no time zone.", fix)


@rule("operator-feature", CronJob)
def cron_feature(cron: CronJob) -> Iterator[Problem]:
    """The operator's version has the kind, which is behind a feature gate."""
    kind = cron.root.at("kind")
    if versions.CRON_JOBS.holds(kuberay=cron.kuberay):
        message = f"KubeRay starts no job from this unless its feature gate {kind.text} is on."
        yield warning(kind.path, message, "Turn it on in the chart's featureGates.")
    else:
        message = f"KubeRay {cron.kuberay} has no {kind.text}."
        yield error(kind.path, message, f"Use {versions.CRON_JOBS}.")
