"""What is wrong with a queue or a workload."""

from collections.abc import Iterator
from dataclasses import replace

from pulumi_ray import rules
from pulumi_ray.core.data import Json, dig
from pulumi_ray.core.placeholders import DeferredText, as_preview
from pulumi_ray.core.problems import KeyPath, Problem, listed
from pulumi_ray.formats import gang_resources
from pulumi_ray.formats.located import Located, is_within
from pulumi_ray.formats.manifest import (
    QUEUE_LABEL_PATH,
    ClusterContext,
    QueueReference,
    Workload,
    context_of_manifests,
)
from pulumi_ray.kubernetes.charts import values as render_platform
from pulumi_ray.kubernetes.normalize import like_kuberay
from pulumi_ray.kubernetes.platform import Platform, QueueSpec
from pulumi_ray.kubernetes.schedulers.volcano import gates
from pulumi_ray.kubernetes.workloads import auth
from pulumi_ray.kubernetes.workloads.exposure_rules import exposure_problems
from pulumi_ray.kubernetes.workloads.manifest import JOB_FIELDS, workload
from pulumi_ray.kubernetes.workloads.settings import WorkloadSpec
from pulumi_ray.ports.validate import flag_setting, port_problems
from pulumi_ray.settings.auth import setting_problems
from pulumi_ray.settings.load import drop_placeholder_problems
from pulumi_ray.settings.overrides import place_in
from pulumi_ray.settings.parse import must_be_plain
from pulumi_ray.settings.shared import nodes_by_path
from pulumi_ray.upstream.kinds import KINDS
from pulumi_ray.upstream.listeners import PORT_FLAGS
from pulumi_ray.upstream.names import Name
from pulumi_ray.upstream.variables import Variable
from pulumi_ray.upstream.volcano import DEFAULT_QUEUE, ROOT_QUEUE

_IDENTITY = [("apiVersion",), ("kind",), ("metadata",), ("metadata", "name"), ("spec",)]
_PLACEMENT = {
    "nodeSelector": "node_selector",
    "priorityClassName": "priority_class",
    "serviceAccountName": "service_account",
    "tolerations": "tolerations",
}
# The settings that a manifest holds as YAML text.
_EMBEDDED = {"serveConfigV2": "serve_config", "runtimeEnvYAML": "runtime_env"}
_SCHEDULE: dict[KeyPath, str] = {
    ("spec", "schedule"): "schedule",
    ("spec", "timeZone"): "time_zone",
}
_OWN_SERVE_PORT = ("serve_config", "http_options", "port")


def cluster_context(platform: Platform) -> ClusterContext:
    queues = [render_platform.queue(name, queue) for name, queue in platform.queues.items()]
    return context_of_manifests(
        as_preview(queues), platform.operator.version, platform.volcano.enabled
    )


def queue_problems(
    name: str, spec: QueueSpec, platform: Platform, surroundings: ClusterContext, ignore: list[str]
) -> Iterator[Problem]:
    if not platform.volcano.enabled:
        fix = "Remove it, or enable Volcano."
        yield Problem((), "is a queue, but Volcano is not enabled.", fix)
    yield from rules.run_rules(_reference(spec.parent, "parent", platform), ignore)
    if not spec.existing:
        if name in (DEFAULT_QUEUE, ROOT_QUEUE):
            fix = "Mark it existing, or use another name."
            yield Problem((), "is created by Volcano itself.", fix)
        yield from rules.name_problems(Name(name, "a queue", 63, "a Kubernetes label"))
        yield from spec.policy_problems(platform.volcano)
        yield from spec.autoscaler_problems(platform.volcano)
    elif not (spec.deserved or spec.guarantee):
        # Nothing is known that its children could exceed.
        ignore = [*ignore, "queue-amounts", "queue-exceeds-parent"]
    manifest = render_platform.queue(name, spec)
    for problem in known_problems(manifest, surroundings, ignore):
        yield replace(problem, path=problem.path[1:2] if problem.path[:1] == ("spec",) else ())


