"""Validates a workload: its settings against the platform, and the manifest that they generate."""

import re
from collections.abc import Iterator
from dataclasses import replace

from pulumi_ray import rules
from pulumi_ray.core.data import Json, dig
from pulumi_ray.core.placeholders import DeferredText, as_preview, unknowns
from pulumi_ray.core.problems import KeyPath, Problem, listed
from pulumi_ray.core.rules import error, rule, warning
from pulumi_ray.formats.cluster_context import ClusterContext
from pulumi_ray.formats.located import Located
from pulumi_ray.formats.manifest import Workload
from pulumi_ray.kubernetes.features.registry import feature_problems
from pulumi_ray.kubernetes.operator.settings import OperatorSpec
from pulumi_ray.kubernetes.platform import Platform
from pulumi_ray.kubernetes.validate import manifest_problems
from pulumi_ray.kubernetes.workloads import clean_up, grpc
from pulumi_ray.kubernetes.workloads.exposure import exposure_problems
from pulumi_ray.kubernetes.workloads.manifest import workload_manifest
from pulumi_ray.kubernetes.workloads.setting_paths import setting_path
from pulumi_ray.kubernetes.workloads.settings import ClusterSpec, JobSpec, WorkloadSpec
from pulumi_ray.ports.validate import port_problems
from pulumi_ray.settings.auth import OR_ACCEPT, WITH_TOKEN, setting_problems
from pulumi_ray.settings.parse import must_be_plain
from pulumi_ray.settings.shared import nodes_by_path
from pulumi_ray.upstream import images, versions
from pulumi_ray.upstream.env_vars import Variable
from pulumi_ray.upstream.kinds import CRON_JOB, KINDS
from pulumi_ray.upstream.names import Name

_IDENTITY = [("apiVersion",), ("kind",), ("metadata",), ("metadata", "name"), ("spec",)]
_OWN_SERVE_PORT = ("serve_config", "http_options", "port")


def workload_problems(
    name: str, spec: WorkloadSpec, platform: Platform, context: ClusterContext
) -> Iterator[Problem]:
    yield from feature_problems(spec, platform)
    yield from _platform_problems(spec, platform)
    reported = rules.run_rules(map(_group_name, spec.workers))
    reported += _port_problems(spec)
    yield from reported
    yield from grpc.problems(spec)
    yield from rules.run_rules(_variables(spec))

    manifest = workload_manifest(name, spec, platform)
    if unidentified := list(_identity_problems(spec, manifest)):
        yield from unidentified
        return
    if spec.code and not dig(manifest, *spec.kind.cluster_path):
        key = "files" if spec.files else "working_dir"
        message = f"{key} needs pods to copy the files into, but this job borrows another cluster."
        yield error((key,), message, "Give the files to the cluster that it borrows.")
    workload = Workload(Located(manifest), context)
    of_scheduler = list(platform.scheduler.workload_problems(spec, workload))
    yield from of_scheduler
    yield from exposure_problems(spec, workload)
    yield from grpc.declared_problems(spec, workload)
    if spec.uses_token(platform.operator.version):
        yield from setting_problems(spec)
        yield from _token_overridden(spec, workload, platform.operator)
    yield from _traced_problems(spec, manifest, context, reported + of_scheduler)


def _port_problems(spec: WorkloadSpec) -> Iterator[Problem]:
    listening = grpc.with_port(spec)
    for problem in port_problems(listening, nodes_by_path(listening.head, listening.workers)):
        is_from_config = listening is not spec and problem.path[-2:] == ("ports", "serve_grpc")
        yield replace(problem, path=grpc.PORT_SETTING) if is_from_config else problem


def _platform_problems(spec: WorkloadSpec, platform: Platform) -> Iterator[Problem]:
    kuberay = platform.operator.version
    yield from spec.auth_problems(kuberay)
    takes_secret = spec.uses_token(kuberay) and versions.TOKEN_FROM_SECRET.holds(kuberay=kuberay)
    if spec.token_secret and not takes_secret:
        yield error(
            ("token_secret",),
            f"token_secret has no effect without token authentication and "
            f"{versions.TOKEN_FROM_SECRET}.",
            "Remove it, or set auth: token on versions that have it.",
        )
    if isinstance(spec, ClusterSpec) and spec.suspended and platform.scheduler.owns_suspend:
        message = "The scheduler suspends and resumes this cluster itself, and would undo that."
        yield error(("suspended",), message, "Remove suspended.")
    if isinstance(spec, JobSpec):
        yield from clean_up.problems(spec, platform.operator)
    if isinstance(spec, JobSpec) and spec.schedule:
        yield from _schedule_problems(spec, platform.operator)


