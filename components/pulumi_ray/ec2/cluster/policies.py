"""The policies that every cluster has: the head's, the Lambda's and the bucket's."""

from collections.abc import Iterator

from pulumi_ray.aws.policies import allow, arn_in_account, document, partition_of
from pulumi_ray.core.data import Json, dig
from pulumi_ray.core.placeholders import accepts_placeholders
from pulumi_ray.ec2.cluster.deployed import Deployed
from pulumi_ray.ec2.cluster.settings import HEAD
from pulumi_ray.remote.head.metadata import Token, metadata_of
from pulumi_ray.remote.shared.bucket import (
    AGENT,
    CLUSTER_YAML,
    STATUS,
    closed_subnet_key,
    files_key,
)
from pulumi_ray.remote.shared.fleet import CLUSTER_TAG, OUTDATED

_CLOSED_SUBNETS = closed_subnet_key("*")
_RESERVATION_GROUP = (
    "CapacityReservationSpecification",
    "CapacityReservationTarget",
    "CapacityReservationResourceGroupArn",
)


def session_manager() -> str:
    """Allows SSM sessions. AWS's managed policy would also read every SSM parameter."""
    channels = [
        f"ssmmessages:{verb}{channel}Channel"
        for verb in ("Create", "Open")
        for channel in ("Control", "Data")
    ]
    return document(allow(["ssm:UpdateInstanceInformation", *channels], ["*"]))


def head(deployed: Deployed, config: Json, worker_role_arn: str) -> str:
    """Allows the head to launch, tag and terminate this cluster's workers, and no others.

    Every job's driver has these rights. So they must not reach the Lambda, which deletes the token.
    """
    launches = [
        node_type["node_config"]
        for name, node_type in config["available_node_types"].items()
        if name != HEAD
    ]
    metadata = metadata_of(config)
    instance_types = [launch["InstanceType"] for launch in launches]
    for fallback in metadata.get("fallbacks", {}).values():
        instance_types += fallback["instance_types"]
    token, has_reservations = metadata.get("token"), "reservations" in metadata
    names = deployed.cluster_name, deployed.region, worker_role_arn
    return _head(*names, launches, instance_types, token, has_reservations)


@accepts_placeholders
def _head(
    cluster: str,
    region: str,
    role_arn: str,
    launches: list[Json],
    instance_types: list[str],
    token: Token | None,
    has_reservations: bool,
) -> str:
    partition = partition_of(role_arn)

    def ec2(*resources: str) -> list[str]:
        # Any account: subnets may be shared, and images have none.
        return [f"arn:{partition}:ec2:{region}:*:{name}" for name in dict.fromkeys(resources)]

    has_our_tag = {f"aws:ResourceTag/{CLUSTER_TAG}": cluster}
    sets_our_tag = {f"aws:RequestTag/{CLUSTER_TAG}": cluster}
    bucket = f"arn:{partition}:s3:::{cluster}"
    statements = [
        allow(["ec2:DescribeInstances"], ["*"]),
        # With no condition on the type, since workers of an earlier type must still be terminated.
        allow(
            ["ec2:CreateTags", "ec2:TerminateInstances"],
            ec2("instance/*"),
            StringEquals=has_our_tag,
            StringEqualsIfExists=sets_our_tag,
        ),
        allow(
            ["s3:GetObject"], [f"{bucket}/{key}" for key in (CLUSTER_YAML, AGENT, _CLOSED_SUBNETS)]
        ),
        allow(["s3:PutObject"], [f"{bucket}/{STATUS}"]),
    ]
    if launches:
        used = [resource for launch in launches for resource in _resources_used_by(launch)]
        created = ["volume/*", "network-interface/*", "spot-instances-request/*"]
        unrestricted = ["placement-group/*", "key-pair/*", "capacity-reservation/*"]
        pools = [pool for launch in launches if (pool := dig(launch, *_RESERVATION_GROUP))]
        has_our_type = {"ec2:InstanceType": sorted(set(instance_types))}
        statements += [
            allow(
                ["ec2:RunInstances"],
                ec2("instance/*"),
                StringEquals={**sets_our_tag, **has_our_type},
            ),
            allow(["ec2:RunInstances"], ec2(*used, *created, *unrestricted) + pools),
            allow(
                ["ec2:CreateTags"],
                ec2("instance/*", *created),
                StringEquals={"ec2:CreateAction": "RunInstances"},
            ),
            allow(["iam:PassRole"], [role_arn]),
        ]
    if any("InstanceMarketOptions" in launch for launch in launches):
        spot = {"iam:AWSServiceName": "spot.amazonaws.com"}
        statements.append(allow(["iam:CreateServiceLinkedRole"], ["*"], StringEquals=spot))
    if has_reservations:  # neither action can be confined to a resource
        statements.append(allow(["ec2:DescribeCapacityReservations", "ec2:DescribeSubnets"], ["*"]))
    if token:
        parameter = _parameter_arn(role_arn, region, token["parameter"])
        statements.append(allow(["ssm:GetParameter"], [parameter]))
    return document(*statements)


