"""What the API server asks of a Pod's or a Service's fields, beyond the types that a CRD copies.

No schema has this, so a test compares it with a real API server. Where versions of Kubernetes
differ, the most lenient one counts.
"""

import ipaddress
from collections.abc import Callable

from pulumi_ray.core.quantity import amount
from pulumi_ray.core.shapes import Leaf, ListOf, Shape, matching, one_of
from pulumi_ray.upstream.kubernetes_types import at_least, map_of, whole
from pulumi_ray.upstream.names import (
    DNS_LABEL_TEXT,
    LABEL_KEY,
    LABEL_KEY_TEXT,
    LABEL_VALUE_TEXT,
    SUBDOMAIN_TEXT,
)


def _parsed_by(parse: Callable[[str], object], in_words: str) -> Leaf:
    def accepts(value: object) -> bool:
        try:
            parse(str(value).strip())
        except ValueError:
            return False
        return True

    return Leaf(in_words, accepts)


def _fields(shape: Shape, fields: str) -> dict[str, Shape]:
    return dict.fromkeys(fields.split(), shape)


SERVICE_TYPE = one_of("ClusterIP", "NodePort", "LoadBalancer", "ExternalName")
_ADDRESS = _parsed_by(ipaddress.ip_address, "an IP address")
_RANGE = _parsed_by(
    lambda text: ipaddress.ip_network(text if "/" in text else "", strict=False),
    "a range such as 10.0.0.0/8",
)
_AMOUNT = Leaf("a quantity of zero or more", lambda value: (amount(value) or 0) >= 0)
_LABELS = map_of(LABEL_VALUE_TEXT)
_PORT = whole(1, 65535)
_PORT_NAME = matching(
    r"(?=.{1,15}\Z)(?=.*[a-z])[a-z0-9]+(-[a-z0-9]+)*",
    "a name of up to 15 lower-case letters, digits and dashes",
)
_ANY_PORT = Leaf(
    "a number from 1 to 65535 without quotes, or a port's name",
    lambda value: _PORT.accepts(value) or _PORT_NAME.accepts(value),
)
_PROTOCOL = one_of("TCP", "UDP", "SCTP")
_PULL_POLICY = one_of("Always", "IfNotPresent", "Never")
_RESTART_POLICY = one_of("Always", "OnFailure", "Never")
_VARIABLE = matching("[ -<>-~]+", "printable ASCII with no equals sign")
_NO_STEP_BACK = r"(?!(.*/)?\.\.(/|\Z))"
_RELATIVE = matching(f"{_NO_STEP_BACK}[^/].*", "a relative path with no `..`")
_FILE = {"path": _RELATIVE, "mode": whole(0, 0o777, "a file mode, from 0 to 0777 (511)")}
_FILES = {"defaultMode": _FILE["mode"]}
_KEY = {
    "name": SUBDOMAIN_TEXT,
    "key": matching(r"[\w.-]{1,253}", "letters, digits, dashes, dots and underscores"),
}
_USER = _fields(at_least(0), "runAsUser runAsGroup")
_WEIGHT = {"weight": whole(1, 100)}
_PROFILE = {"type": one_of("RuntimeDefault", "Localhost", "Unconfined")}
_MATCHES = ("In", "NotIn", "Exists", "DoesNotExist")
_OF_POD = "metadata.name metadata.namespace metadata.uid"
_ONLY_FOR_VARIABLES = """spec.nodeName spec.serviceAccountName status.hostIP status.hostIPs
    status.podIP status.podIPs"""
_ONLY_FOR_FILES = "metadata.labels metadata.annotations"
_ONE_ENTRY = matching(rf"spec\.host|metadata\.(labels|annotations)\['(?i:{LABEL_KEY})'\]", "")


def _pod_field(names: str) -> Leaf:
    choices = names.split()
    in_words = "a field that a pod can be told here, like metadata.name or metadata.labels['a']"
    return Leaf(in_words, lambda value: value in choices or _ONE_ENTRY.accepts(value), choices)


_CONTAINER = {
    "image": matching(r"\S(.*\S)?", "a name with no space around it"),
    "imagePullPolicy": _PULL_POLICY,
}