def _schedule_problems(job: JobSpec, operator: OperatorSpec) -> Iterator[Problem]:
    if not versions.CRON_JOBS.holds(kuberay=operator.version):
        message = f"KubeRay {operator.version} runs no job on a schedule."
        yield error(("schedule",), message, f"Use {versions.CRON_JOBS}.")
    elif not operator.runs_schedules:
        message = (
            f"The schedule starts nothing unless the operator's feature gate {CRON_JOB} is on."
        )
        fix = "Set scheduled_jobs: true on the operator"
        fix += ", here and where it is installed." if operator.existing else "."
        if operator.existing and operator.runs_schedules is None:
            yield from _schedule_gate_unknown(message, fix)
        else:
            yield error(("schedule",), message, fix)
    if job.time_zone and not versions.CRON_TIME_ZONE.holds(kuberay=operator.version):
        yield error(
            ("time_zone",),
            f"KubeRay {operator.version} has no field for a time zone.",
            f"Use {versions.CRON_TIME_ZONE}, or write the schedule in UTC.",
        )


@rule("schedule-gate-unknown")
def _schedule_gate_unknown(message: str, fix: str) -> Iterator[Problem]:
    """For a job with a `schedule`, an `existing` operator is said to have `scheduled_jobs` on."""
    yield warning(("schedule",), message, fix)


def _identity_problems(spec: WorkloadSpec, manifest: Json) -> Iterator[Problem]:
    """Reports an override that hides what the object is, so that no other rule can validate it."""
    paths = dict.fromkeys([*_IDENTITY, spec.kind.body_path])
    outputs = [path for path in paths if isinstance(dig(manifest, *path), DeferredText)]
    kinds = [name for name, kind in KINDS.items() if kind.is_scheduled == spec.kind.is_scheduled]
    if outputs:
        yield from (must_be_plain(("manifest", *path)) for path in outputs)
    elif dig(manifest, "kind") not in kinds:
        message = "This kind of workload cannot be deployed here, so nothing could validate it."
        yield error(("manifest", "kind"), message, f"Remove it, or use {listed(kinds, 'or')}.")


@rule("token-bypassed", mandatory=True)
def _token_overridden(
    spec: WorkloadSpec, workload: Workload, operator: OperatorSpec
) -> Iterator[Problem]:
    """Without `auth: none`, no override, image or Helm value turns a workload's token off."""

    def origin(field: Located) -> KeyPath:
        return setting_path(field.path, spec, workload.root.value) or ("manifest",)

    # Helm values can run an older operator than `version` says, which ignores `authOptions`.
    tag = Located(as_preview(operator.values)).at("image", "tag").text
    version = re.match(r"v?(\d{1,4}\.\d{1,4}\.\d{1,4})", tag, re.ASCII)
    if version and not versions.TOKEN_AUTH.holds(kuberay=version[1]):
        message = f"There would be no token, since the operator's values.image.tag is {version[0]}."
        yield error((), message, f"Use {versions.TOKEN_AUTH}. {OR_ACCEPT}")
    options = workload.cluster.at("authOptions")
    if workload.groups and not workload.asks_for_token and not any(unknowns(options.value)):
        message = (
            "This takes mode: token out of authOptions, so whoever reaches a port could run code."
        )
        yield error(origin(options), message, f"Remove it. {OR_ACCEPT}")
    for group in workload.groups:
        ray = images.ray_version(as_preview(group.image.text))
        if ray and not WITH_TOKEN.holds(ray=ray):
            message = f"The image has Ray {ray} by its tag, which has no token authentication."
            yield error(origin(group.image), message, f"Use {WITH_TOKEN}. {OR_ACCEPT}")


def _traced_problems(
    spec: WorkloadSpec, manifest: Json, context: ClusterContext, reported: list[Problem]
) -> Iterator[Problem]:
    """Reports the manifest's problems at their settings, without repeating `reported`."""
    # A group's name and ports show again in the manifest, where overrides may have changed them.
    seen = {(problem.rule, _group_of(problem.path)) for problem in reported}
    for problem in manifest_problems(manifest, context):
        path = setting_path(problem.path, spec, manifest)
        if problem.rule == "operator-feature" and problem.path == ("kind",):
            continue  # the settings know whether the feature gate is on
        if problem.rule in rules.FIELD_RULES and path == ("time_zone",):
            continue  # and whether the operator has the field
        if problem.rule == "serve-grpc-port" and grpc.stays_inside(spec):
            continue  # it is meant to be off the Service
        if problem.rule == "serve-port" and dig(dict(spec), *_OWN_SERVE_PORT) is not None:
            message = "This port differs from ports.serve, which the Service and the probes follow."
            yield Problem(_OWN_SERVE_PORT, message, "Set ports.serve instead.", rule=problem.rule)
        elif "pod_template" in path or (problem.rule, _group_of(path)) not in seen:
            yield replace(problem, path=path)


def _variables(spec: WorkloadSpec) -> Iterator[Variable]:
    workers = ((("workers", name), group) for name, group in spec.workers.items())
    for path, group in [(("head",), spec.head), *workers]:
        for name, value in group.env.items():
            if not isinstance(value, DeferredText):
                yield Variable(name, value, (*path, "env", name))


def _group_name(name: str) -> Name:
    return Name(name, "a worker group", 63, "a Kubernetes label", ("workers", name))


def _group_of(path: KeyPath) -> KeyPath:
    match path:
        case ("head", *_):
            return path[:1]
        case ("workers", *_):
            return path[:2]
    return ()
