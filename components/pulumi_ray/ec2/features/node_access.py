"""The policy that lets nodes pull their images, and read their secrets and files."""

from collections.abc import Iterable, Iterator

from pulumi_ray.aws.policies import allow, arn_in_account, document, partition_of
from pulumi_ray.core.data import Json
from pulumi_ray.core.placeholders import accepts_placeholders
from pulumi_ray.ec2.cluster.deployed import Deployed
from pulumi_ray.remote.head.metadata import OptionalMetadata
from pulumi_ray.remote.node.settings import NodeRuntime, Secret
from pulumi_ray.remote.shared.bucket import files_key
from pulumi_ray.remote.shared.registries import ecr_repository

_PULL = ["ecr:BatchCheckLayerAvailability", "ecr:BatchGetImage", "ecr:GetDownloadUrlForLayer"]


def node_policy(
    told: OptionalMetadata, groups: Iterable[str], deployed: Deployed, role_arn: str
) -> str | None:
    """For a role that these groups share. None if they need nothing."""
    needs = [each for name, each in told.get("surroundings", {}).items() if name in groups]
    bucket = deployed.cluster_name if "files" in told else None
    return _policy(needs, bucket, deployed.region, role_arn) if needs or bucket else None


@accepts_placeholders
def _policy(needs: list[NodeRuntime], bucket: str | None, region: str, role_arn: str) -> str:
    partition = partition_of(role_arn)
    containers = [each["container"] for each in needs if "container" in each]
    secrets = [secret for each in needs for secret in each.get("secret_env", {}).values()]
    secrets += [each["pull_secret"] for each in containers if "pull_secret" in each]
    statements = [
        *_pulling([each["image"] for each in containers if "pull_secret" not in each], partition),
        *_reading(secrets, region, role_arn),
    ]
    if bucket:
        files = f"arn:{partition}:s3:::{bucket}/{files_key('*')}"
        statements.append(allow(["s3:GetObject"], [files]))
    return document(*statements)


def _pulling(images: list[str], partition: str) -> Iterator[Json]:
    repositories = {
        f"arn:{partition}:ecr:{each.region}:{each.account}:repository/{each.name}"
        for each in filter(None, map(ecr_repository, images))
    }
    if repositories:
        yield allow(["ecr:GetAuthorizationToken"], ["*"])
        yield allow(_PULL, sorted(repositories))


def _reading(secrets: list[Secret], region: str, role_arn: str) -> Iterator[Json]:
    def arns(store: str, service: str, resource: str) -> list[str]:
        names = {name for each in secrets if isinstance(name := each.get(store), str)}
        return sorted(
            name
            if name.startswith("arn:")
            else arn_in_account(role_arn, service, region, resource.format(name))
            for name in names
        )

    parameters = [each.replace("//", "/") for each in arns("ssm", "ssm", "parameter/{}")]
    # Secrets Manager ends each ARN in six characters of its own.
    managed = arns("secrets_manager", "secretsmanager", "secret:{}-??????")
    for action, context, found in (
        ("ssm:GetParameter", "PARAMETER_ARN", parameters),
        ("secretsmanager:GetSecretValue", "SecretARN", managed),
    ):
        if found:
            yield allow([action], found)
            # For a key of the user's own. It opens what was encrypted for these secrets alone.
            only_these = {f"kms:EncryptionContext:{context}": found}
            yield allow(["kms:Decrypt"], ["*"], StringLike=only_these)
