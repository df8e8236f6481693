"""What the API server accepts in a pod template, and then refuses in each pod."""

from collections.abc import Iterator

from pulumi_ray.core.problems import Problem, suggestion
from pulumi_ray.core.quantity import amount
from pulumi_ray.core.rules import error, rule
from pulumi_ray.formats.invalid_values import is_set
from pulumi_ray.formats.located import Located
from pulumi_ray.formats.manifest import PROBES
from pulumi_ray.formats.operator_created import Pod
from pulumi_ray.rules.kuberay.fields import described
from pulumi_ray.upstream.names import LABEL_VALUE_TEXT

# A field, what is wrong with it, and the fix.
Fault = tuple[Located, str, str]
_BYTE_UNITS = (*(f"1{prefix}{base}" for prefix in "MGTPE" for base in ("i", "")), "1Ki", "1k", "1")


@rule("pod-refused", Pod)
def pod_refused(pod: Pod) -> Iterator[Problem]:
    """Kubernetes accepts the pods that KubeRay makes, and a job's submitter: their names, labels,
    ports, variables, mounts, probes, tolerations and affinities. The manifest itself would be
    accepted, and only the operator's events would say why nothing starts."""
    for misfit in pod.misfits:
        message = described(misfit, pod.resource.root)
        yield error(misfit.path, f"{message}, so no pod can be created.", misfit.fix)
    of_containers = (_names, _ports, _mounts, _divisors, _probes, _privileges)
    for find in (*of_containers, _scheduling, _whole_pod):
        for part, cause, fix in find(pod):
            if pod.is_valid(part):
                yield error(part.path, f"{cause}, so no pod can be created.", fix)


def _repeated(holder: Located, field: str) -> list[Located]:
    values = [each.at(field) for each in holder.items]
    texts = [each.text for each in values]
    return [each for i, each in enumerate(values) if each.text and each.text in texts[:i]]


def _names(pod: Pod) -> Iterator[Fault]:
    added = {
        "autoscaler": pod.has_autoscaler,
        "ray-history-collector": pod.has_collector,
        "ray-job-submitter": pod.role == "head" and pod.workload.submission_mode == "SidecarMode",
    }
    main = pod.spec.at("containers").by_name
    for container in pod.of_type("Container"):
        if added.get((name := container.at("name")).text):
            yield name, f"KubeRay adds a container named {name.text} itself", "Rename this one."
        elif container.path[-2] == "initContainers" and name.text in main:
            yield name, f"two containers are named {name.text}", "Rename one."


def _ports(pod: Pod) -> Iterator[Fault]:
    on_host, taken = pod.spec.at("hostNetwork").is_true, set()
    for container in pod.of_type("Container"):
        for name in _repeated(container.at("ports"), "name"):
            yield name, f"two ports are named {name.text}", "Rename one."
        for port in container.at("ports").items:
            inside, outside = port.at("containerPort"), port.at("hostPort")
            if container.path[-2] != "containers" or not pod.is_valid(port):
                continue
            held = outside if outside.integer or not on_host else inside
            claim = (held.integer, port.at("protocol").text or "TCP", port.at("hostIP").text)
            if on_host and held.integer != inside.integer:
                cause = f"with hostNetwork, hostPort {held.text} is not containerPort {inside.text}"
                yield outside, cause, "Remove hostPort."
            elif held.integer and claim in taken:
                yield held, f"the host's port {held.text} is taken twice", "Move one."
            taken.add(claim)


def _added_volumes(pod: Pod) -> list[str]:
    """KubeRay adds a volume only where it has to add the Ray container's mount too."""
    if pod.role == "submitter":
        return []
    cluster = pod.workload.cluster
    own = {each.at("mountPath").text for each in pod.spec.at("containers", 0, "volumeMounts").items}
    sidecar = cluster.at("autoscalerOptions", "volumeMounts").items
    both_log = "/tmp/ray" in own.intersection(each.at("mountPath").text for each in sidecar)
    added = {
        "shared-mem": "/dev/shm" not in own,
        "ray-logs": pod.has_collector or (pod.has_autoscaler and not both_log),
        "ray-tls": cluster.at("tlsOptions", "enabled").is_true,
        "ray-token": cluster.at("authOptions", "enableK8sTokenAuth").is_true,
        "gcs-storage": cluster.at("gcsFaultToleranceOptions", "backend").text == "rocksdb",
    }
    return [name for name in added if added[name]]


def _mounts(pod: Pod) -> Iterator[Fault]:
    volumes = pod.spec.at("volumes")
    if pod.is_valid(volumes, pod.workload.cluster.at("enableInTreeAutoscaling")):
        known = [*volumes.by_name, *_added_volumes(pod)]
        for name in (each.at("name") for each in pod.of_type("VolumeMount", "VolumeDevice")):
            if name.text not in known:
                fix = suggestion(name.text, volumes.by_name, "Add it to the pod's volumes.")
                yield name, f"the pod has no volume named {name.text}", fix
    for options in pod.of_type("AutoscalerOptions"):
        for path in _repeated(options.at("volumeMounts"), "mountPath"):
            yield path, f"the autoscaler mounts {path.text} twice", "Remove one."
    claims = pod.spec.at("resourceClaims")
    for name in (each.at("name") for each in pod.of_type("ResourceClaim")):
        if name.text not in claims.by_name and pod.is_valid(claims):
            yield name, f"the pod has no claim named {name.text}", "Add it to resourceClaims."
    for file in pod.of_type("DownwardAPIVolumeFile"):
        if (source := file.at("resourceFieldRef")) and not source.at("containerName").text:
            yield source.at("containerName"), "in a volume containerName is required", "Add it."


