"""Rules for what the API server accepts in a workload, and then refuses in its pods or Services."""

from collections.abc import Iterator

from pulumi_ray.core.problems import Problem, listed, suggestion
from pulumi_ray.core.quantity import amount
from pulumi_ray.core.rules import error, rule, warning
from pulumi_ray.core.shapes import violations
from pulumi_ray.formats.gang_resources import parse_quantities
from pulumi_ray.formats.invalid_values import invalid_keys, is_set
from pulumi_ray.formats.located import Located
from pulumi_ray.formats.manifest import PROBES
from pulumi_ray.formats.operator_created import Pod, Service
from pulumi_ray.rules.manifests.fields import redacted_message
from pulumi_ray.upstream.kubernetes_values import ANNOTATION_KEY, SERVICE_TYPE
from pulumi_ray.upstream.names import LABEL_VALUE_TEXT

# A field, what is wrong with it, and the fix.
_Refusals = Iterator[tuple[Located, str, str]]

_BYTE_UNITS = (*(f"1{prefix}{base}" for prefix in "MGTPE" for base in ("i", "")), "1Ki", "1k", "1")
_EXTERNAL = ("NodePort", "LoadBalancer")
_ONLY_FOR_TYPES = {
    "allocateLoadBalancerNodePorts": ("LoadBalancer",),
    "externalTrafficPolicy": _EXTERNAL,
    "healthCheckNodePort": ("LoadBalancer",),
    "loadBalancerClass": ("LoadBalancer",),
    "loadBalancerSourceRanges": ("LoadBalancer",),
}


@rule("pod-refused", Pod)
def pod_refused(pod: Pod) -> Iterator[Problem]:
    """Kubernetes accepts the pods that KubeRay creates, and a job's submitter: their names, labels,
    ports, variables, mounts, probes, tolerations and affinities. The manifest itself would be
    accepted, and only the operator's events would say why nothing starts."""
    for violation in pod.violations:
        message = redacted_message(violation, pod.resource.root)
        yield error(violation.path, f"{message}, so no pod can be created.", violation.fix)
    for field, cause, fix in (
        *_container_names(pod),
        *_container_ports(pod),
        *_mounts(pod),
        *_divisors(pod),
        *_probes(pod),
        *_privileges(pod),
        *_tolerations(pod),
        *_affinities(pod),
        *_pod_options(pod),
    ):
        if pod.is_valid(field):
            yield error(field.path, f"{cause}, so no pod can be created.", fix)


def _repeated(items: Located, key: str) -> list[Located]:
    fields = [item.at(key) for item in items.items]
    texts = [field.text for field in fields]
    return [field for i, field in enumerate(fields) if field.text and field.text in texts[:i]]


def _container_names(pod: Pod) -> _Refusals:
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
            yield name, f"Two containers are named {name.text}", "Rename one."


def _container_ports(pod: Pod) -> _Refusals:
    on_host, taken = pod.spec.at("hostNetwork").is_true, set()
    for container in pod.of_type("Container"):
        for name in _repeated(container.at("ports"), "name"):
            yield name, f"Two ports are named {name.text}", "Rename one."
        for port in container.at("ports").items:
            inside, outside = port.at("containerPort"), port.at("hostPort")
            if container.path[-2] != "containers" or not pod.is_valid(port):
                continue
            bound = outside if outside.integer or not on_host else inside
            claim = (bound.integer, port.at("protocol").text or "TCP", port.at("hostIP").text)
            if on_host and bound.integer != inside.integer:
                cause = (
                    f"With hostNetwork, hostPort {bound.text} is not containerPort {inside.text}"
                )
                yield outside, cause, "Remove hostPort."
            elif bound.integer and claim in taken:
                yield bound, f"The host's port {bound.text} is taken twice", "Move one."
            taken.add(claim)


def _mount_paths(container: Located) -> set[str]:
    return {mount.at("mountPath").text for mount in container.at("volumeMounts").items}


