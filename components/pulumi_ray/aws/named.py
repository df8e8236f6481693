"""How to check each kind of thing in AWS that a setting can name."""

import json
from collections.abc import Iterable, Iterator

import urllib3

from pulumi_ray.aws.account import Account, AwsError
from pulumi_ray.aws.preflight import AbsentError, Kind, Named, place_of, unusable
from pulumi_ray.core.data import Json, dig, json_object
from pulumi_ray.core.problems import Problem, listed
from pulumi_ray.core.rules import rule, warning
from pulumi_ray.remote.shared.registries import EcrRepository, ecr_repository
from pulumi_ray.runtime.engine import in_thread
from pulumi_ray.runtime.reporting import as_warning
from pulumi_ray.settings.iam import Roles, WorkloadIam

Problems = Iterable[Problem]
_ENDED = ("cancelled", "expired", "failed", "payment-failed", "unsupported")


async def _one(account: Account, operation: str, key: str, value: str) -> Json:
    """Describes one thing in EC2. A filter, unlike an id, is never refused as malformed."""
    answer = await account.call(f"ec2:{operation}", Filters=[{"Name": key, "Values": [value]}])
    found = [item for items in answer.values() if isinstance(items, list) for item in items]
    if not found:
        raise AbsentError(value)
    return dict(found[0])


def _listed_in_ec2(noun: str, what: str, operation: str, key: str, *declared: str) -> Kind:
    async def check(account: Account, name: str) -> Problems:
        await _one(account, operation, key, name)
        return []

    return Kind(noun, f"ec2:Describe{what}", check, (), *declared)


async def _subnet(account: Account, name: str, vpc: str | None = None) -> Problems:
    actual = (await _one(account, "describe_subnets", "subnet-id", name))["VpcId"]
    if vpc in (None, actual):
        return []
    message = f"{name} is in {actual}, and the cluster in {vpc}, so no node can be launched there."
    return unusable(message, f"Name a subnet of {vpc}.")


async def _security_group(account: Account, name: str, vpc: str | None) -> Problems:
    actual = (await _one(account, "describe_security_groups", "group-id", name))["VpcId"]
    if vpc in (None, actual):
        return []
    message = f"{name} is in {actual}, and the cluster in {vpc}, so launches fail."
    fix = f"Name a group of {vpc}, unless this one is associated with it too."
    return map(as_warning, unusable(message, fix))


async def _kms_key(account: Account, name: str) -> Problems:
    state = (await account.call("kms:describe_key", KeyId=name))["KeyMetadata"]["KeyState"]
    if state in ("Enabled", "Updating"):
        return []
    message = f"The KMS key {name} is in the state {state}, so EC2 would terminate each new node."
    return unusable(message, "Enable it, or name another key.")


async def _policy(account: Account, arn: str) -> Problems:
    await account.call("iam:get_policy", PolicyArn=arn)
    return []


async def _parameter(account: Account, name: str) -> Problems:
    region, owner = place_of(name, account)
    bare = name.partition(":parameter")[2].lstrip("/") or name.lstrip("/")
    if owner != account.id or bare.startswith("aws/"):
        return []  # shared and public parameters are not listed
    spellings = [f"/{bare}"] if "/" in bare else [f"/{bare}", bare]
    query: Json = {"ParameterFilters": [{"Key": "Name", "Option": "Equals", "Values": spellings}]}
    while not (page := await account.call("ssm:describe_parameters", region, **query))[
        "Parameters"
    ]:
        if not page.get("NextToken"):  # a page may be empty though another follows
            raise AbsentError(name)
        query["NextToken"] = page["NextToken"]
    return []


async def _secret(account: Account, name: str) -> Problems:
    region, _ = place_of(name, account)
    secret = await account.call("secretsmanager:describe_secret", region, SecretId=name)
    if not secret.get("DeletedDate"):
        return []
    message = f"The secret {name} is scheduled for deletion, so no node can read it."
    return unusable(message, "Restore it, or name another secret.")


@rule("bucket-not-found")
def _bucket_not_found(bucket: str) -> Iterator[Problem]:
    """Each bucket in `s3_read` and `s3_write` exists."""
    message = f"There is no bucket {bucket}, so code that uses it will fail."
    yield warning((), message, "Create it before someone else takes the name, or correct the name.")


