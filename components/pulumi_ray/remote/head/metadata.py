"""What the agent reads under `metadata` in the cluster YAML. Ray ignores that key."""

from typing import Any, TypedDict

Config = dict[str, Any]  # the whole cluster YAML


class Token(TypedDict):
    parameter: str  # its name in SSM
    create: bool  # whether the head makes it


class Probes(TypedDict):
    period_seconds: int
    timeout_seconds: int
    failure_threshold: int
    startup_seconds: int


class Endpoint(TypedDict):
    path: str
    port: int


class OptionalMetadata(TypedDict, total=False):
    token: Token


class Metadata(OptionalMetadata):
    boot_settings: str  # changes exactly when the head must be replaced
    gcs_port: int
    probes: Probes
    health: dict[str, Endpoint]  # of gcs, raylet and autoscaler
    orphan_timeout_minutes: int


def metadata_of(config: Config) -> Metadata:
    metadata: Metadata = config["metadata"]
    return metadata
