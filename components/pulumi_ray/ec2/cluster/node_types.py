"""Renders one node type of a cluster YAML: what Ray offers on it, and how it is launched."""

from pulumi_ray.aws.machine import Machine
from pulumi_ray.core.data import Json, by_name, dig, drop_empty, merge, override, without_nulls
from pulumi_ray.core.placeholders import DeferredItems, DeferredText, first, unknowns
from pulumi_ray.core.yaml_writer import to_yaml
from pulumi_ray.ec2.cluster.deployed import Deployed
from pulumi_ray.ec2.cluster.settings import Ec2ClusterSpec, Ec2Head, Ec2Workers
from pulumi_ray.upstream.aws import LAUNCH_KEYS, first_efa_card
from pulumi_ray.upstream.gpus import RESOURCE_PREFIX, named_in
from pulumi_ray.upstream.ray_start_flags import RESOURCE_FLAGS

# Ray gives the object store 30% of a node's memory, and offers tasks the rest.
_TASK_SHARE_PERCENT = 70


def node_type(
    name: str, node: Ec2Head | Ec2Workers, spec: Ec2ClusterSpec, deployed: Deployed
) -> Json:
    image = deployed.image(name, node.image)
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
        launch |= drop_empty({"SubnetIds": node.subnet_ids, "SecurityGroupIds": groups})
    return {
        **limits,
        "resources": _resources(node, deployed),
        **drop_empty({"labels": node.labels}),
        "node_config": _with_override(launch, node.node_config),
    }


def _with_override(launch: Json, overrides: Json) -> Json:
    result = override(launch, overrides)
    for key in ("BlockDeviceMappings", "TagSpecifications"):
        ours, theirs = launch.get(key), overrides.get(key)
        if ours and theirs and isinstance(theirs, list):
            # Items can be matched only once their keys, such as the root device, are known.
            deferred = DeferredItems(f"<merged {key}>", _merge_items, ours, theirs)
            result[key] = (
                [deferred] if _has_unknown_key([ours, theirs]) else _merge_items(ours, theirs)
            )
    return result


def _merge_items(ours: list[Json], theirs: list[Json]) -> list[Json]:
    items: list[Json] = without_nulls(merge(ours, theirs, LAUNCH_KEYS))
    for item in items:
        # Sorted, so that a tag gives the same file whichever setting it comes from.
        if tags := by_name(dig(item, "Tags"), LAUNCH_KEYS):
            item["Tags"] = [tags[key] for key in sorted(tags)]
    return items


def _has_unknown_key(value: object) -> bool:
    if isinstance(value, dict):
        keys = [value.get(key) for key in LAUNCH_KEYS]
        return any(unknowns(keys)) or _has_unknown_key(value.get("Tags"))
    return isinstance(value, list) and any(map(_has_unknown_key, value))


def _resources(node: Ec2Head | Ec2Workers, deployed: Deployed) -> dict[str, int]:
    """Ray detects nothing on a head that it did not launch: what is written here is what counts."""
    resources = {}
    if machine := deployed.guaranteed_hardware(node.instance_types()):
        memory = machine.memory_mib * 2**20 * _TASK_SHARE_PERCENT // 100
        resources = {"CPU": machine.cpus, "memory": memory}
        if gpus := offered_gpus(node, machine):
            resources |= {"GPU": gpus, **_model_resources(node, machine)}
    from_flags = {
        resource: int(value)
        for flag, resource in RESOURCE_FLAGS.items()
        if (value := node.start_params.get(flag, "")).isdecimal()
        and not isinstance(value, DeferredText)
    }
    return resources | from_flags | node.resources


def _model_resources(node: Ec2Head | Ec2Workers, machine: Machine) -> dict[str, int]:
    """Tasks ask by Ray's name for a model, which for some differs from that of AWS."""
    names = [machine.gpu_model]
    if machine.gpu_model and isinstance(node, Ec2Workers):  # a running head reports its own
        names.append(named_in(machine.gpu_model))
    return {RESOURCE_PREFIX + name: 1 for name in names if name}


def offered_gpus(node: Ec2Head | Ec2Workers, machine: Machine) -> int:
    """Counts a slice of a GPU as one only on workers with their own image.

    No default image has its driver, and a change to the head's resources would replace the head.
    """
    uses_slice = machine.has_gpu_slice and node.image and isinstance(node, Ec2Workers)
    return 1 if uses_slice else machine.gpus


def _efa_interfaces(instance_type: str, machine: Machine | None) -> list[Json]:
    """Only the first interface has an address. With more, Ray may advertise the wrong one."""
    start, count = first_efa_card(instance_type), max(machine.efa_interfaces if machine else 1, 1)
    primary = {"DeviceIndex": 0, "InterfaceType": "interface" if start else "efa"}
    other = {"DeviceIndex": 0 if start else 1, "InterfaceType": "efa-only"}
    return [
        {"NetworkCardIndex": card, **(other if card else primary)} for card in range(start + count)
    ]


def _worker_launch(
    name: str, group: Ec2Workers, spec: Ec2ClusterSpec, deployed: Deployed, extra_groups: list[str]
) -> Json:
    subnets = deployed.group_subnets.get(name) or group.subnet_ids or deployed.subnet_ids
    groups = [deployed.worker_security_group, *extra_groups]
    network: Json = {"SubnetIds": subnets, "SecurityGroupIds": groups}
    if group.efa:
        shared = {"SubnetId": first(subnets), "Groups": [*groups, deployed.efa_security_group]}
        cards = _efa_interfaces(group.instance_type, deployed.machines.get(group.instance_type))
        placement = {"GroupName": deployed.placement_group(name)}
        is_placed = group.has_placement_group() and not group.uses_capacity_block()
        network = {
            # The head moves the interfaces to the subnet in a reservation's zone.
            "SubnetIds": subnets if group.capacity_reservation else [first(subnets)],
            "NetworkInterfaces": [
                {**card, **shared, "DeleteOnTermination": True} for card in cards
            ],
            "Placement": placement if is_placed else None,
        }
    target = {"CapacityReservationTarget": {"CapacityReservationId": group.capacity_reservation}}
    tags = [{"Key": key, "Value": value} for key, value in sorted(spec.tags.items())]
    return drop_empty(
        {
            **network,
            "IamInstanceProfile": {"Name": deployed.worker_profile},
            "MetadataOptions": {"HttpTokens": "required"},
            "InstanceMarketOptions": {"MarketType": "spot"} if group.spot else None,
            "CapacityReservationSpecification": target if group.capacity_reservation else None,
            "InstanceInitiatedShutdownBehavior": "terminate",
            "TagSpecifications": [
                {"ResourceType": kind, "Tags": tags} for kind in ("instance", "volume") if tags
            ],
            # The head adds its public key and the watchdog.
            "UserData": "#cloud-config\n" + to_yaml({"user": {"name": spec.ssh_user}}),
        }
    )
