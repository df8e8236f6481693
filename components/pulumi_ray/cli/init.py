"""`pulumi-ray init`: writes a new project that is ready to deploy."""

import argparse
import os
import re
import shlex
import shutil
from contextlib import suppress
from pathlib import Path

import botocore.session
from botocore.exceptions import BotoCoreError

from pulumi_ray import project
from pulumi_ray.cli import files
from pulumi_ray.cli.terminal import print_line
from pulumi_ray.core.errors import CommandError
from pulumi_ray.core.problems import errors, listed
from pulumi_ray.core.public_ip import public_address
from pulumi_ray.eks.settings import EksSpec
from pulumi_ray.settings.parse import parse
from pulumi_ray.upstream.aws import REGION

# A user's own version of these is kept. The values are the patterns that it must have.
_IGNORE_FILES = {".gitignore": ".venv/ and .env", "app/.rayignore": ".env"}


def run(arguments: argparse.Namespace) -> int:
    folder, choices = arguments.folder, _choices(arguments)
    try:
        written = _write(folder, project.render_files(choices))
    except OSError as error:
        cause = f"{error.filename} cannot be written: {error.strerror}"
        raise CommandError(cause, "Name another folder.") from None
    place = {
        "ec2": f"EC2 in {choices.region}",
        "eks": f"EKS in {choices.region}, with its API open to {', '.join(choices.api_access)}",
        "kubernetes": f"the cluster of the context {choices.context}",
    }
    print_line(
        f"{folder} now has a project for {place[choices.platform]}. Its settings are in base.yaml."
    )
    for name, patterns in _IGNORE_FILES.items():
        if name not in written:
            print_line(f"Your {name} was kept. Make sure that it has {patterns}.")
    if " file:" in project.requirement():
        print_line("requirements.txt names a path on this machine. For CI, change it to a git URL.")
    print_line("\nNext:")
    for command in _next_commands(folder, choices):
        print_line("  ", (command, "bold"))
    return files.FINE


def _choices(arguments: argparse.Namespace) -> project.Choices:
    name = Path(os.path.abspath(arguments.folder)).name  # noqa: PTH100, which resolves no link
    if arguments.api_access and not arguments.eks:
        raise CommandError("--api-access is for a new EKS cluster", "Add --eks, or remove it.")
    if (context := arguments.context) is not None:
        if arguments.region:
            raise CommandError("--region has no effect with --context", "Remove it.")
        if not context.strip() or not context.isprintable():
            raise CommandError(
                "--context is not the name of a context", "See `kubectl config get-contexts`."
            )
        return project.Choices(name, "kubernetes", context=context)
    region = arguments.region or _default_region()
    if not re.fullmatch(REGION, region):
        raise CommandError(f"{region} is not a region", "Give one such as --region eu-west-1.")
    if arguments.eks:
        return project.Choices(name, "eks", region, api_access=_api_access(arguments.api_access))
    return project.Choices(name, "ec2", region)


def _default_region() -> str:
    region = os.environ.get("AWS_REGION")
    with suppress(BotoCoreError):
        region = region or botocore.session.Session().get_config_variable("region")
    return region or "us-east-1"


def _api_access(ranges: list[str] | None) -> tuple[str, ...]:
    if not ranges:
        if address := public_address():
            return (f"{address}/32",)
        fix = "Say who may reach the cluster's API, as in --api-access 203.0.113.0/24."
        raise CommandError("This machine's public address cannot be determined", fix)
    _, problems = parse(EksSpec, {"version": project.EKS_VERSION, "api_access": ranges})
    if invalid := errors(problems):
        raise CommandError(f"--api-access: {invalid[0].message}", invalid[0].fix)
    return tuple(ranges)


def _write(folder: Path, wanted: dict[str, str]) -> list[str]:
    """Write the missing files and return their names. Write none if another file differs."""
    existing = [name for name in wanted if os.path.lexists(folder / name)]
    if conflicts := [
        name
        for name in existing
        if name not in _IGNORE_FILES
        and not (
            (folder / name).is_file() and (folder / name).read_bytes() == wanted[name].encode()
        )
    ]:
        cause = f"{folder} already has {listed(conflicts)}, so nothing was written"
        raise CommandError(cause, "Name another folder, and copy from there what you want.")
    missing = [name for name in wanted if name not in existing]
    for name in missing:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
    for name in missing:
        with (folder / name).open("xb") as file:
            file.write(wanted[name].encode())
    return missing


def _next_commands(folder: Path, choices: project.Choices) -> list[str]:
    create, install = "python3 -m venv .venv", ".venv/bin/pip install -r requirements.txt"
    if shutil.which("uv"):
        create, install = "uv venv", "uv pip install --python .venv -r requirements.txt"
    before, after = [], []
    if choices.platform == "kubernetes":
        before = ["pulumi stack init platform", "pulumi up  # KubeRay, Volcano and the queues"]
        after = ["pulumi destroy --stack platform  # once dev and prod are gone"]
    return [
        f"cd {shlex.quote(str(folder.absolute() if str(folder)[0] == '-' else folder))}",
        install if (folder / ".venv").exists() else f"{create} && {install}",
        ". .venv/bin/activate",
        *before,
        "pulumi stack init dev",
        "pulumi up",
        "pulumi-ray connect train -- ray job submit --working-dir app -- python train.py",
        "pulumi-ray status",
        "pulumi destroy  # it costs money until then",
        *after,
    ]