def _divisors(pod: Pod) -> Iterator[Fault]:
    for source in pod.of_type("ResourceFieldSelector"):
        divisor, is_cpu = source.at("divisor"), source.at("resource").text.endswith(".cpu")
        units, size = ("1m", "1") if is_cpu else _BYTE_UNITS, amount(divisor.text)
        if size and size not in map(amount, units) and pod.is_valid(source):
            yield divisor, f"the divisor {divisor.text} is no unit", f"Use one like {units[0]}."


def _probes(pod: Pod) -> Iterator[Fault]:
    for container in pod.of_type("Container"):
        restart = container.at("restartPolicy")
        if container.path[-2] == "initContainers" and restart.text != "Always":
            for part in filter(None, map(container.at, (*PROBES, "lifecycle"))):
                if pod.is_valid(restart):
                    fix = "Remove it, or make a sidecar of it with restartPolicy: Always."
                    yield part, f"an init container cannot have a {part.path[-1]}", fix
        for probe in ("startupProbe", "livenessProbe"):
            if (successes := container.at(probe, "successThreshold")).number(1) > 1:
                yield successes, f"a {probe} cannot ask for {successes.text} successes", "Use 1."
        if grace := container.at("readinessProbe", "terminationGracePeriodSeconds"):
            yield grace, "a readinessProbe cannot have a grace period", "Remove it."


def _privileges(pod: Pod) -> Iterator[Fault]:
    for container in pod.of_type("Container", "AutoscalerOptions"):
        privileged = container.at("securityContext", "privileged")
        escalates = container.at("securityContext", "allowPrivilegeEscalation")
        added = container.at("securityContext", "capabilities", "add").items
        is_admin = "CAP_SYS_ADMIN" in (each.text for each in added)
        if escalates.value is False and (privileged.is_true or is_admin):
            power = "privileged" if privileged.is_true else "CAP_SYS_ADMIN"
            yield escalates, f"{power} contradicts allowPrivilegeEscalation: false", "Remove one."
        for mount in container.at("volumeMounts").items if pod.is_valid(privileged) else ():
            way = mount.at("mountPropagation")
            if way.text == "Bidirectional" and not privileged.is_true:
                yield way, "Bidirectional needs a privileged container", "Use HostToContainer."
    for name in _repeated(pod.spec.at("securityContext", "sysctls"), "name"):
        yield name, f"the sysctl {name.text} is set twice", "Remove one."
    for profile in pod.of_type("SeccompProfile", "AppArmorProfile"):
        if (profile.at("type").text == "Localhost") != bool(profile.at("localhostProfile")):
            cause = "type: Localhost and localhostProfile go together"
            yield profile, cause, "Give both or neither."


def _scheduling(pod: Pod) -> Iterator[Fault]:
    for each in pod.of_type("Toleration"):
        key, operator, value = (each.at(field).text for field in ("key", "operator", "value"))
        if operator == "Exists" and value:
            yield each, f"a toleration has Exists and the value {value}", "Use operator: Equal."
        elif operator != "Exists" and not key:
            yield each, "a toleration has no key", "Add one, or use operator: Exists."
        elif each.at("tolerationSeconds") and each.at("effect").text != "NoExecute":
            yield each, "tolerationSeconds needs effect: NoExecute", "Set that, or remove it."
    for each in pod.of_type("NodeSelectorRequirement", "LabelSelectorRequirement"):
        operator, count = each.at("operator").text, len(each.at("values").items)
        if operator in ("In", "NotIn") and not count:
            yield each, f"the operator {operator} has no values", "List some, or use Exists."
        elif operator in ("Exists", "DoesNotExist") and count:
            yield each, f"the operator {operator} takes no values", "Remove them, or use In."
        elif operator in ("Gt", "Lt") and count != 1:
            yield each, f"the operator {operator} has {count} values", "Give it one."
    for each in pod.of_type("NodeSelectorRequirement"):
        is_required_label = each.path[-4] == "nodeSelectorTerms" and "matchFields" not in each.path
        for label in each.at("values").items if is_required_label else ():
            if not LABEL_VALUE_TEXT.accepts(label.text):
                fix = f"Use {LABEL_VALUE_TEXT.in_words}."
                yield label, f"no node's label can be {label.text!r}", fix
    for each in pod.of_type("TopologySpreadConstraint"):
        if each.at("minDomains") and each.at("whenUnsatisfiable").text != "DoNotSchedule":
            yield each, "minDomains needs DoNotSchedule", "Set that, or remove it."


def _whole_pod(pod: Pod) -> Iterator[Fault]:
    servers, restart = pod.spec.at("dnsConfig", "nameservers"), pod.spec.at("restartPolicy")
    if pod.spec.at("dnsPolicy").text == "None" and not is_set(servers):
        yield servers, "dnsPolicy is None and there are no nameservers", "List them in dnsConfig."
    elif len(servers.items) > 3:
        yield servers, f"there are {len(servers.items)} nameservers", "List at most 3."
    if (shares := pod.spec.at("shareProcessNamespace")).is_true and pod.spec.at("hostPID").is_true:
        yield shares, "shareProcessNamespace contradicts hostPID", "Remove one."
    if pod.role == "submitter" and restart.text in ("", "Always"):
        cause = f"the submitter is a Job, and its restartPolicy is {restart.text or 'left out'}"
        yield restart, cause, "Set restartPolicy: Never."
