"""Ec2RayCluster: a head instance that boots itself and launches its own workers."""

import re
from importlib import resources
from typing import Any

import pulumi
import pulumi_aws as aws
from typing_extensions import Unpack

from pulumi_ray.args import Ec2ClusterArgs, NetworkArgs
from pulumi_ray.aws import lookups
from pulumi_ray.aws.network import RayNetwork
from pulumi_ray.aws.roles import identity
from pulumi_ray.aws.security_groups import RaySecurityGroups
from pulumi_ray.component import ClusterOutputs, Component, accept, accepted, linked, refuse_secrets
from pulumi_ray.inputs import late, restored
from pulumi_ray.placeholders import first
from pulumi_ray.render import policies
from pulumi_ray.render.access import ec2_access
from pulumi_ray.render.cluster_yaml import cluster_config, cluster_yaml
from pulumi_ray.render.deployed import Deployed, Image, Machine
from pulumi_ray.render.user_data import CLUSTER_YAML, sha256, user_data
from pulumi_ray.review import ec2_problems
from pulumi_ray.spec.ec2 import HEAD, Ec2ClusterSpec
from pulumi_ray.spec.network import NetworkSpec, SecurityGroupsSpec
from pulumi_ray.spec.shared import Firewall

BOOT_SETTINGS_TAG = "pulumi-ray-boot-settings"


