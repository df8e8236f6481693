"""How people reach a cluster on EC2: its addresses, and commands to paste."""

import json

from pulumi_ray.render.access import Access, addresses
from pulumi_ray.render.shell import command_line
from pulumi_ray.spec.ports import Ports


def ec2_access(ports: Ports, address: str, instance: str, region: str, token: str | None) -> Access:
    forward = {"portNumber": [str(ports.dashboard)], "localPortNumber": [str(ports.dashboard)]}
    return {
        **addresses(address, ports),
        "dashboard_command": command_line(
            *("aws", "ssm", "start-session", "--region", region, "--target", instance),
            *("--document-name", "AWS-StartPortForwardingSession"),
            *("--parameters", json.dumps(forward)),
        ),
        "token_command": token
        and command_line(
            *("aws", "ssm", "get-parameter", "--region", region, "--name", token),
            *("--with-decryption", "--query", "Parameter.Value", "--output", "text"),
        ),
    }
