"""`pulumi-ray render`: the files that a stack file deploys."""

import argparse
import sys

from pulumi_ray.cli import files, out_folder, stack_file
from pulumi_ray.core.data import dig
from pulumi_ray.ec2.cluster.deployed import Deployed
from pulumi_ray.environment.render import rendered_files
from pulumi_ray.environment.settings import NO_ENVIRONMENT
from pulumi_ray.formats import stack


def run(arguments: argparse.Namespace) -> int:
    file = arguments.stack_file
    document = dig(files.read_documents(file), 0)
    if not (environment := files.environment_of(file, document)):
        raise files.FileError(file, NO_ENVIRONMENT.message, NO_ENVIRONMENT.fix)
    spec, findings = stack_file.load_stack(environment)
    for finding in findings:
        print(finding, file=sys.stderr)
    if not spec or files.exit_status(findings):
        return files.ERRORS
    out_folder.update(arguments.out, rendered_files(spec, _deployed(file, document)))
    return files.FINE


def _deployed(file: str, document: object) -> Deployed:
    for source in (document, files.project_of(file)[1]):
        region = stack.config_value(source, "aws", "region", dig(source, "name"))
        if region and isinstance(region.raw, str):
            return Deployed(region=region.raw)
    return Deployed()
