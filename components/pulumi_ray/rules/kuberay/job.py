"""What KubeRay refuses in a RayJob, though only after the API server has accepted it."""

import itertools
from collections.abc import Iterator

from pulumi_ray.core.data import json_object
from pulumi_ray.core.placeholders import holds_pending
from pulumi_ray.core.problems import Problem, listed, suggestion
from pulumi_ray.core.rules import error, rule, warning
from pulumi_ray.formats.located import Located
from pulumi_ray.formats.manifest import Workload
from pulumi_ray.rules.kuberay.validation import embedded_mapping, refused

_LEAST = {
    "activeDeadlineSeconds": 1,
    "preRunningDeadlineSeconds": 1,
    "ttlSecondsAfterFinished": 0,
    "backoffLimit": 0,
}
_DELETION_ORDER = ("DeleteWorkers", "DeleteCluster", "DeleteSelf")
_MODES = ("K8sJobMode", "HTTPMode", "InteractiveMode", "SidecarMode")
_STATUSES = ("jobStatus", "jobDeploymentStatus")


@rule("job-settings", Workload)
def job_settings(job: Workload) -> Iterator[Problem]:
    """A job has a cluster and an entrypoint, and options that go together."""
    if not job.kind.runs_once:
        return
    spec = job.root.at("spec")
    selector, mode = spec.at("clusterSelector"), spec.at("submissionMode")
    suspend, retries = spec.at("suspend"), spec.at("backoffLimit")
    if not (selector.at("ray.io/cluster").text if selector.value else job.cluster):
        fix = "Give it a rayClusterSpec, or a clusterSelector with the key ray.io/cluster."
        yield error(selector.path, "the job has no cluster to run on.", fix)
    own_command = job.submitter.at("command")
    if not (spec.at("entrypoint").text or own_command or mode.text == "InteractiveMode"):
        yield error(spec.at("entrypoint").path, "the job has nothing to run.", "Give it a command.")
    if mode.text and mode.text not in _MODES:
        fix = suggestion(mode.text, _MODES, f"Use {listed(_MODES, 'or')}.")
        yield error(mode.path, f"in the unknown mode {mode.text} nothing submits the job.", fix)
    attempts = spec.at("submitterConfig", "backoffLimit")
    if attempts.number(0) < 0 and job.submission_mode == "K8sJobMode":
        message = f"is {attempts.text}, so the submitter's Job cannot be created."
        yield error(attempts.path, message, "Use 0 or more.")
    for key, least in _LEAST.items():
        if spec.at(key).number(least) < least:
            yield from refused(spec.at(key), f"below {least}", f"Use {least} or more.")
    if not spec.at("shutdownAfterJobFinishes").is_true:
        for part in (suspend, spec.at("ttlSecondsAfterFinished")):
            if part.is_true or part.number(0) > 0:
                fix = "Remove it, or turn on shutdownAfterJobFinishes (the setting clean_up)."
                yield from refused(part, "unless the job deletes its cluster when it ends", fix)
    for part in (suspend, retries, mode) if selector.value else ():
        if part.is_true or part.number(0) > 0 or part.text == "SidecarMode":
            yield from refused(part, "with a clusterSelector")
    if mode.text == "InteractiveMode" and retries.number(0) > 0:
        yield from refused(retries, "in InteractiveMode")
    if mode.text == "SidecarMode":
        for key in ("submitterPodTemplate", "submitterConfig"):
            yield from refused(spec.at(key), "in SidecarMode")
        if (restart := job.head.pod.at("restartPolicy")).text != "Never":
            yield from refused(restart, "in SidecarMode unless it is Never")
    yield from embedded_mapping(spec.at("runtimeEnvYAML"))
    if (custom := spec.at("entrypointResources")).text and json_object(custom.text) is None:
        message = f"{custom.text!r} is no JSON object, so KubeRay's submission of the job fails."
        yield warning(custom.path, message, """Write it like '{"name": 1}'.""")


@rule("job-deletion", Workload)
def job_deletion(job: Workload) -> Iterator[Problem]:
    """A `deletionStrategy` has either both outcomes or rules, and deletes only what it can."""
    spec = job.root.at("spec")
    strategy, shuts_down = spec.at("deletionStrategy"), spec.at("shutdownAfterJobFinishes").is_true
    if not strategy or holds_pending(strategy.value):
        return
    outcomes = [strategy.at(key) for key in ("onSuccess", "onFailure")]
    rules = strategy.at("deletionRules")
    if any(outcomes) if rules.items else not all(each.at("policy") for each in outcomes):
        fix = "Give either a policy for both onSuccess and onFailure, or deletionRules."
        yield from refused(strategy, "as it stands", fix)
    if rules.items and shuts_down:
        yield from refused(rules, "beside shutdownAfterJobFinishes")
    for policy in (each.at("policy") for each in (*outcomes, *rules.items)):
        if spec.at("clusterSelector").value and policy.text in _DELETION_ORDER[:2]:
            yield from refused(policy, "with a clusterSelector", "Use DeleteSelf or DeleteNone.")
        elif job.autoscales and policy.text == "DeleteWorkers":
            yield from refused(policy, "with autoscaling", "Use DeleteCluster.")
        elif shuts_down and policy.text == "DeleteNone" and not rules.items:
            yield from refused(policy, "beside shutdownAfterJobFinishes")
    yield from _rule_problems(rules.items)


def _rule_problems(rules: list[Located]) -> Iterator[Problem]:
    by_condition: dict[tuple[str, ...], dict[str, Located]] = {}
    for each in rules:
        states = tuple(each.at("condition", key).text for key in _STATUSES)
        policies = by_condition.setdefault(states, {})
        if sum(map(bool, states)) != 1 or _delay(each) < 0:
            fix = "Give it one status, and a ttlSeconds of 0 or more."
            yield from refused(each, "for its condition", fix)
        elif policies.setdefault(each.at("policy").text, each) is not each:
            yield from refused(each, "as a repeat of an earlier rule")
    for policies in by_condition.values():
        ordered = [policies[name] for name in _DELETION_ORDER if name in policies]
        for earlier, later in itertools.pairwise(ordered):
            if _delay(later) < _delay(earlier):
                when = f"for coming before {earlier.at('policy').text}"
                yield from refused(later, when, "Raise its ttlSeconds.")


def _delay(deletion_rule: Located) -> int:
    return deletion_rule.at("condition", "ttlSeconds").number(0)
