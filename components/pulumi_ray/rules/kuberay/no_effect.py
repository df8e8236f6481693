"""Fields that the API server and KubeRay both accept, and that then do nothing."""

from collections.abc import Iterator

from pulumi_ray.core.problems import Problem
from pulumi_ray.core.quantity import amount
from pulumi_ray.core.rules import rule, warning
from pulumi_ray.formats.cron import CronJob
from pulumi_ray.formats.located import Located
from pulumi_ray.formats.manifest import QUEUE_LABEL_PATH, Group, Workload
from pulumi_ray.formats.operator_created import Service

_THRESHOLDS = ("serviceUnhealthySecondThreshold", "deploymentUnhealthySecondThreshold")


def _ignored(part: Located, why: str, fix: str = "Remove it.") -> Iterator[Problem]:
    if part.value not in (None, "", [], {}):
        yield warning(part.path, f"{part.path[-1]} has no effect, since {why}.", fix)


@rule("no-effect", Workload)
def without_effect(workload: Workload) -> Iterator[Problem]:
    """Each worker group can get a pod, and no field is one that KubeRay ignores or overwrites,
    such as a cluster's spec beside a `clusterSelector`."""
    for group in workload.workers:
        yield from _of_workers(group, workload)
    for group in workload.groups:
        yield from _of_group(group, workload)
    head, spec = workload.head.spec, workload.root.at("spec")
    if not head.at("enableIngress").is_true:
        yield from _ignored(head.at("ingressOptions"), "it is off", "Set enableIngress: true.")
    if workload.kind.runs_once:
        yield from _of_job(spec)
    for field in _THRESHOLDS if workload.kind.serves else ():
        yield from _ignored(spec.at(field), "KubeRay no longer reads it")
    if workload.upgrades_incrementally:
        yield from _ignored(spec.at("serveService"), "an incremental upgrade makes its own")
    else:
        options = spec.at("upgradeStrategy", "clusterUpgradeOptions")
        fix = "Set type: NewClusterWithIncrementalUpgrade, or remove it."
        yield from _ignored(options, "the upgrade is not incremental", fix)


def _of_workers(group: Group, workload: Workload) -> Iterator[Problem]:
    replicas, most, hosts = map(group.spec.at, ("replicas", "maxReplicas", "numOfHosts"))
    if hosts.number(1) < 1:
        message = f"numOfHosts is {hosts.text}, so {group.name} never gets a pod."
        yield warning(hosts.path, message, "Use 1 or more.")
    # All zeros is how a group is parked. Only a limit above zero, or no number, expects pods.
    expects_pods = most.number(0) > 0 or not (most or replicas)
    autoscaling = workload.cluster.at("enableInTreeAutoscaling")
    starters = (replicas, group.spec.at("minReplicas"), autoscaling, group.spec.at("suspend"))
    if expects_pods and not any(each.value for each in starters):
        yield warning(
            replicas.path,
            f"{group.name} stays empty: replicas is {replicas.text or 'left out'}, minReplicas is "
            "0 and nothing autoscales.",
            "Set replicas, or enableInTreeAutoscaling: true.",
        )
    elif most.integer == 0 and autoscaling.is_true and not (replicas.value or group.min_replicas):
        message = f"maxReplicas is 0, so the autoscaler never gives {group.name} a pod."
        yield warning(most.path, message, "Raise it, or remove the group.")


def _of_group(group: Group, workload: Workload) -> Iterator[Problem]:
    metadata = group.spec.at("template", "metadata")
    own = {
        "ray.io/cluster": workload.name,
        "ray.io/node-type": "head" if group.is_head else "worker",
    }
    own["ray.io/group"] = "headgroup" if group.is_head else group.spec.at("groupName").text
    for label, value in own.items():
        if metadata.at("labels", label).text != value:
            yield from _ignored(metadata.at("labels", label), "KubeRay sets this label itself")
    namespace = workload.root.at("metadata", "namespace")
    if namespace and metadata.at("namespace").text != namespace.text:
        yield from _ignored(metadata.at("namespace"), f"pods are made in {namespace.text}")
    for amounts in map(group.pod.at("resources").at, ("limits", "requests")):
        for part in (each for name, each in amounts.entries.items() if "/" in str(name)):
            fix = "Move resources under the Ray container."
            yield from _ignored(part, "only a container can be given a device", fix)
    for part in group.spec.at("resources").entries.values():
        if isinstance(part.value, str) and amount(part.value) is None:
            yield from _ignored(part, f"{part.text!r} is no quantity", "Write it like 2 or 4Gi.")


def _of_job(spec: Located) -> Iterator[Problem]:
    mode = spec.at("submissionMode").text
    if spec.at("clusterSelector").value:
        why = "the job runs on the cluster that clusterSelector names"
        yield from _ignored(spec.at("rayClusterSpec"), why, "Remove one of the two.")
        if (shuts_down := spec.at("shutdownAfterJobFinishes")).is_true:
            yield from _ignored(shuts_down, "KubeRay deletes no cluster that a job has borrowed")
    if mode in ("HTTPMode", "InteractiveMode"):
        for field in ("submitterPodTemplate", "submitterConfig"):
            yield from _ignored(spec.at(field), f"{mode} has no submitter")
    if mode == "InteractiveMode":
        for field in ("entrypoint", "runtimeEnvYAML"):
            yield from _ignored(spec.at(field), "in InteractiveMode you submit the job yourself")


@rule("no-effect", Service)
def service_without_effect(service: Service) -> Iterator[Problem]:
    """KubeRay sets the selector, and on Serve's Service keeps only the ports named like the
    head's `serve` and `serve-` ports."""
    yield from _ignored(service.template.at("spec", "selector"), "KubeRay sets its own")
    for port in service.dropped_ports:
        if service.is_valid(port):
            yield warning(
                port.path,
                f"KubeRay drops the port {port.at('name').text or port.at('port').text}, since no "
                "Serve port of the head has its name.",
                f"Name it {' or '.join(service.head_ports)}.",
            )


@rule("no-effect", CronJob)
def queue_without_effect(cron: CronJob) -> Iterator[Problem]:
    """Its jobs do not inherit its label for a queue."""
    yield from _ignored(cron.root.at(*QUEUE_LABEL_PATH), "the jobs inherit no label")
