"""What the agent reads under `metadata` in the cluster YAML. Ray ignores that key."""

from typing import Any, TypedDict

from ..node.settings import Files, NodeRuntime, Volume

ClusterConfig = dict[str, Any]  # the whole cluster YAML


class Token(TypedDict):
    parameter: str  # its name in SSM
    create: bool  # whether the stack generates it


class Probes(TypedDict):
    period_seconds: int
    timeout_seconds: int
    failure_threshold: int
    startup_seconds: int


class Endpoint(TypedDict):
    path: str
    port: int


class Fallback(TypedDict):
    instance_types: list[str]
    on_demand: bool


class Logs(TypedDict):
    group: str  # its name in CloudWatch
    retention_days: int
    proxy: dict[str, str]  # the cluster's proxy variables


class OptionalMetadata(TypedDict, total=False):
    token: Token
    surroundings: dict[str, NodeRuntime]  # by group, for the groups that have one
    volumes: dict[str, Volume]
    files: dict[str, Files]  # by their path on the node
    fallbacks: dict[str, Fallback]  # by group
    reservations: dict[str, str]  # their ids, by group
    rights: str  # a fingerprint, which is here only so that an edit restarts the autoscaler
    suspended: bool
    logs: Logs
    worker_settings: dict[str, str]  # for each group, a fingerprint of what shapes its workers


class Metadata(OptionalMetadata):
    boot_settings: str  # changes exactly when the head must be replaced
    agent: str  # changes with the agent, so that a head looks for the new one
    gcs_port: int
    worker_ports: dict[str, str]  # a fingerprint for each group
    # The agent of 0.1.0 never looks for a new one. It reads these under `probes`, and exits when
    # that key is missing. systemd then starts it again, which fetches this agent.
    checks: Probes
    health: dict[str, Endpoint]  # of gcs, raylet and autoscaler
    orphan_timeout_minutes: int
    drain_seconds: int
    setup_timeout_minutes: int


def metadata_of(config: ClusterConfig) -> Metadata:
    """Return `metadata`, with defaults for what a cluster YAML of an earlier release lacks.

    An upgrade uploads the agent before the cluster YAML, so a head that restarts between the two
    runs this agent on the old file. If the update stops there, it does so until the next one.
    """
    written = config["metadata"]
    defaults = {"checks": written.get("probes"), "drain_seconds": 0, "setup_timeout_minutes": 30}
    metadata: Metadata = defaults | written
    return metadata
