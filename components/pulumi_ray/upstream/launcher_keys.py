"""The shape of a launcher file: Ray's schema, and what Ray's code needs where that is open."""

import functools
from dataclasses import replace

from pulumi_ray.core.data import Json
from pulumi_ray.core.shapes import (
    ANYTHING,
    BOOLEAN,
    NUMBER,
    TEXT,
    Leaf,
    ListOf,
    MapOf,
    Record,
    Shape,
    one_of,
)
from pulumi_ray.upstream import ec2_api
from pulumi_ray.upstream.ray_schema import RAY_SCHEMA, to_record

# To JSON Schema, 4.0 is whole.
_WHOLE = Leaf("a whole number", lambda n: type(n) is int or (type(n) is float and n.is_integer()))


def _scalar(schema: Json) -> Leaf:
    leaf = {"boolean": BOOLEAN, "integer": _WHOLE, "number": NUMBER}[schema["type"]]
    if schema.get("minimum") != 0:
        return leaf

    def accepts(value: object) -> bool:
        return leaf.accepts(value) and not (isinstance(value, int | float) and value < 0)

    return Leaf(f"{leaf.in_words}, not below zero", accepts)


def _record(**fields: Shape) -> Record:
    return Record(fields, null_is_absent=False)


def _with(record: Record, **fields: Shape) -> Record:
    return replace(record, fields={**record.fields, **fields})


_FIELDS = RAY_SCHEMA["launcher"]["fields"]
# Ray's schema lets a provider have other keys too. The rules decide which of those to report.
_PROVIDER = replace(
    to_record(
        _FIELDS["provider"],
        _scalar,
        type=one_of(*RAY_SCHEMA["provider_types"]),
        security_group=_record(GroupName=TEXT, IpPermissions=ListOf(ANYTHING)),
    ),
    ignores_unknown=False,
)
# Ray fills in `resources` and `cluster_name` before it validates a file.
_NODE_TYPE = replace(
    to_record(_FIELDS["available_node_types"]["values"], _scalar), required=["node_config"]
)
LAUNCHER = replace(
    to_record(
        RAY_SCHEMA["launcher"],
        _scalar,
        provider=_PROVIDER,
        file_mounts=MapOf(TEXT),
        available_node_types=MapOf(_NODE_TYPE),
    ),
    required=["provider"],
)

# What the AWS provider reads, though the schema says nothing of it.
_AWS_PROVIDER: dict[str, Shape] = {
    "aws_credentials": MapOf(ANYTHING),
    "key_pair": _record(key_name=ANYTHING),
    "cloudwatch": _record(
        agent=_record(
            config=ANYTHING, retryer=_record(delay_seconds=ANYTHING, max_attempts=ANYTHING)
        ),
        dashboard=_record(config=ANYTHING, name=ANYTHING),
        alarm=_record(config=ANYTHING),
    ),
    "security_group": _record(GroupName=TEXT, IpPermissions=ec2_api.shape_of("IpPermissionList")),
}
AWS_PROVIDER_KEYS = (
    *_AWS_PROVIDER,
    *("type", "region", "availability_zone", "cache_stopped_nodes", "use_internal_ips"),
    *("use_external_head_ip", "disable_node_updaters", "disable_launch_config_check"),
    *("foreground_node_launch", "worker_liveness_check"),
)


@functools.cache
def _node_config() -> Record:
    """The parameters of RunInstances, as Ray takes them."""
    request = _with(
        ec2_api.structure("RunInstancesRequest"),
        SubnetIds=ListOf(TEXT),
        **dict.fromkeys(["MinCount", "MaxCount", "SubnetId"], ANYTHING),  # Ray sets these
        LaunchTemplate=_with(
            ec2_api.structure("LaunchTemplateSpecification"),
            LaunchTemplateName=ec2_api.shape_of("LaunchTemplateName"),  # as Ray looks it up
            Version=ANYTHING,
        ),
    )
    return replace(request, required=())


AWS_LAUNCHER = _with(
    LAUNCHER,
    provider=_with(_PROVIDER, **_AWS_PROVIDER),
    available_node_types=MapOf(_with(_NODE_TYPE, node_config=_node_config)),
)
# The extras of Ray's package that bring the dashboard's packages.
EXTRAS_WITH_DASHBOARD = {
    *("default", "serve", "serve-grpc", "serve-async-inference", "air", "llm", "all", "all-cpp"),
}
