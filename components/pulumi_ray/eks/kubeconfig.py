"""How people and Pulumi log in to an EKS cluster. It holds no credential and no local path."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import pulumi

from pulumi_ray.aws.invoke import Options
from pulumi_ray.aws.login import roles_in
from pulumi_ray.core.data import Json, dig
from pulumi_ray.core.problems import Problem
from pulumi_ray.core.quoting import command_line
from pulumi_ray.core.rules import rule, warning
from pulumi_ray.runtime.component import provider_for
from pulumi_ray.runtime.engine import provider_config
from pulumi_ray.runtime.reporting import report

_PROVIDER_KEYS = ("profile", "assumeRoles", "assumeRoleWithWebIdentity", "accessKey")


@dataclass(frozen=True)
class Login:
    """The AWS provider's own settings. What it takes from the environment, the CLI takes too."""

    profile: str | None = None
    role_arn: str | None = None

    def flags(self, region: str) -> list[str]:
        flags = {"--region": region, "--profile": self.profile, "--role-arn": self.role_arn}
        return [word for flag, value in flags.items() if value for word in (flag, value)]


async def provider_login(name: str, opts: Options) -> Any:
    """Returns the `Login` that gives the AWS CLI the provider's identity, or an unknown."""
    config = await provider_config(provider_for("aws", opts), "aws", _PROVIDER_KEYS)
    if config is None:
        return pulumi.UNKNOWN
    report(name, _login_problems(config))
    return Login(config["profile"], dig(roles_in(config)[-1:], 0, "roleArn"))


@rule("eks-login")
def _login_problems(config: Json) -> Iterator[Problem]:
    """The AWS provider logs in with at most a profile and one role, as a kubeconfig can."""
    roles = roles_in(config)
    unsupported = {
        "a chain of roles": roles[1:],
        "an external id": dig(roles, 0, "externalId"),
        "a web identity": config["assumeRoleWithWebIdentity"],
        "access keys": config["accessKey"],
    }
    for feature, value in unsupported.items():
        if value:
            yield warning(
                (),
                f"The AWS provider uses {feature}, which a kubeconfig cannot hold, so the cluster "
                "may refuse the AWS CLI's login.",
                "Move that to an AWS profile and set profile, or give the CLI the same identity "
                "through its environment.",
            )


def kubeconfig(name: str, region: str, endpoint: str, authority: str, login: Login) -> str:
    # `--output`, since the user's own AWS config may choose another format.
    get_token = ["eks", "get-token", "--output", "json", "--cluster-name", name]
    plugin = {
        "apiVersion": "client.authentication.k8s.io/v1beta1",
        "command": "aws",
        "args": [*get_token, *login.flags(region)],
    }
    server = {"server": endpoint, "certificate-authority-data": authority}
    return json.dumps(
        {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": name,
            "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
            "clusters": [{"name": name, "cluster": server}],
            "users": [{"name": name, "user": {"exec": plugin}}],
        }
    )


def setup_command(name: str, region: str, login: Login) -> str:
    """Returns the command that sets up kubectl, with the context that workloads' commands name."""
    update = ("aws", "eks", "update-kubeconfig", "--name", name, "--alias", name)
    # --role-arn only goes into the file. This one is for the command's own call to EKS.
    assume = ("--assume-role-arn", login.role_arn) if login.role_arn else ()
    return command_line(*update, *login.flags(region), *assume)
