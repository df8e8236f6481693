"""`pulumi-ray render`: the files that a stack file deploys."""

import argparse
import sys
from contextlib import suppress
from dataclasses import replace

from pulumi_ray.cli import files, stack_file
from pulumi_ray.core.data import dig
from pulumi_ray.render.ec2.deployed import Deployed
from pulumi_ray.render.environment import rendered_files
from pulumi_ray.spec.environment import NO_ENVIRONMENT


def run(arguments: argparse.Namespace) -> int:
    file = arguments.stack_file
    document = next(iter(files.documents(file)), None)
    if not (key := files.settings_key(document)):
        raise files.Unusable(file, NO_ENVIRONMENT.message, NO_ENVIRONMENT.fix)
    spec, findings = stack_file.environment(file, document, key)
    for finding in findings:
        print(finding, file=sys.stderr)
    if status := files.status_of(findings):
        return status

    deployed = Deployed()
    if isinstance(region := dig(document, "config", "aws:region"), str):
        deployed = replace(deployed, region=region)
    for name, text in rendered_files(spec, deployed).items():
        path = arguments.out / name
        draft = path.with_name(f".{path.name}.draft")  # a full disk leaves the old file whole
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            draft.write_bytes(text.encode())
            draft.replace(path)
        except OSError as error:
            with suppress(OSError):
                draft.unlink()
            message = f"cannot be written: {error.strerror}."
            raise files.Unusable(path, message, "Make room, or choose another --out.") from None
        print(path)
    return files.FINE
