"""How people and Pulumi log in to an EKS cluster. It holds no credential and no local path."""

import json
from dataclasses import dataclass

from pulumi_ray.core.quoting import command_line


@dataclass(frozen=True)
class Login:
    """What the AWS provider was told. Whatever it took from the environment, the CLI takes too."""

    profile: str | None = None
    role_arn: str | None = None

    def flags(self, region: str) -> list[str]:
        given = {"--region": region, "--profile": self.profile, "--role-arn": self.role_arn}
        return [word for flag, value in given.items() if value for word in (flag, value)]


def kubeconfig(name: str, region: str, endpoint: str, authority: str, login: Login) -> str:
    plugin = {
        "apiVersion": "client.authentication.k8s.io/v1beta1",
        "command": "aws",
        # The user's own AWS config may choose another format.
        "args": ["eks", "get-token", "--output", "json", "--cluster-name", name],
    }
    server = {"server": endpoint, "certificate-authority-data": authority}
    user = {"exec": plugin | {"args": [*plugin["args"], *login.flags(region)]}}
    return json.dumps(
        {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": name,
            "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
            "clusters": [{"name": name, "cluster": server}],
            "users": [{"name": name, "user": user}],
        }
    )


def setup_command(name: str, region: str, login: Login) -> str:
    """Its context has the name that the workloads' own commands use."""
    update = ("aws", "eks", "update-kubeconfig", "--name", name, "--alias", name)
    # --role-arn only goes into the file. The other is for asking EKS about the cluster.
    asking = ("--assume-role-arn", login.role_arn) if login.role_arn else ()
    return command_line(*update, *login.flags(region), *asking)
