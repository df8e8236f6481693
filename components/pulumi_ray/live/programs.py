"""Runs Pulumi, the AWS CLI and kubectl, and explains their failures."""

import re
import shutil
import signal
import subprocess
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from pulumi_ray.core.errors import CommandError

_HOW_TO_GET = {
    "pulumi": "Install the Pulumi CLI.",
    "aws": "Install the AWS CLI.",
    "session-manager-plugin": "Install the AWS CLI's Session Manager plugin.",
    "kubectl": "Install kubectl.",
}
LOG_IN = "Log in again, for example with `aws sso login`."
_NOT_LOGGED_IN = re.compile(
    r"expired|unauthorized\b|getting credentials|locate credentials|provide credentials",
    re.IGNORECASE,
)


class Command(NamedTuple):
    argv: Sequence[str]
    env: Mapping[str, str] | None = None


def require_programs(*programs: str) -> None:
    for program in programs:
        if not shutil.which(program):
            raise CommandError(f"{program} is not on PATH", _HOW_TO_GET[program])


def read_output(argv: Sequence[str], fix: str) -> str:
    require_programs(argv[0])
    result = subprocess.run(
        argv, stdin=subprocess.DEVNULL, capture_output=True, encoding="utf-8", errors="replace"
    )
    if result.returncode:
        raise program_error(argv[0], result.stderr, fix)
    return result.stdout


def is_access_denied(output: str) -> bool:
    return bool(_NOT_LOGGED_IN.search(output) or re.search("(?i)forbidden|AccessDenied", output))


def program_error(
    program: str, output: str, fix: str, kind: type[CommandError] = CommandError
) -> CommandError:
    """Return an error that quotes the last line of a failed program's output."""
    last = output.strip().rpartition("\n")[2].removeprefix("error: ") or "it printed nothing"
    return kind(f"{program} failed: {last}", LOG_IN if _NOT_LOGGED_IN.search(output) else fix)


def run_interactive(command: Command) -> int:
    """Run a command on our terminal, and return its exit status as a shell would."""
    try:
        process = subprocess.Popen(command.argv, env=command.env)
    except OSError as error:
        cause = f"{command.argv[0]} cannot be run: {error.strerror}"
        is_ray = command.argv[0] == "ray"
        raise CommandError(
            cause, "Install ray[default]." if is_ray else "Check its name."
        ) from None
    # The terminal sends Ctrl-C to the command too, which may need the tunnel in order to stop.
    handlers = {signal.SIGINT: signal.signal(signal.SIGINT, lambda *_: None)}
    for signum in (signal.SIGTERM, signal.SIGHUP):
        handlers[signum] = signal.signal(signum, lambda number, _: process.send_signal(number))
    try:
        status = process.wait()
    finally:
        for signum, handler in handlers.items():
            signal.signal(signum, handler)
    return status if status >= 0 else 128 - status