def workload_problems(
    name: str, spec: WorkloadSpec, platform: Platform, surroundings: ClusterContext
) -> Iterator[Problem]:
    ignore = spec.ignore_rules
    yield from spec.platform_problems(platform)
    queue = _reference(spec.queue, "queue", platform) if platform.volcano.enabled else []
    of_settings = rules.run_rules([*map(_group_name, spec.workers), *queue], ignore)
    of_settings += port_problems(spec, nodes_by_path(spec.head, spec.workers), ignore)
    yield from of_settings
    yield from rules.run_rules(_variables(spec), ignore)

    manifest = workload(name, spec, platform)
    identity = dict.fromkeys([*_IDENTITY, spec.kind.body_path])
    if late := [path for path in identity if isinstance(dig(manifest, *path), DeferredText)]:
        yield from (must_be_plain(("manifest", *path)) for path in late)
        return
    alike = [key for key, kind in KINDS.items() if kind.is_scheduled == spec.kind.is_scheduled]
    if dig(manifest, "kind") not in alike:
        message = "is no kind of workload that can be deployed here, so nothing could judge it."
        yield Problem(("manifest", "kind"), message, f"Remove it, or use {listed(alike, 'or')}.")
        return
    if spec.code and not dig(manifest, *spec.kind.cluster_path):
        message = "is brought by the workload's own pods, and its manifest leaves it none."
        fix = "Give the files to the cluster that it borrows."
        yield Problem(("files" if spec.files else "working_dir",), message, fix)
    finished = Workload(Located(manifest), surroundings)
    yield from exposure_problems(spec, finished)
    if spec.uses_token(platform.operator.version):
        yield from setting_problems(spec)
        yield from auth.operator_problems(platform.operator)
        for problem in auth.manifest_problems(finished):
            yield replace(problem, path=_setting(problem.path, spec, manifest) or ("manifest",))
    if platform.volcano.gates_pods:
        yield from _gate_problems(manifest, platform, surroundings)
    # A group's name and ports show again in the manifest, where overrides may have changed them.
    reported = {(each.rule, _group_of(each.path)) for each in of_settings}
    for problem in known_problems(manifest, surroundings, ignore):
        if problem.rule == "operator-feature" and problem.path == ("kind",):
            continue  # the settings know whether the gate is on
        traced = _in_terms_of_settings(problem, spec, manifest)
        if traced.path == ("time_zone",) and problem.rule in rules.FIELD_RULES:
            continue  # and whether the operator has the field
        if "pod_template" in traced.path or (traced.rule, _group_of(traced.path)) not in reported:
            yield traced


def _gate_problems(
    manifest: Json, platform: Platform, surroundings: ClusterContext
) -> Iterator[Problem]:
    counted = {*gates.RESOURCES}.union(*map(gates.other_resources, platform.queues.values()))
    for group in Workload(Located(as_preview(manifest)), surroundings).groups:
        place = ("head",) if group.is_head else ("workers", group.spec.at("groupName").text)
        for name in sorted(gang_resources.pod_requests(group.pod).keys() - counted):
            yield Problem(
                place,
                f"asks for {name}. With node_autoscaler, Volcano admits no such pod unless a queue "
                "names that resource.",
                "Put it under `other` in the queue's capability.",
                severity="warning",
            )


def known_problems(
    manifest: Json, surroundings: ClusterContext, ignore: list[str]
) -> Iterator[Problem]:
    stored = like_kuberay(manifest)  # what is deployed, in which 0.5 has become 500m
    found = rules.check_manifest(as_preview(stored), surroundings, ignore)
    for problem in drop_placeholder_problems(found, stored):
        # Text that only holds a placeholder is no more known as a whole than the placeholder.
        if not (
            problem.rule in rules.FIELD_RULES
            and isinstance(dig(stored, *problem.path), DeferredText)
        ):
            yield problem


def _variables(spec: WorkloadSpec) -> Iterator[Variable]:
    workers = ((("workers", name), each) for name, each in spec.workers.items())
    for path, pods in [(("head",), spec.head), *workers]:
        for name, value in pods.env.items():
            if not isinstance(value, DeferredText):
                yield Variable(name, value, (*path, "env", name))


def _group_name(name: str) -> Name:
    return Name(name, "a worker group", 63, "a Kubernetes label", ("workers", name))


def _reference(queue: str | None, key: str, platform: Platform) -> list[QueueReference]:
    """A component that stands alone knows only the queues that it is given."""
    if not platform.has_every_queue or isinstance(queue, DeferredText):
        return []
    return [QueueReference(Located(queue, (key,)), platform.queues, is_complete=True)]


