"""The settings that the head gives a node. None of them is secret."""

from typing import TypedDict

NFS_PORT = 2049


class Secret(TypedDict, total=False):
    ssm: str
    secrets_manager: str
    key: str


class Container(TypedDict, total=False):
    image: str
    pull_secret: Secret
    ray_version: str
    python_version: str


class Volume(TypedDict):
    efs: str
    mount_path: str
    read_only: bool


class Files(TypedDict):
    key: str  # of a zip archive in the cluster's bucket
    sha256: str
    is_file: bool


class NodeRuntime(TypedDict, total=False):
    """The container and the secrets that a group's commands run with."""

    container: Container
    secret_env: dict[str, Secret]


class Node(NodeRuntime, total=False):
    region: str
    bucket: str
    temp_dir: str
    has_gpus: bool
    volumes: dict[str, Volume]
    files: dict[str, Files]  # by their path on the node
