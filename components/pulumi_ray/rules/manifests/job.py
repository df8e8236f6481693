"""Rules for a RayJob, its entrypoint and a RayCronJob's schedule."""

import itertools
import re
import zoneinfo
from collections.abc import Iterator

from pulumi_ray.core.data import json_object
from pulumi_ray.core.placeholders import holds_pending
from pulumi_ray.core.problems import Problem, listed, suggestion
from pulumi_ray.core.rules import error, rule, warning
from pulumi_ray.formats import shell
from pulumi_ray.formats.cron import CronJob
from pulumi_ray.formats.located import Located
from pulumi_ray.formats.manifest import Workload
from pulumi_ray.rules.manifests.cluster import refused
from pulumi_ray.rules.manifests.fields import embedded_yaml_problems
from pulumi_ray.upstream import kinds, versions
from pulumi_ray.upstream.cron_schedules import never_occurs, schedule_error
from pulumi_ray.upstream.names import NAME

_MINIMUMS = {
    "activeDeadlineSeconds": 1,
    "preRunningDeadlineSeconds": 1,
    "ttlSecondsAfterFinished": 0,
    "backoffLimit": 0,
}
_DELETION_ORDER = ("DeleteWorkers", "DeleteCluster", "DeleteSelf")
_MODES = ("K8sJobMode", "HTTPMode", "InteractiveMode", "SidecarMode")
_STATUSES = ("jobStatus", "jobDeploymentStatus")
_KNOWN_TO_SUBMITTER = ("HOME", "RAY_DASHBOARD_ADDRESS", "RAY_JOB_SUBMISSION_ID")


@rule("job-settings", Workload)
def job_settings(job: Workload) -> Iterator[Problem]:
    """A job has a cluster and an entrypoint, and options that go together."""
    if not job.kind.runs_once:
        return
    spec = job.root.at("spec")
    selector, mode, entrypoint = map(spec.at, ("clusterSelector", "submissionMode", "entrypoint"))
    if not (selector.at("ray.io/cluster").text if selector.value else job.cluster):
        fix = "Give it a rayClusterSpec, or a clusterSelector with the key ray.io/cluster."
        yield error(selector.path, "The job has no cluster to run on.", fix)
    if not (entrypoint.text or job.submitter.at("command") or mode.text == "InteractiveMode"):
        yield error(entrypoint.path, "The job has nothing to run.", "Give it a command.")
    if mode.text and mode.text not in _MODES:
        fix = suggestion(mode.text, _MODES, f"Use {listed(_MODES, 'or')}.")
        yield error(mode.path, f"The mode {mode.text} is unknown, so nothing submits the job.", fix)
    attempts = spec.at("submitterConfig", "backoffLimit")
    if attempts.number(0) < 0 and job.submission_mode == "K8sJobMode":
        message = f"backoffLimit is {attempts.text}, so the submitter's Job cannot be created."
        yield error(attempts.path, message, "Use 0 or more.")
    for key, minimum in _MINIMUMS.items():
        if spec.at(key).number(minimum) < minimum:
            yield from refused(spec.at(key), f"below {minimum}", f"Use {minimum} or more.")
    yield from _conflicting_options(job)
    yield from embedded_yaml_problems(spec.at("runtimeEnvYAML"))
    if (custom := spec.at("entrypointResources")).text and json_object(custom.text) is None:
        message = f"{custom.text!r} is not a JSON object, so KubeRay's submission of the job fails."
        yield warning(custom.path, message, """Write it like '{"name": 1}'.""")


