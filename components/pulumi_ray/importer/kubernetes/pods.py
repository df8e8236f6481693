"""The settings of a head or a worker group, from its part of a manifest."""

from pulumi_ray.core.data import Json, drop_empty, json_object
from pulumi_ray.formats.located import NOTHING, Located
from pulumi_ray.formats.manifest import Group, unescape_dollars
from pulumi_ray.importer.kubernetes.tidy import remove
from pulumi_ray.importer.settings import drop_invalid, non_default
from pulumi_ray.importer.starts import is_derived
from pulumi_ray.kubernetes.workloads import pods
from pulumi_ray.kubernetes.workloads.pod_settings import Pods, WorkerPods
from pulumi_ray.kubernetes.workloads.probes import read_probes
from pulumi_ray.settings.shared import Probes
from pulumi_ray.upstream.names import GPU


def group_settings(group: Group, ours: bool) -> Json:
    """A value that its field does not take is left for the overrides."""
    pod, model = group.pod, Pods if group.is_head else WorkerPods
    sizes: Json = (
        {"min": group.min_replicas, "max": group.max_replicas} if not group.is_head else {}
    )
    settings = sizes | non_default(
        model,
        hosts=None if group.is_head else group.hosts,
        image=group.image.value,
        cpu=group.amount("cpu").typed,
        memory=group.amount("memory").value,
        gpu=group.amount(GPU).integer,
        **_start(group),
        labels=group.spec.at("labels").value,
        **_variables(group),
        volumes=_volumes(group),
        node_selector=pod.at("nodeSelector").value,
        tolerations=pod.at("tolerations").value,
        service_account=pod.at("serviceAccountName").value,
        priority_class=pod.at("priorityClassName").value,
        pull_secrets=list(pod.at("imagePullSecrets").by_name),
        host_network=pod.at("hostNetwork").is_true,
        restricted=ours and bool(group.container.at("securityContext")),
        probes=(ours and non_default(Probes, **read_probes(group.container))) or None,
    )
    drop_invalid(model, settings)
    parameters = group.spec.at("rayStartParams")
    for flag, part in {} if ours else parameters.entries.items():
        read = flag in settings.get("start_params", ()) or flag == "resources" in settings
        if read or is_derived(flag, part.text):
            remove(part, parameters)
    return settings


def _start(group: Group) -> Json:
    """What the shell would expand or split is not read."""
    parameters: Json = {}
    resources = None
    automatic = pods.object_store(group.spec.at("template").value)
    for name, part in group.spec.at("rayStartParams").entries.items():
        flags = [flag for flag in group.start.flags if flag.path == part.path]
        readable = len(flags) <= 1 and all(flag.name and flag.known for flag in flags)
        value = next((flag.value for flag in flags if flag.value is not None), part.text)
        if name == "resources":
            # Bare JSON does not survive the shell, but what was meant is clear.
            resources = json_object(part.text) or json_object(value if readable else None)
        elif readable and not is_derived(name, value) and automatic.get(name) != value:
            parameters[name] = Located(value).typed
    whole = resources and all(type(amount) is int for amount in resources.values())
    return {"start_params": parameters, "resources": resources if whole else None}


def secret_key(holder: Located) -> Json | None:
    reference = holder.at("valueFrom", "secretKeyRef")
    name, key = reference.at("name").text, reference.at("key").text
    return {"secret": name, "key": key} if name and key else None


def _variables(group: Group) -> Json:
    """A value that refers to another variable is not read: `env` is never expanded."""
    values = {name: each.at("value").text for name, each in group.env.items() if each.at("value")}
    return {
        "env": {
            name: unescape_dollars(value)
            for name, value in values.items()
            if pods.escape_expansions(unescape_dollars(value)) == value
            and name not in pods.OPEN_METRICS
        },
        "secret_env": drop_empty({name: secret_key(each) for name, each in group.env.items()}),
    }


def _volumes(group: Group) -> Json:
    volumes, sources = {}, group.pod.at("volumes").by_name
    for name, mount in group.container.at("volumeMounts").by_name.items():
        source = {key: each.value for key, each in sources.get(name, NOTHING).entries.items()}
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
