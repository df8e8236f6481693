"""EksCluster: Kubernetes on AWS, with nodes that follow the workloads."""

import asyncio
from collections.abc import Iterator, Mapping
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import pulumi
import pulumi_aws as aws
from typing_extensions import Unpack

from pulumi_ray.args import EksArgs, NetworkArgs
from pulumi_ray.aws.invoke import invoke_options
from pulumi_ray.aws.ownership import Ownership
from pulumi_ray.aws.preflight import require_named
from pulumi_ray.core.problems import KeyPath, Problem
from pulumi_ray.ec2.network.component import NetworkPlan, RayNetwork, region_problems, shared_or_own
from pulumi_ray.ec2.network.settings import NetworkSpec
from pulumi_ray.ec2.network.validate import network_problems
from pulumi_ray.eks import (
    access,
    api_reachability,
    bootstrap,
    control_plane,
    kubeconfig,
    preflight,
    validate,
)
from pulumi_ray.eks.cloud import EksCloud
from pulumi_ray.eks.named import named_by_cluster
from pulumi_ray.eks.node_pools import Sizes
from pulumi_ray.eks.ownership import refuse_deleting_existing
from pulumi_ray.eks.settings import EksSpec
from pulumi_ray.kubernetes.component import Handle, Linked, Provider
from pulumi_ray.kubernetes.platform import Connection, Platform
from pulumi_ray.runtime.arguments import Arguments
from pulumi_ray.runtime.component import (
    Component,
    descendants,
    from_plan,
    handle_of,
    provider_for,
    retained_if,
)
from pulumi_ray.runtime.inputs import as_placeholder, with_outputs
from pulumi_ray.runtime.outputs import as_output, in_background, known
from pulumi_ray.runtime.reporting import report
from pulumi_ray.settings.parse import without_ignored


class EksPlan(NamedTuple):
    spec: EksSpec
    network: RayNetwork | NetworkSpec | None  # an existing cluster needs none
    sizes: Sizes = None
    instance_types: Mapping[KeyPath, list[str]] = {}  # by group


