"""IAM policy documents."""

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

_RESERVATION_GROUP = (
    "CapacityReservationSpecification",
    "CapacityReservationTarget",
    "CapacityReservationResourceGroupArn",
)


def session_manager() -> str:
    """Enough for SSM sessions. AWS's managed policy would also read every SSM parameter."""
    channels = [
        f"ssmmessages:{verb}{channel}Channel"
        for verb in ("Create", "Open")
        for channel in ("Control", "Data")
    ]
    return document(allow(["ssm:UpdateInstanceInformation", *channels], ["*"]))


def head(deployed: Deployed, config: Json, worker_role_arn: str) -> str:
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
    """The head may launch, tag and terminate this cluster's workers, and no others.

    Every job's driver has these rights. So they must not reach the Lambda, which deletes the token.
    """
    partition = partition_of(role_arn)

    def ec2(*resources: str) -> list[str]:
        # Any account: subnets may be shared, and images have none.
        return [f"arn:{partition}:ec2:{region}:*:{each}" for each in dict.fromkeys(resources)]

    used = [resource for launch in launches for resource in _named_in(launch)]
    made = ["volume/*", "network-interface/*", "spot-instances-request/*"]
    named = ["placement-group/*", "key-pair/*", "capacity-reservation/*"]
    ours, requested = (
        {f"aws:{kind}Tag/{CLUSTER_TAG}": cluster} for kind in ("Resource", "Request")
    )
    pools = [dig(launch, *_RESERVATION_GROUP) for launch in launches]
    bucket = f"arn:{partition}:s3:::{cluster}"
    statements = [
        allow(["ec2:DescribeInstances"], ["*"]),
        # With no condition on the type, since the workers of an earlier one must still go.
        allow(
            ["ec2:CreateTags", "ec2:TerminateInstances"],
            ec2("instance/*"),
            StringEquals=ours,
            StringEqualsIfExists=requested,
        ),
        allow(
            ["s3:GetObject"],
            [f"{bucket}/{key}" for key in (CLUSTER_YAML, AGENT, closed_subnet_key("*"))],
        ),
        allow(["s3:PutObject"], [f"{bucket}/{STATUS}"]),
    ]
    if launches:
        typed = {"ec2:InstanceType": sorted(set(instance_types))}
        statements += [
            allow(["ec2:RunInstances"], ec2("instance/*"), StringEquals={**requested, **typed}),
            allow(["ec2:RunInstances"], ec2(*used, *made, *named) + list(filter(None, pools))),
            allow(
                ["ec2:CreateTags"],
                ec2("instance/*", *made),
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
        parameter = _parameter(role_arn, region, token["parameter"])
        statements.append(allow(["ssm:GetParameter"], [parameter]))
    return document(*statements)


@accepts_placeholders
def read_only(cluster: str, region: str, role_arn: str, function: str, token: str | None) -> str:
    """Keeps a node from changing what runs its cluster, whatever else its role is allowed."""
    bucket = f"arn:{partition_of(role_arn)}:s3:::{cluster}"
    resources = [
        bucket,
        *(
            f"{bucket}/{key}"
            for key in (AGENT, CLUSTER_YAML, files_key("*"), closed_subnet_key("*"))
        ),
        arn_in_account(role_arn, "lambda", region, f"function:{function}*"),  # with any qualifier
    ]
    if token:
        resources.append(_parameter(role_arn, region, token))
    reads = ["s3:Get*", "s3:List*", "ssm:Get*"]
    return document({"Effect": "Deny", "NotAction": reads, "Resource": resources})


@accepts_placeholders
def tls_only(bucket_arn: str) -> str:
    """A bucket's own policy."""
    return document(
        {
            "Effect": "Deny",
            "Principal": "*",
            "Action": "s3:*",
            "Resource": [bucket_arn, f"{bucket_arn}/*"],
            "Condition": {"Bool": {"aws:SecureTransport": "false"}},
        }
    )


def _named_in(launch: Json) -> Iterator[str]:
    yield f"image/{launch.get('ImageId')}"
    yield from (f"subnet/{subnet}" for subnet in launch["SubnetIds"])
    for groups in launch.get("NetworkInterfaces") or [{"Groups": launch["SecurityGroupIds"]}]:
        yield from (f"security-group/{group}" for group in groups["Groups"])
    for disk in launch.get("BlockDeviceMappings", []):
        if snapshot := dig(disk, "Ebs", "SnapshotId"):
            yield f"snapshot/{snapshot}"


def lifecycle(deployed: Deployed, role_arn: str) -> str:
    return _lifecycle(
        deployed.cluster_name, deployed.region, role_arn, deployed.own_token_parameter
    )


@accepts_placeholders
def _lifecycle(cluster: str, region: str, role_arn: str, token_parameter: str) -> str:
    """It may write no logs, so it leaves no log group behind."""
    partition = partition_of(role_arn)
    instances = [f"arn:{partition}:ec2:{region}:*:instance/*"]
    bucket = f"arn:{partition}:s3:::{cluster}"
    ours = {f"aws:ResourceTag/{CLUSTER_TAG}": cluster}
    token = _parameter(role_arn, region, token_parameter)
    only_the_mark = {"ForAllValues:StringEquals": {"aws:TagKeys": [OUTDATED["Key"]]}}
    return document(
        allow(["ec2:DescribeInstances"], ["*"]),
        allow(["ec2:GetConsoleOutput", "ec2:TerminateInstances"], instances, StringEquals=ours),
        allow(["ec2:CreateTags"], instances, StringEquals=ours, **only_the_mark),
        allow(["s3:GetObject"], [f"{bucket}/{STATUS}"]),
        allow(
            ["s3:GetObject", "s3:PutObject", "s3:DeleteObject"],
            [f"{bucket}/{closed_subnet_key('*')}"],
        ),
        allow(["ssm:PutParameter", "ssm:DeleteParameter"], [token]),
    )


def _parameter(role_arn: str, region: str, name: str) -> str:
    return arn_in_account(role_arn, "ssm", region, f"parameter/{name.lstrip('/')}")
