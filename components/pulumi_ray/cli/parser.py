"""The commands, their flags and their help."""

import argparse
import functools
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pulumi_ray.upstream.versions import DEFAULT_KUBERAY

_START = """\
From an empty folder to a running job:
  pulumi-ray init my-ray    # it prints the steps up to `pulumi up`
  pulumi-ray connect train -- ray job submit --working-dir app -- python train.py
  pulumi-ray status

Exit status: 0 fine (warnings allowed), 1 errors or an unhealthy cluster, 2 unusable input."""


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> None:
        from importlib.metadata import version  # too slow to load for every command

        print(f"pulumi-ray {version('pulumi-ray')}")
        parser.exit()


def parse(words: Sequence[str]) -> argparse.Namespace:
    """Parse a command line. After `connect`, all that follows the first `--` is another program."""
    words = list(words)
    end = words.index("--") if words[:1] == ["connect"] and "--" in words else len(words)
    namespace = argparse.Namespace(words=words[:end], command=words[end + 1 :])
    parser = _parser()
    arguments, rest = parser.parse_known_args(words[:end], namespace)
    # Older versions of argparse miss an optional JOB that follows a flag.
    if rest and arguments.module == "logs" and not rest[0].startswith("-"):
        is_chosen = arguments.job or arguments.autoscaler or arguments.setup is not None
        arguments.job = arguments.job if is_chosen else rest.pop(0)
    if rest:
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    return arguments


def _parser() -> argparse.ArgumentParser:
    # With no width, argparse imports shutil and its compressors for every command.
    unwrapped = functools.partial(argparse.RawDescriptionHelpFormatter, width=80)
    parser = argparse.ArgumentParser("pulumi-ray", epilog=_START, formatter_class=unwrapped)
    parser.add_argument("--version", action=_Version, nargs=0, help="print the version and exit")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, summary: str, *examples: str) -> argparse.ArgumentParser:
        lines = "".join(f"\n  pulumi-ray {name} {example}".rstrip() for example in examples)
        subparser = commands.add_parser(
            name,
            help=summary,
            description=summary,
            epilog=f"examples:{lines}",
            formatter_class=unwrapped,
        )
        subparser.set_defaults(module="importer" if name == "import" else name)
        return subparser

    _add_init_arguments(
        command(
            "init",
            "Create a project that is ready to deploy.",
            *("my-ray", "my-ray --eks --region eu-west-1", "my-ray --context my-cluster"),
        )
    )
    _add_check_arguments(
        command(
            "check",
            "Validate stack files, launcher YAML and manifests.",
            *(".", "raycluster.yaml --kuberay 1.6.0", ". --format github"),
        )
    )
    convert = command(
        "import",
        "Convert a launcher YAML or manifests to a stack file.",
        "cluster.yaml > Pulumi.dev.yaml",
    )
    convert.add_argument("file", metavar="FILE", help="a file, or - for stdin")
    render = command(
        "render", "Write the files that a stack file deploys.", "Pulumi.dev.yaml --out rendered"
    )
    render.add_argument("stack_file", metavar="STACK_FILE", help="such as Pulumi.dev.yaml")
    render.add_argument("--out", required=True, type=Path, metavar="DIR", help="the output folder")
    _add_diff_arguments(
        command(
            "diff",
            "Turn `pulumi preview --json` into Markdown for a pull request.",
            *("preview.json --fail-on replace,delete,access", "preview.json --cost"),
        )
    )
    status = command(
        "status",
        "Show the health, workers and jobs of running clusters.",
        "",
        "train --stack prod --format json",
    )
    _add_cluster_arguments(status, nargs="?")
    status.add_argument("--format", choices=["text", "json"], default="text")
    status.add_argument(
        "--watch", action="store_true", help="keep looking, and print each change, until Ctrl-C"
    )
    _add_logs_arguments(
        command(
            "logs",
            "Print the output of a job, a service, a worker's setup or the autoscaler.",
            *("train --follow", "train raysubmit_BqnJ4bKx", "train --setup gpu"),
            "train --autoscaler",
        )
    )
    connect = command(
        "connect",
        "Open a tunnel to the dashboard, for a browser or for a command.",
        *("train", "train -- ray job submit --working-dir app -- python train.py"),
    )
    _add_cluster_arguments(connect)
    connect.usage = "%(prog)s [-h] [-s STACK] [-C DIR] NAME [-- COMMAND ...]"
    _add_cluster_arguments(
        command("shell", "Open a shell on the head, with Ray's environment.", "train")
    )
    return parser


