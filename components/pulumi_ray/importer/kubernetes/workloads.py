"""Converts a RayCluster, RayJob, RayCronJob or RayService to settings."""

from collections.abc import Callable, Mapping
from contextlib import suppress

from pulumi_ray.core import yaml_reader
from pulumi_ray.core.data import Json, drop_empty
from pulumi_ray.core.problems import KeyPath, listed
from pulumi_ray.formats.cluster_context import ClusterContext
from pulumi_ray.formats.located import NOTHING, Located
from pulumi_ray.formats.manifest import Workload, parse_embedded_yaml
from pulumi_ray.importer.kubernetes import normalize
from pulumi_ray.importer.kubernetes.pods import convert_group, secret_reference
from pulumi_ray.importer.minimize import drop_invalid, hoist_common, non_default, override_between
from pulumi_ray.importer.notes import Notes, supported_ray_version
from pulumi_ray.importer.ports import ClusterPorts, cluster_ports
from pulumi_ray.kubernetes import labels
from pulumi_ray.kubernetes.platform import Platform
from pulumi_ray.kubernetes.workloads import grpc, inferred, pods, submitter
from pulumi_ray.kubernetes.workloads.manifest import JOB_FIELDS, workload_manifest
from pulumi_ray.kubernetes.workloads.pod_settings import Pods
from pulumi_ray.kubernetes.workloads.settings import MODELS, JobSpec, WorkloadSpec
from pulumi_ray.settings.parse import parse
from pulumi_ray.settings.shared import Firewall
from pulumi_ray.upstream import images, versions
from pulumi_ray.upstream.kinds import CLUSTER, CRON_JOB, JOB, SERVICE, Kind, for_each_kind

_KUBERAY_IDLE_SECONDS = 60


def convert_workload(manifest: Json, context: ClusterContext, notes: Notes) -> Json:
    """Returns the workload's settings. Values are removed from `manifest` as they are read."""
    normalize.fix_in_place(Workload(Located(manifest), context), notes)
    workload = Workload(Located(manifest), context)
    ports = _ports(workload, notes)
    settings = _version_settings(workload, notes)
    settings |= non_default(
        MODELS[workload.kind],
        namespace=workload.root.at("metadata", "namespace").value,
        queue=workload.queue.value,
        ports=ports.cluster or None,
        **_tags_setting(workload),
        **_auth_settings(workload, settings["ray_version"], notes),
        **_autoscaling_settings(workload),
        redis=_redis_settings(workload.cluster.at("gcsFaultToleranceOptions")),
    )
    settings |= _OWN_SETTINGS[workload.kind](workload)
    settings["network_policy"] = False

    groups = [convert_group(group) for group in workload.groups]
    head, *worker_groups = groups or [{}]
    workers = {}
    for group, group_settings in zip(workload.workers, worker_groups, strict=True):
        name = group.spec.at("groupName").text
        group_settings |= drop_empty({"ports": ports.workers[name]})
        workers[name] = group_settings
    nodes = {"head": head, "workers": workers}
    _add_pod_templates(workload, settings, nodes, notes)
    # Pod templates come first, since flags and the submitter are generated from the finished ones.
    override = _manifest_override(workload, settings | nodes)
    _note_inferred(workload, settings | nodes | {"manifest": override}, notes)
    if groups:
        text = "network_policy and restricted are off, as they were. Remove both to be safer."
        notes.assumed(workload.cluster.path, text)
    if workers:
        # On the workload, a priority class would rank the gang too.
        own = ["ports", "priority_class"]
        if workload.kind.runs_once:  # and these would reach the submitter
            own += ["pod_labels", "pod_annotations"]
        keys = [key for key in Pods.inherits if key not in own]
        settings |= hoist_common(groups, keys)
    return settings | drop_empty(nodes | {"manifest": override})


def _ports(workload: Workload, notes: Notes) -> ClusterPorts:
    taken = [port.number(0) for group in workload.groups for port in group.sidecar_ports]
    serve = workload.serve_port or workload.head.declared_ports.get("serve", NOTHING).integer
    workers = {group.spec.at("groupName").text: group.start for group in workload.workers}
    proxies = drop_empty({"serve": serve, "serve_grpc": grpc.port_in(workload.serve_config.value)})
    return cluster_ports(workload.head.start, workers, notes, proxies, taken)


