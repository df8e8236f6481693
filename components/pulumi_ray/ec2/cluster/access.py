"""How people reach a cluster on EC2: its addresses, and commands to paste."""

import json

from pulumi_ray.core.data import Json
from pulumi_ray.core.quoting import command_line
from pulumi_ray.ports.addresses import Access, addresses
from pulumi_ray.settings.ports import Ports

_NO_HEAD = "echo 'This cluster is suspended. Remove `suspended` and run pulumi up.' >&2; false"


def ec2_access(
    ports: Ports, address: str, instance: str | None, region: str, token: str | None
) -> Access:
    """Returns a cluster's addresses and commands. A suspended cluster has no `instance`."""
    return {
        **addresses(address, ports),
        "dashboard_command": _port_forward_command(ports.dashboard, instance, region)
        if instance
        else _NO_HEAD,
        "token_command": token
        and command_line(
            *("aws", "ssm", "get-parameter", "--region", region, "--name", token),
            *("--with-decryption", "--query", "Parameter.Value", "--output", "text"),
        ),
    }


def start_session(instance: str, region: str, document: str, parameters: Json) -> list[str]:
    """Returns the AWS CLI's command for an SSM session with this document."""
    return [
        *("aws", "ssm", "start-session", "--region", region, "--target", instance),
        *("--document-name", document, "--parameters", json.dumps(parameters)),
    ]


def _port_forward_command(port: int, instance: str, region: str) -> str:
    ports = {"portNumber": [str(port)], "localPortNumber": [str(port)]}
    return command_line(*start_session(instance, region, "AWS-StartPortForwardingSession", ports))
