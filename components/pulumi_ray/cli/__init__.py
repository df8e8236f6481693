"""The command `pulumi-ray`. It needs no cloud account, cluster or Pulumi CLI."""

import argparse
import atexit
import errno
import gc
import importlib
import io
import os
import re
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from pulumi_ray.cli.files import UNUSABLE, Unusable
from pulumi_ray.upstream.versions import DEFAULT_KUBERAY


def _version(text: str) -> str:
    if not re.fullmatch(r"v?\d{1,4}(\.\d{1,4}){1,2}", text, re.ASCII):
        raise argparse.ArgumentTypeError(f"write it like {DEFAULT_KUBERAY}")
    return text.removeprefix("v")


def _operations(text: str) -> list[str]:
    from pulumi_ray.diff.preview import OPS

    given = [each.strip() for each in text.split(",") if each.strip()]
    if not set(given) <= set(OPS):
        raise argparse.ArgumentTypeError(f"use {', '.join(OPS)}, with commas between them")
    return given


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="pulumi-ray",
        epilog="Exit status: 0 fine (warnings allowed), 1 errors found, 2 unusable input.",
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, module: str, summary: str) -> argparse.ArgumentParser:
        subparser = commands.add_parser(name, help=summary, description=summary)
        subparser.set_defaults(module=module)
        return subparser

    check = command("check", "check", "Judge stack files, launcher YAML and manifests.")
    check.add_argument("files", nargs="+", metavar="FILE", help="a file, a folder, or - for stdin")
    check.add_argument("--format", choices=["text", "json"], default="text")
    check.add_argument(
        "--kuberay",
        type=_version,
        default=DEFAULT_KUBERAY,
        metavar="VERSION",
        help="the operator that manifests are meant for (default: %(default)s)",
    )
    check.add_argument(
        "--ignore", action="append", default=[], metavar="RULE", help="switch a rule off"
    )

    convert = command("import", "convert", "Print the stack file for a launcher YAML or manifests.")
    convert.add_argument("file", metavar="FILE", help="a file, or - for stdin")

    render = command("render", "render", "Write the files that a stack file deploys.")
    render.add_argument("stack_file", metavar="STACK_FILE")
    render.add_argument("--out", required=True, type=Path, metavar="DIR")

    diff = command("diff", "diff", "Turn `pulumi preview --json` into Markdown for a pull request.")
    diff.add_argument("preview_json", metavar="PREVIEW_JSON", help="a file, or - for stdin")
    diff.add_argument(
        "--fail-on",
        type=_operations,
        action="extend",
        default=[],
        metavar="OPS",
        help="exit with 1 if the preview has one of these, such as replace,delete",
    )
    return parser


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
            return _run(_parser().parse_args(argv))
        finally:
            sys.stdout.flush()
    except OSError as error:  # files have messages of their own, so this is an output stream's
        if not isinstance(error, BrokenPipeError):  # as in `| head`
            message = f"cannot be written: {error.strerror}."
            with suppress(OSError):
                print(Unusable("standard output", message, "Send it elsewhere."), file=sys.stderr)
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
    except Unusable as error:
        print(error, file=sys.stderr)
        return UNUSABLE
    return status