def _version_settings(workload: Workload, notes: Notes) -> Json:
    field = workload.cluster.at("rayVersion")
    if ray := workload.ray_version:
        ray = ".".join([*ray.split("."), "0"][:3])
        if field.text not in ("", ray):
            notes.changed(field.path, f"rayVersion is now {ray}, the version that runs.")
        workload.cluster.value["rayVersion"] = ray
    ray = supported_ray_version(ray, versions.OLDEST_RAY, field.path, notes)
    python = images.python_version(workload.head.image.text)
    supported = python if python and python in versions.PYTHON else None
    return non_default(WorkloadSpec, ray_version=ray, python_version=supported)


def _tags_setting(workload: Workload) -> Json:
    own_labels = workload.root.at("metadata", "labels").texts
    setting = {"tags": {key: text for key, text in own_labels.items() if key not in labels.OURS}}
    drop_invalid(Firewall, setting)
    return setting


def _auth_settings(workload: Workload, ray_version: str, notes: Notes) -> Json:
    options = workload.cluster.at("authOptions")
    if workload.asks_for_token:
        return {"token_secret": options.at("secretName").value}
    if not any(group.sets_auth for group in workload.groups):
        if versions.TOKEN_BY_DEFAULT.holds(ray=ray_version) and not options:
            return {}  # Ray would not start without a token
        notes.assumed(options.path, "auth is none, which sets RAY_AUTH_MODE=disabled in every pod.")
    return {"auth": "none"}


def _autoscaling_settings(workload: Workload) -> Json:
    can_scale = any(group.max_replicas > group.min_replicas for group in workload.workers)
    # A RayCluster of fixed size gets an autoscaler unless its settings say otherwise.
    is_default = workload.autoscales == can_scale and (can_scale or workload.kind.makes_cluster)
    idle = workload.cluster.at("autoscalerOptions", "idleTimeoutSeconds")
    minutes, seconds = divmod(idle.number(_KUBERAY_IDLE_SECONDS), 60)
    return {
        "autoscaling": None if is_default else workload.autoscales,
        "idle_timeout_minutes": minutes if workload.autoscales and not seconds else None,
    }


def _redis_settings(options: Located) -> Json | None:
    redis = {
        "address": options.at("redisAddress").text,
        "username": secret_reference(options.at("redisUsername")),
        "password": secret_reference(options.at("redisPassword")),
        "storage_namespace": options.at("externalStorageNamespace").value,
    }
    return drop_empty(redis) if redis["address"] else None


def _pop_embedded_yaml(spec: Located, key: str) -> Json:
    """Removes and returns a mapping held as YAML text. Other text stays, for `check` to report."""
    with suppress(yaml_reader.YamlError):
        if isinstance(value := parse_embedded_yaml(spec, key).value, dict):
            normalize.remove(spec.at(key), spec)
            return value
    return {}


def _job_settings(job: Workload) -> Json:
    def read(setting: str, field: Located) -> int | None:
        return field.is_true if JobSpec.model_fields[setting].annotation is bool else field.integer

    spec = job.body
    return non_default(
        JobSpec,
        # The setting is required, so a job without one gets a word that the override then deletes.
        entrypoint=command if (command := spec.at("entrypoint").text).strip() else "unused",
        runtime_env=_pop_embedded_yaml(spec, "runtimeEnvYAML"),
        **{setting: read(setting, spec.at(field)) for setting, field in JOB_FIELDS.items()},
        keep_failed_head_minutes=0 if spec.at("shutdownAfterJobFinishes").is_true else None,
    )


def _cron_job_settings(cron: Workload) -> Json:
    spec = cron.root.at("spec")
    # As with an entrypoint, the override deletes a schedule that the manifest lacks.
    schedule = {"schedule": spec.at("schedule").text.strip() or "@daily"}
    time_zone = drop_empty({"time_zone": spec.at("timeZone").text or None})
    return schedule | time_zone | _job_settings(cron)