def _added_volumes(pod: Pod) -> list[str]:
    """KubeRay adds a volume only where it has to add the Ray container's mount too."""
    if pod.role == "submitter":
        return []
    cluster, mounted = pod.workload.cluster, _mount_paths(pod.spec.at("containers", 0))
    shares_logs = "/tmp/ray" in mounted & _mount_paths(cluster.at("autoscalerOptions"))
    added = {
        "shared-mem": "/dev/shm" not in mounted,
        "ray-logs": pod.has_collector or (pod.has_autoscaler and not shares_logs),
        "ray-tls": cluster.at("tlsOptions", "enabled").is_true,
        "ray-token": cluster.at("authOptions", "enableK8sTokenAuth").is_true,
        "gcs-storage": cluster.at("gcsFaultToleranceOptions", "backend").text == "rocksdb",
    }
    return [name for name in added if added[name]]


def _mounts(pod: Pod) -> _Refusals:
    volumes = pod.spec.at("volumes")
    if pod.is_valid(volumes, pod.workload.cluster.at("enableInTreeAutoscaling")):
        known = [*volumes.by_name, *_added_volumes(pod)]
        for name in (mount.at("name") for mount in pod.of_type("VolumeMount", "VolumeDevice")):
            if name.text not in known:
                fix = suggestion(name.text, volumes.by_name, "Add it to the pod's volumes.")
                yield name, f"The pod has no volume named {name.text}", fix
    for options in pod.of_type("AutoscalerOptions"):
        for path in _repeated(options.at("volumeMounts"), "mountPath"):
            yield path, f"The autoscaler mounts {path.text} twice", "Remove one."
    claims = pod.spec.at("resourceClaims")
    for name in (claim.at("name") for claim in pod.of_type("ResourceClaim")):
        if name.text not in claims.by_name and pod.is_valid(claims):
            yield name, f"The pod has no claim named {name.text}", "Add it to resourceClaims."
    for file in pod.of_type("DownwardAPIVolumeFile"):
        if (source := file.at("resourceFieldRef")) and not source.at("containerName").text:
            yield source.at("containerName"), "containerName is required in a volume", "Add it."


def _divisors(pod: Pod) -> _Refusals:
    for source in pod.of_type("ResourceFieldSelector"):
        divisor, is_cpu = source.at("divisor"), source.at("resource").text.endswith(".cpu")
        units, size = ("1m", "1") if is_cpu else _BYTE_UNITS, amount(divisor.text)
        if size and size not in map(amount, units) and pod.is_valid(source):
            yield divisor, f"The divisor {divisor.text} is not a unit", f"Use one like {units[0]}."


def _probes(pod: Pod) -> _Refusals:
    for container in pod.of_type("Container"):
        restart, is_init = container.at("restartPolicy"), container.path[-2] == "initContainers"
        if is_init and restart.text != "Always" and pod.is_valid(restart):
            for key in (*PROBES, "lifecycle"):
                if field := container.at(key):
                    fix = "Remove it, or make the container a sidecar with restartPolicy: Always."
                    yield field, f"An init container cannot have a {key}", fix
        for probe in ("startupProbe", "livenessProbe"):
            if (successes := container.at(probe, "successThreshold")).number(1) > 1:
                yield successes, f"A {probe} cannot ask for {successes.text} successes", "Use 1."
        if grace := container.at("readinessProbe", "terminationGracePeriodSeconds"):
            yield grace, "A readinessProbe cannot have a grace period", "Remove it."


def _privileges(pod: Pod) -> _Refusals:
    for container in pod.of_type("Container", "AutoscalerOptions"):
        privileged = container.at("securityContext", "privileged")
        escalates = container.at("securityContext", "allowPrivilegeEscalation")
        added = container.at("securityContext", "capabilities", "add").items
        is_admin = "CAP_SYS_ADMIN" in (capability.text for capability in added)
        if escalates.value is False and (privileged.is_true or is_admin):
            power = "privileged" if privileged.is_true else "CAP_SYS_ADMIN"
            yield escalates, f"{power} contradicts allowPrivilegeEscalation: false", "Remove one."
        for mount in container.at("volumeMounts").items:
            mode = mount.at("mountPropagation")
            if mode.text == "Bidirectional" and not privileged.is_true and pod.is_valid(privileged):
                yield mode, "Bidirectional needs a privileged container", "Use HostToContainer."
    for name in _repeated(pod.spec.at("securityContext", "sysctls"), "name"):
        yield name, f"The sysctl {name.text} is set twice", "Remove one."
    for profile in pod.of_type("SeccompProfile", "AppArmorProfile"):
        if (profile.at("type").text == "Localhost") != bool(profile.at("localhostProfile")):
            cause = "The profile has only one of type: Localhost and localhostProfile"
            yield profile, cause, "Give both or neither."