class EksCluster(Component[EksPlan], Linked):
    """An EKS cluster in Auto Mode, or with `existing` a handle on your own."""

    cluster_name: pulumi.Output[str]
    """Its name in EKS."""
    endpoint: pulumi.Output[str]
    """The URL of its API server."""
    kubeconfig: pulumi.Output[str]
    """A kubeconfig that holds no credential: the AWS CLI logs in as whoever uses it."""
    kubeconfig_command: pulumi.Output[str]
    """Sets kubectl up, with the context that the workloads' commands name."""

    def __init__(
        self,
        name: str,
        *,
        network: RayNetwork | NetworkArgs | None = None,
        opts: pulumi.ResourceOptions | None = None,
        **settings: Unpack[EksArgs],
    ) -> None:
        """`network` is a RayNetwork to share, or the settings of one for this cluster alone."""
        arguments = Arguments(name, opts)
        shared, own = shared_or_own(arguments, network)
        network_spec = handle_of(shared).spec if shared else own
        spec = arguments.accept(EksSpec, settings, partial(_problems, arguments.name, network_spec))
        own = own.within(spec.tags, spec.roles)
        if not spec.existing:
            problems = [problem.under("network") for problem in network_problems(own)]
            report(name, [*problems, *api_reachability.aws_cli_problems()])
        self._declare_plan(name, EksPlan(spec, shared or own), opts)

    def _declare_plan(self, name: str, plan: EksPlan, opts: pulumi.ResourceOptions | None) -> None:
        spec = plan.spec
        super().__init__("EksCluster", name, spec, retained_if(spec.retain_on_delete, opts))
        declare = self._look_up_existing if spec.existing else self._declare_new
        provider, cloud = declare(name, plan, opts)
        self._handle = Handle(Platform(), "", provider, [], cloud)

    def _look_up_existing(
        self, name: str, plan: EksPlan, opts: pulumi.ResourceOptions | None
    ) -> tuple[Provider, EksCloud]:
        spec = plan.spec
        network = plan.network if isinstance(plan.network, RayNetwork) else None
        lookup = aws.eks.get_cluster_output(
            name=with_outputs(spec.existing), opts=invoke_options(opts)
        )
        cluster = pulumi.Output.all(lookup, refuse_deleting_existing(name, lookup, network))[0]
        provider = self._connect(name, spec, cluster, cluster.certificate_authorities[0].data)
        return provider, EksCloud(spec, cluster.name, cluster.arn, provider_for("aws", opts))

    def _declare_new(
        self, name: str, plan: EksPlan, opts: pulumi.ResourceOptions | None
    ) -> tuple[Provider, EksCloud]:
        spec, network, child = plan.spec, plan.network, self._child
        self._owner = ownership = Ownership(name, self._retained, self)
        if not isinstance(network, RayNetwork):
            network_plan = NetworkPlan(network or NetworkSpec(), holds_eks=True)
            network = from_plan(RayNetwork, name, network_plan, child())
        group, ingress = control_plane.declare_api_security_group(name, spec, network, child)
        eks_name = control_plane.cluster_name(name, group)
        checked = as_output(self._preflight(name, plan, network, eks_name))
        cluster = control_plane.declare_cluster(
            name, spec, eks_name, group, network, child, checked
        )
        in_background(api_reachability.warn_if_excluded(name, spec, cluster.endpoint))
        admins = access.declare_admins(name, cluster, spec, child)
        provider = self._connect(name, spec, cluster, cluster.certificate_authority.data, admins)
        in_cluster = partial(child, provider=provider)
        subnets = handle_of(network).private_subnets
        pools = bootstrap.declare_node_pools(
            name, spec, plan.sizes, cluster, subnets, child, in_cluster
        )
        ready = [*pools, bootstrap.declare_storage_class(name, in_cluster)]
        ownership.record(pulumi.Output.all(admins, ingress).apply(lambda _: [*descendants(self)]))
        account = provider_for("aws", opts)
        cloud = EksCloud(spec, cluster.name, cluster.arn, account, ready, plan.sizes, network)
        return provider, cloud

    async def _preflight(
        self, name: str, plan: EksPlan, network: RayNetwork, eks_name: pulumi.Output[str]
    ) -> list[pulumi.Resource]:
        """Raises if AWS's checks fail. Returns `[]`, for use in `depends_on`."""
        version, opts, handle = plan.spec.version or "", self._child(), handle_of(network)
        # Another region's zones offer no type at all, so any other finding would mislead.
        report(name, await region_problems(handle, opts))
        existing_subnets = [] if handle.owns_subnets else with_outputs(handle.private_subnets)
        control_subnets = control_plane.control_plane_subnets(network)
        results = await asyncio.gather(
            require_named(name, named_by_cluster(plan.spec, network), provider_for("aws", opts)),
            preflight.version_problems(version, opts),
            preflight.edit_problems(eks_name, version, control_subnets, opts),
            preflight.subnet_problems(existing_subnets, opts),
            preflight.offering_problems(plan.instance_types, network, opts),
        )
        report(name, chain.from_iterable(results))
        return []

    def _connect(
        self,
        name: str,
        spec: EksSpec,
        cluster: Any,
        authority: pulumi.Output[str],
        admins: pulumi.Output[list[pulumi.Resource]] | None = None,
    ) -> Provider:
        """Sets the component's outputs, and declares a Kubernetes provider with its kubeconfig."""
        login = as_output(kubeconfig.provider_login(name, self._child()))

        async def once_usable(values: list[Any]) -> str:
            text = kubeconfig.kubeconfig(*values)
            # Awaited, and not an input: a preview that adds an admin must still know the text.
            for entry in await known(admins) or ():
                await entry.urn.future()
            if not spec.existing:
                await api_reachability.wait_until_reachable(name, spec, text)
            return text

        inputs = cluster.name, cluster.region, cluster.endpoint, authority, login
        text: pulumi.Output[Any] = pulumi.Output.all(*inputs).apply(once_usable)
        connection = Connection.model_construct(kubeconfig=as_placeholder("kubeconfig", text))
        command = pulumi.Output.all(cluster.name, cluster.region, login)
        self._export(
            cluster_name=cluster.name,
            endpoint=cluster.endpoint,
            kubeconfig=text,
            kubeconfig_command=command.apply(lambda values: kubeconfig.setup_command(*values)),
        )
        # Otherwise a new certificate authority would count as another cluster, and replace all.
        return Provider(
            name, connection, self._child(depends_on=admins), cluster_identifier=cluster.arn
        )


def _problems(name: str, network: NetworkSpec, spec: EksSpec) -> Iterator[Problem]:
    yield from validate.cluster_problems(name, spec, network)
    for problem in without_ignored(validate.network_problems(spec, network), network):
        yield problem.under("network")
