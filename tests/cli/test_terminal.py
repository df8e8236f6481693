import os
import pty
import subprocess
import sys
from importlib.metadata import version

import pytest

from pulumi_ray.cli import main
from tests.support import piped

FAULTY = "config:\n  ray:environment:\n    ray_version: 2.61.0\n    ports: {gcs: 50%}\n"
TABLE = (
    "from pulumi_ray.cli.terminal import print_table\n"
    "print_table(('job', 'n'), [('[red]a\\x1b[2J', 1)])"
)


def on_a_terminal(*arguments, **env):
    ours, theirs = pty.openpty()
    given = {"PATH": os.environ["PATH"], "TERM": "xterm", **env}
    subprocess.run([sys.executable, *arguments], stdout=theirs, env=given, input=FAULTY.encode())
    return os.read(ours, 65536).decode()


def test_colour_is_for_a_terminal_that_wants_it():
    check = ("-m", "pulumi_ray.cli", "check", "-")
    assert "\x1b[1;31merror: " in on_a_terminal(*check)
    plain = on_a_terminal(*check, NO_COLOR="1")
    assert plain.replace("\r", "") == piped("check", FAULTY).out
    assert "\x1b" not in plain


def test_a_table_is_for_a_terminal_and_its_text_stays_text():
    drawn = on_a_terminal("-c", TABLE, NO_COLOR="1")
    assert ("─" in drawn, "[red]a " in drawn, "\x1b" in drawn) == (True, True, False)
    assert subprocess.check_output([sys.executable, "-c", TABLE]) == b"  job [red]a: n 1\n"


def test_annotations_for_github():
    status, out, _ = piped("check", FAULTY, flags=["--format", "github"])
    (line,) = out.splitlines()
    assert (status, line.partition("ports.gcs")[0]) == (1, "::error file=-,line=4,title=setting::")
    assert ("50%25" in line, line.count("%0A")) == (True, 1)


def test_version(capsys):
    with pytest.raises(SystemExit, match="0"):
        main(["--version"])
    assert capsys.readouterr().out == f"pulumi-ray {version('pulumi-ray')}\n"
