"""Rules for fields that the API server and KubeRay both accept, and that then do nothing."""

from collections.abc import Iterator

from pulumi_ray.core.problems import Problem
from pulumi_ray.core.quantity import amount
from pulumi_ray.core.rules import rule, warning
from pulumi_ray.formats.cron import CronJob
from pulumi_ray.formats.located import Located
from pulumi_ray.formats.manifest import QUEUE_LABEL_PATH, Group, Workload
from pulumi_ray.formats.operator_created import Service

_THRESHOLDS = ("serviceUnhealthySecondThreshold", "deploymentUnhealthySecondThreshold")


def _ignored(field: Located, reason: str, fix: str = "Remove it.") -> Iterator[Problem]:
    if field.value not in (None, "", [], {}):
        yield warning(field.path, f"{field.path[-1]} has no effect, since {reason}.", fix)


@rule("no-effect", Workload)
def ignored_workload_fields(workload: Workload) -> Iterator[Problem]:
    """Each worker group can get a pod, and no field is one that KubeRay ignores or overwrites,
    such as a cluster's spec beside a `clusterSelector`."""
    for group in workload.workers:
        yield from _empty_group(group, workload)
    for group in workload.groups:
        yield from _ignored_group_fields(group, workload)
    head, spec = workload.head.spec, workload.root.at("spec")
    if not head.at("enableIngress").is_true:
        fix = "Set enableIngress: true."
        yield from _ignored(head.at("ingressOptions"), "the ingress is off", fix)
    if workload.kind.runs_once:
        yield from _ignored_job_fields(spec)
    if workload.kind.serves:
        for key in _THRESHOLDS:
            yield from _ignored(spec.at(key), "KubeRay no longer reads it")
    if workload.upgrades_incrementally:
        yield from _ignored(spec.at("serveService"), "an incremental upgrade creates its own")
    else:
        options = spec.at("upgradeStrategy", "clusterUpgradeOptions")
        fix = "Set type: NewClusterWithIncrementalUpgrade, or remove it."
        yield from _ignored(options, "the upgrade is not incremental", fix)


def _empty_group(group: Group, workload: Workload) -> Iterator[Problem]:
    replicas, maximum, hosts = map(group.spec.at, ("replicas", "maxReplicas", "numOfHosts"))
    if hosts.number(1) < 1:
        message = f"numOfHosts is {hosts.text}, so {group.name} never gets a pod."
        yield warning(hosts.path, message, "Use 1 or more.")
    # All zeros is how a group is parked. Only a limit above zero, or no number, expects pods.
    expects_pods = maximum.number(0) > 0 or not (maximum or replicas)
    autoscaling = workload.cluster.at("enableInTreeAutoscaling")
    sizing = (replicas, group.spec.at("minReplicas"), autoscaling, group.spec.at("suspend"))
    if expects_pods and not any(field.value for field in sizing):
        yield warning(
            replicas.path,
            f"replicas is {replicas.text or 'left out'}, minReplicas is 0 and nothing autoscales, "
            f"so {group.name} stays empty.",
            "Set replicas, or enableInTreeAutoscaling: true.",
        )
    elif (
        autoscaling.is_true and maximum.integer == 0 and not (replicas.value or group.min_replicas)
    ):
        message = f"maxReplicas is 0, so the autoscaler never gives {group.name} a pod."
        yield warning(maximum.path, message, "Raise it, or remove the group.")


def _ignored_group_fields(group: Group, workload: Workload) -> Iterator[Problem]:
    metadata = group.spec.at("template", "metadata")
    managed_labels = {
        "ray.io/cluster": workload.name,
        "ray.io/node-type": "head" if group.is_head else "worker",
        "ray.io/group": "headgroup" if group.is_head else group.spec.at("groupName").text,
    }
    for label, value in managed_labels.items():
        if metadata.at("labels", label).text != value:
            yield from _ignored(metadata.at("labels", label), "KubeRay sets this label itself")
    namespace = workload.root.at("metadata", "namespace")
    if namespace and metadata.at("namespace").text != namespace.text:
        yield from _ignored(metadata.at("namespace"), f"pods are created in {namespace.text}")
    for key in ("limits", "requests"):
        for name, quantity in group.pod.at("resources", key).entries.items():
            if "/" in str(name):
                fix = "Move resources under the Ray container."
                yield from _ignored(quantity, "only a container can be given a device", fix)
    for quantity in group.spec.at("resources").entries.values():
        if isinstance(quantity.value, str) and amount(quantity.value) is None:
            fix = "Write it like 2 or 4Gi."
            yield from _ignored(quantity, f"{quantity.text!r} is not a quantity", fix)


def _ignored_job_fields(spec: Located) -> Iterator[Problem]:
    mode = spec.at("submissionMode").text
    if spec.at("clusterSelector").value:
        reason = "the job runs on the cluster that clusterSelector names"
        yield from _ignored(spec.at("rayClusterSpec"), reason, "Remove one of the two.")
        if (shuts_down := spec.at("shutdownAfterJobFinishes")).is_true:
            yield from _ignored(shuts_down, "KubeRay deletes no cluster that a job has borrowed")
    if mode in ("HTTPMode", "InteractiveMode"):
        for key in ("submitterPodTemplate", "submitterConfig"):
            yield from _ignored(spec.at(key), f"{mode} has no submitter")
    if mode == "InteractiveMode":
        for key in ("entrypoint", "runtimeEnvYAML"):
            yield from _ignored(spec.at(key), "in InteractiveMode you submit the job yourself")


@rule("no-effect", Service)
def ignored_service_fields(service: Service) -> Iterator[Problem]:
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
def ignored_queue_label(cron: CronJob) -> Iterator[Problem]:
    """The jobs do not inherit the RayCronJob's label for a queue."""
    yield from _ignored(cron.root.at(*QUEUE_LABEL_PATH), "the jobs inherit no label")
