"""How people reach a cluster: its addresses, and commands to paste."""

import json
import shlex

import yaml

from pulumi_ray.data import Json
from pulumi_ray.placeholders import concat, derived
from pulumi_ray.render.commands import shell
from pulumi_ray.spec.platform import Platform
from pulumi_ray.spec.ports import Ports
from pulumi_ray.spec.workloads import ServiceSpec, WorkloadSpec

Access = dict[str, str | None]

# Where a job or a service records the name of its current cluster.
_CLUSTER_NAME = {
    "RayJob": "{.status.rayClusterName}",
    "RayService": "{.status.activeServiceStatus.rayClusterName}",
}
_DECODE_TOKEN = "go-template={{range .items}}{{.data.auth_token | base64decode}}{{end}}"


def _addresses(head: str, ports: Ports) -> Access:
    return {
        "gcs_address": concat(head, ":", ports.gcs),
        "client_address": concat("ray://", head, ":", ports.client),
        "dashboard_url": concat("http://", head, ":", ports.dashboard),
        "serve_url": serve_url(head, ports),
    }


def serve_url(host: str, ports: Ports) -> str:
    return concat("http://", host, ":", ports.serve)


def ec2_access(ports: Ports, address: str, instance: str, region: str, token: str | None) -> Access:
    forward = {"portNumber": [str(ports.dashboard)], "localPortNumber": [str(ports.dashboard)]}
    return {
        **_addresses(address, ports),
        "dashboard_command": shell(
            *("aws", "ssm", "start-session", "--region", region, "--target", instance),
            *("--document-name", "AWS-StartPortForwardingSession"),
            *("--parameters", json.dumps(forward)),
        ),
        "token_command": token
        and shell(
            *("aws", "ssm", "get-parameter", "--region", region, "--name", token),
            *("--with-decryption", "--query", "Parameter.Value", "--output", "text"),
        ),
    }


def kubeconfig_content(kubeconfig: str | None) -> Json | None:
    """The content of a kubeconfig that is given as text, and not as a path."""
    is_text = kubeconfig and ("\n" in kubeconfig or kubeconfig.startswith("{"))
    return dict(yaml.safe_load(kubeconfig)) if kubeconfig and is_text else None


def cluster_flags(context: str | None, kubeconfig: str | None) -> list[str]:
    """How kubectl is told the cluster. Of a kubeconfig's text, only a context's name shows."""
    if content := kubeconfig_content(kubeconfig):
        context, kubeconfig = context or content.get("current-context"), None
    flags = {"--kubeconfig": kubeconfig, "--context": context}
    return [word for flag, value in flags.items() if value for word in (flag, value)]


def kubernetes_access(
    name: str, spec: WorkloadSpec, platform: Platform, flags: list[str] | None
) -> Access:
    kubectl = ["kubectl", *(flags or []), "--namespace", spec.namespace]
    service, dashboard = f"{name}-head-svc", spec.ports.dashboard
    token = spec.uses_token(platform.operator.version)
    addresses = _addresses(concat(service, ".", spec.namespace, ".svc"), spec.ports)
    if isinstance(spec, ServiceSpec):
        addresses["serve_url"] = serve_url(
            concat(name, "-serve-svc.", spec.namespace, ".svc"), spec.ports
        )
    return {
        **addresses,
        "dashboard_command": _command(
            [*kubectl, "port-forward", f"service/{service}", str(dashboard)]
        ),
        "token_command": _token(kubectl, spec.kind, name, spec.token_secret) if token else None,
    }


@derived
def _command(words: list[str]) -> str:
    return shell(*words)


@derived
def _token(kubectl: list[str], kind: str, name: str, secret: str | None) -> str:
    # By label, because KubeRay shortens the Secret's name.
    selector = shlex.quote(f"--selector=ray.io/cluster={name}")
    if secret:
        selector = shlex.quote(f"--field-selector=metadata.name={secret}")
    elif kind in _CLUSTER_NAME:
        lookup = shell(*kubectl, "get", kind.lower(), name, "-o", f"jsonpath={_CLUSTER_NAME[kind]}")
        selector = f'"--selector=ray.io/cluster=$({lookup})"'
    return " ".join([shell(*kubectl, "get", "secret"), selector, shell("-o", _DECODE_TOKEN)])
