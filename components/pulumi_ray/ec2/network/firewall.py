"""The rules of a cluster's security groups."""

import re
from collections.abc import Mapping

from pulumi_ray.ports.firewall import Opening, openings
from pulumi_ray.settings.allow import NAMESPACE, Allow
from pulumi_ray.settings.ports import Ports

SSH = (22, 22)
# Linux's ephemeral range, from which NCCL, Gloo and PyTorch take the ports that they listen on.
COLLECTIVES = (32768, 60999)


def ec2_openings(
    ports: Ports, head: Ports, workers: Mapping[str, Ports], allow: Allow
) -> list[Opening]:
    wanted = [
        *(each for each in openings(ports, head, workers, allow) if not names_namespace(each)),
        Opening("workers", "ssh", SSH, "head"),
        Opening("workers", "collectives", COLLECTIVES, "workers"),
    ]
    # AWS refuses a rule that differs from another only in its description.
    return list({(each.target, each.span, each.source): each for each in wanted}.values())


def names_namespace(opening: Opening) -> bool:
    return opening.source.startswith(NAMESPACE)


def description(opening: Opening, source: str) -> str:
    return f"Ray {opening.port} on {opening.target} from {source}"


def read_description(text: str) -> tuple[str, ...] | None:
    """The port's name, the target and the source of a rule of ours."""
    found = re.fullmatch(r"Ray (\S+) on (head|workers) from (\S+)", text)
    return found.groups() if found else None
