"""Traces a field of a generated manifest back to the setting that it came from."""

from pulumi_ray.core.data import Json, dig
from pulumi_ray.core.placeholders import as_preview
from pulumi_ray.core.problems import KeyPath
from pulumi_ray.formats.located import is_within
from pulumi_ray.formats.manifest import QUEUE_LABEL_PATH
from pulumi_ray.kubernetes.workloads import clean_up
from pulumi_ray.kubernetes.workloads.manifest import JOB_FIELDS
from pulumi_ray.kubernetes.workloads.pod_settings import Pods
from pulumi_ray.kubernetes.workloads.pods import SIZES
from pulumi_ray.kubernetes.workloads.settings import WorkloadSpec
from pulumi_ray.ports.validate import flag_setting
from pulumi_ray.settings.overrides import place_in
from pulumi_ray.upstream.listeners import PORT_FLAGS

_POD_FIELDS = {
    "nodeSelector": "node_selector",
    "priorityClassName": "priority_class",
    "serviceAccountName": "service_account",
    "tolerations": "tolerations",
}
_SIZES = {name: key for key, name in SIZES.items()}
# The settings that a manifest holds as YAML text.
_EMBEDDED = {"serveConfigV2": "serve_config", "runtimeEnvYAML": "runtime_env"}


def setting_path(path: KeyPath, spec: WorkloadSpec, manifest: Json) -> KeyPath:
    """Returns the path of the closest setting, or an empty one for the workload as a whole."""
    if path == QUEUE_LABEL_PATH:
        return ("queue",)
    body = spec.kind.body_path
    copied: dict[KeyPath, str] = {
        ("spec", "schedule"): "schedule",
        ("spec", "timeZone"): "time_zone",
        (*body, "entrypoint"): "entrypoint",
    }
    if spec.kind.runs_once:
        copied |= {(*body, field): setting for setting, field in JOB_FIELDS.items()}
    if path in copied and dig(spec.manifest, *path) is None:
        return (copied[path],)
    strategy = (*body, "deletionStrategy")
    if is_within(path, strategy) and dig(spec.manifest, *strategy) is None:
        return (clean_up.SETTING,)
    for field, setting in _EMBEDDED.items():
        if is_within(path, (*body, field)):
            is_overridden = dig(spec.manifest, *body, field) is not None
            return ("manifest", *path) if is_overridden else (setting, *path[len(body) + 1 :])
    if path[-1:] == ("externalStorageNamespace",) and spec.redis:
        return ("redis", "storage_namespace")
    if in_override := place_in(spec.manifest, manifest, path):
        return ("manifest", *in_override)
    if path[-1:] == ("redisAddress",):
        return ("redis", "address")
    if path[-2:] == ("authOptions", "secretName"):
        return ("token_secret",)
    for field, setting in (("redisUsername", "username"), ("redisPassword", "password")):
        if field in path:
            return ("redis", setting)
    if path == ("metadata", "namespace"):
        return ("namespace",)
    if "submitterPodTemplate" in path:  # it is placed as the head is
        return ("head", *_pod_setting(path[path.index("submitterPodTemplate") + 1 :]))
    if "headGroupSpec" in path:
        end = path.index("headGroupSpec") + 1
        return ("head", *_group_setting(path[end:], spec.head, dig(manifest, *path[:end])))
    if "workerGroupSpecs" in path[:-1]:
        end = path.index("workerGroupSpecs") + 2
        group = dig(manifest, *path[:end])
        name = str(as_preview(dig(group, "groupName")))
        if name not in spec.workers:
            return ("manifest",)
        return ("workers", name, *_group_setting(path[end:], spec.workers[name], group))
    return ()


def _group_setting(path: KeyPath, pods: Pods, group: Json) -> KeyPath:
    """Both `path` and the result start at the group."""
    template = dig(group, "template")
    if path[:1] == ("template",) and (
        in_override := place_in(pods.pod_template, template, path[1:])
    ):
        return ("pod_template", *in_override)
    match path:
        case ("rayStartParams", str(flag)) if flag in (*PORT_FLAGS, *pods.start_params):
            return flag_setting(flag)
        case ("template", "spec", "containers", 0, "image") if pods.image:
            return ("image",)
        case ("template", "spec", "containers", 0, "resources", side, str(name)) if name in _SIZES:
            key = _SIZES[name]
            return ("requests", key) if side == "requests" and dict(pods.requests)[key] else (key,)
        case ("template", "metadata", "labels", key) if key in pods.pod_labels:
            return ("pod_labels", key)
        case ("template", "metadata", "annotations", key) if key in pods.pod_annotations:
            return ("pod_annotations", key)
        case ("template", "spec", "containers", 0, "env", int(), *_) if (
            variable := dig(group, *path[:6], "name")
        ) in pods.env:
            return ("env", variable)
        case ("template", "spec", "containers", 0, "env", int(), *_) if (
            variable := dig(group, *path[:6], "name")
        ) in pods.secret_env:
            return ("secret_env", variable)
        case ("template", "spec", "volumes", int(), *inner) if (
            volume := dig(group, *path[:4], "name")
        ) in pods.volumes:
            return ("volumes", volume, "source", *inner)
        case ("template", "spec", "containers", 0, "volumeMounts", int(), "subPath") if (
            volume := dig(group, *path[:6], "name")
        ) in pods.volumes:
            return ("volumes", volume, "sub_path")
        case ("template", *_) if setting := _pod_setting(path[1:]):
            return setting
        case ("template", *_) if pods.pod_template:
            return ("pod_template",)
        case ("minReplicas",):
            return ("min",)
        case ("maxReplicas",):
            return ("max",)
    return ()


def _pod_setting(path_in_template: KeyPath) -> KeyPath:
    match path_in_template:
        case ("spec", "imagePullSecrets", int(index), *_):
            return ("pull_secrets", index)
        case ("spec", str(field), *inner) if field in _POD_FIELDS:
            return (_POD_FIELDS[field], *inner)
    return ()