def _cluster_settings(cluster: Workload) -> Json:
    return {"suspended": True} if cluster.cluster.at("suspend").is_true else {}


def _service_settings(service: Workload) -> Json:
    config = _pop_embedded_yaml(service.root.at("spec"), "serveConfigV2")
    settings: Json = {"serve_config": config}
    if isinstance(options := config.get("http_options"), dict):
        if Located(options).at("port").integer:
            del options["port"]
        if options.get("host") == "0.0.0.0":
            del options["host"]
        if not options:
            del config["http_options"]
    if port := grpc.port_in(config):
        config["grpc_options"].pop("port", None)
        if _is_kept_from_outside(service, port):
            settings["allow"] = {"serve_grpc": []}
    return settings


def _is_kept_from_outside(service: Workload, port: int) -> bool:
    """Whether Serve's Service can be reached from outside the cluster, and lacks this port."""
    own_type = service.root.at("spec", "serveService", "spec", "type")
    is_outside = (own_type or service.head.spec.at("serviceType")).text not in ("", "ClusterIP")
    return is_outside and not grpc.forwarded_as(service, port)


_OWN_SETTINGS: Mapping[Kind, Callable[[Workload], Json]] = for_each_kind(
    {
        CLUSTER: _cluster_settings,
        JOB: _job_settings,
        SERVICE: _service_settings,
        CRON_JOB: _cron_job_settings,
    }
)


def _changes_meaning(path: KeyPath) -> bool:
    """Whether a value that we render and the original lacks would make the workload differ."""
    return (
        {"containers", "resources"} <= set(path)
        or path[-1] in ("httpGet", "value", "entrypoint", "rayClusterSpec", "schedule")
        or path[-2:] == ("autoscalerOptions", "version")
    )


def _render(original: Workload, settings: Json) -> tuple[WorkloadSpec, Workload]:
    """Leaves out what is inferred, so that the original's own value becomes an override."""
    spec = parse(MODELS[original.kind], settings)[0]
    manifest = inferred.without(workload_manifest(original.name, spec, Platform()))
    manifest = normalize.normalized(manifest)
    return spec, Workload(Located(manifest), original.context)


def _note_inferred(workload: Workload, settings: Json, notes: Notes) -> None:
    spec = parse(MODELS[workload.kind], settings)[0]
    added = inferred.by_group(workload_manifest(workload.name, spec, Platform())).values()
    texts = dict.fromkeys(text for each in added for text in each.beyond(inferred.Inferred({})))
    if texts:
        notes.changed(workload.cluster.path, f"The pods now get {listed(list(texts))}.")


def _add_pod_templates(workload: Workload, settings: Json, nodes: Json, notes: Notes) -> None:
    """Gives each group in `nodes` a `pod_template`, with what its settings do not cover."""
    spec, rendered = _render(workload, settings | nodes)
    for group, generated, group_spec, group_settings in zip(
        workload.groups,
        rendered.groups,
        [spec.head, *spec.workers.values()],
        [nodes["head"], *nodes["workers"].values()],
        strict=False,
    ):
        numbers = spec.ports_of(group_spec).numbers()
        if grpc.stays_inside(spec):  # its usual name would put it on the Service
            numbers.pop("serve_grpc", None)
        normalize.align_ports(group, numbers, notes)
        default_image = pods.image(spec, group_spec.model_copy(update={"image": None}))
        if group_settings.get("image") == default_image:
            del group_settings["image"]
        have, want = generated.spec.at("template").value, group.spec.at("template").value
        group_settings |= drop_empty(
            {"pod_template": override_between(have, want, _changes_meaning)}
        )


def _manifest_override(workload: Workload, settings: Json) -> Json:
    rendered = _render(workload, settings)[1]
    if not submitter.is_needed(workload.body.value):
        for key in ("submitterPodTemplate", "submitterConfig"):
            normalize.remove(rendered.body.at(key), rendered.body)
    return override_between(rendered.root.value, workload.root.value, _changes_meaning)
