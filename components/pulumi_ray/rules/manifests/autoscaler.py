"""Rules for KubeRay's autoscaler sidecar, and for the resources that it reads from the spec."""

import re
from collections.abc import Iterator
from pathlib import PurePosixPath

from pulumi_ray.core.data import json_object
from pulumi_ray.core.placeholders import placeholders_in
from pulumi_ray.core.problems import Problem, listed
from pulumi_ray.core.rules import error, rule, warning
from pulumi_ray.formats.gang_resources import container_requests
from pulumi_ray.formats.located import NOTHING, Located
from pulumi_ray.formats.manifest import Group, Workload
from pulumi_ray.upstream import images, versions
from pulumi_ray.upstream.env_vars import TLS_VARIABLES
from pulumi_ray.upstream.listeners import DEFAULT_PORTS

_DEFAULT_GCS = DEFAULT_PORTS["gcs"]
_CREDENTIAL_FILES = (*TLS_VARIABLES[1:], "RAY_AUTH_TOKEN_PATH")
_TOKEN_VARIABLES = ("RAY_AUTH_TOKEN", "RAY_AUTH_TOKEN_PATH")
_SERVICE_ACCOUNT_TOKEN = "/var/run/secrets/kubernetes.io/serviceaccount/token"
# The autoscaler counts a resource as a GPU only if its name ends in "gpu".
_OTHER_GPU = re.compile(r"(?!.*gpu$).*(gpu|/mig-).*")
_NEURON, _NEURON_IN_RAY = "aws.amazon.com/neuroncore", "neuron_cores"


