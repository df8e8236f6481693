"""Ray's two units."""

from .commands import output_of, run

NODE, AUTOSCALER = "ray-node.service", "ray-autoscaler.service"


def control(verb: str, *units: str) -> None:
    run("sudo", "systemctl", verb, *units)


def is_active(unit: str) -> bool:
    return output_of("systemctl", "is-active", unit).strip() == "active"


def restarts(unit: str) -> int:
    return int(output_of("systemctl", "show", "--value", "-p", "NRestarts", unit).strip() or 0)


def last_lines(unit: str) -> str:
    return output_of("sudo", "journalctl", "-u", unit, "-n", "30", "-o", "cat")[-3000:]
