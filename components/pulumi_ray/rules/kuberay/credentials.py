"""Rules for credentials that a manifest holds as plain values."""

from collections.abc import Iterator

from pulumi_ray.core.problems import Problem
from pulumi_ray.core.rules import rule
from pulumi_ray.formats.manifest import Workload
from pulumi_ray.formats.runtime_env import RuntimeEnv
from pulumi_ray.rules.credentials import certain_credentials, plain_credential


@rule("env-credential", Workload)
def credential_in_pod(workload: Workload) -> Iterator[Problem]:
    """A credential comes from a Secret. One that is certain is an error in any field, and a value
    of `env` that only looks like one is a warning."""
    fix = "Take it from a Secret: secret_env in a stack, valueFrom in a manifest."
    yield from certain_credentials(workload.root, "the manifest", fix)
    submitter = workload.root.at("spec", "submitterPodTemplate", "spec")
    pods = [submitter, *(group.pod for group in workload.groups)]
    lists = [pod.at(key) for pod in pods for key in ("initContainers", "containers")]
    containers = [container for each in lists for container in each.items]
    for container in [*containers, workload.cluster.at("autoscalerOptions")]:
        for name, variable in container.at("env").by_name.items():
            yield from plain_credential(
                variable.at("value").path,
                name,
                variable.at("value").text,
                "the manifest and in each pod's spec",
                fix,
            )


@rule("env-credential", RuntimeEnv)
def credential_in_runtime_env(env: RuntimeEnv) -> Iterator[Problem]:
    """A credential comes from a Secret in the pods, and not from `env_vars`."""
    for name, value in env.root.at("env_vars").entries.items():
        yield from plain_credential(
            value.path,
            str(name),
            value.text,
            "the manifest and in Ray's API",
            "Give it to the pods from a Secret: secret_env in a stack, valueFrom in a manifest.",
        )