def _add_init_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", metavar="FOLDER", type=Path, help="the project's folder")
    where = parser.add_mutually_exclusive_group()
    where.add_argument("--ec2", action="store_true", help="run Ray on EC2 instances (the default)")
    where.add_argument("--eks", action="store_true", help="run Ray on a new EKS cluster")
    where.add_argument("--context", help="run Ray on the Kubernetes cluster of this context")
    parser.add_argument("--region", help="the AWS region (default: your AWS CLI's, or us-east-1)")
    parser.add_argument(
        "--api-access",
        action="append",
        metavar="CIDR",
        help="with --eks, who may reach its API (default: this machine's public address)",
    )


def _add_check_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", metavar="FILE", help="a file, a folder, or - for stdin")
    parser.add_argument("--format", choices=["text", "json", "github"], default="text")
    parser.add_argument(
        "--kuberay",
        type=_parse_version,
        default=DEFAULT_KUBERAY,
        metavar="VERSION",
        help="the version of KubeRay that the manifests are for (default: %(default)s)",
    )
    parser.add_argument(
        "--ignore", action="append", default=[], metavar="RULE", help="switch a rule off"
    )


def _add_diff_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("preview_json", metavar="PREVIEW_JSON", help="a file, or - for stdin")
    parser.add_argument(
        "--fail-on",
        type=_parse_gates,
        action="extend",
        default=[],
        metavar="OPS",
        help="exit with 1 if the preview has one of these, such as replace,delete,access",
    )
    parser.add_argument(
        "--cost", action="store_true", help="add the cost, from AWS's Price List API"
    )


def _add_logs_arguments(parser: argparse.ArgumentParser) -> None:
    _add_cluster_arguments(parser)
    what = parser.add_mutually_exclusive_group()
    what.add_argument(
        "job",
        nargs="?",
        metavar="JOB",
        help="a job's id, a schedule's run or a Serve application (default: the latest, or all)",
    )
    what.add_argument(
        "--setup",
        nargs="?",
        const="",
        metavar="WORKER",
        help="the setup of a group's latest worker, of an instance or a pod, or of `head`",
    )
    what.add_argument("--autoscaler", action="store_true", help="the autoscaler's log")
    parser.add_argument(
        "-f", "--follow", action="store_true", help="keep printing until the job ends, or Ctrl-C"
    )
    parser.add_argument(
        "--log-group", metavar="GROUP", help="read the CloudWatch log group of a destroyed cluster"
    )


def _add_cluster_arguments(parser: argparse.ArgumentParser, **name: Any) -> None:
    parser.add_argument("name", metavar="NAME", help="a cluster, job or service", **name)
    parser.add_argument("-s", "--stack", help="the Pulumi stack (default: the selected one)")
    parser.add_argument("-C", "--cwd", metavar="DIR", help="the Pulumi project's folder")


def _parse_version(text: str) -> str:
    if not re.fullmatch(r"v?\d{1,4}(\.\d{1,4}){1,2}", text, re.ASCII):
        raise argparse.ArgumentTypeError(f"write it like {DEFAULT_KUBERAY}")
    return text.removeprefix("v")


def _parse_gates(text: str) -> list[str]:
    from pulumi_ray.diff.report import GATES

    gates = [gate.strip() for gate in text.split(",") if gate.strip()]
    if not set(gates) <= set(GATES):
        raise argparse.ArgumentTypeError(f"use {', '.join(GATES)}, with commas between them")
    return gates
