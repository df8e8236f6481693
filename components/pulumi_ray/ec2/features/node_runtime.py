"""What the agent is told of containers, secrets, volumes and files, and reading that back."""

import hashlib
from typing import cast

from pulumi_ray.core.data import Json, drop_empty
from pulumi_ray.ec2.cluster.settings import HEAD, Ec2ClusterSpec, Ec2Node
from pulumi_ray.formats.located import Located
from pulumi_ray.remote.head.metadata import OptionalMetadata
from pulumi_ray.remote.node.settings import NodeRuntime
from pulumi_ray.remote.shared.bucket import files_key
from pulumi_ray.settings.base import Spec


def key_of(place: str) -> str:
    """An edit of the files keeps the key, so it replaces no resource."""
    return files_key(f"{hashlib.sha256(place.encode()).hexdigest()[:12]}.zip")


def for_the_agent(spec: Ec2ClusterSpec) -> OptionalMetadata:
    groups = {path[-1]: _surroundings(spec, node) for path, node in spec.nodes().items()}
    files = {
        place: {"key": key_of(place), "sha256": it.package.digest, "is_file": it.package.is_file}
        for place, it in spec.files.items()
    }
    volumes = {name: _as_data(each) for name, each in spec.volumes.items()}
    told = {"surroundings": drop_empty(groups), "volumes": volumes, "files": files}
    return cast(OptionalMetadata, drop_empty(told))


def at_boot(told: OptionalMetadata) -> list[object]:
    """What a running head cannot take on."""
    own = told.get("surroundings", {}).get(HEAD)
    volumes = sorted(told.get("volumes", {}).values(), key=lambda each: each["mount_path"])
    return [[own, volumes]] if own or volumes else []


def _surroundings(spec: Ec2ClusterSpec, node: Ec2Node) -> NodeRuntime:
    versions = {"ray_version": spec.ray_version, "python_version": spec.python_version}
    found = {
        "container": node.container and _as_data(node.container) | versions,
        "secret_env": {name: _as_data(each) for name, each in node.secret_env.items()},
    }
    return cast(NodeRuntime, drop_empty(found))


def _as_data(model: Spec) -> Json:
    """Unlike `model_dump`, it keeps placeholders."""
    return drop_empty({key: _as_data(it) if isinstance(it, Spec) else it for key, it in model})


def read_surroundings(metadata: Located, group: str) -> Json:
    given = metadata.at("surroundings", group)
    container = {key: given.at("container", key).value for key in ("image", "pull_secret")}
    return drop_empty(
        {"container": drop_empty(container), "secret_env": given.at("secret_env").value}
    )