# By type and field. A dot leads into a field's own fields. Empty text counts as left out.
VALUES: dict[str, dict[str, Shape]] = {
    "AppArmorProfile": {**_PROFILE},
    "AutoscalerOptions": {**_CONTAINER},
    "CollectorOptions": {**_CONTAINER},
    "ConfigMapEnvSource": {"name": SUBDOMAIN_TEXT},
    "ConfigMapKeySelector": {**_KEY},
    "ConfigMapVolumeSource": {**_FILES},
    "Container": {
        **_CONTAINER,
        "name": DNS_LABEL_TEXT,
        "restartPolicy": _RESTART_POLICY,
        "terminationMessagePolicy": one_of("File", "FallbackToLogsOnError"),
    },
    "ContainerPort": {
        "containerPort": _PORT,
        "hostPort": whole(0, 65535),
        "name": _PORT_NAME,
        "protocol": _PROTOCOL,
    },
    "ContainerResizePolicy": {
        "resourceName": one_of("cpu", "memory"),
        "restartPolicy": one_of("NotRequired", "RestartContainer"),
    },
    "CSIVolumeSource": {
        "driver": Leaf(
            "a driver's name, such as s3.csi.aws.com",
            lambda value: SUBDOMAIN_TEXT.accepts(str(value).lower()),
        )
    },
    "DownwardAPIVolumeFile": {
        **_FILE,
        "fieldRef.fieldPath": _pod_field(f"{_OF_POD} {_ONLY_FOR_FILES}"),
    },
    "DownwardAPIVolumeSource": {**_FILES},
    "EmptyDirVolumeSource": {"sizeLimit": _AMOUNT},
    "EnvFromSource": {"prefix": _VARIABLE},
    "EnvVar": {"name": _VARIABLE},
    "EnvVarSource": {"fieldRef.fieldPath": _pod_field(f"{_OF_POD} {_ONLY_FOR_VARIABLES}")},
    "GRPCAction": {"port": _PORT},
    "HostAlias": {"ip": _ADDRESS, "hostnames": ListOf(SUBDOMAIN_TEXT)},
    "HostPathVolumeSource": {
        "path": matching(f"{_NO_STEP_BACK}.*", "a path with no `..`"),
        "type": one_of(
            *("Directory", "DirectoryOrCreate", "File", "FileOrCreate"),
            *("Socket", "CharDevice", "BlockDevice"),
        ),
    },
    "HTTPGetAction": {"port": _ANY_PORT, "scheme": one_of("HTTP", "HTTPS")},
    "HTTPHeader": {"name": matching("[A-Za-z0-9-]+", "letters, digits and dashes")},
    "KeyToPath": {**_FILE},
    "LabelSelector": {"matchLabels": _LABELS},
    "LabelSelectorRequirement": {
        "key": LABEL_KEY_TEXT,
        "operator": one_of(*_MATCHES),
        "values": ListOf(LABEL_VALUE_TEXT),
    },
    "NFSVolumeSource": {"path": matching("/.*", "an absolute path")},
    "NodeSelectorRequirement": {"key": LABEL_KEY_TEXT, "operator": one_of(*_MATCHES, "Gt", "Lt")},
    "ObjectFieldSelector": {"apiVersion": one_of("v1")},
    "ObjectMeta": {"labels": _LABELS, "finalizers": ListOf(LABEL_KEY_TEXT)},
    "PersistentVolumeClaimSpec": {
        "accessModes": ListOf(
            one_of("ReadWriteOnce", "ReadOnlyMany", "ReadWriteMany", "ReadWriteOncePod")
        ),
        "storageClassName": SUBDOMAIN_TEXT,
        "volumeMode": one_of("Filesystem", "Block"),
    },
    "PodAffinityTerm": {"namespaces": ListOf(DNS_LABEL_TEXT), "topologyKey": LABEL_KEY_TEXT},
    "PodDNSConfig": {
        "nameservers": ListOf(_ADDRESS),
        "searches": ListOf(matching("[a-z0-9_.-]+", "a domain in lower case")),
    },
    "PodOS": {"name": one_of("linux", "windows")},
    "PodResourceClaim": {
        "name": DNS_LABEL_TEXT,
        **_fields(SUBDOMAIN_TEXT, "resourceClaimName resourceClaimTemplateName"),
    },
    "PodSchedulingGate": {"name": LABEL_KEY_TEXT},
    "PodSecurityContext": {
        **_USER,
        "fsGroup": at_least(0),
        "fsGroupChangePolicy": one_of("Always", "OnRootMismatch"),
        "supplementalGroups": ListOf(at_least(0)),
        "supplementalGroupsPolicy": one_of("Merge", "Strict"),
    },
    "PodSpec": {
        **_fields(DNS_LABEL_TEXT, "hostname subdomain"),
        **_fields(SUBDOMAIN_TEXT, "nodeName priorityClassName runtimeClassName serviceAccountName"),
        "activeDeadlineSeconds": at_least(1),
        "dnsPolicy": one_of("ClusterFirst", "ClusterFirstWithHostNet", "Default", "None"),
        "ephemeralContainers": Leaf("left out of a new pod", lambda value: not value),
        "nodeSelector": _LABELS,
        "preemptionPolicy": one_of("PreemptLowerPriority", "Never"),
        "restartPolicy": _RESTART_POLICY,
    },
    "PreferredSchedulingTerm": {**_WEIGHT},
    "Probe": {
        **_fields(at_least(0), "initialDelaySeconds periodSeconds timeoutSeconds"),
        **_fields(at_least(0), "failureThreshold successThreshold"),
        "terminationGracePeriodSeconds": at_least(1),
    },
    "ProjectedVolumeSource": {**_FILES},
    "ResourceFieldSelector": {
        "resource": matching(
            r"(limits|requests)\.(cpu|memory|ephemeral-storage|hugepages-.+)",
            "a limit or request of cpu, memory or ephemeral-storage, such as limits.cpu",
        )
    },
    "ResourceRequirements": _fields(map_of(_AMOUNT), "limits requests"),
    "SeccompProfile": {**_PROFILE},
    "SecretEnvSource": {"name": SUBDOMAIN_TEXT},
    "SecretKeySelector": {**_KEY},
    "SecretVolumeSource": {**_FILES},
    "SecurityContext": {**_USER, "procMount": one_of("Default", "Unmasked")},
    "Service": {"metadata.name": DNS_LABEL_TEXT},
    "ServiceAccountTokenProjection": {"expirationSeconds": whole(600, 2**32), "path": _RELATIVE},
    "ServicePort": {
        "appProtocol": LABEL_KEY_TEXT,
        "name": DNS_LABEL_TEXT,
        "nodePort": whole(0, 65535),
        "port": _PORT,
        "protocol": _PROTOCOL,
        "targetPort": Leaf(_ANY_PORT.in_words, lambda port: port == 0 or _ANY_PORT.accepts(port)),
    },
    "ServiceSpec": {
        **_fields(one_of("Cluster", "Local"), "externalTrafficPolicy internalTrafficPolicy"),
        "clusterIP": Leaf("an IP address or None", lambda ip: ip == "None" or _ADDRESS.accepts(ip)),
        "externalIPs": ListOf(_ADDRESS),
        "ipFamilies": ListOf(one_of("IPv4", "IPv6")),
        "ipFamilyPolicy": one_of("SingleStack", "PreferDualStack", "RequireDualStack"),
        "loadBalancerClass": LABEL_KEY_TEXT,
        "loadBalancerSourceRanges": ListOf(_RANGE),
        "sessionAffinity": one_of("None", "ClientIP"),
        "trafficDistribution": one_of("PreferClose", "PreferSameZone", "PreferSameNode"),
        "type": SERVICE_TYPE,
    },
    "Sysctl": {
        "name": matching(
            r"[a-z0-9]([\w-]*[a-z0-9])?([./][a-z0-9]([\w-]*[a-z0-9])?)*",
            "a name such as net.core.somaxconn",
        )
    },
    "TCPSocketAction": {"port": _ANY_PORT},
    "Toleration": {
        "effect": one_of("NoSchedule", "PreferNoSchedule", "NoExecute"),
        "key": LABEL_KEY_TEXT,
        "operator": one_of("Equal", "Exists", "Gt", "Lt"),
        "value": LABEL_VALUE_TEXT,
    },
    "TopologySpreadConstraint": {
        **_fields(at_least(1), "maxSkew minDomains"),
        **_fields(one_of("Honor", "Ignore"), "nodeAffinityPolicy nodeTaintsPolicy"),
        "whenUnsatisfiable": one_of("DoNotSchedule", "ScheduleAnyway"),
    },
    "Volume": {"name": DNS_LABEL_TEXT},
    "VolumeMount": {
        **_fields(_RELATIVE, "subPath subPathExpr"),
        "mountPropagation": one_of("None", "HostToContainer", "Bidirectional"),
        "recursiveReadOnly": one_of("Disabled", "IfPossible", "Enabled"),
    },
    "WeightedPodAffinityTerm": {**_WEIGHT},
}
# In these optional fields, as in required ones, empty text is a value.
NEVER_EMPTY = """appProtocol fsGroupChangePolicy internalTrafficPolicy ipFamilyPolicy
    loadBalancerClass mountPropagation nodeAffinityPolicy nodeTaintsPolicy preemptionPolicy
    procMount recursiveReadOnly runtimeClassName supplementalGroupsPolicy trafficDistribution
    volumeMode"""

