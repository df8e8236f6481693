"""Rules for KubeRay's autoscaler sidecar."""

import re
from collections.abc import Iterator
from pathlib import PurePosixPath

from pulumi_ray.core.problems import Problem, listed
from pulumi_ray.core.rules import error, rule, warning
from pulumi_ray.formats.located import NOTHING, Located
from pulumi_ray.formats.manifest import Workload
from pulumi_ray.upstream import images, versions
from pulumi_ray.upstream.listeners import DEFAULT_PORTS
from pulumi_ray.upstream.variables import TLS_VARIABLES

_BUILT_IN = DEFAULT_PORTS["gcs"]
_CREDENTIAL_FILES = (*TLS_VARIABLES[1:], "RAY_AUTH_TOKEN_PATH")
_TOKEN_VARIABLES = ("RAY_AUTH_TOKEN", "RAY_AUTH_TOKEN_PATH")
_SERVICE_ACCOUNT_TOKEN = "/var/run/secrets/kubernetes.io/serviceaccount/token"


@rule("autoscaler-gcs-port", Workload)
def autoscaler_gcs_port(workload: Workload) -> Iterator[Problem]:
    """The autoscaler looks for GCS on 6379 unless it is given `--gcs-address`, which only recent
    versions allow. On the wrong port it waits for ever, and nothing scales."""
    if not workload.autoscales:
        return
    parameter, options = workload.head.parameter("port"), workload.cluster.at("autoscalerOptions")
    port = parameter.number(_BUILT_IN)
    words = " ".join(word.text for key in ("command", "args") for word in options.at(key).items)
    told = re.search(r"--gcs-address[= ]\S*:(\d{1,5})\b", words)
    since = versions.AUTOSCALER_GCS_ADDRESS
    ray, kuberay = workload.ray_version, workload.context.kuberay
    if (told or port != _BUILT_IN) and not since.holds(ray=ray, kuberay=kuberay):
        given = f"Ray {ray} with KubeRay {kuberay}" if ray else f"KubeRay {kuberay}"
        yield error(
            parameter.path,
            f"GCS is on {port}, but on {given} the autoscaler cannot be told so. It would wait on "
            f"{_BUILT_IN} for ever.",
            f"Use {since}, keep GCS on {_BUILT_IN}, or turn autoscaling off.",
        )
    elif (looks_at := int(told[1]) if told else _BUILT_IN) != port:
        yield error(
            options.at("args").path if told else parameter.path,
            f"GCS is on {port}, but the autoscaler would wait for ever on {looks_at}.",
            "Set autoscalerOptions.args to ['ray kuberay-autoscaler --cluster-name "
            "$(RAY_CLUSTER_NAME) --cluster-namespace $(RAY_CLUSTER_NAMESPACE) --gcs-address "
            f"127.0.0.1:{port}'].",
        )


@rule("autoscaler-container", Workload)
def autoscaler_container(workload: Workload) -> Iterator[Problem]:
    """The autoscaler's container has none of the head's variables and mounts. It needs its own for
    TLS and the token, the head's version of Ray, and the service account's token."""
    head, options = workload.head, workload.cluster.at("autoscalerOptions")
    if not (workload.autoscales and head.container):
        return
    own = options.at("env").by_name
    for purpose, names in _variables_to_reach_gcs(workload).items():
        if (missing := [name for name in names if name not in own]) and not options.at("envFrom"):
            yield warning(
                head.env[missing[0]].path,
                f"the head sets {listed(missing)} for {purpose}, but the autoscaler's container "
                "does not, so it never reaches GCS and nothing scales.",
                "Repeat the variables, and the mounts of their files, under autoscalerOptions.",
            )
    for name in _CREDENTIAL_FILES:
        file = own.get(name, NOTHING).at("value")
        if (mount := _mount_of(file.text, head.container)) and not _mount_of(file.text, options):
            yield warning(
                file.path,
                f"{name} is {file.text}, on a volume that the autoscaler's container lacks.",
                f"Mount {mount.at('name').text} under autoscalerOptions.volumeMounts too.",
            )
    automount = head.pod.at("automountServiceAccountToken")
    if automount.value is False and not _mount_of(_SERVICE_ACCOUNT_TOKEN, options):
        message = "is off, so the autoscaler has no token with which to change the cluster."
        yield warning(automount.path, message, "Remove it from the head.")
    image = options.at("image")
    if head.ray_version and (ray := images.ray_version(image.text)) not in (None, head.ray_version):
        message = f"the autoscaler has Ray {ray} and the head has {head.ray_version}."
        yield warning(image.path, message, "Remove it, so that it takes the head's image.")


def _variables_to_reach_gcs(workload: Workload) -> dict[str, list[str]]:
    """By purpose, those that the head sets itself and KubeRay does not pass on."""
    env, ray = workload.head.env, workload.ray_version
    needed = {}
    if env.get("RAY_USE_TLS", NOTHING).at("value").text.lower() in ("1", "true"):
        needed["TLS"] = [name for name in TLS_VARIABLES if name in env]
    mode = env.get("RAY_AUTH_MODE", NOTHING).at("value").text.lower()
    default = "token" if ray and versions.TOKEN_BY_DEFAULT.holds(ray=ray) else "disabled"
    if not workload.asks_for_token:
        names = [name for name in _TOKEN_VARIABLES if name in env]
        names = names if (mode or default) == "token" else []
        needed["authentication"] = names if mode in ("", default) else ["RAY_AUTH_MODE", *names]
    return needed


def _mount_of(file: str, container: Located) -> Located:
    mounts = container.at("volumeMounts").items
    holds = PurePosixPath(file).is_relative_to
    return next((each for each in mounts if holds(each.at("mountPath").text or "-")), NOTHING)


@rule("no-effect", Workload)
def autoscaling_without_effect(workload: Workload) -> Iterator[Problem]:
    """`autoscalerOptions` come with autoscaling, and autoscaling with a worker group."""
    options, switch = map(workload.cluster.at, ("autoscalerOptions", "enableInTreeAutoscaling"))
    if options.value and not switch:
        message = f"{listed(options.entries or ['it'])} has no effect, since nothing autoscales."
        yield warning(options.path, message, "Set enableInTreeAutoscaling: true, or remove it.")
    if switch.is_true and not workload.cluster.at("workerGroupSpecs"):
        message = "there is no worker group to scale, and the sidecar crashes without that list."
        yield warning(switch.path, message, "Add a worker group, or turn autoscaling off.")
