"""A model of what the KubeRay operator makes of a manifest, for tests that run without it.

It follows common/{pod,rbac}.go and rayjob_controller.go of KubeRay 1.7.0, for the fields that are
rendered. It leaves out Redis, Volcano's annotations and the probes, which are always given.
"""

import math
from copy import deepcopy

from pulumi_ray.core.quantity import amount

TOKEN = "a-token-for-tests"
JOB_ID = "submitted-once"
_BASH = ["/bin/bash", "-c", "--"]
_VALUED_BOOLEANS = ("log-color", "include-dashboard", "include-log-monitor")
_CLUSTER_NAME = "metadata.labels['ray.io/cluster']"
_SERVICE_DEFAULTS = {
    "RAY_timeout_ms_task_wait_for_death_info": "0",
    "RAY_gcs_server_request_timeout_seconds": "5",
    "RAY_SERVE_KV_TIMEOUT_S": "5",
}


class Operator:
    """The objects that are made for one RayCluster, RayJob or RayService."""

    def __init__(self, manifest):
        self.kind, self.spec = manifest["kind"], manifest["spec"]
        self.name, self.namespace = (manifest["metadata"][key] for key in ("name", "namespace"))
        embedded = self.spec.get("rayClusterSpec") or self.spec.get("rayClusterConfig")
        self.cluster = embedded or self.spec
        self.service = f"{self.name}-head-svc.{self.namespace}.svc.cluster.local"
        self.gcs_port = self.cluster["headGroupSpec"]["rayStartParams"].get("port", "6379")
        self.autoscales = self.cluster.get("enableInTreeAutoscaling", False)
        self.options = self.cluster.get("autoscalerOptions", {})
        self.auth = self.cluster.get("authOptions", {})
        self.token = TOKEN if self.auth.get("mode") == "token" else None
        self.secret_name = self.auth.get("secretName", self.name)

    def pods(self):
        submitters = [self.submitter()] if "submitterPodTemplate" in self.spec else []
        return [self.head(), *self.workers(), *submitters]

    def head(self):
        defaults = {"dashboard-host": "0.0.0.0"}
        defaults |= {"no-monitor": "true"} if self.autoscales else {}
        pod = self._node(self.cluster["headGroupSpec"], "head", "127.0.0.1", defaults)
        if self.autoscales:
            spec, (ray, *_) = pod["spec"], pod["spec"]["containers"]
            spec.setdefault("serviceAccountName", self.name)
            spec["containers"].append(sidecar := self._autoscaler(ray["image"]))
            if self.options.get("version") == "v2":
                ray["env"] += _values({"RAY_enable_autoscaler_v2": "true"})
            for container in (ray, sidecar):
                add_empty_dir(pod, container, "ray-logs", "/tmp/ray", {})
        return pod

    def workers(self):
        """One pod of each group."""
        return [self._worker(group) for group in self.cluster.get("workerGroupSpecs", [])]

    def _worker(self, group):
        address = f"{self.service}:{self.gcs_port}"
        pod = self._node(group, "worker", self.service, {"address": address})
        original = deepcopy(group["template"]["spec"]["containers"][0])
        wait = {
            "name": "wait-gcs-ready",
            "command": _BASH,
            "args": [f"until ray health-check --address {address}; do sleep 5; done"],
            "resources": _fixed(cpu="200m", memory="256Mi"),
            "env": [],
        }
        copied = ("image", "securityContext", "env", "volumeMounts")
        wait |= {key: original[key] for key in copied if key in original}
        self._add_token(wait)
        pod["spec"].setdefault("initContainers", []).append(wait)
        names = {"FQ_RAY_IP": self.service, "RAY_IP": self.service.partition(".")[0]}
        for container in (wait, pod["spec"]["containers"][0]):
            container["env"] += _values(names)
        return pod

    def _node(self, group, role, gcs_host, defaults):
        group_name = group.get("groupName", "headgroup")
        pod = self._pod(group["template"], group_name)
        pod["metadata"]["labels"] |= {
            "ray.io/is-ray-node": "yes",
            "ray.io/cluster": self.name,
            "ray.io/node-type": role,
            "ray.io/group": group_name,
        }
        if self.autoscales and self.options.get("version") == "v2":
            pod["spec"]["restartPolicy"] = "Never"
        ray = pod["spec"]["containers"][0]
        if all(port["name"] != "metrics" for port in ray.setdefault("ports", [])):
            ray["ports"].append({"name": "metrics", "containerPort": 8080})
        limits = ray["resources"]["limits"]
        memory = {"medium": "Memory", "sizeLimit": limits["memory"]}
        add_empty_dir(pod, ray, "shared-mem", "/dev/shm", memory)

        start = _start_command(group, role, limits, defaults)
        ray |= {"command": _BASH, "args": [f"ulimit -n 65536; {start}"]}
        self._add_token(ray)
        ray["env"] += _fields(
            RAY_CLUSTER_NAME=_CLUSTER_NAME,
            RAY_CLUSTER_NAMESPACE="metadata.namespace",
            RAY_CLOUD_INSTANCE_ID="metadata.name",
            RAY_NODE_TYPE_NAME="metadata.labels['ray.io/group']",
        )
        unless_given = {
            "KUBERAY_GEN_RAY_START_CMD": start,
            "RAY_PORT": self.gcs_port,
            "RAY_ADDRESS": f"{gcs_host}:{self.gcs_port}",
            "RAY_USAGE_STATS_KUBERAY_IN_USE": "1",
            "RAY_DASHBOARD_ENABLE_K8S_DISK_USAGE": "1",
            **(_SERVICE_DEFAULTS if self.kind == "RayService" else {}),
        }
        _add_missing(ray, _values(unless_given))
        return pod

    def _autoscaler(self, image):
        sidecar = {
            "name": "autoscaler",
            "image": image,
            "command": _BASH,
            "args": [
                "ray kuberay-autoscaler --cluster-name $(RAY_CLUSTER_NAME) "
                "--cluster-namespace $(RAY_CLUSTER_NAMESPACE)"
            ],
            "resources": _fixed(cpu="500m", memory="512Mi"),
            "env": _fields(
                RAY_CLUSTER_NAME=_CLUSTER_NAME,
                RAY_CLUSTER_NAMESPACE="metadata.namespace",
                RAY_HEAD_POD_NAME="metadata.name",
            ),
        }
        self._add_token(sidecar)
        sidecar["env"] += _values({"KUBERAY_CRD_VER": "v1"}) + self.options.get("env", [])
        replaced = ("image", "command", "args", "resources", "securityContext")
        return sidecar | {key: self.options[key] for key in replaced if key in self.options}

    def submitter(self):
        pod = self._pod(self.spec["submitterPodTemplate"], "submitter")
        head = self.cluster["headGroupSpec"]["template"]["spec"]["containers"][0]
        (port,) = [port["containerPort"] for port in head["ports"] if port["name"] == "dashboard"]
        variables = {
            "PYTHONUNBUFFERED": "1",
            "RAY_DASHBOARD_ADDRESS": f"{self.service}:{port}",
            "RAY_JOB_SUBMISSION_ID": JOB_ID,
        }
        container = pod["spec"]["containers"][0]
        container["env"] += _values(variables)
        self._add_token(container)
        return pod

    def head_service(self):
        selector = {"ray.io/cluster": self.name, "ray.io/node-type": "head"}
        spec = {"clusterIP": "None", "selector": selector, "publishNotReadyAddresses": True}
        return self._object("v1", "Service", f"{self.name}-head-svc", spec=spec)

    def secret(self):
        return self._object("v1", "Secret", self.secret_name, stringData={"auth_token": TOKEN})

    def autoscaler_access(self):
        """The head's service account, and all that it may do."""
        rbac = "rbac.authorization.k8s.io"
        account = self.head()["spec"]["serviceAccountName"]
        rules = [
            {"apiGroups": [""], "resources": ["pods"], "verbs": ["get", "list", "watch", "patch"]},
            {"apiGroups": [""], "resources": ["pods/resize"], "verbs": ["patch"]},
            {"apiGroups": ["ray.io"], "resources": ["rayclusters"], "verbs": ["get", "patch"]},
        ]
        binding = {
            "subjects": [{"kind": "ServiceAccount", "name": account, "namespace": self.namespace}],
            "roleRef": {"apiGroup": rbac, "kind": "Role", "name": self.name},
        }
        return [
            self._object("v1", "ServiceAccount", account),
            self._object(f"{rbac}/v1", "Role", self.name, rules=rules),
            self._object(f"{rbac}/v1", "RoleBinding", self.name, **binding),
        ]

    def _pod(self, template, suffix):
        template = deepcopy(template)
        pod = self._object("v1", "Pod", f"{self.name}-{suffix}", spec=template["spec"])
        pod["metadata"] = {"labels": {}} | template.get("metadata", {}) | pod["metadata"]
        pod["spec"]["containers"][0].setdefault("env", [])
        return pod

    def _object(self, api_version, kind, name, **fields):
        metadata = {"name": name, "namespace": self.namespace}
        return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **fields}

    def _add_token(self, container):
        if self.token:
            source = {"secretKeyRef": {"name": self.secret_name, "key": "auth_token"}}
            token = {"name": "RAY_AUTH_TOKEN", "valueFrom": source}
            _add_missing(container, [*_values({"RAY_AUTH_MODE": "token"}), token])


