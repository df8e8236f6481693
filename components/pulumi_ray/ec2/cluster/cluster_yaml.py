"""Ray's cluster YAML for an EC2 cluster: all that its head and autoscaler go by."""

import hashlib
import json
from typing import cast

from pulumi_ray.core.data import Json, drop_empty, override, without_nulls
from pulumi_ray.core.placeholders import accepts_placeholders, concat
from pulumi_ray.core.yaml_writer import to_yaml
from pulumi_ray.ec2.cluster import commands
from pulumi_ray.ec2.cluster.deployed import Deployed
from pulumi_ray.ec2.cluster.node_types import node_type
from pulumi_ray.ec2.cluster.settings import HEAD, Ec2ClusterSpec
from pulumi_ray.ec2.features import node_runtime
from pulumi_ray.ec2.features.logs_metadata import logs_metadata, read_logs
from pulumi_ray.formats.located import NOTHING, Located
from pulumi_ray.ports import ray_start
from pulumi_ray.remote.head.metadata import Endpoint, Fallback, Metadata, Probes
from pulumi_ray.upstream import endpoints

_HEALTH = {"gcs": endpoints.GCS, "raylet": endpoints.RAYLET, "autoscaler": endpoints.AUTOSCALER}
TOKEN_FILE = "~/.ray/auth_token"


def cluster_config(spec: Ec2ClusterSpec, deployed: Deployed) -> Json:
    setups = {name: commands.setup(spec, group, "workers") for name, group in spec.workers.items()}
    usual_setup = next(iter(setups.values()), [])
    node_types = {HEAD: node_type(HEAD, spec.head, spec, deployed)}
    for name, group in spec.workers.items():
        own_setup = {} if setups[name] == usual_setup else {"worker_setup_commands": setups[name]}
        node_types[name] = node_type(name, group, spec, deployed) | own_setup
    mounts = [commands.INSTALLER, *([TOKEN_FILE] if spec.uses_token() else [])]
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
        "head_setup_commands": commands.setup(spec, spec.head, "head"),
        "worker_setup_commands": usual_setup,
        "head_start_ray_commands": commands.head_start(spec),
        "worker_start_ray_commands": commands.worker_start(spec),
    }
    config["metadata"] = _metadata(spec, deployed, config)
    return override(config, spec.cluster_config)


def cluster_yaml(config: Json) -> str:
    note = (
        "# <Angle brackets> mark what only AWS knows, as do missing CPU, GPU and memory counts.\n"
    )
    known = all("CPU" in each["resources"] for each in config["available_node_types"].values())
    return _as_text(config) if known else concat(note, _as_text(config))


@accepts_placeholders
def _as_text(config: Json) -> str:
    return to_yaml(without_nulls(config))  # an Output in an override may turn out to be None


def _metadata(spec: Ec2ClusterSpec, deployed: Deployed, config: Json) -> Metadata:
    ports, head = spec.head.ports, config["available_node_types"][HEAD]
    token = deployed.token_parameter(spec)
    # What this library adds to `env` must not replace a head that is running.
    setup = commands.setup(spec, spec.head, "head", env_as_given=True)
    optional = node_runtime.for_the_agent(spec)
    boot = [
        {**head, "node_config": {**head["node_config"], "SecurityGroupIds": None}},
        [config["cluster_name"], setup, config["head_start_ray_commands"]],
        spec.ssh_user,
        token,
        *node_runtime.at_boot(optional),
    ]
    optional |= logs_metadata(spec, deployed)
    if token:
        optional["token"] = {"parameter": token, "create": not spec.token_parameter}
    for name, group in spec.workers.items():
        if group.fallback.instance_types or group.fallback.on_demand:
            optional.setdefault("fallbacks", {})[name] = cast(Fallback, group.fallback.model_dump())
        if group.capacity_reservation:
            optional.setdefault("reservations", {})[name] = group.capacity_reservation
    if spec.suspended:
        optional["suspended"] = True
    return {
        "boot_settings": fingerprint(boot),
        "agent": deployed.agent,
        "gcs_port": ports.gcs,
        "worker_ports": {
            name: fingerprint(ray_start.flags(group.ports, "workers"))
            for name, group in spec.workers.items()
        },
        **optional,
        "checks": cast(Probes, spec.probes.model_dump()),
        "health": {part: cast(Endpoint, each.on(ports)) for part, each in _HEALTH.items()},
        "orphan_timeout_minutes": spec.orphan_timeout_minutes,
        "drain_seconds": spec.drain_seconds,
    }


def read_metadata(metadata: Located) -> Json:
    """The settings behind `_metadata`, from a file that may have been edited since."""
    token = NOTHING if metadata.at("token", "create").is_true else metadata.at("token", "parameter")
    probes = metadata.at("checks") or metadata.at("probes")  # as 0.1.0 wrote it
    return {
        **{key: metadata.at(key).integer for key in ("orphan_timeout_minutes", "drain_seconds")},
        "token_parameter": token.value,
        "suspended": metadata.at("suspended").is_true,
        "logs": read_logs(metadata),
        "volumes": metadata.at("volumes").value,
        "probes": {key: each.value for key, each in probes.entries.items()},
    }


def read_fallback(metadata: Located, group: str) -> Json:
    given = metadata.at("fallbacks", group)
    types = [each.text for each in given.at("instance_types").items]
    return drop_empty({"instance_types": types, "on_demand": given.at("on_demand").is_true or None})


@accepts_placeholders
def fingerprint(settings: object) -> str:
    return hashlib.sha256(json.dumps(settings, sort_keys=True).encode()).hexdigest()[:16]
