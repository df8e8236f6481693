"""A whole environment: the value of `ray:environment` in a stack file."""

from collections.abc import Iterator, Mapping

from pulumi_ray.core.problems import Problem
from pulumi_ray.core.rules import error, rule, warning
from pulumi_ray.ec2.cluster.settings import Ec2Spec
from pulumi_ray.ec2.network.settings import NetworkSpec
from pulumi_ray.eks.settings import KubernetesSpec
from pulumi_ray.settings import CONFIG_KEY
from pulumi_ray.settings.shared import Shared

DEFAULT_NAME = "ray"
NO_ENVIRONMENT = error(
    (),
    f"The stack's configuration has no mapping under {CONFIG_KEY}.",
    f"Add `{CONFIG_KEY}: {{ray_version: 2.61.0}}` under config, and go on from there.",
)


@rule("secure-value", mandatory=True)
def secure_value_problems(has_secure_value: bool) -> Iterator[Problem]:
    """`ray:environment` holds no `secure:` value, which would be deployed as plain text."""
    if has_secure_value:
        yield error(
            (),
            f"{CONFIG_KEY} holds a `secure:` value, which previews and user data would show.",
            "Refer to secrets instead, with secret_env, token_secret or token_parameter. A "
            "kubeconfig can go in `pulumi config set --secret kubernetes:kubeconfig`.",
        )


def wrapping_problems(settings: Mapping[str, object]) -> Iterator[Problem]:
    """Refuses a stack file that wraps its settings as only a project file may."""
    if "ray_version" in settings:
        return
    for key in ("value", "default"):
        if isinstance(settings.get(key), dict):
            message = f"`{key}:` works only in Pulumi.yaml. Here it is read as a setting."
            yield error((key,), message, f"Move the settings up, straight under {CONFIG_KEY}.")


class EnvironmentSpec(Shared):
    """A whole environment. What it states is the default for each of its clusters."""

    extends: str | None = None
    """A file of settings that these are merged over. Mappings merge by key, and a null removes."""
    network: NetworkSpec | None = None
    """The VPC. Where EC2 or a new EKS cluster needs one, it is created with the defaults."""
    ec2: Ec2Spec = Ec2Spec()
    """Ray on EC2."""
    kubernetes: KubernetesSpec | None = None
    """Ray on Kubernetes."""

    def problems(self) -> Iterator[Problem]:
        yield from super().problems()
        yield from _nat_missing(self)


@rule("nat-missing")
def _nat_missing(spec: EnvironmentSpec) -> Iterator[Problem]:
    """EC2 nodes in a network with `nat: none` cannot install Ray or reach AWS's APIs."""
    if spec.ec2.clusters and spec.network and spec.network.nat == "none":
        yield warning(
            ("network", "nat"),
            "nat: none leaves EC2 nodes no way to install Ray or to reach the EC2 and SSM APIs.",
            "Use nat: single, unless you add VPC endpoints and use an image that has Ray.",
        )
