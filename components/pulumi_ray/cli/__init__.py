"""The command `pulumi-ray`. Only those for running clusters, and `diff --cost`, need an account."""

import errno
import importlib
import io
import os
import sys
from collections.abc import Sequence
from contextlib import suppress

from pulumi_ray.cli.files import UNUSABLE, FileError
from pulumi_ray.cli.parser import parse
from pulumi_ray.cli.terminal import print_error
from pulumi_ray.core.errors import PulumiRayError

_INTERRUPTED = 130


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status. Every error becomes a status here."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")  # whatever the locale
    sys.stderr = sys.stderr or io.StringIO()  # with none, `print` would use standard output
    try:
        if not sys.stdout:
            raise OSError(errno.EBADF, "it is closed")
        try:
            arguments = parse(sys.argv[1:] if argv is None else argv)
            # Each command imports only what it needs.
            return int(importlib.import_module(f"{__name__}.{arguments.module}").run(arguments))
        except FileError as error:
            print(error.finding, file=sys.stderr)
        except PulumiRayError as error:
            print_error(str(error))
        finally:
            sys.stdout.flush()
    except OSError as error:  # a file's error is a FileError, so this is an output stream's
        _abandon_output(error)
    except KeyboardInterrupt:
        return _INTERRUPTED
    return UNUSABLE


def _abandon_output(error: OSError) -> None:
    if not isinstance(error, BrokenPipeError):  # as in `| head`
        message = f"The output cannot be written: {error.strerror}."
        with suppress(OSError):
            print(FileError("standard output", message, "Send it elsewhere."), file=sys.stderr)
    # Or Python would flush the streams again at exit, and complain.
    for stream in filter(None, (sys.stdout, sys.__stderr__)):
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
