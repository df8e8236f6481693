"""A whole environment: the value of `ray:environment` in a stack file."""

from collections.abc import Iterator, Mapping

from pulumi_ray.core.problems import Problem
from pulumi_ray.ec2.cluster.settings import Ec2Spec
from pulumi_ray.ec2.network.settings import NetworkSpec
from pulumi_ray.eks.settings import KubernetesSpec
from pulumi_ray.settings import CONFIG_KEY
from pulumi_ray.settings.shared import Shared

DEFAULT_NAME = "ray"
NO_ENVIRONMENT = Problem(
    (),
    f"the stack's configuration has no mapping under {CONFIG_KEY}.",
    f"Add `{CONFIG_KEY}: {{ray_version: 2.61.0}}` under config, and go on from there.",
)
SECURE_VALUE = Problem(
    (),
    f"{CONFIG_KEY} holds a `secure:` value, which would be shown in previews and user data.",
    "Refer to secrets instead, with secret_env, token_secret or token_parameter. A kubeconfig can "
    "go in `pulumi config set --secret kubernetes:kubeconfig`.",
)


def wrapping_problems(settings: Mapping[str, object]) -> list[Problem]:
    """For a stack file that is written in the form of a project file."""
    message = "wraps the settings, as only Pulumi.yaml may. From a stack file it is passed on."
    fix = f"Move the settings up, straight under {CONFIG_KEY}."
    keys = () if "ray_version" in settings else ("value", "default")
    return [Problem((key,), message, fix) for key in keys if isinstance(settings.get(key), dict)]


class EnvironmentSpec(Shared):
    """A whole environment. What it states is the default for each of its clusters."""

    extends: str | None = None
    """A file of settings that these are laid over. Mappings merge by key, and a null removes."""
    network: NetworkSpec | None = None
    """The VPC. Where EC2 or a new EKS cluster needs one, it is created with the defaults."""
    ec2: Ec2Spec = Ec2Spec()
    """Ray on EC2."""
    kubernetes: KubernetesSpec | None = None
    """Ray on Kubernetes."""

    def problems(self) -> Iterator[Problem]:
        yield from super().problems()
        if self.ec2.clusters and self.network and self.network.nat == "none":
            yield Problem(
                ("network", "nat"),
                "leaves EC2 nodes no way to install Ray or to reach the EC2 and SSM APIs.",
                "Use nat: single, unless you add VPC endpoints and use an image that has Ray.",
                severity="warning",
            )
