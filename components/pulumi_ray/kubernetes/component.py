"""What the Kubernetes components share: their connection to a cluster, and declaring objects."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Generic, NamedTuple

import pulumi
import pulumi_kubernetes as k8s

from pulumi_ray.core.data import Json, drop_empty, merge
from pulumi_ray.core.placeholders import DeferredItems, Unknown, placeholder, unknowns
from pulumi_ray.kubernetes.client.kubeconfig import cluster_flags
from pulumi_ray.kubernetes.client.provider import kubeconfig_input
from pulumi_ray.kubernetes.client.reads import LiveCluster
from pulumi_ray.kubernetes.cloud import Cloud
from pulumi_ray.kubernetes.ownership.claims import Claim, ClaimTarget
from pulumi_ray.kubernetes.platform import Connection, Platform
from pulumi_ray.runtime.arguments import Arguments
from pulumi_ray.runtime.component import Component, handle_of, provider_for, settings_input
from pulumi_ray.runtime.engine import start_transform_server
from pulumi_ray.runtime.inputs import with_outputs
from pulumi_ray.settings.parse import S


class Provider(k8s.Provider):
    """A provider that remembers its connection, for the commands in outputs."""

    def __init__(
        self, name: str, connection: Connection, opts: pulumi.ResourceOptions, **more: Any
    ) -> None:
        kubeconfig = kubeconfig_input(with_outputs(connection.kubeconfig))
        context = with_outputs(connection.context)
        super().__init__(name, context=context, kubeconfig=kubeconfig, opts=opts, **more)
        self.connection = connection


@dataclass(frozen=True)
class Plan(Generic[S]):
    """The validated arguments of a component."""

    spec: S
    platform: Platform  # as far as the component knows it
    object_name: str = ""
    connection: Connection = field(default_factory=Connection)
    needs: Sequence[object] = ()  # it comes after the components among these, on their cluster
    keeper: pulumi.Resource | None = None  # of a queue in an environment


class Handle(NamedTuple):
    """What a component tells the components that are given it as an argument."""

    platform: Platform
    object_name: str
    provider: pulumi.ProviderResource | None
    late_children: list[pulumi.Output[Any]]  # declared only once the cluster is known
    cloud: Cloud | None


class Linked:
    """A component that others can be given, to run on its cluster."""

    _handle: Handle


def cloud_among(needs: Sequence[object]) -> Cloud | None:
    clouds = (handle_of(need).cloud for need in needs if isinstance(need, Linked))
    return next(filter(None, clouds), None)


def platform_on(cloud: Cloud, platform: Platform) -> Platform:
    """Returns the platform with what follows from running on this cloud."""
    volcano = cloud.with_node_autoscaler(platform.volcano)
    return replace(platform, volcano=volcano, is_eks=True, gpu_models=cloud.gpu_models)


def connect(arguments: Arguments, context: object, kubeconfig: object, eks: object) -> Connection:
    connection = arguments.parse(Connection, {"context": context, "kubeconfig": kubeconfig})
    cloud = cloud_among([eks])
    if eks is not None and not cloud:
        fix = 'Pass an EksCluster, such as EksCluster("ml", existing="ml").'
        arguments.add_type_error("eks", eks, fix)
    elif cloud and cloud.is_new:
        arguments.add(connection.conflicts_with_new_eks())
    return connection


def custom_resource(
    name: str, manifest: Json, annotations: Json, opts: pulumi.ResourceOptions
) -> k8s.apiextensions.CustomResource:
    return k8s.apiextensions.CustomResource(
        name,
        api_version=manifest["apiVersion"],
        kind=manifest["kind"],
        metadata=with_outputs(
            merge(drop_empty({"annotations": annotations}), manifest["metadata"])
        ),
        spec=with_outputs(manifest["spec"]),
        opts=opts,
    )


class KubernetesComponent(Component[Plan[S]], Linked):
    def __init__(
        self, kind: str, name: str, plan: Plan[S], opts: pulumi.ResourceOptions | None, **shown: str
    ) -> None:
        linked = [need for need in plan.needs if isinstance(need, Linked)]
        self._cloud = cloud_among(linked)
        handles: list[Handle] = [handle_of(need) for need in linked]
        after: list[Any] = [*linked]
        after += (child for handle in handles for child in handle.late_children)
        if self._cloud:
            after += self._cloud.ready
        opts = pulumi.ResourceOptions.merge(opts, pulumi.ResourceOptions(depends_on=after))
        super().__init__(kind, name, plan.spec, opts, settings_input(plan.spec) | shown)
        start_transform_server()
        offered = [provider_for("kubernetes", opts), *(handle.provider for handle in handles)]
        self._cluster: pulumi.ProviderResource | None = next(filter(None, offered), None)
        if plan.connection.is_explicit:
            self._cluster = Provider(name, plan.connection, super()._child())
        self._spec, self._live = plan.spec, LiveCluster(self._cluster)
        self._handle = Handle(plan.platform, plan.object_name, self._cluster, [], self._cloud)

    def _child(self, **options: Any) -> pulumi.ResourceOptions:
        # Edits replace an object under its name, so a retained one would be in its successor's way.
        return super()._child(**{"provider": self._cluster, "deleted_by_edits": True, **options})

    def _never_kept(self, **options: Any) -> pulumi.ResourceOptions:
        """Returns the options of a child that is deleted even if the component is retained."""
        return self._child(deleted_by_edits=False, retain_on_delete=False, **options)

    def _claim_ownership(self, name: str, target: ClaimTarget) -> Claim:
        """Declares a claim, which every child that is declared afterwards waits for."""
        claim = Claim(name, target, self._live, self._never_kept())
        after_claim = pulumi.ResourceOptions(depends_on=claim.granted, transforms=[claim.transform])
        self._after = self._after.merge(after_claim)
        return claim

    def _patch_options(self, **options: Any) -> pulumi.ResourceOptions:
        # A patch's outputs are the whole live object, with no memory of what was secret in it.
        secret = ["metadata", "spec"]
        return self._child(
            deleted_by_edits=False,
            retain_on_delete=True,
            additional_secret_outputs=secret,
            **options,
        )

    @property
    def _connection(self) -> Connection:
        return self._cluster.connection if isinstance(self._cluster, Provider) else Connection()

    def _kubectl_flags(self) -> list[str]:
        context, kubeconfig = self._connection.context, self._connection.kubeconfig
        if not any(unknowns([context, kubeconfig])):
            return cluster_flags(context, kubeconfig)
        # Only the credentials in a kubeconfig are secret, and the flags hold none of them.
        resolved = pulumi.Output.all(with_outputs(context), _unsecret(kubeconfig))
        flags = resolved.apply(lambda both: cluster_flags(*both))
        return [placeholder(Unknown("cluster", flags), DeferredItems)]

    def _declare(
        self, name: str, manifest: Json, annotations: Json, **options: Any
    ) -> k8s.apiextensions.CustomResource:
        return custom_resource(name, manifest, annotations, self._child(**options))


def _unsecret(value: str | None) -> pulumi.Output[Any]:
    return pulumi.Output.unsecret(pulumi.Output.from_input(with_outputs(value)))
