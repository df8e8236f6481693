"""Ray's cluster YAML for an EC2 cluster: all that its head and autoscaler go by."""

import hashlib
import json
from typing import cast

from pulumi_ray.core.data import Json, override, present, without_nulls
from pulumi_ray.core.placeholders import Late, concat, derived, first
from pulumi_ray.core.yaml_writer import to_yaml
from pulumi_ray.documents.part import NOTHING, Part
from pulumi_ray.remote.head.metadata import Endpoint, Metadata, OptionalMetadata, Probes
from pulumi_ray.render.ec2 import commands
from pulumi_ray.render.ec2.deployed import Deployed
from pulumi_ray.spec.ec2.cluster import HEAD, Ec2ClusterSpec, Ec2Head, Ec2Workers
from pulumi_ray.upstream import endpoints
from pulumi_ray.upstream.flags import RESOURCE_FLAGS

_HEALTH = {"gcs": endpoints.GCS, "raylet": endpoints.RAYLET, "autoscaler": endpoints.AUTOSCALER}
TOKEN_FILE = "~/.ray/auth_token"
# Ray gives the object store 30% of a node's memory, and offers tasks the rest.
_TASK_SHARE_PERCENT = 70


def cluster_config(spec: Ec2ClusterSpec, deployed: Deployed) -> Json:
    setups = {name: commands.setup(spec, group, "workers") for name, group in spec.workers.items()}
    usual_setup = next(iter(setups.values()), [])
    node_types = {HEAD: _node_type(HEAD, spec.head, spec, deployed)}
    for name, group in spec.workers.items():
        own_setup = {} if setups[name] == usual_setup else {"worker_setup_commands": setups[name]}
        node_types[name] = _node_type(name, group, spec, deployed) | own_setup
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


@derived
def _as_text(config: Json) -> str:
    return to_yaml(without_nulls(config))  # an Output in an override may turn out to be None


def _metadata(spec: Ec2ClusterSpec, deployed: Deployed, config: Json) -> Metadata:
    ports, head = spec.head.ports, config["available_node_types"][HEAD]
    token = deployed.token_parameter(spec)
    boot = [
        {**head, "node_config": {**head["node_config"], "SecurityGroupIds": None}},
        [config[key] for key in ("cluster_name", "head_setup_commands", "head_start_ray_commands")],
        spec.ssh_user,
        token,
    ]
    with_token: OptionalMetadata = {}
    if token:
        with_token["token"] = {"parameter": token, "create": not spec.token_parameter}
    return {
        "boot_settings": _fingerprint(boot),
        "gcs_port": ports.gcs,
        **with_token,
        "probes": cast(Probes, spec.probes.model_dump()),
        "health": {part: cast(Endpoint, each.on(ports)) for part, each in _HEALTH.items()},
        "orphan_timeout_minutes": spec.orphan_timeout_minutes,
    }


def read_metadata(metadata: Part) -> Json:
    """The settings behind `_metadata`, from a file that may have been edited since."""
    token = NOTHING if metadata.at("token", "create").true else metadata.at("token", "parameter")
    return {
        "orphan_timeout_minutes": metadata.at("orphan_timeout_minutes").whole,
        "token_parameter": token.value,
        "probes": {key: each.value for key, each in metadata.at("probes").entries.items()},
    }


@derived
def _fingerprint(settings: object) -> str:
    """Changes exactly when the head must be replaced."""
    return hashlib.sha256(json.dumps(settings, sort_keys=True).encode()).hexdigest()[:16]


def _node_type(
    name: str, node: Ec2Head | Ec2Workers, spec: Ec2ClusterSpec, deployed: Deployed
) -> Json:
    image = deployed.image(name, node)
    disk = {"VolumeSize": node.disk_gib, "VolumeType": "gp3", "Encrypted": True}
    launch: Json = {
        "InstanceType": node.instance_type,
        "ImageId": image.id,
        "BlockDeviceMappings": [
            {"DeviceName": image.root_device, "Ebs": {**disk, "DeleteOnTermination": True}}
        ],
    }
    groups = [*spec.security_group_ids, *node.security_group_ids]
    limits = {}
    if isinstance(node, Ec2Workers):
        launch |= _worker_launch(name, node, spec, deployed, groups)
        limits = {"min_workers": node.min, "max_workers": node.max}
    else:
        launch |= present({"SubnetIds": node.subnet_ids, "SecurityGroupIds": groups})
    return {
        **limits,
        "resources": _resources(node, deployed),
        **present({"labels": node.labels}),
        "node_config": override(launch, node.node_config),
    }


def _resources(node: Ec2Head | Ec2Workers, deployed: Deployed) -> dict[str, int]:
    """Ray detects nothing on a head that it did not launch: what is written here is what counts."""
    found = {}
    if machine := deployed.machines.get(node.instance_type):
        memory = machine.memory_mib * 2**20 * _TASK_SHARE_PERCENT // 100
        found = {"CPU": machine.cpus, "memory": memory}
        if machine.gpus:
            found |= {"GPU": machine.gpus, f"accelerator_type:{machine.gpu_model}": 1}
    flagged = {
        resource: int(value)
        for flag, resource in RESOURCE_FLAGS.items()
        if (value := node.start_params.get(flag, "")).isdecimal() and not isinstance(value, Late)
    }
    return found | flagged | node.resources


def read_extra_groups(groups: list[str], efa: bool) -> list[str]:
    """A worker's `security_group_ids`: the cluster's own group is the first, and EFA's the last."""
    return groups[1 : -1 if efa else None]


def _worker_launch(
    name: str, group: Ec2Workers, spec: Ec2ClusterSpec, deployed: Deployed, extra_groups: list[str]
) -> Json:
    subnets = group.subnet_ids or deployed.subnet_ids
    groups = [deployed.worker_security_group, *extra_groups]
    network: Json = {"SubnetIds": subnets, "SecurityGroupIds": groups}
    if group.efa:
        machine = deployed.machines.get(group.instance_type)
        interfaces = [
            {
                "NetworkCardIndex": card,
                "DeviceIndex": min(card, 1),
                # One address is enough; with more, Ray may advertise the wrong one.
                "InterfaceType": "efa-only" if card else "efa",
                "SubnetId": first(subnets),
                "Groups": [*groups, deployed.efa_security_group],
                "DeleteOnTermination": True,
            }
            for card in range(max(machine.efa_interfaces if machine else 1, 1))
        ]
        network = {
            "SubnetIds": [first(subnets)],
            "NetworkInterfaces": interfaces,
            "Placement": {"GroupName": deployed.placement_group(name)},
        }
    tags = [{"Key": key, "Value": value} for key, value in sorted(spec.tags.items())]
    return present(
        {
            **network,
            "IamInstanceProfile": {"Name": deployed.worker_profile},
            "MetadataOptions": {"HttpTokens": "required"},
            "InstanceMarketOptions": {"MarketType": "spot"} if group.spot else None,
            "InstanceInitiatedShutdownBehavior": "terminate",
            "TagSpecifications": [
                {"ResourceType": kind, "Tags": tags} for kind in ("instance", "volume") if tags
            ],
            # The head adds its public key and the watchdog.
            "UserData": "#cloud-config\n" + to_yaml({"user": {"name": spec.ssh_user}}),
        }
    )