def _conflicting_options(job: Workload) -> Iterator[Problem]:
    spec = job.root.at("spec")
    mode, suspend, retries = map(spec.at, ("submissionMode", "suspend", "backoffLimit"))
    if not spec.at("shutdownAfterJobFinishes").is_true:
        for field in (suspend, spec.at("ttlSecondsAfterFinished")):
            if field.is_true or field.number(0) > 0:
                fix = "Remove it, or turn on shutdownAfterJobFinishes (the setting clean_up)."
                yield from refused(field, "unless the job deletes its cluster when it ends", fix)
    if spec.at("clusterSelector").value:
        for field in (suspend, retries, mode):
            if field.is_true or field.number(0) > 0 or field.text == "SidecarMode":
                yield from refused(field, "with a clusterSelector")
    if mode.text == "InteractiveMode" and retries.number(0) > 0:
        yield from refused(retries, "in InteractiveMode")
    if mode.text == "SidecarMode":
        for key in ("submitterPodTemplate", "submitterConfig"):
            yield from refused(spec.at(key), "in SidecarMode")
        if (restart := job.head.pod.at("restartPolicy")).text != "Never":
            yield from refused(restart, "in SidecarMode unless it is Never")


@rule("job-deletion", Workload)
def job_deletion(job: Workload) -> Iterator[Problem]:
    """A `deletionStrategy` has either both outcomes or rules, and deletes only what it can."""
    spec = job.root.at("spec")
    strategy, shuts_down = spec.at("deletionStrategy"), spec.at("shutdownAfterJobFinishes").is_true
    if not strategy or holds_pending(strategy.value):
        return
    outcomes = [strategy.at(key) for key in ("onSuccess", "onFailure")]
    rules = strategy.at("deletionRules")
    if any(outcomes) if rules.items else not all(outcome.at("policy") for outcome in outcomes):
        fix = "Give either a policy for both onSuccess and onFailure, or deletionRules."
        yield from refused(strategy, "in this form", fix)
    if rules.items and shuts_down:
        yield from refused(rules, "beside shutdownAfterJobFinishes")
    for policy in (entry.at("policy") for entry in (*outcomes, *rules.items)):
        if spec.at("clusterSelector").value and policy.text in _DELETION_ORDER[:2]:
            fix = "Use DeleteSelf or DeleteNone."
            yield from refused(policy, f"{policy.text} with a clusterSelector", fix)
        elif job.autoscales and policy.text == "DeleteWorkers":
            yield from refused(policy, "DeleteWorkers with autoscaling", "Use DeleteCluster.")
        elif shuts_down and policy.text == "DeleteNone" and not rules.items:
            yield from refused(policy, "DeleteNone beside shutdownAfterJobFinishes")
    yield from _deletion_rule_problems(rules.items)


def _deletion_rule_problems(rules: list[Located]) -> Iterator[Problem]:
    by_condition: dict[tuple[str, ...], dict[str, Located]] = {}
    for entry in rules:
        statuses = tuple(entry.at("condition", key).text for key in _STATUSES)
        policies = by_condition.setdefault(statuses, {})
        if sum(map(bool, statuses)) != 1 or _delay(entry) < 0:
            fix = "Give it one status, and a ttlSeconds of 0 or more."
            yield from refused(entry, "for its condition", fix)
        elif policies.setdefault(entry.at("policy").text, entry) is not entry:
            yield from refused(entry, "as a repeat of an earlier rule")
    for policies in by_condition.values():
        ordered = [policies[name] for name in _DELETION_ORDER if name in policies]
        for earlier, later in itertools.pairwise(ordered):
            if _delay(later) < _delay(earlier):
                when = f"for coming before {earlier.at('policy').text}"
                yield from refused(later, when, "Raise its ttlSeconds.")


def _delay(deletion_rule: Located) -> int:
    return deletion_rule.at("condition", "ttlSeconds").number(0)


