"""How people reach a cluster: its addresses, and commands to paste."""

import json
import os
import shlex
from contextlib import suppress

import yaml

from pulumi_ray.data import Json, dig, json_object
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


def kubeconfig_text(kubeconfig: object) -> str | None:
    """The provider also takes a mapping, such as the one that pulumi-eks gives."""
    return kubeconfig if isinstance(kubeconfig, str | None) else json.dumps(kubeconfig)


def kubeconfig_file(kubeconfig: str | None) -> str | None:
    """To the provider, a kubeconfig is a path if there is such a file."""
    # Unlike pathlib, these raise nothing for text that is too long to be a path.
    path = os.path.expanduser(kubeconfig or "")  # noqa: PTH111
    return path if os.path.isfile(path) else None  # noqa: PTH113


def kubeconfig_content(kubeconfig: str | None) -> Json | None:
    """None for a path, and for text that does not parse: the error would quote credentials."""
    with suppress(yaml.YAMLError):
        content = json_object(kubeconfig) or yaml.safe_load(kubeconfig or "")
        return content if isinstance(content, dict) else None
    return None


def cluster_flags(context: str | None, kubeconfig: object) -> list[str]:
    """How kubectl is told the cluster. Of a kubeconfig's content, only a context's name shows."""
    text = kubeconfig_text(kubeconfig)
    flags = {
        "--kubeconfig": kubeconfig_file(text),
        "--context": context or dig(kubeconfig_content(text), "current-context"),
    }
    return [word for flag, value in flags.items() if value for word in (flag, str(value))]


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
