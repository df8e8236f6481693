"""The log of one container, through kubectl."""

import re
import subprocess
import tempfile
import time
from collections.abc import Iterator

from pulumi_ray.core.data import Json
from pulumi_ray.core.errors import CommandError
from pulumi_ray.formats.located import Located
from pulumi_ray.live.kubernetes import Kubectl
from pulumi_ray.live.logs import lines
from pulumi_ray.live.logs.lines import Lines, Note, decode
from pulumi_ray.live.programs import is_access_denied, program_error

_FIX = "Check that the pod's node is still there, and that you may read pods/log."
_STAMPED = re.compile(rb"(\d{4}-\d\d-\d\dT\S+) (.*)", re.DOTALL)
# A stream that held for this long was cut, as by a proxy that found it idle, and is no failure.
_HELD_SECONDS, _MAX_FAILURES = 30, 5


def read(kubectl: Kubectl, pod: Json, container: str, follow: bool) -> Lines:
    """When following, wait for the container to start, and outlast a stream that breaks."""
    name, status = pod["metadata"]["name"], _status(pod, container)

    def look_again() -> Json | None:
        time.sleep(lines.POLL_SECONDS)
        now = kubectl.get_one("pod", name)
        return now if now and now["metadata"]["uid"] == pod["metadata"]["uid"] else None

    if not _has_started(status):
        waiting = status.at("state", "waiting")
        why = f"{waiting.at('reason').text} {waiting.at('message').text}".strip() or "Pending"
        yield Note(f"Container {container} of pod {name} has not started: {why}")
    while not _has_started(status):
        if not (follow and (now := look_again())) or now["status"].get("phase") == "Failed":
            return
        status = _status(now, container)
    yield Note(f"From container {container} of pod {name}.")
    last, failures = "", 0
    while True:
        is_live, since = follow and bool(status.at("state", "running").value), last
        flags = ["--follow"] * is_live + [f"--since-time={since}"] * bool(since)
        began = time.monotonic()
        try:
            for stamp, line in _stamped(kubectl, name, f"--container={container}", *flags):
                if stamp > since:  # which the API rounds down to a second
                    last = stamp
                    yield from decode(line)
        except CommandError as error:
            if not is_live or is_access_denied(error.message):
                raise
            failures = 1 if time.monotonic() - began > _HELD_SECONDS else failures + 1
            if failures >= _MAX_FAILURES:
                raise
        if not (is_live and (now := look_again())):
            return
        status = _status(now, container)


def _stamped(kubectl: Kubectl, *words: str) -> Iterator[tuple[str, bytes]]:
    """Yield each line with its time, which the kubelet writes at a fixed width."""
    argv = [*kubectl.argv, "logs", *words, "--timestamps"]
    with (
        tempfile.TemporaryFile("a+", encoding="utf-8", errors="replace") as errors,
        subprocess.Popen(
            argv, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=errors
        ) as process,
    ):
        try:
            for raw in process.stdout or ():
                if match := _STAMPED.fullmatch(raw):
                    yield match[1].decode(), match[2]
                else:  # the kubelet's own word, as that it has lost the log
                    print(raw.decode(errors="replace"), file=errors, flush=True)
            process.wait()
        finally:
            process.kill()
        errors.seek(0)
        output = errors.read()
        if process.returncode or output.startswith("unable to retrieve container logs"):
            raise program_error("kubectl", output, _FIX)


def _status(pod: Json, container: str) -> Located:
    lists = (
        Located(pod).at("status", key) for key in ("initContainerStatuses", "containerStatuses")
    )
    statuses = {name: status for items in lists for name, status in items.by_name.items()}
    return statuses.get(container, Located({}))


def _has_started(status: Located) -> bool:
    states = ("state", "running"), ("state", "terminated"), ("lastState", "terminated")
    return any(status.at(*state).value for state in states)
