"""The programs that do the talking: Pulumi, the AWS CLI and kubectl."""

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


def require(*programs: str) -> None:
    for each in programs:
        if not shutil.which(each):
            raise CommandError(f"{each} is not on PATH", _HOW_TO_GET[each])


def output(argv: Sequence[str], fix: str) -> str:
    require(argv[0])
    done = subprocess.run(
        argv, stdin=subprocess.DEVNULL, capture_output=True, encoding="utf-8", errors="replace"
    )
    if done.returncode:
        raise failure_of(argv[0], done.stderr, fix)
    return done.stdout


def is_refusal(printed: str) -> bool:
    return bool(_NOT_LOGGED_IN.search(printed) or re.search("(?i)forbidden|AccessDenied", printed))


def failure_of(
    program: str, printed: str, fix: str, kind: type[CommandError] = CommandError
) -> CommandError:
    """A program's last line is its verdict."""
    last = printed.strip().rpartition("\n")[2].removeprefix("error: ") or "it printed nothing"
    return kind(f"{program} failed: {last}", LOG_IN if _NOT_LOGGED_IN.search(printed) else fix)


def run_interactive(command: Command) -> int:
    """Run it on our terminal, and return its exit status as a shell would."""
    try:
        process = subprocess.Popen(command.argv, env=command.env)
    except OSError as error:
        cause = f"{command.argv[0]} cannot be run: {error.strerror}"
        is_ray = command.argv[0] == "ray"
        raise CommandError(
            cause, "Install ray[default]." if is_ray else "Check its name."
        ) from None
    # The terminal sends Ctrl-C to it as well, and it may need the tunnel in order to stop.
    before = {signal.SIGINT: signal.signal(signal.SIGINT, lambda *_: None)}
    for each in (signal.SIGTERM, signal.SIGHUP):
        before[each] = signal.signal(each, lambda number, _: process.send_signal(number))
    try:
        status = process.wait()
    finally:
        for each, handler in before.items():
            signal.signal(each, handler)
    return status if status >= 0 else 128 - status
