"""How people reach a workload: its addresses, and commands to paste."""

import shlex

from pulumi_ray.core.placeholders import accepts_placeholders, concat
from pulumi_ray.core.quoting import command_line
from pulumi_ray.kubernetes.platform import Platform
from pulumi_ray.kubernetes.workloads import grpc
from pulumi_ray.kubernetes.workloads.settings import WorkloadSpec
from pulumi_ray.ports.addresses import Access, addresses, grpc_address, serve_url
from pulumi_ray.upstream.kinds import JOB, Kind

_DECODE_TOKEN = "go-template={{range .items}}{{.data.auth_token | base64decode}}{{end}}"


def kubernetes_access(
    name: str, spec: WorkloadSpec, platform: Platform, flags: list[str] | None
) -> Access:
    kubectl = ["kubectl", *(flags or []), "--namespace", spec.namespace]
    service, dashboard = f"{name}-head-svc", spec.ports.dashboard
    token = spec.uses_token(platform.operator.version)
    urls = addresses(concat(service, ".", spec.namespace, ".svc"), grpc.with_port(spec).ports)
    if spec.kind.serves:
        host = concat(name, "-serve-svc.", spec.namespace, ".svc")
        urls["serve_url"] = serve_url(host, spec.ports)
        if port := grpc.service_port(spec, platform.operator.version):
            urls["serve_grpc_address"] = grpc_address(host, port)
    forward = command_line(*kubectl, "port-forward", f"service/{service}", str(dashboard))
    if spec.kind.is_scheduled:  # each run has addresses of its own
        urls, forward = dict.fromkeys(urls), _forward_to_last_run(kubectl, name, dashboard)
    return {
        **urls,
        "dashboard_command": forward,
        "token_command": _token_command(kubectl, spec.kind, name, spec.token_secret)
        if token
        else None,
    }


@accepts_placeholders
def _forward_to_last_run(kubectl: list[str], name: str, port: int) -> str:
    run = command_line(
        *kubectl, "get", *_list_runs(name), "-o", "jsonpath={.items[-1:].metadata.name}"
    )
    return f'{command_line(*kubectl, "port-forward")} "service/$({run})-head-svc" {port}'


def _list_runs(name: str) -> list[str]:
    """Returns the arguments with which `kubectl get` lists a schedule's runs, oldest first."""
    selector = f"--selector=ray.io/cronjob-name={name}"
    return [JOB.name.lower(), selector, "--sort-by=.metadata.creationTimestamp"]


@accepts_placeholders
def _token_command(kubectl: list[str], kind: Kind, name: str, secret: str | None) -> str:
    # By label, because KubeRay shortens the Secret's name.
    selector = shlex.quote(f"--selector=ray.io/cluster={name}")
    if secret:
        selector = shlex.quote(f"--field-selector=metadata.name={secret}")
    elif kind.makes_cluster:
        output = f"jsonpath={kind.current_cluster}"
        owner = _list_runs(name) if kind.is_scheduled else [kind.name.lower(), name]
        lookup = command_line(*kubectl, "get", *owner, "-o", output)
        selector = f'"--selector=ray.io/cluster=$({lookup})"'
    return " ".join(
        [command_line(*kubectl, "get", "secret"), selector, command_line("-o", _DECODE_TOKEN)]
    )
