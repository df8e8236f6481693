"""Renders Ray's cluster YAML, which is all that the head's agent and the autoscaler read."""

import hashlib
import json
from collections.abc import Collection

from pulumi_ray.core.data import Json, drop_empty, override, without_nulls
from pulumi_ray.core.placeholders import accepts_placeholders, concat
from pulumi_ray.core.yaml_writer import to_yaml
from pulumi_ray.ec2.cluster import commands
from pulumi_ray.ec2.cluster.deployed import Deployed
from pulumi_ray.ec2.cluster.node_types import node_type
from pulumi_ray.ec2.cluster.settings import HEAD, Ec2ClusterSpec, Ec2Workers
from pulumi_ray.ec2.features.base import Contribution
from pulumi_ray.ports import ray_start
from pulumi_ray.settings.base import Spec
from pulumi_ray.upstream import health_endpoints

_HEALTH = {
    "gcs": health_endpoints.GCS,
    "raylet": health_endpoints.RAYLET,
    "autoscaler": health_endpoints.AUTOSCALER,
}
_TOKEN_FILE = "~/.ray/auth_token"
# The head holds a worker against the first three itself, and the features cover the last two.
_NOT_IN_FINGERPRINT = ("ports", "subnet_ids", "fallback", "min", "max", "container", "secret_env")


def cluster_config(spec: Ec2ClusterSpec, deployed: Deployed) -> Json:
    """Returns the cluster YAML as data, with `cluster_config` merged over it."""
    setups = {
        name: commands.setup_commands(spec, group, "workers")
        for name, group in spec.workers.items()
    }
    usual_setup = next(iter(setups.values()), [])
    node_types = {HEAD: node_type(HEAD, spec.head, spec, deployed)}
    for name, group in spec.workers.items():
        own_setup = {} if setups[name] == usual_setup else {"worker_setup_commands": setups[name]}
        node_types[name] = node_type(name, group, spec, deployed) | own_setup
    mounts = [commands.INSTALLER, *([_TOKEN_FILE] if spec.uses_token() else [])]
    # Every key is written, even when empty: for a missing one Ray fills in its example cluster's,
    # with a limit of two workers, port 6379 and a nightly build.
    config = {
        "cluster_name": deployed.cluster_name,
        "max_workers": sum(group.max for group in spec.workers.values()),
        "upscaling_speed": 1,
        "idle_timeout_minutes": spec.idle_timeout_minutes,
        "provider": {
            "type": "aws",
            "region": deployed.region,
            "use_internal_ips": True,
            "cache_stopped_nodes": False,  # stopped workers would keep their disks, at a price
        },
        "auth": {"ssh_user": spec.ssh_user, "ssh_private_key": "~/.ray/ssh_key"},
        "head_node_type": HEAD,
        "available_node_types": node_types,
        "file_mounts": {path: path for path in mounts},
        "cluster_synced_files": [],
        # SSH answers before cloud-init has finished, and Ray does not wait for it.
        "initialization_commands": ["cloud-init status --wait >/dev/null || true"],
        "setup_commands": [],
        "head_setup_commands": commands.setup_commands(spec, spec.head, "head"),
        "worker_setup_commands": usual_setup,
        "head_start_ray_commands": commands.head_start_commands(spec),
        "worker_start_ray_commands": commands.worker_start_commands(spec),
    }
    config["metadata"] = _metadata(spec, deployed, config)
    return override(config, spec.cluster_config)


def cluster_yaml(config: Json) -> str:
    """Returns the text of a `cluster_config`, with a note if AWS has not been asked."""
    if all("CPU" in node["resources"] for node in config["available_node_types"].values()):
        return _as_text(config)
    note = (
        "# <Angle brackets> mark what only AWS knows, as do missing CPU, GPU and memory counts.\n"
    )
    return concat(note, _as_text(config))


@accepts_placeholders
def _as_text(config: Json) -> str:
    return to_yaml(without_nulls(config))  # an Output in an override may turn out to be None


def _metadata(spec: Ec2ClusterSpec, deployed: Deployed, config: Json) -> Json:
    """Returns the agent's settings, as `remote.head.metadata.Metadata` describes them."""
    ports, features = spec.head.ports, spec.contribution(deployed)
    per_node = {name: features.per_node.get(name) for name in spec.node_types()}
    return {
        "boot_settings": fingerprint(_boot_settings(spec, deployed, config, features)),
        "agent": deployed.agent,
        "gcs_port": ports.gcs,
        "worker_ports": {
            name: fingerprint(ray_start.flags(group.ports, "workers"))
            for name, group in spec.workers.items()
        },
        "worker_settings": {
            name: fingerprint(_worker_settings(spec, group, per_node[name]))
            for name, group in spec.workers.items()
        },
        **drop_empty({"surroundings": drop_empty(per_node)}),
        **_rights(spec),
        **features.agent,
        **({"suspended": True} if spec.suspended else {}),
        "checks": spec.probes.model_dump(),
        "health": {process: endpoint.on(ports) for process, endpoint in _HEALTH.items()},
        "orphan_timeout_minutes": spec.orphan_timeout_minutes,
        "drain_seconds": spec.drain_seconds,
        "setup_timeout_minutes": spec.setup_timeout_minutes,
    }


def _rights(spec: Ec2ClusterSpec) -> Json:
    """A new right may be what a failing setup lacks, so it must end a back-off as any edit does."""
    rights = [spec.iam.policy_arns, spec.iam.s3_read, spec.iam.s3_write]
    return {"rights": fingerprint(rights)} if any(rights) else {}


def _worker_settings(spec: Ec2ClusterSpec, group: Ec2Workers, from_features: Json | None) -> Json:
    """Returns what shapes a worker, besides what replaces the head and so every worker.

    These are the user's own values and no defaults, so that a new release changes none of them.
    """
    given = _without_defaults(group, Ec2Workers.model_fields.keys() - _NOT_IN_FINGERPRINT)
    given["node_config"] = group.node_config | {"TagSpecifications": None}  # as for `tags`
    return given | {
        "cluster": _without_defaults(spec, ["security_group_ids", "orphan_timeout_minutes"]),
        "features": from_features,
        "file_mounts": spec.cluster_config.get("file_mounts"),
        "logs": bool(spec.logs),
    }


def _without_defaults(spec: Spec, keys: Collection[str]) -> Json:
    fields = type(spec).model_fields
    return {key: value for key, value in spec if key in keys and value != fields[key].default}


def _boot_settings(
    spec: Ec2ClusterSpec, deployed: Deployed, config: Json, features: Contribution
) -> list[object]:
    """Returns all that a running head cannot take on. A change of its shape replaces every head."""
    head = config["available_node_types"][HEAD]
    # What this library adds to `env` must not replace a head that is running.
    setup = commands.setup_commands(spec, spec.head, "head", env_as_given=True)
    settings: list[object] = [
        {**head, "node_config": {**head["node_config"], "SecurityGroupIds": None}},
        [config["cluster_name"], setup, config["head_start_ray_commands"]],
        spec.ssh_user,
        spec.token_parameter_name(deployed),
    ]
    if HEAD in features.per_node or features.replaces_head:
        settings.append([features.per_node.get(HEAD), features.replaces_head])
    return settings


@accepts_placeholders
def fingerprint(settings: object) -> str:
    return hashlib.sha256(json.dumps(settings, sort_keys=True).encode()).hexdigest()[:16]
