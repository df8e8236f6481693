"""`secret_env`: each node reads its secrets from SSM or Secrets Manager."""

from collections.abc import Iterator
from typing import Annotated

from pydantic import model_validator

from pulumi_ray.aws.policies import allow, arn_in_account
from pulumi_ray.core.data import Json
from pulumi_ray.core.errors import InvalidValueError
from pulumi_ray.core.problems import Problem
from pulumi_ray.core.rules import error, rule, warning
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
from pulumi_ray.formats.located import Located
from pulumi_ray.settings.base import Spec
from pulumi_ray.settings.shared import FreeVariable
from pulumi_ray.settings.types import INPUT, Text, matches_pattern
from pulumi_ray.upstream.listeners import ROLES

READ_SECRET = "the right to read the secret"
_INSTALLER_VARIABLES = ("PIP_INDEX_URL", "UV_DEFAULT_INDEX", "HTTPS_PROXY", "https_proxy")
_REGION_AND_ACCOUNT = r"[a-z0-9-]+:\d{12}"
_SECRET_NAME = r"[\w/+=.@!-]+"

Parameter = Annotated[
    str,
    matches_pattern(
        rf"[\w.-]+|(arn:[\w-]+:ssm:{_REGION_AND_ACCOUNT}:parameter)?(/[\w.-]+)+",
        "the name or the ARN of an SSM parameter",
        "Write it like /ml/hf-token. The value itself does not go here.",
    ),
    INPUT,
]
SecretId = Annotated[
    str,
    matches_pattern(
        rf"{_SECRET_NAME}|arn:[\w-]+:secretsmanager:{_REGION_AND_ACCOUNT}:secret:"
        rf"{_SECRET_NAME}-[A-Za-z0-9]{{6}}",
        "the name or the whole ARN of a secret",
        "Write it like ml/wandb. An ARN ends in a dash and six characters.",
    ),
    INPUT,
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
    def _require_one_store(self) -> "Ec2Secret":
        if bool(self.ssm) == bool(self.secrets_manager):
            raise InvalidValueError(
                "A secret must name either ssm or secrets_manager.",
                "Write it like {ssm: /ml/hf-token} or {secrets_manager: ml/wandb}.",
            )
        return self


SecretEnv = dict[FreeVariable, Ec2Secret]


def _contribute(spec: ClusterSpec, deployed: Deployed) -> Contribution:
    contribution = Contribution()
    for name, node in spec.node_types().items():
        if node.secret_env:
            variables = {variable: as_data(secret) for variable, secret in node.secret_env.items()}
            contribution.per_node[name] = {"secret_env": variables}
    # One statement covers all of a role's secrets, so the containers' pull secrets are granted too.
    for role in ROLES:
        nodes = spec.nodes_with_role(role)
        containers = [node.container for node in nodes if node.container]
        secrets = [secret for node in nodes for secret in node.secret_env.values()]
        secrets += [container.pull_secret for container in containers if container.pull_secret]
        if secrets or containers:
            references = [as_data(secret) for secret in secrets]
            arguments = [references, deployed.region, deployed.role_arns[role]]
            contribution.grants.append(Grant(NODE_POLICY, role, _read_statements, arguments))
    return contribution


def _read_statements(secrets: list[Json], region: str, role_arn: str) -> Iterator[Json]:
    def arns(store: str, service: str, resource: str) -> list[str]:
        names = {name for secret in secrets if isinstance(name := secret.get(store), str)}
        return sorted(
            name
            if name.startswith("arn:")
            else arn_in_account(role_arn, service, region, resource.format(name))
            for name in names
        )

    in_ssm = [arn.replace("//", "/") for arn in arns("ssm", "ssm", "parameter/{}")]
    # Secrets Manager ends each ARN in six characters of its own.
    in_secrets_manager = arns("secrets_manager", "secretsmanager", "secret:{}-??????")
    for action, context, resources in (
        ("ssm:GetParameter", "PARAMETER_ARN", in_ssm),
        ("secretsmanager:GetSecretValue", "SecretARN", in_secrets_manager),
    ):
        if resources:
            yield allow([action], resources)
            # For the user's own KMS key. It decrypts only what was encrypted for these secrets.
            only_these = {f"kms:EncryptionContext:{context}": resources}
            yield allow(["kms:Decrypt"], ["*"], StringLike=only_these)


def _duplicate_variables(spec: ClusterSpec) -> Iterator[Problem]:
    for path, node in spec.nodes().items():
        for name in node.env:
            if name in node.secret_env:
                message = f"{name} is in secret_env too, and a variable has only one value."
                yield error((*path, "env", name), message, "Keep one of the two.")


@rule("installer-secret")
def _installer_secret(spec: ClusterSpec) -> Iterator[Problem]:
    """A node installs Ray before it can read `secret_env`, so an index or a proxy that is set
    there does not apply to that step."""
    for path, node in spec.nodes().items():
        for name in node.secret_env:
            if name in _INSTALLER_VARIABLES and not node.image:
                yield warning(
                    (*path, "secret_env", name),
                    f"{name} reaches pip and setup_commands, but a node installs Ray before it "
                    "can read a secret, so that step runs without it.",
                    "If the nodes cannot reach PyPI directly, name an image that has Ray.",
                )


def _rights(settings: Located) -> Rights:
    return {READ_SECRET: {name.text for name in settings.find_all("ssm", "secrets_manager")}}


SECRETS = Feature(_contribute, rules=(_duplicate_variables, _installer_secret), rights=_rights)
