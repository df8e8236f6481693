"""`pulumi-ray status`: shows the health, workers and jobs of a stack's clusters."""

import argparse
import json
import sys
import time
from textwrap import indent
from typing import NamedTuple

from pulumi_ray.cli import files
from pulumi_ray.cli.terminal import print_error, print_line, print_table
from pulumi_ray.core.data import Json
from pulumi_ray.core.errors import PulumiRayError
from pulumi_ray.live.dashboard import full_status
from pulumi_ray.live.stack import StackOutputs

WATCH_SECONDS = 10


class _Look(NamedTuple):
    names: dict[str, str]  # by path
    statuses: dict[str, Json]  # by path
    errors: list[str]


def run(arguments: argparse.Namespace) -> int:
    look = _look(arguments)
    if arguments.watch:
        _watch(look, arguments)
    _print(look, arguments)
    if look.errors:
        return files.UNUSABLE
    is_healthy = all(status["healthy"] for status in look.statuses.values())
    return files.FINE if is_healthy else files.ERRORS


def _watch(look: _Look, arguments: argparse.Namespace) -> None:
    """Print each change until Ctrl-C. The stack is read anew, since an update may be under way."""
    shown = None
    while True:
        if look != shown:
            if arguments.format == "text":
                print_line((time.strftime("--- %H:%M:%S"), "dim"))
            _print(shown := look, arguments)
            sys.stdout.flush()
        time.sleep(WATCH_SECONDS)
        try:
            look = _look(arguments)
        except PulumiRayError as error:
            look = _Look({}, {}, [str(error)])


def _look(arguments: argparse.Namespace) -> _Look:
    outputs = StackOutputs.read(arguments.stack, arguments.cwd)
    paths = [outputs.find(arguments.name)] if arguments.name else outputs.connections
    names = {path: outputs.short_name(path) for path in paths}
    statuses: dict[str, Json] = {}
    failures: dict[str, list[str]] = {}
    for path, name in names.items():
        try:
            with outputs.cluster(path) as cluster:
                statuses[path] = full_status(cluster, name).as_json()
        except PulumiRayError as error:  # the other platform may still answer
            failures.setdefault(str(error), []).append(name)
    errors = [f"{', '.join(failed)}: {message}" for message, failed in failures.items()]
    return _Look(names, statuses, errors)


def _print(look: _Look, arguments: argparse.Namespace) -> None:
    if arguments.format == "json":
        print(json.dumps(look.statuses, indent=None if arguments.watch else 2))
    else:
        for path, status in look.statuses.items():
            _print_status(look.names[path], status)
    for error in look.errors:
        print_error(error)


def _print_status(name: str, status: Json) -> None:
    health = ("healthy", "green") if status["healthy"] else ("unhealthy", "bold red")
    details = f" (head {status['head']}, autoscaler {status['autoscaler']})"
    print_line((name, "bold"), ": ", health, details)
    groups = []
    for group, count in status["groups"].items():
        limit = "none" if count["max"] is None else count["max"]
        groups.append((group, count["running"], count["starting"], count["min"], limit))
    print_table(("group", "running", "starting", "min", "max"), groups)
    jobs = [(job["id"], job["status"], job["entrypoint"][:200]) for job in status["jobs"]]
    print_table(("job", "status", "command"), jobs)
    services = [(service["name"], service["status"]) for service in status["services"]]
    print_table(("service", "status"), services)
    for note in status["notes"]:
        _print_paragraph(note, "yellow")
    if failed := next((job for job in status["jobs"] if job["message"]), None):
        _print_paragraph(f"The job {failed['id']} has failed. {failed['message']}", "yellow")
    for fault in status["faults"]:
        _print_paragraph(fault, "red")


def _print_paragraph(text: str, style: str) -> None:
    first, newline, output = text.rstrip().partition("\n")
    print_line("  ", (first, style), newline, indent(output, "    "))