@rule("job-entrypoint", Workload)
def job_entrypoint(job: Workload) -> Iterator[Problem]:
    """KubeRay pastes the entrypoint into the submitter's shell, so `&&`, `|`, `>`, a second line
    and `$NAME` take effect there and not on the cluster. A stack's submitter has no shell."""
    entrypoint, mode, submitter = job.body.at("entrypoint"), job.submission_mode, job.submitter
    is_pasted = mode == "SidecarMode" or (mode == "K8sJobMode" and not submitter.at("command"))
    if not (job.kind.runs_once and is_pasted and entrypoint.text):
        return
    try:
        words, rest = shell.first_command(entrypoint.text)
    except shell.ShellSyntaxError:
        if "<<" not in entrypoint.text:
            yield error(entrypoint.path, "A quote in the entrypoint is never closed.", "Close it.")
        return
    if rest:
        yield warning(
            entrypoint.path,
            f"The submitter's shell ends the entrypoint before {rest.splitlines()[0][:40]!r}, and "
            "runs the rest itself, outside the cluster.",
            "Write the entrypoint as bash -c '...', or move the commands into a script.",
        )
    known = {*_KNOWN_TO_SUBMITTER, *submitter.at("env").by_name}
    unset = dict.fromkeys(name for word in words for name in word.variables if name not in known)
    if unset and not submitter.at("envFrom"):
        yield warning(
            entrypoint.path,
            f"The submitter's shell fills in {listed(f'${name}' for name in unset)}, and has "
            "neither the cluster's variables nor those of the runtime environment.",
            "Put single quotes around that word, so that it reaches the cluster.",
        )
    for word in words:
        # `ray job submit` joins the words again, and quotes only those with a space.
        if re.fullmatch(r"\S*[;&|<>()]\S*", word.text) and not word.expands:
            message = f"{word.raw} reaches the cluster's shell without its quotes, and is split."
            yield warning(entrypoint.path, message, "Move the command into a script.")


@rule("cron-settings", CronJob)
def cron_settings(cron: CronJob) -> Iterator[Problem]:
    """The schedule has five fields or is a word like `@daily`, the time zone exists, and the name
    leaves room for those of the jobs."""
    name, longest = cron.root.at("metadata", "name"), kinds.CRON_JOB.longest_name
    schedule, zone = cron.root.at("spec", "schedule"), cron.root.at("spec", "timeZone")
    has_zone_field = versions.CRON_TIME_ZONE.holds(kuberay=cron.kuberay)
    if name and not (re.fullmatch(NAME, name.text) and len(name.text) <= longest):
        fix = f"Use up to {longest} lower-case letters, digits and dashes."
        report = error if has_zone_field else warning
        yield report(name.path, f"{name.text!r} cannot start the name of a RayJob.", fix)
    if has_zone_field and "TZ" in schedule.text:
        message = f"KubeRay refuses the time zone in {schedule.text!r}."
        yield error(schedule.path, message, "Move it to timeZone (the setting time_zone).")
    elif isinstance(schedule.value, str) and (cause := schedule_error(schedule.text)):
        fix = "Write minute, hour, day, month and weekday, like `30 2 * * mon-fri`."
        yield error(schedule.path, f"KubeRay refuses {schedule.text!r}: {cause}.", fix)
    elif isinstance(schedule.value, str) and never_occurs(schedule.text):
        message = f"{schedule.text!r} names a day that never comes, so KubeRay runs it at once."
        yield error(schedule.path, message, "To pause it, set the manifest's spec.suspend.")
    # A machine without a database of time zones knows none.
    known = zoneinfo.available_timezones() if zone.text else set()
    if known and zone.text not in (*known, "Local"):
        fix = suggestion(zone.text, sorted(known), "Use a name like Europe/Paris.")
        yield error(zone.path, f"{zone.text} is not a time zone.", fix)


@rule("operator-feature", CronJob)
def cron_feature_gate(cron: CronJob) -> Iterator[Problem]:
    """The operator's version has the kind, which is behind a feature gate."""
    kind = cron.root.at("kind")
    if versions.CRON_JOBS.holds(kuberay=cron.kuberay):
        message = f"KubeRay starts no job from this unless its feature gate {kind.text} is on."
        yield warning(kind.path, message, "Turn it on in the chart's featureGates.")
    else:
        message = f"KubeRay {cron.kuberay} has no {kind.text}."
        yield error(kind.path, message, f"Use {versions.CRON_JOBS}.")