def _resources_used_by(launch: Json) -> Iterator[str]:
    yield f"image/{launch.get('ImageId')}"
    yield from (f"subnet/{subnet}" for subnet in launch["SubnetIds"])
    for interface in launch.get("NetworkInterfaces") or [{"Groups": launch["SecurityGroupIds"]}]:
        yield from (f"security-group/{group}" for group in interface["Groups"])
    for disk in launch.get("BlockDeviceMappings", []):
        if snapshot := dig(disk, "Ebs", "SnapshotId"):
            yield f"snapshot/{snapshot}"


@accepts_placeholders
def read_only(cluster: str, region: str, role_arn: str, function: str, token: str | None) -> str:
    """Keeps a node from changing what runs its cluster, whatever else its role is allowed."""
    bucket = f"arn:{partition_of(role_arn)}:s3:::{cluster}"
    resources = [
        bucket,
        *(f"{bucket}/{key}" for key in (AGENT, CLUSTER_YAML, files_key("*"), _CLOSED_SUBNETS)),
        arn_in_account(role_arn, "lambda", region, f"function:{function}*"),  # with any qualifier
    ]
    if token:
        resources.append(_parameter_arn(role_arn, region, token))
    reads = ["s3:Get*", "s3:List*", "ssm:Get*"]
    return document({"Effect": "Deny", "NotAction": reads, "Resource": resources})


@accepts_placeholders
def tls_only(bucket_arn: str) -> str:
    """Returns a bucket policy that refuses plain HTTP."""
    return document(
        {
            "Effect": "Deny",
            "Principal": "*",
            "Action": "s3:*",
            "Resource": [bucket_arn, f"{bucket_arn}/*"],
            "Condition": {"Bool": {"aws:SecureTransport": "false"}},
        }
    )


def lifecycle(deployed: Deployed, role_arn: str) -> str:
    """Returns the Lambda's policy. It may write no logs, so it leaves no log group behind."""
    return _lifecycle(
        deployed.cluster_name, deployed.region, role_arn, deployed.generated_token_parameter
    )


@accepts_placeholders
def _lifecycle(cluster: str, region: str, role_arn: str, token_parameter: str) -> str:
    partition = partition_of(role_arn)
    instances = [f"arn:{partition}:ec2:{region}:*:instance/*"]
    bucket = f"arn:{partition}:s3:::{cluster}"
    ours = {f"aws:ResourceTag/{CLUSTER_TAG}": cluster}
    token = _parameter_arn(role_arn, region, token_parameter)
    only_outdated_tag = {"ForAllValues:StringEquals": {"aws:TagKeys": [OUTDATED["Key"]]}}
    return document(
        allow(["ec2:DescribeInstances"], ["*"]),
        allow(["ec2:GetConsoleOutput", "ec2:TerminateInstances"], instances, StringEquals=ours),
        allow(["ec2:CreateTags"], instances, StringEquals=ours, **only_outdated_tag),
        allow(["s3:GetObject"], [f"{bucket}/{STATUS}"]),
        allow(["s3:GetObject", "s3:PutObject", "s3:DeleteObject"], [f"{bucket}/{_CLOSED_SUBNETS}"]),
        allow(["ssm:PutParameter", "ssm:DeleteParameter"], [token]),
    )


def _parameter_arn(role_arn: str, region: str, name: str) -> str:
    return arn_in_account(role_arn, "ssm", region, f"parameter/{name.lstrip('/')}")
