"""The settings of a RayCluster, RayJob, RayCronJob or RayService."""

from collections.abc import Callable, Mapping
from contextlib import suppress

from pulumi_ray.core import yaml_reader
from pulumi_ray.core.data import Json, drop_empty
from pulumi_ray.core.problems import KeyPath
from pulumi_ray.formats.located import NOTHING, Located
from pulumi_ray.formats.manifest import ClusterContext, Workload, parse_embedded_yaml
from pulumi_ray.importer.kubernetes import tidy
from pulumi_ray.importer.kubernetes.exposure import Companions
from pulumi_ray.importer.kubernetes.pods import group_settings, secret_key
from pulumi_ray.importer.notes import Notes
from pulumi_ray.importer.settings import drop_invalid, hoist_common, non_default, override_between
from pulumi_ray.importer.starts import ClusterPorts, cluster_ports
from pulumi_ray.kubernetes.labels import owner
from pulumi_ray.kubernetes.platform import Platform
from pulumi_ray.kubernetes.workloads import pods, submitter
from pulumi_ray.kubernetes.workloads.manifest import JOB_FIELDS
from pulumi_ray.kubernetes.workloads.manifest import workload_manifest as rendered_workload
from pulumi_ray.kubernetes.workloads.pod_settings import Pods
from pulumi_ray.kubernetes.workloads.settings import MODELS, JobSpec, WorkloadSpec
from pulumi_ray.settings.parse import parse
from pulumi_ray.settings.shared import Firewall
from pulumi_ray.upstream import images, versions
from pulumi_ray.upstream.kinds import CLUSTER, CRON_JOB, JOB, SERVICE, Kind, for_each_kind

_KUBERAY_IDLE_SECONDS = 60


def workload_settings(
    manifest: Json, surroundings: ClusterContext, companions: Companions, notes: Notes
) -> Json:
    """`manifest` is a plain copy, and is used up."""
    ours = bool(owner(manifest))
    if not ours:
        tidy.mend(Workload(Located(manifest), surroundings), notes)
    workload = Workload(Located(manifest), surroundings)
    tidy.drop_idle_fields(workload, notes)
    model = MODELS[workload.kind]
    ports = _ports(workload, notes)
    settings = _versions(workload, ours, notes)
    tags = {"tags": companions.tags(workload.root)}
    drop_invalid(Firewall, tags)
    settings |= non_default(
        model,
        namespace=workload.root.at("metadata", "namespace").value,
        queue=workload.queue.value,
        ports=ports.cluster or None,
        **tags,
        **_auth(workload, settings["ray_version"], ours, notes),
        **_scaling(workload),
        redis=_redis(workload.cluster.at("gcsFaultToleranceOptions")),
    )
    settings |= _OWN_SETTINGS[workload.kind](workload, ours)
    settings |= companions.settings(workload, parse(model, settings)[0].ports)

    groups = [group_settings(group, ours) for group in workload.groups]
    head, *workers = groups or [{}]
    named = {}
    for group, own in zip(workload.workers, workers, strict=True):
        name = group.spec.at("groupName").text
        named[name] = own
        own |= drop_empty({"ports": ports.workers[name]})
    nodes = {"head": head, "workers": named}
    _add_overrides(workload, settings, nodes, ours, notes)
    if workload.groups and not ours:
        notes.assumed(
            workload.cluster.path,
            "network_policy and restricted are off, as they were. Remove them to be safer.",
        )
    # On the workload, a priority class would rank the gang too.
    keys = [key for key in Pods.inherits if key not in ("ports", "priority_class")]
    shared = hoist_common(groups, keys) if workers else {}
    overrides = {"manifest": settings.pop("manifest")}
    return settings | shared | drop_empty(nodes | overrides)


def _ports(workload: Workload, notes: Notes) -> ClusterPorts:
    taken = [port.number(0) for group in workload.groups for port in group.sidecar_ports]
    serve = workload.serve_port or workload.head.declared_ports.get("serve", NOTHING).integer
    workers = {group.spec.at("groupName").text: group.start for group in workload.workers}
    return cluster_ports(workload.head.start, workers, notes, serve, taken)


def _versions(workload: Workload, ours: bool, notes: Notes) -> Json:
    stated = workload.cluster.at("rayVersion")
    found = workload.stated_version if ours else workload.ray_version
    ray = found and ".".join([*found.split("."), "0"][:3])
    if ray and not ours:
        if stated.text not in ("", ray):
            notes.changed(stated.path, f"is now {ray}.")
        workload.cluster.value["rayVersion"] = ray
    ray = notes.ray_version(stated.path, ray, unknown=versions.OLDEST_RAY)
    python = images.python_version(workload.head.image.text)
    supported = python if python and python in versions.PYTHON else None
    return non_default(WorkloadSpec, ray_version=ray, python_version=supported)


def _auth(workload: Workload, ray: str, ours: bool, notes: Notes) -> Json:
    options = workload.cluster.at("authOptions")
    if workload.asks_for_token:
        return {"token_secret": options.at("secretName").value}
    told = any(group.sets_auth for group in workload.groups)
    if versions.TOKEN_BY_DEFAULT.holds(ray=ray) and not (ours or told or options):
        return {}  # Ray would not start without a token
    if not (ours or told):
        notes.assumed(options.path, "auth: none, which sets RAY_AUTH_MODE=disabled in every pod.")
    return {"auth": "none"}


