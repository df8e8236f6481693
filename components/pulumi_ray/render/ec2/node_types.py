"""One node type of a cluster YAML: what Ray offers on it, and how it is launched."""

from pulumi_ray.core.data import Json, override, present
from pulumi_ray.core.placeholders import Late, first
from pulumi_ray.core.yaml_writer import to_yaml
from pulumi_ray.render.ec2.deployed import Deployed
from pulumi_ray.spec.ec2.cluster import Ec2ClusterSpec, Ec2Head, Ec2Workers
from pulumi_ray.upstream.flags import RESOURCE_FLAGS

# Ray gives the object store 30% of a node's memory, and offers tasks the rest.
_TASK_SHARE_PERCENT = 70


def node_type(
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