def _tolerations(pod: Pod) -> _Refusals:
    for toleration in pod.of_type("Toleration"):
        key, operator, value = (toleration.at(name).text for name in ("key", "operator", "value"))
        if operator == "Exists" and value:
            cause = f"This toleration has both Exists and the value {value}"
            yield toleration, cause, "Use operator: Equal."
        elif operator != "Exists" and not key:
            yield toleration, "This toleration has no key", "Add one, or use operator: Exists."
        elif toleration.at("tolerationSeconds") and toleration.at("effect").text != "NoExecute":
            yield toleration, "tolerationSeconds needs effect: NoExecute", "Set that, or remove it."


def _affinities(pod: Pod) -> _Refusals:
    for term in pod.of_type("NodeSelectorRequirement", "LabelSelectorRequirement"):
        operator, count = term.at("operator").text, len(term.at("values").items)
        if operator in ("In", "NotIn") and not count:
            yield term, f"The operator {operator} has no values", "List some, or use Exists."
        elif operator in ("Exists", "DoesNotExist") and count:
            yield term, f"The operator {operator} takes no values", "Remove them, or use In."
        elif operator in ("Gt", "Lt") and count != 1:
            yield term, f"The operator {operator} has {count} values", "Give it one."
    for term in pod.of_type("NodeSelectorRequirement"):
        is_required_label = term.path[-4] == "nodeSelectorTerms" and "matchFields" not in term.path
        for label in term.at("values").items:
            if is_required_label and not LABEL_VALUE_TEXT.accepts(label.text):
                fix = f"Use {LABEL_VALUE_TEXT.in_words}."
                yield label, f"No node's label can be {label.text!r}", fix
    for spread in pod.of_type("TopologySpreadConstraint"):
        if spread.at("minDomains") and spread.at("whenUnsatisfiable").text != "DoNotSchedule":
            yield spread, "minDomains needs DoNotSchedule", "Set that, or remove it."


def _pod_options(pod: Pod) -> _Refusals:
    servers, restart = pod.spec.at("dnsConfig", "nameservers"), pod.spec.at("restartPolicy")
    if pod.spec.at("dnsPolicy").text == "None" and not is_set(servers):
        yield servers, "dnsPolicy is None and there are no nameservers", "List them in dnsConfig."
    elif len(servers.items) > 3:
        yield servers, f"There are {len(servers.items)} nameservers", "List at most 3."
    if (shares := pod.spec.at("shareProcessNamespace")).is_true and pod.spec.at("hostPID").is_true:
        yield shares, "shareProcessNamespace contradicts hostPID", "Remove one."
    if pod.role == "submitter" and restart.text in ("", "Always"):
        cause = f"The submitter is a Job, and its restartPolicy is {restart.text or 'left out'}"
        yield restart, cause, "Set restartPolicy: Never."


@rule("pod-resources", Pod)
def pod_resources(pod: Pod) -> Iterator[Problem]:
    """No container requests more than its limit. Of GPUs and other devices it asks for a whole
    number, as a limit, and requests no other. The manifest would be accepted, but no pod.
    Memory in `m` counts thousandths of a byte."""
    for resources in pod.of_type("ResourceRequirements"):
        requests, limits = resources.at("requests"), resources.at("limits")
        for name in map(str, parse_quantities(requests) | parse_quantities(limits)):
            request, limit = requests.at(name), limits.at(name)
            if pod.is_valid(request, limit) and (refusal := _resource_error(name, resources)):
                cause, fix = refusal
                yield error((request or limit).path, f"{cause}, so no pod can be created.", fix)
        for memory in (requests.at("memory"), limits.at("memory")):
            if memory.text.endswith("m") and 0 < (size := amount(memory.text) or 0) < 2**20:
                message = f"{memory.text} is {float(size):g} bytes, since m stands for thousandths."
                yield warning(memory.path, message, f"Write {memory.text[:-1]}Mi.")