def _scaling(workload: Workload) -> Json:
    implied = any(group.max_replicas > group.min_replicas for group in workload.workers)
    # A lasting cluster of fixed size gets an autoscaler unless it says otherwise.
    is_implied = workload.autoscales == implied and (implied or workload.kind.makes_cluster)
    idle = workload.cluster.at("autoscalerOptions", "idleTimeoutSeconds")
    minutes, seconds = divmod(idle.number(_KUBERAY_IDLE_SECONDS), 60)
    return {
        "autoscaling": None if is_implied else workload.autoscales,
        "idle_timeout_minutes": minutes if workload.autoscales and not seconds else None,
    }


def _redis(options: Located) -> Json | None:
    redis = {
        "address": options.at("redisAddress").text,
        "username": secret_key(options.at("redisUsername")),
        "password": secret_key(options.at("redisPassword")),
        "storage_namespace": options.at("externalStorageNamespace").value,
    }
    return drop_empty(redis) if redis["address"] else None


def _embedded(spec: Located, key: str, ours: bool) -> Json:
    """A mapping that is held as YAML text. Text that is none stays, for the rules to report."""
    with suppress(yaml_reader.YamlError):
        if isinstance(value := parse_embedded_yaml(spec, key).value, dict):
            if not ours:
                tidy.remove(spec.at(key), spec)
            return value
    return {}


def _job(job: Workload, ours: bool) -> Json:
    def read(setting: str, field: Located) -> int | None:
        return field.is_true if JobSpec.model_fields[setting].annotation is bool else field.integer

    spec = job.body
    return non_default(
        JobSpec,
        # The field is required, so a job without one gets a word that the override then deletes.
        entrypoint=command if (command := spec.at("entrypoint").text).strip() else "unused",
        runtime_env=_embedded(spec, "runtimeEnvYAML", ours),
        **{setting: read(setting, spec.at(field)) for setting, field in JOB_FIELDS.items()},
    )


def _cron_job(cron: Workload, ours: bool) -> Json:
    spec = cron.root.at("spec")
    # As with an entrypoint, the override deletes a schedule that the manifest lacks.
    times = {"schedule": spec.at("schedule").text.strip() or "@daily"}
    return times | drop_empty({"time_zone": spec.at("timeZone").text or None}) | _job(cron, ours)


def _lasting_cluster(cluster: Workload, ours: bool) -> Json:
    return {"suspended": True} if cluster.cluster.at("suspend").is_true else {}


def _service(service: Workload, ours: bool) -> Json:
    config = _embedded(service.root.at("spec"), "serveConfigV2", ours)
    if isinstance(options := config.get("http_options"), dict):
        if Located(options).at("port").integer:
            del options["port"]
        if options.get("host") == "0.0.0.0":
            del options["host"]
        if not options:
            del config["http_options"]
    return {"serve_config": config}


_OWN_SETTINGS: Mapping[Kind, Callable[[Workload, bool], Json]] = for_each_kind(
    {CLUSTER: _lasting_cluster, JOB: _job, SERVICE: _service, CRON_JOB: _cron_job}
)


def _changes_meaning(path: KeyPath) -> bool:
    """Whether something that we add to a stranger's manifest must go, for it to be the same."""
    return (
        {"containers", "resources"} <= set(path)
        or path[-1] in ("httpGet", "value", "entrypoint", "rayClusterSpec", "schedule")
        or path[-2:] == ("autoscalerOptions", "version")
    )


def _add_overrides(
    workload: Workload, settings: Json, nodes: Json, ours: bool, notes: Notes
) -> None:
    def render() -> tuple[WorkloadSpec, Workload]:
        spec = parse(MODELS[workload.kind], settings | nodes)[0]
        manifest = tidy.normalised(rendered_workload(workload.name, spec, Platform()))
        return spec, Workload(Located(manifest), workload.context)

    def deletes(path: KeyPath) -> bool:
        return ours or _changes_meaning(path)

    spec, rendered = render()
    specs = [spec.head, *spec.workers.values()]
    written = [nodes["head"], *nodes["workers"].values()]
    groups = zip(workload.groups, rendered.groups, specs, written, strict=False)
    for group, derived, own, each in groups:
        if not ours:
            tidy.align_ports(group, spec.ports_of(own).numbers(), notes)
        if each.get("image") == pods.image(spec, own.model_copy(update={"image": None})):
            del each["image"]
        have, want = (one.spec.at("template").value for one in (derived, group))
        each |= drop_empty({"pod_template": override_between(have, want, deletes)})
    # Pod templates come first, since flags and the submitter are derived from the finished ones.
    rendered = render()[1]
    if not submitter.is_needed(workload.body.value):
        for key in ("submitterPodTemplate", "submitterConfig"):
            tidy.remove(rendered.body.at(key), rendered.body)
    settings["manifest"] = override_between(rendered.root.value, workload.root.value, deletes)
