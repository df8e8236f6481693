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
    """Returns the port model's openings without namespaces, plus SSH and the collectives."""
    rules = [
        *openings(ports, head, workers, allow),
        Opening("workers", "ssh", SSH, "head"),
        Opening("workers", "collectives", COLLECTIVES, "workers"),
    ]
    # AWS refuses a rule that differs from another only in its description.
    unique = {(rule.target, rule.span, rule.source): rule for rule in rules}
    return [rule for rule in unique.values() if not rule.source.startswith(NAMESPACE)]


def describe_rule(opening: Opening, source: str) -> str:
    return f"Ray {opening.port} on {opening.target} from {source}"


def parse_rule_description(text: str) -> tuple[str, ...] | None:
    """Returns the port's name, the target and the source, or None if the rule is not ours."""
    match = re.fullmatch(r"Ray (\S+) on (head|workers) from (\S+)", text)
    return match.groups() if match else None
