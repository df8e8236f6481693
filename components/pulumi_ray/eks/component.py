"""EksCluster: Kubernetes on AWS, with nodes that follow the workloads."""

import asyncio
from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple

import pulumi
import pulumi_aws as aws
from typing_extensions import Unpack

from pulumi_ray.args import EksArgs, NetworkArgs
from pulumi_ray.aws.invoke import invoke_options
from pulumi_ray.aws.ownership import Ownership
from pulumi_ray.core.problems import KeyPath, Problem
from pulumi_ray.ec2.network.component import NetworkPlan, RayNetwork, shared_or_own
from pulumi_ray.ec2.network.settings import NetworkSpec
from pulumi_ray.ec2.network.validate import network_problems
from pulumi_ray.eks import (
    access,
    api_reachability,
    bootstrap,
    control_plane,
    existing,
    kubeconfig,
    preflight,
)
from pulumi_ray.eks import validate as review
from pulumi_ray.eks.cloud import Eks
from pulumi_ray.eks.node_pools import Sizes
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
from pulumi_ray.runtime.outputs import in_background, known
from pulumi_ray.runtime.reporting import report


class EksPlan(NamedTuple):
    spec: EksSpec
    network: RayNetwork | NetworkSpec | None  # an existing cluster needs none
    sizes: Sizes = None
    choices: Mapping[KeyPath, list[str]] = {}  # of instance types, by group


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
        place = handle_of(shared).spec if shared else own
        spec = arguments.accept(EksSpec, settings, partial(_problems, arguments.name, place))
        own = own.within(spec.tags, spec.roles)
        if not spec.existing:
            problems = [each.under("network") for each in network_problems(own)]
            report(name, [*problems, *api_reachability.program_problems()])
        self._declare_plan(name, EksPlan(spec, shared or own), opts)

    def _declare_plan(self, name: str, plan: EksPlan, opts: pulumi.ResourceOptions | None) -> None:
        spec, network = plan.spec, plan.network
        super().__init__("EksCluster", name, spec, retained_if(spec.retain_on_delete, opts))
        account = provider_for("aws", opts)
        if spec.existing:
            options = invoke_options(opts)
            found = aws.eks.get_cluster_output(name=with_outputs(spec.existing), opts=options)
            shared = network if isinstance(network, RayNetwork) else None
            found = pulumi.Output.all(found, existing.refuse_deletion(name, found, shared))[0]
            provider = self._connect(name, spec, found, found.certificate_authorities[0].data)
            cloud = Eks(spec, found.name, found.arn, account)
        else:
            self._owner = ownership = Ownership(name, self._retained, self)
            if not isinstance(network, RayNetwork):
                own = NetworkPlan(network or NetworkSpec(), holds_eks=True)
                network = from_plan(RayNetwork, name, own, self._child())
            group, rules = control_plane.api_group(name, spec, network, self._child)
            cluster = self._create(name, plan, network, group)
            admins = access.administrators(name, cluster, spec, self._child)
            provider = self._connect(
                name, spec, cluster, cluster.certificate_authority.data, admins
            )
            inside = partial(self._child, provider=provider)
            subnets = handle_of(network).private_subnets
            pools = bootstrap.node_pools(
                name, spec, plan.sizes, cluster, subnets, self._child, inside
            )
            ready = [*pools, bootstrap.storage_class(name, inside)]
            cloud = Eks(spec, cluster.name, cluster.arn, account, ready, plan.sizes, network)
            ownership.record(pulumi.Output.all(admins, rules).apply(lambda _: [*descendants(self)]))
        self._handle = Handle(Platform(), "", provider, [], cloud)

    def _create(
        self, name: str, plan: EksPlan, network: RayNetwork, group: aws.ec2.SecurityGroup
    ) -> aws.eks.Cluster:
        own_name = control_plane.cluster_name(name, group)
        judged: pulumi.Output[Any] = pulumi.Output.from_input(
            self._judge(name, plan, network, own_name)
        )
        cluster = control_plane.control_plane(
            name, plan.spec, own_name, group, network, self._child, judged
        )
        in_background(api_reachability.warn_if_outside(name, plan.spec, cluster.endpoint))
        return cluster

    async def _judge(
        self, name: str, plan: EksPlan, network: RayNetwork, own_name: pulumi.Output[str]
    ) -> list[pulumi.Resource]:
        """Nothing to depend on, unless AWS has something against the settings."""
        version, opts, handle = plan.spec.version or "", self._child(), handle_of(network)
        subnets = [] if handle.owns_subnets else with_outputs(handle.private_subnets)
        found = await asyncio.gather(
            preflight.version_problems(version, opts),
            preflight.edit_problems(
                own_name, version, control_plane.control_subnets(network), opts
            ),
            preflight.subnet_problems(subnets, opts),
            preflight.offer_problems(plan.choices, network, opts),
        )
        report(name, [problem for each in found for problem in each])
        return []

    def _connect(
        self,
        name: str,
        spec: EksSpec,
        cluster: Any,
        authority: pulumi.Output[str],
        admins: pulumi.Output[list[pulumi.Resource]] | None = None,
    ) -> Provider:
        """Export the way in, and make the provider that takes it."""
        login = pulumi.Output.from_input(access.login_of(name, self._child()))

        async def once_usable(parts: list[Any]) -> str:
            text = kubeconfig.kubeconfig(*parts)
            # Awaited, and not an input: a preview that adds an admin must still know the text.
            for each in await known(admins) or ():
                await each.urn.future()
            if not spec.existing:
                await api_reachability.until_reachable(name, spec, text)
            return text

        parts = cluster.name, cluster.region, cluster.endpoint, authority, login
        text: pulumi.Output[Any] = pulumi.Output.all(*parts).apply(once_usable)
        connection = Connection.model_construct(kubeconfig=as_placeholder("kubeconfig", text))
        command = pulumi.Output.all(cluster.name, cluster.region, login)
        self._export(
            cluster_name=cluster.name,
            endpoint=cluster.endpoint,
            kubeconfig=text,
            kubeconfig_command=command.apply(lambda each: kubeconfig.setup_command(*each)),
        )
        # Otherwise a new certificate authority would count as another cluster, and replace all.
        return Provider(
            name, connection, self._child(depends_on=admins), cluster_identifier=cluster.arn
        )


def _problems(name: str, network: NetworkSpec, spec: EksSpec) -> list[Problem]:
    of_network = (each.under("network") for each in review.network_problems(spec, network))
    return [
        *review.cluster_problems(name, spec),
        *review.reach_problems(spec, network),
        *of_network,
    ]
