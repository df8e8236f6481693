"""Lists what an EKS cluster and its workloads name in AWS."""

from collections.abc import Callable, Iterator

from pulumi_ray.aws import named
from pulumi_ray.aws.preflight import Named
from pulumi_ray.core.problems import KeyPath
from pulumi_ray.ec2.network.component import RayNetwork
from pulumi_ray.eks.settings import EksSpec
from pulumi_ray.formats.manifest import Workload
from pulumi_ray.formats.node_affinity import possible_values
from pulumi_ray.kubernetes.features.domain import CERTIFICATE, DOMAIN
from pulumi_ray.kubernetes.preflight.references import is_dormant
from pulumi_ray.kubernetes.workloads.settings import WorkloadSpec
from pulumi_ray.remote.shared.registries import ecr_repository
from pulumi_ray.runtime.component import handle_of
from pulumi_ray.upstream import karpenter


def named_by_cluster(spec: EksSpec, network: RayNetwork) -> Iterator[Named]:
    yield Named(named.POLICY, ("roles", "permissions_boundary"), spec.roles.permissions_boundary)
    if not (handle := handle_of(network)).owns_subnets:
        path = ("network", "existing", "subnet_ids")
        yield Named(named.SUBNET, path, handle.private_subnets, {"vpc": network.vpc_id})


def named_by_workload(
    spec: WorkloadSpec, workload: Workload, to_setting: Callable[[KeyPath], KeyPath]
) -> Iterator[Named]:
    if spec.iam:
        yield from named.named_by_iam(spec.iam, spec.roles)
    for group in workload.groups:
        allowed = possible_values(group.pod, karpenter.ARCHITECTURE)
        context = {"architecture": allowed[0] if len(allowed) == 1 else None}
        for container in (*group.pod.at("containers").items, *group.pod.at("initContainers").items):
            if ecr_repository((image := container.at("image")).text):
                path = to_setting(image.path)
                yield Named(named.IMAGE, path, image.text, context, is_dormant(group))
    annotations = workload.root.at("spec", "serveService", "metadata", "annotations")
    if (arns := annotations.at(CERTIFICATE)) and not annotations.at(DOMAIN):
        listed = [arn.strip() for arn in arns.text.split(",") if ":acm:" in arn]
        yield Named(named.CERTIFICATE, to_setting(arns.path), listed)
