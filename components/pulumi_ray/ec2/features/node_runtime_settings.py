"""What Ray runs amid on an EC2 node: a container, secrets and volumes."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import PurePosixPath
from typing import Annotated

from pydantic import Field, model_validator

from pulumi_ray.core.errors import InvalidValueError
from pulumi_ray.core.problems import Problem
from pulumi_ray.ec2.network.settings import aws_id
from pulumi_ray.settings.base import Spec
from pulumi_ray.settings.types import INPUT, ContainerImage, Text, matches_pattern

_PLACE = r"[a-z0-9-]+:\d{12}"
Parameter = Annotated[
    str,
    matches_pattern(
        rf"[\w.-]+|(arn:[\w-]+:ssm:{_PLACE}:parameter)?(/[\w.-]+)+",
        "the name or the ARN of an SSM parameter",
        "Write it like /ml/hf-token. The value itself does not go here.",
    ),
    INPUT,
]
SecretId = Annotated[
    str,
    matches_pattern(
        rf"[\w/+=.@!-]+|arn:[\w-]+:secretsmanager:{_PLACE}:secret:[\w/+=.@!-]+-[A-Za-z0-9]{{6}}",
        "the name or the whole ARN of a secret",
        "Write it like ml/wandb. An ARN ends in a dash and six characters.",
    ),
    INPUT,
]
MountPath = Annotated[
    str, matches_pattern(r"(/[^/:\x00-\x1f]+)+/?", "an absolute path", "Write it like /mnt/shared.")
]


class Ec2Secret(Spec):
    """A secret that a node reads for itself. Give `ssm` or `secrets_manager`."""

    is_whole = True

    ssm: Parameter | None = None
    """The name or the ARN of a parameter in SSM."""
    secrets_manager: SecretId | None = None
    """The name or the ARN of a secret in Secrets Manager."""
    key: Text | None = None
    """If the secret is a JSON object, the key whose value to take."""

    @model_validator(mode="after")
    def _has_one_store(self) -> "Ec2Secret":
        if bool(self.ssm) == bool(self.secrets_manager):
            fix = "Write it like {ssm: /ml/hf-token} or {secrets_manager: ml/wandb}."
            raise InvalidValueError("must name either ssm or secrets_manager.", fix)
        return self


class Ec2Container(Spec):
    """A Docker container for Ray, `pip` and `setup_commands` to run in."""

    is_whole = True

    image: ContainerImage = Field(examples=["rayproject/ray:2.61.0-py312"])
    """The image. It must have bash, `python_version`, and `ray[default]` at `ray_version`."""
    pull_secret: Ec2Secret | None = None
    """A JSON object with the registry's `username` and `password`. ECR needs none."""


class Ec2Volume(Spec):
    """An existing file system, mounted on every node."""

    efs: Annotated[str, aws_id("fs", "an EFS file system"), INPUT] = Field(
        examples=["fs-0123456789abcdef0"]
    )
    """The id of an EFS file system that has a mount target in each of the cluster's zones."""
    mount_path: MountPath = Field(examples=["/mnt/shared"])
    """Where it appears, on the host and in the container."""
    read_only: bool = False
    """Mount it read-only."""


def volume_problems(volumes: Mapping[str, Ec2Volume], places: Iterable[str]) -> Iterator[Problem]:
    """`places` are those of `files`."""
    paths = {name: PurePosixPath(each.mount_path) for name, each in volumes.items()}
    for index, (name, path) in enumerate(paths.items()):
        if path in [*paths.values()][:index] or set(path.parents) & set(paths.values()):
            message = "is that of another volume, or inside it."
            yield Problem(("volumes", name, "mount_path"), message, "Give each its own.")
        for place in (each for each in places if PurePosixPath(each).is_relative_to(path)):
            message = f"is on the volume {name}, where every node would overwrite your data."
            yield Problem(("files", place), message, "Use a place of its own, such as /opt/app.")
