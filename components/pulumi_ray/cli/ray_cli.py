"""Answers, under `connect`, for those of Ray's commands that need GCS and not the dashboard.

Ray's own would end in a traceback. `connect` runs this module in their place.
"""

import os
import shlex
import shutil
import signal
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

from pulumi_ray.cli.files import UNUSABLE
from pulumi_ray.cli.terminal import print_error, print_line
from pulumi_ray.core.data import dig
from pulumi_ray.core.errors import CommandError, PulumiRayError
from pulumi_ray.live.programs import Command
from pulumi_ray.live.tunnel import Dashboard

_NEED_GCS = (
    *("status", "memory", "timeline", "debug", "health-check", "global-gc", "drain-node"),
    *("kill-actor", "check-open-ports"),
)
# With one of these options, a command does not use the tunnel.
_OWN_BUSINESS = ("--address", "--help")
# Not `-m`, with which a file such as signal.py in the user's folder would be imported.
_RUN = f"import sys; sys.path[:] = sys.argv[1].split(':'); import {__name__} as it; it.main()"
_ANSWER = (sys.executable, "-c", _RUN, ":".join(filter(None, sys.path)))
_WRAPPER = """\
#!/bin/sh
case " $*" in {own}) ;; *) case $1 in {ours}) exec {answer} "$@";; esac;; esac
exec {ray} "$@"
"""


@contextmanager
def through_tunnel(command: Command) -> Iterator[Command]:
    """Yield the command with our `ray`, for itself and for the scripts and shells that it runs."""
    (program, *words), env = command.argv, dict(command.env or {})
    if Path(program).name == "ray":
        is_ours = words and words[0] in _NEED_GCS
        if is_ours and not any(word.startswith(_OWN_BUSINESS) for word in words):
            command = Command([*_ANSWER, *words], env)
        yield command
    elif ray := shutil.which("ray", path=env["PATH"]):
        with tempfile.TemporaryDirectory(prefix="pulumi-ray-") as folder:
            script = _WRAPPER.format(
                own="|".join(f'*" {option}"*' for option in _OWN_BUSINESS),
                ours="|".join(_NEED_GCS),
                answer=shlex.join(_ANSWER),
                ray=shlex.quote(str(Path(ray).absolute())),
            )
            Path(folder, "ray").write_text(script, encoding="utf-8")
            Path(folder, "ray").chmod(0o700)
            yield Command(command.argv, env | {"PATH": os.pathsep.join([folder, env["PATH"]])})
    else:
        yield command


def _answer(words: Sequence[str]) -> str:
    command = shlex.join(["ray", *words])
    fix = f"Run `pulumi-ray shell` with the cluster's name, and then `{command}` there."
    if list(words) != ["status"]:
        raise CommandError(f"`{command}` needs the GCS, and the tunnel has only the dashboard", fix)
    dashboard = Dashboard(urlsplit(os.environ["RAY_DASHBOARD_ADDRESS"]).port or 0)
    page = dashboard.get("/api/cluster_status?format=1", os.environ.get("RAY_AUTH_TOKEN"))
    if not (text := dig(page, "data", "clusterStatus")):
        raise CommandError("The dashboard has no status of the cluster", fix)
    return str(text)


def main() -> None:
    for signum in (signal.SIGINT, signal.SIGPIPE):  # end at once, and say nothing
        signal.signal(signum, signal.SIG_DFL)
    try:
        print_line(_answer(sys.argv[2:]))
    except PulumiRayError as error:
        print_error(str(error))
        sys.exit(UNUSABLE)
