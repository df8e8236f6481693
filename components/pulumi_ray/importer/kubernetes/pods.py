"""Converts the head or a worker group of a manifest to settings."""

from pulumi_ray.core.data import Json, drop_empty, json_object
from pulumi_ray.core.quantity import amount
from pulumi_ray.formats.located import NOTHING, Located
from pulumi_ray.formats.manifest import Group, unescape_dollars
from pulumi_ray.importer.kubernetes.normalize import remove
from pulumi_ray.importer.minimize import drop_invalid, non_default
from pulumi_ray.importer.ports import is_generated_flag
from pulumi_ray.kubernetes.workloads import pods
from pulumi_ray.kubernetes.workloads.pod_settings import Pods, WorkerPods
from pulumi_ray.upstream.names import GPU

_OBJECT_STORE = "object-store-memory"
_USABLE_SHM_PERCENT = 95  # the most that Ray gives an object store whose size it chooses


def convert_group(group: Group) -> Json:
    """A value that its setting rejects is left in the manifest, for the overrides."""
    pod, model = group.pod, Pods if group.is_head else WorkerPods
    metadata = group.spec.at("template", "metadata")
    settings: Json = {} if group.is_head else {"min": group.min_replicas, "max": group.max_replicas}
    settings |= non_default(
        model,
        hosts=None if group.is_head else group.hosts,
        image=group.image.value,
        **_size_settings(group),
        gpu=group.amount(GPU).integer,
        **_start_settings(group),
        labels=group.spec.at("labels").value,
        **_env_settings(group),
        volumes=_volumes(group),
        node_selector=pod.at("nodeSelector").value,
        tolerations=pod.at("tolerations").value,
        service_account=pod.at("serviceAccountName").value,
        priority_class=pod.at("priorityClassName").value,
        pull_secrets=list(pod.at("imagePullSecrets").by_name),
        host_network=pod.at("hostNetwork").is_true,
        restricted=False,
        pod_labels=metadata.at("labels").value,
        pod_annotations=metadata.at("annotations").value,
    )
    drop_invalid(model, settings)
    parameters = group.spec.at("rayStartParams")
    for name, parameter in parameters.entries.items():
        is_converted = name in settings.get("start_params", ()) or name == "resources" in settings
        if is_converted or is_generated_flag(name, parameter.text):
            remove(parameter, parameters)
    return settings


def _size_settings(group: Group) -> Json:
    resources = group.container.at("resources")
    settings: Json = {"requests": {}}
    for key, name in pods.SIZES.items():
        limit, request = resources.at("limits", name), resources.at("requests", name)
        # Only storage can have no limit. For the others, an override then deletes ours.
        settings[key] = (limit or (NOTHING if key == "ephemeral_storage" else request)).typed
        if request and request.typed != settings[key]:
            settings["requests"][key] = request.typed
    return drop_empty(settings)


def _start_settings(group: Group) -> Json:
    """A parameter that the shell would expand or split is not converted."""
    parameters: Json = {}
    resources = None
    generated = pods.object_store(group.spec.at("template").value)
    for name, parameter in group.spec.at("rayStartParams").entries.items():
        flags = [flag for flag in group.start.flags if flag.path == parameter.path]
        is_literal = len(flags) <= 1 and all(flag.name and flag.known for flag in flags)
        value = next((flag.value for flag in flags if flag.value is not None), parameter.text)
        if name == "resources":
            # Bare JSON does not survive the shell, but what was meant is clear.
            resources = json_object(parameter.text) or json_object(value if is_literal else None)
        elif is_literal and not is_generated_flag(name, value) and generated.get(name) != value:
            parameters[name] = Located(value).typed
    usable_shm = _usable_shm(group)
    if not group.parameter(_OBJECT_STORE) and 0 < usable_shm < int(generated.get(_OBJECT_STORE, 0)):
        parameters[_OBJECT_STORE] = usable_shm
    are_integers = resources and all(type(count) is int for count in resources.values())
    return {"start_params": parameters, "resources": resources if are_integers else None}


def _usable_shm(group: Group) -> int:
    """Returns the bytes of the pod's own /dev/shm that Ray would use, or 0 if it has no limit."""
    for mount in group.container.at("volumeMounts").items:
        if mount.at("mountPath").text.rstrip("/") == "/dev/shm":
            volume = group.pod.at("volumes").by_name.get(mount.at("name").text, NOTHING)
            limit = amount(volume.at("emptyDir", "sizeLimit").text)
            return (limit or 0) * _USABLE_SHM_PERCENT // 100
    return 0


def secret_reference(variable: Located) -> Json | None:
    reference = variable.at("valueFrom", "secretKeyRef")
    name, key = reference.at("name").text, reference.at("key").text
    return {"secret": name, "key": key} if name and key else None


def _env_settings(group: Group) -> Json:
    """A value that refers to another variable is not converted, since `env` is literal."""
    env = {}
    for name, variable in group.env.items():
        value = variable.at("value")
        text = unescape_dollars(value.text)
        if value and pods.escape_expansions(text) == value.text and name not in pods.OPEN_METRICS:
            env[name] = text
    secrets = {name: secret_reference(variable) for name, variable in group.env.items()}
    return {"env": env, "secret_env": drop_empty(secrets)}


def _volumes(group: Group) -> Json:
    volumes, sources = {}, group.pod.at("volumes").by_name
    for name, mount in group.container.at("volumeMounts").by_name.items():
        source = {key: entry.value for key, entry in sources.get(name, NOTHING).entries.items()}
        if source.pop("name", None) and source:
            volumes[name] = drop_empty(
                {
                    "mount_path": mount.at("mountPath").value,
                    "source": source,
                    "sub_path": mount.at("subPath").value,
                    "read_only": mount.at("readOnly").is_true or None,
                }
            )
    return volumes