@rule("autoscaler-gcs-port", Workload)
def autoscaler_gcs_port(workload: Workload) -> Iterator[Problem]:
    """The autoscaler looks for GCS on 6379 unless it is given `--gcs-address`, which only recent
    versions allow. On the wrong port it waits for ever, and nothing scales."""
    if not workload.autoscales:
        return
    parameter, options = workload.head.parameter("port"), workload.cluster.at("autoscalerOptions")
    port = parameter.number(_DEFAULT_GCS)
    words = " ".join(word.text for key in ("command", "args") for word in options.at(key).items)
    flag = re.search(r"--gcs-address[= ]\S*:(\d{1,5})\b", words)
    since = versions.AUTOSCALER_GCS_ADDRESS
    ray, kuberay = workload.ray_version, workload.context.kuberay
    if (flag or port != _DEFAULT_GCS) and not since.holds(ray=ray, kuberay=kuberay):
        in_use = f"Ray {ray} with KubeRay {kuberay}" if ray else f"KubeRay {kuberay}"
        yield error(
            parameter.path,
            f"GCS is on {port}, but on {in_use} the autoscaler cannot be told so. It would wait on "
            f"{_DEFAULT_GCS} for ever.",
            f"Use {since}, keep GCS on {_DEFAULT_GCS}, or turn autoscaling off.",
        )
    elif (expected := int(flag[1]) if flag else _DEFAULT_GCS) != port:
        yield error(
            options.at("args").path if flag else parameter.path,
            f"GCS is on {port}, but the autoscaler would wait for ever on {expected}.",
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
    env = options.at("env").by_name
    for purpose, names in _variables_to_reach_gcs(workload).items():
        if (missing := [name for name in names if name not in env]) and not options.at("envFrom"):
            yield warning(
                head.env[missing[0]].path,
                f"The head sets {listed(missing)} for {purpose}, but the autoscaler's container "
                "does not, so it never reaches GCS and nothing scales.",
                "Repeat the variables, and the mounts of their files, under autoscalerOptions.",
            )
    for name in _CREDENTIAL_FILES:
        file = env.get(name, NOTHING).at("value")
        if (mount := _mount_of(file.text, head.container)) and not _mount_of(file.text, options):
            yield warning(
                file.path,
                f"{name} is {file.text}, on a volume that the autoscaler's container lacks.",
                f"Mount {mount.at('name').text} under autoscalerOptions.volumeMounts too.",
            )
    automount = head.pod.at("automountServiceAccountToken")
    if automount.value is False and not _mount_of(_SERVICE_ACCOUNT_TOKEN, options):
        yield warning(
            automount.path,
            "automountServiceAccountToken is off, so the autoscaler has no token with which to "
            "change the cluster.",
            "Remove it from the head.",
        )
    image = options.at("image")
    if head.ray_version and (ray := images.ray_version(image.text)) not in (None, head.ray_version):
        message = f"The autoscaler has Ray {ray}, but the head has {head.ray_version}."
        yield warning(image.path, message, "Remove it, so that it takes the head's image.")


def _variables_to_reach_gcs(workload: Workload) -> dict[str, list[str]]:
    """Returns, by purpose, the variables that the head sets and KubeRay does not pass on."""
    env, ray = workload.head.env, workload.ray_version
    needed = {}
    if env.get("RAY_USE_TLS", NOTHING).at("value").text.lower() in ("1", "true"):
        needed["TLS"] = [name for name in TLS_VARIABLES if name in env]
    mode = env.get("RAY_AUTH_MODE", NOTHING).at("value").text.lower()
    default = "token" if ray and versions.TOKEN_BY_DEFAULT.holds(ray=ray) else "disabled"
    if not workload.asks_for_token:
        needed["authentication"] = [] if mode in ("", default) else ["RAY_AUTH_MODE"]
        if (mode or default) == "token":
            needed["authentication"] += [name for name in _TOKEN_VARIABLES if name in env]
    return needed


def _mount_of(file: str, container: Located) -> Located:
    for mount in container.at("volumeMounts").items:
        if PurePosixPath(file).is_relative_to(mount.at("mountPath").text or "-"):
            return mount
    return NOTHING


@rule("no-effect", Workload)
def autoscaling_without_effect(workload: Workload) -> Iterator[Problem]:
    """`autoscalerOptions` come with autoscaling, and autoscaling with a worker group."""
    options, switch = map(workload.cluster.at, ("autoscalerOptions", "enableInTreeAutoscaling"))
    if options.value and not switch:
        keys = listed(options.entries or ["autoscalerOptions"])
        message = f"{keys} has no effect, since nothing autoscales."
        yield warning(options.path, message, "Set enableInTreeAutoscaling: true, or remove it.")
    if switch.is_true and not workload.cluster.at("workerGroupSpecs"):
        message = "There is no worker group to scale, and the sidecar crashes without that list."
        yield warning(switch.path, message, "Add a worker group, or turn autoscaling off.")


@rule("autoscaler-needs-cpu", Workload)
def autoscaler_needs_cpu(workload: Workload) -> Iterator[Problem]:
    """The autoscaler crashes on a group whose CPUs it cannot read from the spec."""
    if not workload.autoscales:
        return
    for group in workload.groups:
        stated = group.parameter("num-cpus") or group.spec.at("resources", "CPU")
        if not (stated or group.amount("cpu")):
            yield error(
                group.container.at("resources").path,
                f"There is no CPU limit, CPU request or num-cpus for {group.name}, so the "
                "autoscaler would crash when it reads the spec.",
                "Give the Ray container a CPU limit.",
            )


@rule("autoscaler-resources", Workload)
def autoscaler_resources(workload: Workload) -> Iterator[Problem]:
    """The autoscaler learns what a group offers from the spec alone. It crashes on an amount that
    only a shell can work out, and never scales up for an accelerator that it does not know."""
    if not workload.autoscales:
        return
    for group in workload.groups:
        yield from _unreadable_amounts(group)
        if not group.is_head:
            yield from _uncounted_accelerators(group)


def _unreadable_amounts(group: Group) -> Iterator[Problem]:
    for name in ("num-cpus", "num-gpus", "memory"):
        flag, parameter = group.start.flag(name), group.parameter(name)
        works_in_shell = flag and (flag.integer is not None or "$" in parameter.text)
        if works_in_shell and not re.fullmatch(r"\s*[-+]?\d+\s*", parameter.text):
            message = f"The autoscaler reads {parameter.text!r} with no shell, and crashes on it."
            yield error(parameter.path, message, "Write digits only.")
    flag, parameter = group.start.flag("resources"), group.parameter("resources")
    reaches_ray = flag and (not flag.known or json_object(flag.value) is not None)
    if reaches_ray and not placeholders_in(parameter.value):
        amounts = _custom_resources(group)
        if amounts is None or not all(isinstance(amount, int) for amount in amounts.values()):
            yield error(
                parameter.path,
                f"The autoscaler crashes on {parameter.text}, which is not a JSON object of whole "
                "numbers in one pair of quotes.",
                """Write it so that the value is '{"name": 1}', with those single quotes.""",
            )


def _custom_resources(group: Group) -> dict[str, object] | None:
    return json_object(group.parameter("resources").text[1:-1].replace("\\", ""))


def _uncounted_accelerators(group: Group) -> Iterator[Problem]:
    requests = container_requests(group.container.at("resources"))
    names = [name for name, count in requests.items() if count]
    stated = {*group.spec.at("resources").entries, *(_custom_resources(group) or ())}
    has_gpus = group.parameter("num-gpus") or "GPU" in stated
    has_gpus = has_gpus or any(name.endswith("gpu") for name in names)
    for name in names:
        if _OTHER_GPU.fullmatch(name) and not has_gpus:
            wanted, fix = "GPUs", "Set the start parameter num-gpus to the GPUs in one pod."
        elif name == _NEURON and _NEURON_IN_RAY not in stated:
            wanted, fix = _NEURON_IN_RAY, f"Add {_NEURON_IN_RAY} to the group's Ray resources."
        else:
            continue
        yield warning(
            group.amount(name).path,
            f"The autoscaler does not count {name} as {wanted}, so a task that needs them never "
            f"scales {group.name} up.",
            fix,
        )