def _group_of(path: KeyPath) -> KeyPath:
    return path[:1] if path[:1] == ("head",) else path[:2] if path[:1] == ("workers",) else ()


def _in_terms_of_settings(problem: Problem, spec: WorkloadSpec, manifest: Json) -> Problem:
    if problem.rule == "serve-port" and dig(dict(spec), *_OWN_SERVE_PORT) is not None:
        message = "differs from ports.serve, which the Service and the probes follow."
        return Problem(_OWN_SERVE_PORT, message, "Set ports.serve instead.", rule=problem.rule)
    path, message = _setting(problem.path, spec, manifest), problem.message
    for setting, field in JOB_FIELDS.items() if not path and spec.kind.runs_once else ():
        message = message.replace(field, setting)
        path = (setting,) if problem.path == (*spec.kind.body_path, field) else path
    fix = problem.fix.replace("timeZone", "time_zone") if path == ("schedule",) else problem.fix
    return replace(problem, path=path, message=message, fix=fix)


def _setting(path: KeyPath, spec: WorkloadSpec, manifest: Json) -> KeyPath:
    """The setting behind a place in a rendered manifest, as nearly as can be told."""
    if path == QUEUE_LABEL_PATH:
        return ("queue",)
    body = spec.kind.body_path
    plain = {(*body, "entrypoint"): "entrypoint", **_SCHEDULE}
    if path in plain and dig(spec.manifest, *path) is None:
        return (plain[path],)
    for field, setting in _EMBEDDED.items():
        if is_within(path, (*body, field)):
            is_overridden = dig(spec.manifest, *body, field) is not None
            return ("manifest", *path) if is_overridden else (setting, *path[len(body) + 1 :])
    if path[-1:] == ("externalStorageNamespace",) and spec.redis:
        return ("redis", "storage_namespace")
    if place := place_in(spec.manifest, manifest, path):
        return ("manifest", *place)
    if "submitterPodTemplate" in path:  # it is placed as the head is
        return ("head", *_placement(path[path.index("submitterPodTemplate") + 1 :]))
    if "headGroupSpec" in path:
        group: KeyPath = ("head",)
        rest = path[path.index("headGroupSpec") + 1 :]
    elif "workerGroupSpecs" in path[:-1]:
        end = path.index("workerGroupSpecs") + 2
        name = as_preview(dig(manifest, *path[:end], "groupName"))
        group, rest = ("workers", str(name)), path[end:]
    else:
        return ()
    pods = spec.head if group == ("head",) else spec.workers.get(str(group[1]))
    if pods is None:
        return ("manifest",)
    template = dig(manifest, *path[: len(path) - len(rest)], "template")
    if rest[:1] == ("template",) and (place := place_in(pods.pod_template, template, rest[1:])):
        return (*group, "pod_template", *place)
    match rest:
        case ("rayStartParams", str(flag)) if flag in (*PORT_FLAGS, *pods.start_params):
            return (*group, *flag_setting(flag))
        case ("template", "spec", "containers", 0, "image") if pods.image:
            return (*group, "image")
        case ("template", "spec", "containers", 0, "resources", _, "cpu" | "memory" as key):
            return (*group, key)
        case ("template", "spec", "containers", 0, "env", int(), *after) if (
            variable := dig(manifest, *path[: len(path) - len(after)], "name")
        ) in pods.env:
            return (*group, "env", variable)
        case ("template", "spec", "volumes", int(index), *after) if (
            volume := dig(template, "spec", "volumes", index, "name")
        ) in pods.volumes:
            return (*group, "volumes", volume, "source", *after)
        case ("template", "spec", "containers", 0, "volumeMounts", int(), "subPath") if (
            volume := dig(manifest, *path[:-1], "name")
        ) in pods.volumes:
            return (*group, "volumes", volume, "sub_path")
        case ("template", *inner) if placement := _placement(tuple(inner)):
            return (*group, *placement)
        case ("template", *_) if pods.pod_template:
            return (*group, "pod_template")
        case ("minReplicas",):
            return (*group, "min")
        case ("maxReplicas",):
            return (*group, "max")
    return group


def _placement(in_template: KeyPath) -> KeyPath:
    match in_template:
        case ("spec", str(field), *inner) if field in _PLACEMENT:
            return (_PLACEMENT[field], *inner)
    return ()