def _resource_error(name: str, resources: Located) -> tuple[str, str] | None:
    """Returns what Kubernetes refuses in the request and limit of one resource, and the fix."""
    requests, limits = resources.at("requests"), resources.at("limits")
    request, limit = parse_quantities(requests).get(name), parse_quantities(limits).get(name)
    requested, limit_text = (
        f"{name} has a request of {requests.at(name).text}",
        limits.at(name).text,
    )
    is_device, is_pages = "/" in name and "kubernetes.io/" not in name, name.startswith("hugepages")
    if (is_device or is_pages) and request is not None and request != limit:
        cause = f"{requested} and {f'a limit of {limit_text}' if limit_text else 'no limit'}"
        return cause, "Give it a limit, and an equal request or none."
    if request is not None and limit is not None and request > limit:
        cause = f"{requested}, above its limit of {limit_text}"
        return cause, "Lower the request or raise the limit."
    if is_device and limit is not None and limit % 1:
        return f"{name} is {limit_text}, and a device cannot be split", "Ask for a whole number."
    if is_pages and limit and (page := amount(name.partition("-")[2])) and limit % page:
        return f"{name} is {limit_text}, which is not a whole number of pages", "Round it."
    if is_pages and not {"cpu", "memory"} & {*requests.entries, *limits.entries}:
        return f"{name} is set without cpu or memory", "Add one of the two."
    return None


@rule("service-refused", Service)
def service_refused(service: Service) -> Iterator[Problem]:
    """Kubernetes accepts the head's Service and Serve's: their type, the fields that go with that
    type, and their ports together with those that KubeRay adds."""
    invalid, kind = list(service.violations), service.type
    if kind.text and service.is_valid(kind):
        invalid += violations(kind.value, SERVICE_TYPE, kind.path)
    if service.is_for_head:
        annotations = service.workload.cluster.at("headServiceAnnotations")
        invalid += invalid_keys(annotations, ANNOTATION_KEY)
    for violation in invalid:
        yield error(
            violation.path, f"{violation.message}, so no Service can be created.", violation.fix
        )
    refusals = list(_service_ports(service))
    if service.is_valid(kind) and (not kind.text or SERVICE_TYPE.accepts(kind.text)):
        refusals += _fields_of_other_types(service)
    for field, cause, fix in refusals:
        if service.is_valid(field):
            yield error(field.path, f"{cause}, so no Service can be created.", fix)


def _service_ports(service: Service) -> _Refusals:
    own, added = service.of_type("ServicePort"), service.head_ports
    if not service.is_valid(service.workload.head.container.at("ports")):
        return
    if not service.is_for_head:
        own_names = {port.at("name").text for port in own}
        added = {label: port for label, port in added.items() if label not in own_names}
        if not own and not added:
            yield service.template.at("spec", "ports"), "There is no port", "Add one named serve."
    names, numbers = set(added), dict[tuple[int | None, str], str]()
    for label, port in added.items():
        if (other := numbers.setdefault((port.integer, "TCP"), label)) != label:
            cause = f"The ports {other} and {label} are both {port.text}"
            yield port if port.path else added[other], cause, "Keep one of the two names."
    for port in own:
        name, number = port.at("name"), port.at("port")
        key = (number.integer, port.at("protocol").text or "TCP")
        fix = "KubeRay adds the head's container ports itself. List only others here."
        if not name.text and len(own) + len(added) > 1:
            yield name, f"The port {number.text} is one of several and has no name", "Name it."
        elif name.text in names:
            yield name, f"Two ports are named {name.text}", fix if added else "Rename one."
        elif key in numbers:
            yield number, f"The port {number.text} is also KubeRay's {numbers[key]}", fix
        names.add(name.text)


def _fields_of_other_types(service: Service) -> _Refusals:
    spec, kind = service.template.at("spec"), service.type.text or "ClusterIP"
    for field, kinds in _ONLY_FOR_TYPES.items():
        has_addresses = field == "externalTrafficPolicy" and is_set(spec.at("externalIPs"))
        if is_set(spec.at(field)) and kind not in kinds and not has_addresses:
            yield spec.at(field), f"{field} is set on a {kind}", f"Use type: {listed(kinds, 'or')}."
    for node_port in (port.at("nodePort") for port in service.of_type("ServicePort")):
        if node_port.integer and kind == "ClusterIP":
            cause = f"nodePort {node_port.text} is set on a ClusterIP"
            yield node_port, cause, "Use type: NodePort."
    if (address := spec.at("clusterIP")).text == "None" and kind in _EXTERNAL:
        yield address, f"A {kind} cannot have clusterIP: None", "Remove clusterIP."
    if kind == "ExternalName" and not spec.at("externalName").text:
        yield service.type, "The type ExternalName needs an externalName", "Use ClusterIP."