ANNOTATION_KEY = Leaf(LABEL_KEY_TEXT.in_words, lambda key: LABEL_KEY_TEXT.accepts(str(key).lower()))
_RESOURCE_NAME = Leaf(
    "cpu, memory, ephemeral-storage, hugepages-SIZE, or a name with a domain like nvidia.com/gpu",
    matching(
        rf"cpu|memory|ephemeral-storage|hugepages-\d+([KMG]i|[kMG])?|(?=.*/){LABEL_KEY}", ""
    ).accepts,
    ("cpu", "memory", "ephemeral-storage", "nvidia.com/gpu"),
)
# The keys of mappings.
KEYS = {
    "LabelSelector": {"matchLabels": LABEL_KEY_TEXT},
    "ObjectMeta": {"annotations": ANNOTATION_KEY, "labels": LABEL_KEY_TEXT},
    "PodSpec": {"nodeSelector": LABEL_KEY_TEXT},
    "ResourceRequirements": {"limits": _RESOURCE_NAME, "requests": _RESOURCE_NAME},
}

# These may be neither left out nor empty.
NEEDED = {
    "ConfigMapEnvSource": "name",
    "ConfigMapKeySelector": "name key",
    "ConfigMapProjection": "name",
    "ConfigMapVolumeSource": "name",
    "Container": "name image",
    "CSIVolumeSource": "driver",
    "DownwardAPIVolumeFile": "path",
    "EnvVar": "name",
    "EphemeralVolumeSource": "volumeClaimTemplate",
    "ExecAction": "command",
    "HostPathVolumeSource": "path",
    "KeyToPath": "key path",
    "LabelSelectorRequirement": "key operator",
    "NFSVolumeSource": "server path",
    "NodeSelector": "nodeSelectorTerms",
    "NodeSelectorRequirement": "key operator",
    "ObjectFieldSelector": "fieldPath",
    "PersistentVolumeClaimSpec": "accessModes resources.requests.storage",
    "PersistentVolumeClaimVolumeSource": "claimName",
    "PodAffinityTerm": "topologyKey",
    "PodDNSConfigOption": "name",
    "PodSpec": "containers",
    "PodTemplateSpec": "spec",
    "ResourceFieldSelector": "resource",
    "SecretEnvSource": "name",
    "SecretKeySelector": "name key",
    "SecretProjection": "name",
    "SecretVolumeSource": "secretName",
    "TopologySpreadConstraint": "topologyKey whenUnsatisfiable",
    "Volume": "name",
    "VolumeMount": "name mountPath",
}

EXACTLY_ONE = {
    "DownwardAPIVolumeFile": "fieldRef resourceFieldRef",
    "EnvFromSource": "configMapRef secretRef",
    "EnvVarSource": "secretKeyRef configMapKeyRef fieldRef resourceFieldRef fileKeyRef",
    "LifecycleHandler": "exec httpGet sleep tcpSocket",
    "PodResourceClaim": "resourceClaimName resourceClaimTemplateName",
    "Probe": "httpGet tcpSocket exec grpc",
}
AT_MOST_ONE = {
    "EnvVar": "value valueFrom",
    "VolumeMount": "subPath subPathExpr",
    "VolumeProjection": """secret configMap downwardAPI serviceAccountToken clusterTrustBundle
        podCertificate""",
}
