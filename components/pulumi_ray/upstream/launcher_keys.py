"""The shape of a cluster launcher's YAML. Tests hold it against the installed Ray.

It is Ray's schema, and where that leaves a part open, what Ray's code needs there.
"""

import functools
from collections.abc import Collection
from dataclasses import replace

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


def _record(*groups: tuple[Shape, str], required: Collection[str] = (), **own: Shape) -> Record:
    fields = {key: shape for shape, keys in groups for key in keys.split()}
    return Record(fields | own, required, null_is_absent=False)


def _not_negative(leaf: Leaf) -> Leaf:
    def accepts(value: object) -> bool:
        return leaf.accepts(value) and not (isinstance(value, int | float) and value < 0)

    return Leaf(f"{leaf.in_words}, not below zero", accepts)


# To JSON Schema, 4.0 is whole.
_WHOLE = Leaf("a whole number", lambda n: type(n) is int or (type(n) is float and n.is_integer()))
_COUNT, _TEXTS, _MAPPING = _not_negative(_WHOLE), ListOf(TEXT), MapOf(ANYTHING)

PROVIDER_TYPES = (
    *("aws", "gcp", "azure", "local", "external", "aliyun", "vsphere", "kuberay", "spark"),
    *("readonly", "fake_multinode", "fake_multinode_docker"),
)
# Ray's schema lets a provider have other keys too.
_PROVIDER = _record(
    (TEXT, "availability_zone head_ip location module msi_identity_id msi_identity_principal_id"),
    (TEXT, "namespace region resource_group subnet_id subscription_id"),
    (BOOLEAN, "cache_stopped_nodes disable_node_updaters use_internal_ips"),
    (_MAPPING, "autoscaler_role autoscaler_role_binding autoscaler_service_account tags"),
    type=one_of(*PROVIDER_TYPES),
    worker_ips=_TEXTS,
    project_id=Leaf("text", lambda value: isinstance(value, str | None)),
    security_group=_record(GroupName=TEXT, IpPermissions=ListOf(ANYTHING)),
    gcp_credentials=_record(
        type=one_of("credentials_token", "service_account"), credentials=TEXT, required=["type"]
    ),
    cloudwatch=ANYTHING,
    required=["type"],
)
# What the AWS provider reads, though the schema says nothing of it.
_AWS_PROVIDER: dict[str, Shape] = {
    "aws_credentials": _MAPPING,
    "key_pair": _record(key_name=ANYTHING),
    "cloudwatch": _record(
        agent=_record(config=ANYTHING, retryer=_record((ANYTHING, "delay_seconds max_attempts"))),
        dashboard=_record((ANYTHING, "config name")),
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
_NODE_TYPE = _record(
    (_WHOLE, "max_workers min_workers priority"),
    (_TEXTS, "initialization_commands worker_setup_commands"),
    idle_timeout_s=NUMBER,
    resources=MapOf(_COUNT),
    labels=MapOf(TEXT),
    docker=_record(worker_image=TEXT, pull_before_run=BOOLEAN, worker_run_options=_TEXTS),
    node_config=_MAPPING,
    required=["node_config"],
)
LAUNCHER = _record(
    (TEXT, "cluster_name head_node_type"),
    (_not_negative(NUMBER), "idle_timeout_minutes upscaling_speed"),
    (_TEXTS, "cluster_synced_files rsync_exclude rsync_filter initialization_commands"),
    (_TEXTS, "setup_commands head_setup_commands worker_setup_commands"),
    (_TEXTS, "head_start_ray_commands worker_start_ray_commands"),
    max_workers=_COUNT,
    auth_mode=one_of("token", "disabled"),
    file_mounts=MapOf(TEXT),
    file_mounts_sync_continuously=BOOLEAN,
    no_restart=ANYTHING,
    metadata=_MAPPING,
    provider=_PROVIDER,
    auth=_record(
        (TEXT, "ssh_private_key ssh_proxy_command ssh_public_key ssh_user"),
        ssh_proxy_use_node_id=BOOLEAN,
    ),
    docker=_record(
        (TEXT, "container_name head_image image worker_image"),
        (BOOLEAN, "disable_automatic_runtime_detection disable_shm_size_detection"),
        (BOOLEAN, "pull_before_run use_podman"),
        (_TEXTS, "head_run_options run_options worker_run_options"),
    ),
    available_node_types=MapOf(_NODE_TYPE),
    required=["provider"],
)


def _with(record: Record, **fields: Shape) -> Record:
    return replace(record, fields={**record.fields, **fields})


@functools.cache
def _node_config() -> Record:
    """The parameters of RunInstances, as Ray takes them."""
    request = _with(
        ec2_api.structure("RunInstancesRequest"),
        SubnetIds=_TEXTS,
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
