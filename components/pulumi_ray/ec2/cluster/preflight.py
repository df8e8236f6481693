"""Lists what a cluster's settings name in AWS, and holds it against the account."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import pulumi

from pulumi_ray.aws import named
from pulumi_ray.aws.lookups import zone_of
from pulumi_ray.aws.machine import Machine
from pulumi_ray.aws.preflight import Named, require_named
from pulumi_ray.core.placeholders import DeferredText
from pulumi_ray.core.problems import KeyPath, Problem
from pulumi_ray.ec2.cluster.settings import Ec2ClusterSpec, Ec2Head, Ec2Workers
from pulumi_ray.ec2.features.secrets import Ec2Secret
from pulumi_ray.ec2.network.component import NetworkHandle
from pulumi_ray.formats.located import Located
from pulumi_ray.remote.shared.registries import ecr_repository
from pulumi_ray.runtime.component import provider_for
from pulumi_ray.runtime.inputs import with_outputs
from pulumi_ray.runtime.outputs import as_output, known_unless_secret
from pulumi_ray.upstream.aws import docker_architecture

_IN_NODE_CONFIG = {
    "KeyName": named.KEY_PAIR,
    "KmsKeyId": named.KMS_KEY,
    "SnapshotId": named.SNAPSHOT,
}


class ClusterPreflight:
    def __init__(
        self,
        spec: Ec2ClusterSpec,
        machines: Mapping[str, Machine],
        network: NetworkHandle,
        vpc_id: pulumi.Output[str],
        opts: pulumi.ResourceOptions,
    ) -> None:
        self._spec, self._machines, self._network = spec, machines, network
        self._vpc, self._opts = {"vpc": vpc_id}, opts

    async def run(self, name: str) -> list[Problem]:
        items = list(self._of_cluster())
        if self._spec.suspended:
            items = [replace(item, is_dormant=True) for item in items]
        return await require_named(name, items, provider_for("aws", self._opts))

    def _of_cluster(self) -> Iterator[Named]:
        spec = self._spec
        yield from named.named_by_iam(spec.iam, spec.roles)
        if not self._network.owns_subnets:
            path = ("network", "existing", "subnet_ids")
            yield Named(named.SUBNET, path, self._network.private_subnets, self._vpc)
        yield Named(
            named.SECURITY_GROUP, ("security_group_ids",), spec.security_group_ids, self._vpc
        )
        for port, sources in spec.allow.items():
            lists = [source for source in sources if source.startswith("pl-")]
            yield Named(named.PREFIX_LIST, ("allow", port), lists)
        # An Output may name the token of another cluster, which appears only as that one starts.
        if not isinstance(spec.token_parameter, DeferredText):
            yield Named(named.PARAMETER, ("token_parameter",), spec.token_parameter)
        for variable, secret in spec.secret_env.items():
            yield _secret(("secret_env", variable), secret)
        for key, volume in spec.volumes.items():
            yield Named(named.FILE_SYSTEM, ("volumes", key, "efs"), volume.efs)
            context = self._vpc | {"zones": self._zones(*spec.nodes().values())}
            yield Named(named.MOUNT_TARGETS, ("volumes", key, "efs"), volume.efs, context)
        for node_path, node in spec.nodes().items():
            is_dormant = isinstance(node, Ec2Workers) and not node.max
            for item in self._of_node(node):
                yield replace(item, path=(*node_path, *item.path), is_dormant=is_dormant)

    def _of_node(self, node: Ec2Head | Ec2Workers) -> Iterator[Named]:
        yield Named(named.SUBNET, ("subnet_ids",), node.subnet_ids, self._vpc)
        yield Named(
            named.SECURITY_GROUP, ("security_group_ids",), node.security_group_ids, self._vpc
        )
        for variable, secret in node.secret_env.items():
            yield _secret(("secret_env", variable), secret)
        if container := node.container:
            machine = self._machines.get(node.instance_type)
            context = {"architecture": machine and docker_architecture(machine.architecture)}
            if isinstance(container.image, DeferredText) or ecr_repository(container.image):
                yield Named(named.IMAGE, ("container", "image"), container.image, context)
            if container.pull_secret:
                yield _secret(("container", "pull_secret"), container.pull_secret)
        config = Located(node.node_config, ("node_config",))
        for found in config.find_all(*_IN_NODE_CONFIG):
            yield Named(_IN_NODE_CONFIG[str(found.path[-1])], found.path, found.value)
        reservations = list(config.find_all("CapacityReservationId"))
        if isinstance(node, Ec2Workers) and node.capacity_reservation:
            reservations.append(Located(node.capacity_reservation, ("capacity_reservation",)))
        for found in reservations:
            fit = {"instance_type": node.instance_type, "zones": self._zones(node)}
            yield Named(named.RESERVATION, found.path, found.value, fit)

    def _zones(self, *nodes: Ec2Head | Ec2Workers) -> pulumi.Output[list[str] | None]:
        """Returns the zones that these nodes may be in, or None unless all are known."""

        async def of_node(node: Ec2Head | Ec2Workers) -> list[str | None]:
            network = self._network
            if network.owns_subnets and not node.subnet_ids:
                zones = [await known_unless_secret(zone) for zone in network.zones]
            else:
                ids = await known_unless_secret(
                    with_outputs(node.subnet_ids or network.private_subnets)
                )
                zones = [await zone_of(subnet, self._opts) for subnet in ids or ()] or [None]
            return zones[:1] if isinstance(node, Ec2Head) else zones

        async def of_all() -> list[str] | None:
            zones = {zone for node in nodes for zone in await of_node(node)}
            return None if None in zones else sorted(filter(None, zones))

        return as_output(of_all())


def _secret(path: KeyPath, secret: Ec2Secret) -> Named:
    if secret.ssm:
        return Named(named.PARAMETER, (*path, "ssm"), secret.ssm)
    return Named(named.SECRET, (*path, "secrets_manager"), secret.secrets_manager)
