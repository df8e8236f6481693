"""Runs other programs, and keeps the end of their output for the report."""

import contextlib
import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from ..shared.errors import StepError

_TAIL_BYTES, _TAIL_LINES = 3000, 20


def run(*argv: str, stdin: bytes = b"", log: Path | None = None) -> None:
    """Run a command with its output in the journal, and fail with the end of that output."""
    status, tail = run_and_tail(argv, stdin, log)
    if status:
        raise StepError(f"{tail}exit status {status}")


def run_and_tail(
    argv: Sequence[str], stdin: bytes = b"", log: Path | None = None
) -> tuple[int, str]:
    """Return a command's exit status and the end of its output.

    The output goes through a file, since a process left in the background would hold a pipe open.
    """
    with (
        tempfile.TemporaryFile() as input_file,
        log.open("a+b") if log else tempfile.TemporaryFile() as output,
    ):
        input_file.write(stdin)
        input_file.seek(0)
        tail, offset = b"", output.tell()
        process = subprocess.Popen(argv, stdin=input_file, stdout=output, stderr=output)
        while process.returncode is None:
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(0.5)
            new = os.pread(output.fileno(), os.fstat(output.fileno()).st_size - offset, offset)
            tail, offset = (tail + new)[-_TAIL_BYTES:], offset + len(new)
            sys.stdout.buffer.write(new)
            sys.stdout.flush()
    lines = tail.decode(errors="replace").splitlines()
    return process.returncode, "".join(f"{line}\n" for line in lines[-_TAIL_LINES:])


def in_shell(command: str) -> list[str]:
    """Return the argv that runs a command in the kind of shell that Ray uses on a worker."""
    return ["bash", "--login", "-i", "-c", f"source ~/.bashrc; ({command}\n)"]


def step_name(command: str) -> str:
    """Return how the report names the step that runs this command."""
    first, *more = command.strip().split("\n")
    return f"run {first[:200]}{' ...' if more or first[200:] else ''}"


def output_of(*argv: str) -> str:
    return subprocess.run(argv, capture_output=True, text=True, errors="replace").stdout