def _start_command(group, role, limits, defaults):
    parameters = {
        "metrics-export-port": "8080",
        "dashboard-agent-listen-port": "52365",
        "num-cpus": str(math.ceil(amount(limits["cpu"]))),
        "memory": str(math.ceil(amount(limits["memory"]))),
        **({"num-gpus": limits["nvidia.com/gpu"]} if "nvidia.com/gpu" in limits else {}),
        **defaults,
        **group["rayStartParams"],
        "block": "true",
    }
    if labels := group.get("labels"):
        parameters["labels"] = ",".join(f"{key}={labels[key]}" for key in sorted(labels))
    words = ["ray start --head" if role == "head" else "ray start"]
    for flag, value in sorted(parameters.items()):
        if value.lower() not in ("true", "false") or flag in _VALUED_BOOLEANS:
            words.append(f"--{flag}={value}")  # KubeRay quotes nothing
        elif value.lower() == "true":
            words.append(f"--{flag}")
    return " ".join(words)


def add_empty_dir(pod, container, name, path, source):
    mounts = container.setdefault("volumeMounts", [])
    volumes = pod["spec"].setdefault("volumes", [])
    if all(mount["mountPath"] != path for mount in mounts):
        mounts.append({"name": name, "mountPath": path})
        if all(volume["name"] != name for volume in volumes):
            volumes.append({"name": name, "emptyDir": source})


def _add_missing(container, variables):
    names = {variable["name"] for variable in container["env"]}
    container["env"] += [variable for variable in variables if variable["name"] not in names]


def _values(variables):
    return [{"name": name, "value": value} for name, value in variables.items()]


def _fields(**paths):
    return [
        {"name": name, "valueFrom": {"fieldRef": {"fieldPath": path}}}
        for name, path in paths.items()
    ]


def _fixed(**size):
    return {"requests": size, "limits": size}
