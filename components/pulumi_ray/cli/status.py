"""`pulumi-ray status`: shows the health, workers and jobs of a stack's clusters."""

import argparse
import json
from textwrap import indent

from pulumi_ray.cli import files
from pulumi_ray.cli.terminal import print_error, print_line, print_table
from pulumi_ray.core.errors import PulumiRayError
from pulumi_ray.live.cluster import Status
from pulumi_ray.live.dashboard import full_status
from pulumi_ray.live.stack import StackOutputs


def run(arguments: argparse.Namespace) -> int:
    outputs = StackOutputs.read(arguments.stack, arguments.cwd)
    statuses: dict[str, Status] = {}
    failures: dict[str, list[str]] = {}
    for path in [outputs.find(arguments.name)] if arguments.name else outputs.connections:
        try:
            with outputs.cluster(path) as cluster:
                statuses[path] = full_status(cluster)
        except PulumiRayError as error:  # the other platform may still answer
            failures.setdefault(str(error), []).append(outputs.short_name(path))
        else:
            if arguments.format == "text":
                _print_status(outputs.short_name(path), statuses[path])
    if arguments.format == "json":
        print(json.dumps({path: status.as_json() for path, status in statuses.items()}, indent=2))
    for message, names in failures.items():
        print_error(f"{', '.join(names)}: {message}")
    if failures:
        return files.UNUSABLE
    return files.ERRORS if any(status.faults for status in statuses.values()) else files.FINE


def _print_status(name: str, status: Status) -> None:
    health = ("unhealthy", "bold red") if status.faults else ("healthy", "green")
    details = f" (head {status.head}, autoscaler {status.autoscaler})"
    print_line((name, "bold"), ": ", health, details)
    groups = []
    for group, count in status.groups.items():
        limit = "none" if count["max"] is None else count["max"]
        groups.append((group, count["running"], count["starting"], count["min"], limit))
    print_table(("group", "running", "starting", "min", "max"), groups)
    jobs = [(job["id"], job["status"], job["entrypoint"][:200]) for job in status.jobs]
    print_table(("job", "status", "command"), jobs)
    services = [(service["name"], service["status"]) for service in status.services]
    print_table(("service", "status"), services)
    for note in status.notes:
        _print_paragraph(note, "yellow")
    if failed := next((job for job in status.jobs if job["message"]), None):
        _print_paragraph(f"The job {failed['id']} has failed. {failed['message']}", "yellow")
    for fault in status.faults:
        _print_paragraph(fault, "red")


def _print_paragraph(text: str, style: str) -> None:
    first, newline, output = text.rstrip().partition("\n")
    print_line("  ", (first, style), newline, indent(output, "    "))
