"""The command `pulumi-ray`. It needs no cloud account, cluster or Pulumi CLI."""

import argparse
import importlib
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from pulumi_ray.cli.files import UNUSABLE, Unusable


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

    render = command("render", "render", "Write the files that a stack file deploys.")
    render.add_argument("stack_file", metavar="STACK_FILE")
    render.add_argument("--out", required=True, type=Path, metavar="DIR")
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _parser().parse_args(argv)
    try:
        # Each command loads only what it needs.
        status: int = importlib.import_module(f"{__name__}.{arguments.module}").run(arguments)
        sys.stdout.flush()
    except Unusable as error:
        print(error, file=sys.stderr)
        return UNUSABLE
    except BrokenPipeError:  # as in `| head`; Python would complain again when it exits
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return UNUSABLE
    except KeyboardInterrupt:
        return 130
    return status