async def _bucket(account: Account, uri: str) -> Problems:
    bucket = uri.split("/")[2]
    try:
        await account.call("s3:head_bucket", Bucket=bucket)
    except AwsError as failure:
        if failure.code in ("404", "NoSuchBucket"):
            return _bucket_not_found(bucket)
        if failure.code != "403":  # which only a bucket that exists can answer
            raise
    return []


async def _file_system(account: Account, name: str) -> Problems:
    await account.call("efs:describe_mount_targets", FileSystemId=name)
    return []


@rule("no-mount-target")
def _no_mount_target(name: str, vpc: str, zones: list[str]) -> Iterator[Problem]:
    """A volume's file system has a mount target in each of the cluster's zones."""
    if zones:
        message = (
            f"{name} has no mount target in {vpc} in {listed(zones, 'or')}, so a node there cannot "
            "mount it."
        )
        yield warning((), message, "Create one in each of the cluster's zones.")


async def _mount_targets(
    account: Account, name: str, vpc: str | None, zones: list[str] | None
) -> Problems:
    try:
        answer = await account.call("efs:describe_mount_targets", FileSystemId=name)
    except AwsError:
        return []  # the check of the file system reports it
    targets = [target for target in answer["MountTargets"] if target.get("VpcId") == vpc]
    lacking = {*(zones or ())} - {target.get("AvailabilityZoneName") for target in targets}
    return _no_mount_target(name, vpc, sorted(lacking)) if vpc else []


async def _reservation(
    account: Account, name: str, instance_type: str, zones: list[str] | None
) -> Problems:
    answer = await account.call("ec2:describe_capacity_reservations", CapacityReservationIds=[name])
    if not (reservation := dig(answer, "CapacityReservations", 0)):
        raise AbsentError(name)
    reserved, zone = reservation["InstanceType"], reservation["AvailabilityZone"]
    if reservation["State"] in _ENDED:
        message = f"The reservation {name} is {reservation['State']}, so no node can be launched."
        return unusable(message, "Name another reservation, or remove this one.")
    if reserved != instance_type:
        message = f"{name} is for {reserved}, so {instance_type} cannot be launched into it."
        return unusable(message, f"Set instance_type: {reserved}, or name another reservation.")
    # A shared reservation's zone may have another name in its owner's account.
    if zones and zone not in zones and reservation.get("OwnerId") == account.id:
        message = f"{name} is in {zone}, and this node's subnets are in {listed(zones)}."
        return unusable(message, "Add that zone to the network, or name a subnet there.")
    return []


async def _certificate(account: Account, arn: str) -> Problems:
    answer = await account.call("acm:describe_certificate", CertificateArn=arn)
    if (status := answer["Certificate"]["Status"]) == "ISSUED":
        return []
    message = f"The certificate {arn} has the status {status}, so no load balancer can use it."
    return unusable(message, "Validate or renew it, or name another certificate.")


async def _image(account: Account, image: str, architecture: str | None) -> Problems:
    if not (repository := ecr_repository(image)):
        return []
    name, _, digest = image.partition("/")[2].partition("@")
    wanted = {"imageDigest": digest} if digest else {"imageTag": name.partition(":")[2] or "latest"}
    where = {"registryId": repository.account, "repositoryName": repository.name}
    try:
        await account.call("ecr:describe_images", repository.region, **where, imageIds=[wanted])
    except AwsError as failure:
        if failure.code in IMAGE.absent and await _is_pulled_through(account, repository):
            return []
        raise
    built = await _architectures(account, repository.region, where, wanted) if architecture else []
    if not built or architecture in built:
        return []
    message = f"{image} is built for {listed(built)}, so it cannot run on an {architecture} node."
    return unusable(message, f"Build it with --platform linux/{architecture}, or change the node.")


async def _is_pulled_through(account: Account, repository: EcrRepository) -> bool:
    """A pull-through cache gets an image only when a node first pulls it."""
    action = "ecr:describe_pull_through_cache_rules"
    try:
        answer = await account.call(action, repository.region, registryId=repository.account)
    except AwsError:
        if "/" in repository.name:  # as it would be after a cache's prefix
            raise
        return False
    prefixes = [cache["ecrRepositoryPrefix"] for cache in answer["pullThroughCacheRules"]]
    return any(prefix == "ROOT" or repository.name.startswith(f"{prefix}/") for prefix in prefixes)


