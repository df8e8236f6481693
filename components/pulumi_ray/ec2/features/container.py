"""`container`: Ray runs in a Docker container on each node."""

from collections.abc import Iterator

from pydantic import Field

from pulumi_ray.aws.policies import allow, partition_of
from pulumi_ray.core.data import Json
from pulumi_ray.core.placeholders import as_preview
from pulumi_ray.core.problems import Problem
from pulumi_ray.core.rules import rule, warning
from pulumi_ray.ec2.cluster.deployed import Deployed
from pulumi_ray.ec2.features.base import (
    NODE_POLICY,
    ClusterSpec,
    Contribution,
    Feature,
    Grant,
    Rights,
    as_data,
)
from pulumi_ray.ec2.features.secrets import Ec2Secret
from pulumi_ray.formats.located import Located
from pulumi_ray.remote.shared.registries import ecr_repository
from pulumi_ray.settings.base import Spec
from pulumi_ray.settings.types import ContainerImage
from pulumi_ray.upstream import images
from pulumi_ray.upstream.listeners import ROLES

_PULL = ["ecr:BatchCheckLayerAvailability", "ecr:BatchGetImage", "ecr:GetDownloadUrlForLayer"]


class Ec2Container(Spec):
    """A Docker container for Ray, `pip` and `setup_commands` to run in."""

    is_whole = True

    image: ContainerImage = Field(examples=["rayproject/ray:2.61.0-py312"])
    """The image. It must have bash, `python_version`, and `ray[default]` at `ray_version`."""
    pull_secret: Ec2Secret | None = None
    """A JSON object with the registry's `username` and `password`. ECR needs none."""


def _contribute(spec: ClusterSpec, deployed: Deployed) -> Contribution:
    contribution = Contribution()
    versions = {"ray_version": spec.ray_version, "python_version": spec.python_version}
    for name, node in spec.node_types().items():
        if node.container:
            contribution.per_node[name] = {"container": as_data(node.container) | versions}
    for role in ROLES:
        nodes = spec.nodes_with_role(role)
        if containers := [as_data(node.container) for node in nodes if node.container]:
            arguments = [containers, deployed.role_arns[role]]
            contribution.grants.append(Grant(NODE_POLICY, role, _pull_statements, arguments))
    return contribution


def _pull_statements(containers: list[Json], role_arn: str) -> Iterator[Json]:
    """Allows pulling the images that are in ECR and have no login of their own."""
    prefix = f"arn:{partition_of(role_arn)}:ecr"
    arns = {
        f"{prefix}:{repository.region}:{repository.account}:repository/{repository.name}"
        for container in containers
        if "pull_secret" not in container and (repository := ecr_repository(container["image"]))
    }
    if arns:
        yield allow(["ecr:GetAuthorizationToken"], ["*"])
        yield allow(_PULL, sorted(arns))


@rule("container-version")
def _container_version(spec: ClusterSpec) -> Iterator[Problem]:
    """The tag of a `container`'s image agrees with `ray_version` and `python_version`. A mirror's
    tag may mean something else, so only the node can be sure."""
    for path, node in spec.nodes().items():
        image = as_preview(node.container.image) if node.container else ""
        for key, product, tagged in (
            ("ray_version", "Ray", images.ray_version(image)),
            ("python_version", "Python", images.python_version(image)),
        ):
            expected = getattr(spec, key)
            if tagged and not f"{expected}.".startswith(f"{tagged}."):
                yield warning(
                    (*path, "container", "image"),
                    f"By its tag this image has {product} {tagged}, but {key} is {expected}, so "
                    "the node would fail to boot.",
                    f"Change the image or {key}, so that the two agree.",
                )


def _rights(settings: Located) -> Rights:
    containers = (field for field in settings.find_all("container") if not field.at("pull_secret"))
    repositories = filter(None, (ecr_repository(field.at("image").text) for field in containers))
    return {"the right to pull from": {f"{ecr.account}/{ecr.name}" for ecr in repositories}}


CONTAINER = Feature(_contribute, rules=(_container_version,), rights=_rights)
