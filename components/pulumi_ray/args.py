"""The types of the components' arguments. Written by `make generate` from the spec models."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

from pulumi import Input
from typing_extensions import Required, TypedDict


class PortRangeArgs(TypedDict, total=False):
    first: int
    last: int


class PortsArgs(TypedDict, total=False):
    gcs: int
    dashboard: int
    client: int
    metrics: int
    agent: int
    agent_grpc: int
    runtime_env_agent: int
    node_manager: int
    object_manager: int
    autoscaler_metrics: int
    dashboard_metrics: int
    serve: int
    serve_grpc: int
    worker_range: PortRangeArgs


class ProbesArgs(TypedDict, total=False):
    period_seconds: int
    timeout_seconds: int
    failure_threshold: int
    startup_seconds: int


class RolesArgs(TypedDict, total=False):
    permissions_boundary: Input[str]


class ExistingNetworkArgs(TypedDict, total=False):
    vpc_id: Input[str]
    subnet_ids: Required[Input[Sequence[Input[str]]]]


class NetworkArgs(TypedDict, total=False):
    cidr: str
    zones: int | Sequence[str]
    nat: Literal["none", "single", "per_zone"]
    flow_logs: bool
    existing: ExistingNetworkArgs
    retain_on_delete: bool
    roles: RolesArgs
    tags: Mapping[str, Input[str | int | bool]]
    ignore_rules: Sequence[str]


class Ec2SecretArgs(TypedDict, total=False):
    ssm: Input[str]
    secrets_manager: Input[str]
    key: Input[str]


class Ec2ContainerArgs(TypedDict, total=False):
    image: Required[Input[str]]
    pull_secret: Ec2SecretArgs


class Ec2HeadArgs(TypedDict, total=False):
    ports: PortsArgs
    env: Mapping[str, Input[str | int | bool]]
    start_params: Mapping[str, Input[str | float | bool]]
    resources: Mapping[str, int]
    labels: Mapping[str, str]
    image: Input[str]
    disk_gib: int
    container: Ec2ContainerArgs
    secret_env: Mapping[str, Ec2SecretArgs]
    pip: Sequence[Input[str]]
    setup_commands: Sequence[Input[str]]
    security_group_ids: Input[Sequence[Input[str]]]
    subnet_ids: Input[Sequence[Input[str]]]
    node_config: Mapping[str, Any]
    instance_type: str


class FallbackArgs(TypedDict, total=False):
    instance_types: Sequence[str]
    on_demand: bool


class Ec2WorkersArgs(TypedDict, total=False):
    min: int
    max: int
    ports: PortsArgs
    env: Mapping[str, Input[str | int | bool]]
    start_params: Mapping[str, Input[str | float | bool]]
    resources: Mapping[str, int]
    labels: Mapping[str, str]
    image: Input[str]
    disk_gib: int
    container: Ec2ContainerArgs
    secret_env: Mapping[str, Ec2SecretArgs]
    pip: Sequence[Input[str]]
    setup_commands: Sequence[Input[str]]
    security_group_ids: Input[Sequence[Input[str]]]
    subnet_ids: Input[Sequence[Input[str]]]
    node_config: Mapping[str, Any]
    instance_type: Required[str]
    spot: bool
    efa: bool
    fallback: FallbackArgs
    capacity_reservation: Input[str]


class Ec2VolumeArgs(TypedDict, total=False):
    efs: Required[Input[str]]
    mount_path: Required[str]
    read_only: bool


class IamArgs(TypedDict, total=False):
    policy_arns: Sequence[Input[str]]
    s3_read: Input[Sequence[Input[str]]]
    s3_write: Input[Sequence[Input[str]]]
    head_profile: Input[str]
    worker_profile: Input[str]


class LogsArgs(TypedDict, total=False):
    retention_days: int


class Ec2ClusterArgs(TypedDict, total=False):
    ports: PortsArgs
    allow: Mapping[str, Sequence[Input[str]]]
    allow_public: Sequence[
        Literal[
            "gcs",
            "dashboard",
            "client",
            "metrics",
            "agent",
            "agent_grpc",
            "runtime_env_agent",
            "node_manager",
            "object_manager",
            "autoscaler_metrics",
            "dashboard_metrics",
            "serve",
            "serve_grpc",
            "worker_range",
        ]
    ]
    tags: Mapping[str, Input[str | int | bool]]
    ignore_rules: Sequence[str]
    ray_version: str
    python_version: str
    auth: Literal["token", "none"]
    probes: ProbesArgs
    env: Mapping[str, Input[str | int | bool]]
    roles: RolesArgs
    head: Ec2HeadArgs
    workers: Mapping[str, Ec2WorkersArgs]
    image: Input[str]
    disk_gib: int
    container: Ec2ContainerArgs
    secret_env: Mapping[str, Ec2SecretArgs]
    volumes: Mapping[str, Ec2VolumeArgs]
    files: Mapping[str, str]
    ssh_user: str
    pip: Sequence[Input[str]]
    setup_commands: Sequence[Input[str]]
    start_params: Mapping[str, Input[str | float | bool]]
    security_group_ids: Input[Sequence[Input[str]]]
    iam: IamArgs
    logs: LogsArgs
    token_parameter: Input[str]
    idle_timeout_minutes: int
    orphan_timeout_minutes: int
    setup_timeout_minutes: int
    drain_seconds: int
    wait_for_workers: bool
    cluster_config: Mapping[str, Any]
    suspended: bool


class Ec2Args(TypedDict, total=False):
    clusters: Mapping[str, Ec2ClusterArgs]


class AmountsArgs(TypedDict, total=False):
    cpu: str | float
    memory: str | int
    gpu: int
    other: Mapping[str, str | float]


class NodePoolArgs(TypedDict, total=False):
    limits: AmountsArgs
    manifest: Mapping[str, Any]


class NodePoolsArgs(TypedDict, total=False):
    heads: NodePoolArgs
    cpu: NodePoolArgs
    cpu_spot: NodePoolArgs
    gpu: NodePoolArgs
    gpu_spot: NodePoolArgs


class EksArgs(TypedDict, total=False):
    version: str
    api_access: Sequence[str]
    admins: Sequence[Input[str]]
    node_pools: NodePoolsArgs
    disk_gib: int
    existing: Input[str]
    retain_on_delete: bool
    roles: RolesArgs
    tags: Mapping[str, Input[str | int | bool]]
    ignore_rules: Sequence[str]


class OperatorArgs(TypedDict, total=False):
    existing: bool
    create_namespace: bool
    keep_on_destroy: bool
    repository: Input[str]
    namespace: str
    values: Mapping[str, Any]
    version: str
    ignore_rules: Sequence[str]
    scheduled_jobs: bool


class VolcanoArgs(TypedDict, total=False):
    existing: bool
    create_namespace: bool
    keep_on_destroy: bool
    repository: Input[str]
    namespace: str
    values: Mapping[str, Any]
    version: str
    ignore_rules: Sequence[str]
    enabled: bool
    policy: Literal["proportion", "capacity"]
    reclaim: bool
    node_autoscaler: bool


class QueueArgs(TypedDict, total=False):
    existing: bool
    keep_on_destroy: bool
    weight: int
    capability: AmountsArgs
    deserved: AmountsArgs
    guarantee: AmountsArgs
    priority: int
    reclaimable: bool
    tags: Mapping[str, Input[str | int | bool]]
    manifest: Mapping[str, Any]
    ignore_rules: Sequence[str]


class SecretKeyArgs(TypedDict, total=False):
    secret: Required[Input[str]]
    key: Required[Input[str]]


class VolumeArgs(TypedDict, total=False):
    mount_path: Required[str]
    source: Required[Mapping[str, Any]]
    sub_path: Input[str]
    read_only: bool


class RequestsArgs(TypedDict, total=False):
    cpu: str | float
    memory: str | int
    ephemeral_storage: str | int


class PodsArgs(TypedDict, total=False):
    image: Input[str]
    secret_env: Mapping[str, SecretKeyArgs]
    volumes: Mapping[str, VolumeArgs]
    node_selector: Mapping[str, Input[str | int | bool]]
    tolerations: Sequence[Mapping[str, Any]]
    service_account: Input[str]
    priority_class: Input[str]
    pull_secrets: Sequence[Input[str]]
    host_network: bool
    restricted: bool
    pod_labels: Mapping[str, str]
    pod_annotations: Mapping[str, Input[str | int | bool]]
    start_params: Mapping[str, Input[str | float | bool]]
    pod_template: Mapping[str, Any]
    ports: PortsArgs
    env: Mapping[str, Input[str | int | bool]]
    resources: Mapping[str, int]
    labels: Mapping[str, str]
    cpu: str | float
    memory: str | int
    ephemeral_storage: str | int
    requests: RequestsArgs
    gpu: int
    accelerator_type: str
    instance_types: Sequence[str]
    probes: ProbesArgs


class WorkerPodsArgs(TypedDict, total=False):
    min: int
    max: int
    image: Input[str]
    secret_env: Mapping[str, SecretKeyArgs]
    volumes: Mapping[str, VolumeArgs]
    node_selector: Mapping[str, Input[str | int | bool]]
    tolerations: Sequence[Mapping[str, Any]]
    service_account: Input[str]
    priority_class: Input[str]
    pull_secrets: Sequence[Input[str]]
    host_network: bool
    restricted: bool
    pod_labels: Mapping[str, str]
    pod_annotations: Mapping[str, Input[str | int | bool]]
    start_params: Mapping[str, Input[str | float | bool]]
    pod_template: Mapping[str, Any]
    ports: PortsArgs
    env: Mapping[str, Input[str | int | bool]]
    resources: Mapping[str, int]
    labels: Mapping[str, str]
    cpu: str | float
    memory: str | int
    ephemeral_storage: str | int
    requests: RequestsArgs
    gpu: int
    accelerator_type: str
    instance_types: Sequence[str]
    probes: ProbesArgs
    hosts: int
    spot: bool


class WorkloadIamArgs(TypedDict, total=False):
    policy_arns: Sequence[Input[str]]
    s3_read: Input[Sequence[Input[str]]]
    s3_write: Input[Sequence[Input[str]]]


class RedisArgs(TypedDict, total=False):
    address: Required[Input[str]]
    username: SecretKeyArgs
    password: SecretKeyArgs
    storage_namespace: Input[str]


class PodMonitorArgs(TypedDict, total=False):
    prometheus_namespace: str
    labels: Mapping[str, str]


class ClusterArgs(TypedDict, total=False):
    image: Input[str]
    secret_env: Mapping[str, SecretKeyArgs]
    volumes: Mapping[str, VolumeArgs]
    node_selector: Mapping[str, Input[str | int | bool]]
    tolerations: Sequence[Mapping[str, Any]]
    service_account: Input[str]
    priority_class: Input[str]
    pull_secrets: Sequence[Input[str]]
    host_network: bool
    restricted: bool
    pod_labels: Mapping[str, str]
    pod_annotations: Mapping[str, Input[str | int | bool]]
    start_params: Mapping[str, Input[str | float | bool]]
    pod_template: Mapping[str, Any]
    ports: PortsArgs
    allow: Mapping[str, Sequence[Input[str]]]
    allow_public: Sequence[
        Literal[
            "gcs",
            "dashboard",
            "client",
            "metrics",
            "agent",
            "agent_grpc",
            "runtime_env_agent",
            "node_manager",
            "object_manager",
            "autoscaler_metrics",
            "dashboard_metrics",
            "serve",
            "serve_grpc",
            "worker_range",
        ]
    ]
    tags: Mapping[str, Input[str | int | bool]]
    ignore_rules: Sequence[str]
    ray_version: str
    python_version: str
    auth: Literal["token", "none"]
    probes: ProbesArgs
    env: Mapping[str, Input[str | int | bool]]
    roles: RolesArgs
    namespace: Input[str]
    head: PodsArgs
    workers: Mapping[str, WorkerPodsArgs]
    files: Mapping[str, str]
    autoscaling: bool
    idle_timeout_minutes: int
    token_secret: Input[str]
    iam: WorkloadIamArgs
    redis: RedisArgs
    network_policy: bool
    pod_monitor: PodMonitorArgs
    ready_timeout_minutes: int
    retain_on_delete: bool
    manifest: Mapping[str, Any]
    suspended: bool


class JobArgs(TypedDict, total=False):
    image: Input[str]
    secret_env: Mapping[str, SecretKeyArgs]
    volumes: Mapping[str, VolumeArgs]
    node_selector: Mapping[str, Input[str | int | bool]]
    tolerations: Sequence[Mapping[str, Any]]
    service_account: Input[str]
    priority_class: Input[str]
    pull_secrets: Sequence[Input[str]]
    host_network: bool
    restricted: bool
    pod_labels: Mapping[str, str]
    pod_annotations: Mapping[str, Input[str | int | bool]]
    start_params: Mapping[str, Input[str | float | bool]]
    pod_template: Mapping[str, Any]
    ports: PortsArgs
    allow: Mapping[str, Sequence[Input[str]]]
    allow_public: Sequence[
        Literal[
            "gcs",
            "dashboard",
            "client",
            "metrics",
            "agent",
            "agent_grpc",
            "runtime_env_agent",
            "node_manager",
            "object_manager",
            "autoscaler_metrics",
            "dashboard_metrics",
            "serve",
            "serve_grpc",
            "worker_range",
        ]
    ]
    tags: Mapping[str, Input[str | int | bool]]
    ignore_rules: Sequence[str]
    ray_version: str
    python_version: str
    auth: Literal["token", "none"]
    probes: ProbesArgs
    env: Mapping[str, Input[str | int | bool]]
    roles: RolesArgs
    namespace: Input[str]
    head: PodsArgs
    workers: Mapping[str, WorkerPodsArgs]
    files: Mapping[str, str]
    autoscaling: bool
    idle_timeout_minutes: int
    token_secret: Input[str]
    iam: WorkloadIamArgs
    redis: RedisArgs
    network_policy: bool
    pod_monitor: PodMonitorArgs
    ready_timeout_minutes: int
    retain_on_delete: bool
    manifest: Mapping[str, Any]
    entrypoint: Required[Input[str]]
    working_dir: str
    runtime_env: Mapping[str, Any]
    schedule: Input[str]
    time_zone: Input[str]
    deadline_seconds: int
    retries: int
    clean_up: bool
    clean_up_delay_seconds: int
    keep_failed_head_minutes: int
    wait: bool


class DomainArgs(TypedDict, total=False):
    name: Required[str]
    zone: Required[str]


class ServiceArgs(TypedDict, total=False):
    image: Input[str]
    secret_env: Mapping[str, SecretKeyArgs]
    volumes: Mapping[str, VolumeArgs]
    node_selector: Mapping[str, Input[str | int | bool]]
    tolerations: Sequence[Mapping[str, Any]]
    service_account: Input[str]
    priority_class: Input[str]
    pull_secrets: Sequence[Input[str]]
    host_network: bool
    restricted: bool
    pod_labels: Mapping[str, str]
    pod_annotations: Mapping[str, Input[str | int | bool]]
    start_params: Mapping[str, Input[str | float | bool]]
    pod_template: Mapping[str, Any]
    ports: PortsArgs
    allow: Mapping[str, Sequence[Input[str]]]
    allow_public: Sequence[
        Literal[
            "gcs",
            "dashboard",
            "client",
            "metrics",
            "agent",
            "agent_grpc",
            "runtime_env_agent",
            "node_manager",
            "object_manager",
            "autoscaler_metrics",
            "dashboard_metrics",
            "serve",
            "serve_grpc",
            "worker_range",
        ]
    ]
    tags: Mapping[str, Input[str | int | bool]]
    ignore_rules: Sequence[str]
    ray_version: str
    python_version: str
    auth: Literal["token", "none"]
    probes: ProbesArgs
    env: Mapping[str, Input[str | int | bool]]
    roles: RolesArgs
    namespace: Input[str]
    head: PodsArgs
    workers: Mapping[str, WorkerPodsArgs]
    files: Mapping[str, str]
    autoscaling: bool
    idle_timeout_minutes: int
    token_secret: Input[str]
    iam: WorkloadIamArgs
    redis: RedisArgs
    network_policy: bool
    pod_monitor: PodMonitorArgs
    ready_timeout_minutes: int
    retain_on_delete: bool
    manifest: Mapping[str, Any]
    serve_config: Required[Mapping[str, Any]]
    working_dir: str
    expose: Literal["cluster", "internal", "public"]
    domain: DomainArgs


class KubernetesArgs(TypedDict, total=False):
    context: Input[str]
    kubeconfig: Input[str]
    eks: EksArgs
    namespace: Input[str]
    create_namespaces: bool
    operator: OperatorArgs
    volcano: VolcanoArgs
    queues: Mapping[str, QueueArgs]
    clusters: Mapping[str, ClusterArgs]
    jobs: Mapping[str, JobArgs]
    services: Mapping[str, ServiceArgs]


class EnvironmentArgs(TypedDict, total=False):
    ports: PortsArgs
    allow: Mapping[str, Sequence[Input[str]]]
    allow_public: Sequence[
        Literal[
            "gcs",
            "dashboard",
            "client",
            "metrics",
            "agent",
            "agent_grpc",
            "runtime_env_agent",
            "node_manager",
            "object_manager",
            "autoscaler_metrics",
            "dashboard_metrics",
            "serve",
            "serve_grpc",
            "worker_range",
        ]
    ]
    tags: Mapping[str, Input[str | int | bool]]
    ignore_rules: Sequence[str]
    ray_version: Required[str]
    python_version: str
    auth: Literal["token", "none"]
    probes: ProbesArgs
    env: Mapping[str, Input[str | int | bool]]
    roles: RolesArgs
    extends: str
    network: NetworkArgs
    ec2: Ec2Args
    kubernetes: KubernetesArgs


class ListeningArgs(TypedDict, total=False):
    ports: PortsArgs


class SecurityGroupsArgs(TypedDict, total=False):
    ports: PortsArgs
    allow: Mapping[str, Sequence[Input[str]]]
    allow_public: Sequence[
        Literal[
            "gcs",
            "dashboard",
            "client",
            "metrics",
            "agent",
            "agent_grpc",
            "runtime_env_agent",
            "node_manager",
            "object_manager",
            "autoscaler_metrics",
            "dashboard_metrics",
            "serve",
            "serve_grpc",
            "worker_range",
        ]
    ]
    tags: Mapping[str, Input[str | int | bool]]
    ignore_rules: Sequence[str]
    vpc_id: Required[Input[str]]
    head: ListeningArgs
    workers: Mapping[str, ListeningArgs]
