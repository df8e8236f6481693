"""`token_parameter`: the head reads Ray's token from SSM, where the user or the Lambda puts it."""

from collections.abc import Iterator
from typing import Annotated

from pulumi_ray.core.problems import Problem
from pulumi_ray.core.rules import error
from pulumi_ray.ec2.cluster.deployed import Deployed
from pulumi_ray.ec2.features.base import ClusterSpec, Contribution, Feature, Rights
from pulumi_ray.ec2.features.secrets import READ_SECRET
from pulumi_ray.formats.located import Located
from pulumi_ray.settings.types import INPUT, matches_pattern

ParameterName = Annotated[
    str,
    matches_pattern(r"[\w./-]+", "the name of an SSM parameter", "Write it like /ray/token."),
    INPUT,
]


def _contribute(spec: ClusterSpec, deployed: Deployed) -> Contribution:
    if not (parameter := spec.token_parameter_name(deployed)):
        return Contribution()
    token = {"parameter": parameter, "create": not spec.token_parameter}
    return Contribution(agent={"token": token})


def _unused_parameter(spec: ClusterSpec) -> Iterator[Problem]:
    if spec.token_parameter and not spec.uses_token():
        yield error(
            ("token_parameter",),
            "token_parameter has no effect, since this cluster has no token authentication.",
            "Remove it, or set auth: token.",
        )


def _rights(settings: Located) -> Rights:
    return {READ_SECRET: {settings.at("token_parameter").text}}


TOKEN = Feature(_contribute, rules=(_unused_parameter,), rights=_rights)
