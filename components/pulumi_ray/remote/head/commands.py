"""Runs other programs."""

import collections
import subprocess

from .status import StepFailed


def run(*argv: str, stdin: bytes = b"") -> None:
    """Run a command with its output in the journal, and fail with the end of that output."""
    tail: collections.deque[str] = collections.deque(maxlen=20)
    pipe = subprocess.PIPE
    with subprocess.Popen(argv, stdin=pipe, stdout=pipe, stderr=subprocess.STDOUT) as process:
        assert process.stdin is not None
        assert process.stdout is not None
        process.stdin.write(stdin)
        process.stdin.close()
        for line in process.stdout:
            tail.append(line.decode(errors="replace"))
            print(tail[-1], end="", flush=True)
    if process.returncode:
        raise StepFailed(f"{''.join(tail)[-3000:]}exit status {process.returncode}")


def in_shell(command: str) -> list[str]:
    """The same kind of shell that Ray gives a command on a worker."""
    return ["bash", "--login", "-i", "-c", f"source ~/.bashrc; ({command}\n)"]


def output_of(*argv: str) -> str:
    return subprocess.run(argv, capture_output=True, text=True, errors="replace").stdout