class Ec2RayCluster(Component, ClusterOutputs):
    """A Ray cluster on EC2, with its security groups and IAM roles."""

    cluster_name: pulumi.Output[str]
    head_instance_id: pulumi.Output[str]
    head_security_group_id: pulumi.Output[str]
    worker_security_group_id: pulumi.Output[str]
    head_role_arn: pulumi.Output[str]
    worker_role_arn: pulumi.Output[str]

    def __init__(
        self,
        name: str,
        *,
        network: RayNetwork | NetworkArgs | None = None,
        opts: pulumi.ResourceOptions | None = None,
        **settings: Unpack[Ec2ClusterArgs],
    ) -> None:
        """`network` is a RayNetwork to share, or the settings of one for this cluster alone."""
        own_network, found = linked("network", NetworkSpec, network, RayNetwork)
        self._spec = spec = accept(
            name, Ec2ClusterSpec, settings, lambda spec: ec2_problems(name, spec), found
        )
        machines = lookups.machines(name, spec, opts)
        shown = cluster_yaml(cluster_config(spec, Deployed(machines)))
        super().__init__("Ec2RayCluster", name, spec, opts, clusterYaml=shown)
        self._tags = tags = restored(spec.tags)

        if not isinstance(network, RayNetwork):
            tagged = own_network.model_copy(update={"tags": spec.tags | own_network.tags})
            network = RayNetwork(name, opts=self._child(), **accepted(tagged))
        vpc_id = late("VPC", network.vpc_id)
        firewall = {key: getattr(spec, key) for key in (*Firewall.model_fields, "head", "workers")}
        groups = RaySecurityGroups(
            name,
            opts=self._child(),
            **accepted(SecurityGroupsSpec.model_construct(vpc_id=vpc_id, **firewall)),
        )
        head_identity = identity(f"{name}-head", spec, spec.iam.head_profile, self._child)
        worker_identity = identity(f"{name}-workers", spec, spec.iam.worker_profile, self._child)
        bucket = aws.s3.Bucket(name, force_destroy=True, tags=tags, opts=self._child())
        aws.s3.BucketPublicAccessBlock(
            name,
            bucket=bucket.id,
            block_public_acls=True,
            block_public_policy=True,
            ignore_public_acls=True,
            restrict_public_buckets=True,
            opts=self._child(),
        )
        # An interface of its own keeps the head's address when the instance is replaced.
        interface = aws.ec2.NetworkInterface(
            f"{name}-head",
            subnet_id=restored(first(spec.head.subnet_ids or network._subnet_ids)),
            security_groups=restored(
                [
                    late("head security group", groups.head_security_group_id),
                    *spec.security_group_ids,
                    *spec.head.security_group_ids,
                ]
            ),
            tags={"Name": f"{name}-head", **tags},
            opts=self._child(),
        )
        deployed = Deployed(
            machines=machines,
            images=self._images(name, machines),
            subnet_ids=network._subnet_ids,
            cluster_name=late("cluster name", bucket.bucket),
            region=late("region", bucket.region),
            head_address=late("head address", interface.private_ip),
            worker_security_group=late("worker security group", groups.worker_security_group_id),
            worker_profile=late("worker instance profile", worker_identity.profile),
            **self._fabric(name, vpc_id),
        )

        config = cluster_config(spec, deployed)
        text = cluster_yaml(config)
        public = refuse_secrets(name, spec.model_dump())
        live = aws.s3.BucketObjectv2(
            f"{name}-cluster-yaml",
            bucket=pulumi.Output.all(bucket.id, public)[0],
            key=CLUSTER_YAML,
            content=restored(text),
            metadata={"sha256": restored(sha256(text))},
            opts=self._child(),
        )
        agent = aws.s3.BucketObjectv2(
            f"{name}-agent",
            bucket=bucket.id,
            key=policies.AGENT,
            source=pulumi.FileAsset(str(resources.files("pulumi_ray") / "remote" / policies.AGENT)),
            opts=self._child(),
        )
        worker_role = late("worker role", worker_identity.role_arn)
        policy = aws.iam.RolePolicy(
            f"{name}-autoscaler",
            role=head_identity.role_name,
            policy=restored(policies.head(deployed, config, worker_role)),
            opts=self._child(),
        )
        needed = [
            network,
            groups,
            live,
            agent,
            policy,
            *head_identity.grants,
            *worker_identity.grants,
        ]
        head = aws.ec2.Instance(
            f"{name}-head",
            ami=restored(deployed.image(HEAD, spec.head).id),
            instance_type=spec.head.instance_type,
            iam_instance_profile=head_identity.profile,
            primary_network_interface={"network_interface_id": interface.id},
            metadata_options={"http_tokens": "required", "http_endpoint": "enabled"},
            root_block_device={
                "volume_size": spec.head.disk_gib,
                "volume_type": "gp3",
                "encrypted": True,
                "tags": tags,
            },
            user_data=restored(user_data(spec, deployed, config, text)),
            tags={
                "Name": f"{name}-head",
                **tags,
                # The autoscaler knows its own head by these.
                policies.CLUSTER_TAG: bucket.bucket,
                "ray-node-type": "head",
                "ray-user-node-type": HEAD,
                "ray-node-status": "up-to-date",
                BOOT_SETTINGS_TAG: restored(config["metadata"]["boot_settings"]),
            },
            opts=self._child(
                depends_on=needed,
                # Edited user data would restart the head. Edits reach it through the live copy,
                # and those that need a new head change the tag.
                ignore_changes=["userData"],
                replace_on_changes=[f'tags["{BOOT_SETTINGS_TAG}"]'],
                delete_before_replace=True,  # two heads would fight over the workers
            ),
            **restored(_snake_case(spec.head.node_config)),
        )

        self._export(
            **ec2_access(
                spec.ports,
                deployed.head_address,
                late("head", head.id),
                deployed.region,
                deployed.token_parameter(spec),
            ),
            cluster_name=bucket.bucket,
            head_instance_id=head.id,
            head_security_group_id=groups.head_security_group_id,
            worker_security_group_id=groups.worker_security_group_id,
            head_role_arn=head_identity.role_arn,
            worker_role_arn=worker_identity.role_arn,
        )

    def _images(self, name: str, machines: dict[str, Machine]) -> dict[str, Image]:
        pinned: dict[str, Image] = {}
        images = {}
        for path, node in self._spec.nodes().items():
            if node.image:
                device = lookups.root_device(restored(node.image), self._child())
                images[path[-1]] = Image(node.image, late("root device", device))
            elif machine := machines.get(node.instance_type):
                if (flavour := lookups.flavour(machine)) not in pinned:
                    # The parameter remembers the first answer, so a new AMI changes nothing.
                    pin = aws.ssm.Parameter(
                        f"{name}-image-{flavour}",
                        type="String",
                        insecure_value=lookups.newest_image(flavour, self._child()),
                        tags=self._tags,
                        opts=self._child(ignore_changes=["insecureValue"]),
                    )
                    pinned[flavour] = Image(late("default image", pin.insecure_value))
                images[path[-1]] = pinned[flavour]
        return images

    def _fabric(self, name: str, vpc_id: str) -> dict[str, Any]:
        """What EFA needs: a placement group, and a security group that is wholly open to itself."""
        names = [each for each, group in self._spec.workers.items() if group.efa]
        if not names:
            return {}
        group = aws.ec2.SecurityGroup(
            f"{name}-efa",
            vpc_id=restored(vpc_id),
            description="Ray workers with EFA",
            tags={"Name": f"{name}-efa", **self._tags},
            opts=self._child(),
        )
        for rule in (aws.vpc.SecurityGroupIngressRule, aws.vpc.SecurityGroupEgressRule):
            rule(
                f"{name}-efa",
                security_group_id=group.id,
                referenced_security_group_id=group.id,
                ip_protocol="-1",
                description="EFA traffic, which has no ports",
                tags=self._tags,
                opts=self._child(),
            )
        placements = {
            each: aws.ec2.PlacementGroup(
                f"{name}-{each}", strategy="cluster", tags=self._tags, opts=self._child()
            )
            for each in names
        }
        return {
            "efa_security_group": late("EFA security group", group.id),
            "placement_groups": {
                each: late("placement group", placement.name)
                for each, placement in placements.items()
            },
        }


def _snake_case(value: Any) -> Any:
    """Parameters of EC2's API as arguments of Pulumi's."""
    if not isinstance(value, dict):
        return value
    return {
        re.sub("(?<=[a-z])(?=[A-Z])", "_", key).lower(): _snake_case(item)
        for key, item in value.items()
    }
