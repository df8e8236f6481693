"""The command `pulumi-ray`. Only `status`, `connect`, `shell` and `diff --cost` need an account."""

import argparse
import atexit
import errno
import gc
import importlib
import io
import os
import sys
from collections.abc import Sequence
from contextlib import suppress

from pulumi_ray.cli.files import UNUSABLE, FileError
from pulumi_ray.cli.parser import parse
from pulumi_ray.cli.terminal import say
from pulumi_ray.core.errors import PulumiRayError


def main(argv: Sequence[str] | None = None) -> int:
    if argv is None:  # the process is ours, and most of what it makes lives until it ends
        gc.set_threshold(100_000)
        atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")  # whatever the locale
    sys.stderr = sys.stderr or io.StringIO()  # with none, `print` would use standard output
    try:
        if not sys.stdout:
            raise OSError(errno.EBADF, "it is closed")
        try:
            return _run(parse(sys.argv[1:] if argv is None else argv))
        finally:
            sys.stdout.flush()
    except OSError as error:  # files have messages of their own, so this is an output stream's
        if not isinstance(error, BrokenPipeError):  # as in `| head`
            message = f"cannot be written: {error.strerror}."
            with suppress(OSError):
                print(FileError("standard output", message, "Send it elsewhere."), file=sys.stderr)
        # Or Python would try them again at exit, and complain.
        for stream in filter(None, (sys.stdout, sys.__stderr__)):
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        return UNUSABLE
    except KeyboardInterrupt:
        return 130


def _run(arguments: argparse.Namespace) -> int:
    try:
        # Each command loads only what it needs.
        status: int = importlib.import_module(f"{__name__}.{arguments.module}").run(arguments)
    except FileError as error:
        print(error, file=sys.stderr)
        return UNUSABLE
    except PulumiRayError as error:
        say(("error: ", "bold red"), str(error), file=sys.stderr)
        return UNUSABLE
    return status