async def _architectures(account: Account, region: str, where: Json, wanted: Json) -> list[str]:
    """Returns those of an image's index, or else of its configuration if that may be downloaded."""
    answer = await account.call("ecr:batch_get_image", region, **where, imageIds=[wanted])
    manifest = json_object(dig(answer, "images", 0, "imageManifest"))
    platforms = [entry.get("platform") for entry in dig(manifest, "manifests") or ()]
    if digest := dig(manifest, "config", "digest"):
        try:
            link = await account.call(
                "ecr:get_download_url_for_layer", region, **where, layerDigest=digest
            )
            reply = await in_thread(lambda: urllib3.request("GET", link["downloadUrl"], timeout=10))
            platforms = [json.loads(reply.data)]
        except (AwsError, urllib3.exceptions.HTTPError, ValueError):
            return []  # that right would let a preview read the image, so no policy of ours has it
    # An attestation's is "unknown".
    return sorted({dig(platform, "architecture") for platform in platforms} - {None, "unknown"})


SUBNET = Kind("subnet", "ec2:DescribeSubnets", _subnet)
SECURITY_GROUP = Kind("security group", "ec2:DescribeSecurityGroups", _security_group)
PREFIX_LIST = _listed_in_ec2(
    "prefix list", "ManagedPrefixLists", "describe_managed_prefix_lists", "prefix-list-id"
)
SNAPSHOT = _listed_in_ec2("snapshot", "Snapshots", "describe_snapshots", "snapshot-id")
KEY_PAIR = _listed_in_ec2(
    "key pair", "KeyPairs", "describe_key_pairs", "key-name", "aws:ec2/keyPair:KeyPair", "key_name"
)
KMS_KEY = Kind(
    "KMS key", "kms:DescribeKey", _kms_key, ("NotFoundException",), "aws:kms/alias:Alias"
)
POLICY = Kind("policy", "iam:GetPolicy", _policy, ("NoSuchEntity",), "aws:iam/policy:Policy")
PARAMETER = Kind(
    "SSM parameter",
    "ssm:DescribeParameters",
    _parameter,
    resource="aws:ssm/parameter:Parameter",
)
SECRET = Kind(
    "secret",
    "secretsmanager:DescribeSecret",
    _secret,
    ("ResourceNotFoundException",),
    "aws:secretsmanager/secret:Secret",
)
BUCKET = Kind("bucket", "s3:ListBucket", _bucket, (), "aws:s3/bucket:Bucket", "bucket")
FILE_SYSTEM = Kind(
    "file system", "elasticfilesystem:DescribeMountTargets", _file_system, ("FileSystemNotFound",)
)
MOUNT_TARGETS = FILE_SYSTEM._replace(
    noun="mount targets",
    check=_mount_targets,
    resource="aws:efs/mountTarget:MountTarget",
    output="file_system_id",
)
RESERVATION = Kind(
    "capacity reservation",
    "ec2:DescribeCapacityReservations",
    _reservation,
    ("InvalidCapacityReservationId.NotFound", "InvalidCapacityReservationId.Malformed"),
)
CERTIFICATE = Kind(
    "certificate",
    "acm:DescribeCertificate",
    _certificate,
    ("ResourceNotFoundException",),
    "aws:acm/certificateValidation:CertificateValidation",
    "certificate_arn",
)
IMAGE = Kind(
    "ECR image",
    "ecr:DescribeImages, ecr:BatchGetImage and ecr:DescribePullThroughCacheRules",
    _image,
    ("ImageNotFoundException", "RepositoryNotFoundException"),
)


def named_by_iam(iam: WorkloadIam, roles: Roles) -> Iterator[Named]:
    yield Named(POLICY, ("roles", "permissions_boundary"), roles.permissions_boundary)
    yield Named(POLICY, ("iam", "policy_arns"), iam.policy_arns)
    yield Named(BUCKET, ("iam", "s3_read"), iam.s3_read)
    yield Named(BUCKET, ("iam", "s3_write"), iam.s3_write)
