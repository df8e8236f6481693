"""Finds a head that an update launched and, because it was killed, never recorded."""

from collections.abc import Iterator

import pulumi_aws as aws

from pulumi_ray.aws.invoke import Options, filters, or_warn
from pulumi_ray.core.problems import Problem
from pulumi_ray.core.rules import error, rule
from pulumi_ray.remote.shared.fleet import ALIVE, CLUSTER_TAG
from pulumi_ray.runtime.outputs import known
from pulumi_ray.runtime.state import recorded_resources


async def stray_head_problems(bucket: aws.s3.Bucket, opts: Options) -> list[Problem]:
    if not (values := await known([bucket.id, bucket.region])):
        return []
    cluster, region = values
    # The state first, since this update may be deleting a head already.
    recorded = {resource.output("id") for resource in await recorded_resources()}
    if cluster not in recorded:  # it is new, or is being imported
        return []
    answer = await or_warn(
        "ec2/getInstances",
        {
            "filters": filters({f"tag:{CLUSTER_TAG}": cluster, "tag:ray-node-type": "head"}),
            "instanceStateNames": [*ALIVE],
        },
        opts,
        "A head that is missing from the state is not noticed.",
        "To notice it, allow ec2:DescribeInstances.",
    )
    strays = [head for head in answer.get("ids", []) if head not in recorded]
    return list(_unrecorded_head(strays, region))


@rule("unrecorded-head")
def _unrecorded_head(heads: list[str], region: str) -> Iterator[Problem]:
    """Each head in the account is in the stack's state. One that an interrupted update left behind
    holds the network interface that the next head needs."""
    for head in heads:
        target = f"--region {region} --instance-ids {head}"
        yield error(
            (),
            f"The head {head} exists but is not in the stack's state, as after a `pulumi up` that "
            "was killed. It holds the cluster's network interface, so no new head can start.",
            f"Run `aws ec2 terminate-instances {target} && aws ec2 wait instance-terminated "
            f"{target}`, which ends any job on it. Then run `pulumi up` again.",
        )
