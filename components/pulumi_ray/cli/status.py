"""`pulumi-ray status`: what runs on a stack's clusters, and what is wrong."""

import argparse
import json
import sys
from dataclasses import asdict
from textwrap import indent

from pulumi_ray.cli import files
from pulumi_ray.cli.terminal import say, table
from pulumi_ray.core.errors import CommandError
from pulumi_ray.live.cluster import Status
from pulumi_ray.live.dashboard import whole_status
from pulumi_ray.live.outputs import Outputs
from pulumi_ray.live.stack import cluster_at


def run(arguments: argparse.Namespace) -> int:
    outputs = Outputs.of_stack(arguments.stack, arguments.cwd)
    found: dict[str, Status] = {}
    failures: dict[str, list[str]] = {}
    for path in [outputs.find(arguments.name)] if arguments.name else outputs.connections:
        try:
            with cluster_at(path, outputs) as cluster:
                found[path] = whole_status(cluster)
        except CommandError as error:  # the other platform may still answer
            failures.setdefault(str(error), []).append(outputs.short_name(path))
        else:
            if arguments.format == "text":
                _show(outputs.short_name(path), found[path])
    if arguments.format == "json":
        data = {path: {"healthy": not it.faults, **asdict(it)} for path, it in found.items()}
        print(json.dumps(data, indent=2))
    for message, names in failures.items():
        say(("error: ", "bold red"), f"{', '.join(names)}: {message}", file=sys.stderr)
    if failures:
        return files.UNUSABLE
    return files.ERRORS if any(each.faults for each in found.values()) else files.FINE


def _show(name: str, status: Status) -> None:
    verdict = ("unhealthy", "bold red") if status.faults else ("healthy", "green")
    say((name, "bold"), ": ", verdict, f" (head {status.head}, autoscaler {status.autoscaler})")
    counts = [
        (
            group,
            it["running"],
            it["starting"],
            it["min"],
            "none" if it["max"] is None else it["max"],
        )
        for group, it in status.groups.items()
    ]
    table(("group", "running", "starting", "min", "max"), counts)
    jobs = [(each["id"], each["status"], each["entrypoint"][:200]) for each in status.jobs]
    table(("job", "status", "command"), jobs)
    table(("service", "status"), [(each["name"], each["status"]) for each in status.services])
    failed = (
        f"The job {it['id']} has failed. {it['message']}" for it in status.jobs if it["message"]
    )
    for note in filter(None, (*status.notes, next(failed, None))):
        _paragraph(note, "yellow")
    for fault in status.faults:
        _paragraph(fault, "red")


def _paragraph(text: str, style: str) -> None:
    first, newline, output = text.rstrip().partition("\n")
    say("  ", (first, style), newline, indent(output, "    "))
