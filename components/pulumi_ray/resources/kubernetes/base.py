"""What the Kubernetes components share: their connection to a cluster, and declaring objects."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, NamedTuple

import pulumi
import pulumi_kubernetes as k8s

from pulumi_ray.core.data import Json, merge, present
from pulumi_ray.core.placeholders import LateItems, Unknown, placeholder, unknowns
from pulumi_ray.render.kubernetes import gates
from pulumi_ray.render.kubernetes.kubeconfig import cluster_flags
from pulumi_ray.resources.arguments import Arguments
from pulumi_ray.resources.base import Component, provider_for
from pulumi_ray.resources.inputs import with_outputs
from pulumi_ray.resources.kubernetes.cloud import Cloud
from pulumi_ray.resources.kubernetes.live import LiveCluster
from pulumi_ray.resources.links import handle_of
from pulumi_ray.spec.kubernetes.platform import Connection, Platform
from pulumi_ray.spec.parse import S
from pulumi_ray.upstream import volcano

# Controllers rewrite whole objects, and so come to own fields that are ours to set.
FORCE = {"pulumi.com/patchForce": "true"}
NO_WAIT = {"pulumi.com/skipAwait": "true"}
# By default the provider deletes an object's dependants first, while their owner is still there.
OWNER_FIRST = {"pulumi.com/deletionPropagationPolicy": "background"}


class Provider(k8s.Provider):
    """A provider that remembers its connection, for commands and for a twin."""

    def __init__(
        self, name: str, connection: Connection, opts: pulumi.ResourceOptions, **more: Any
    ) -> None:
        # Empty means the ambient one. For None the SDK would put this machine's $KUBECONFIG in the
        # state, and every other machine's preview would show a change.
        given = connection.kubeconfig
        kubeconfig = pulumi.Output.secret(with_outputs(given)) if given else ""
        context = with_outputs(connection.context)
        super().__init__(name, context=context, kubeconfig=kubeconfig, opts=opts, **more)
        self.connection, self.identifier = connection, more.get("cluster_identifier")


@dataclass(frozen=True)
class Plan(Generic[S]):
    spec: S
    platform: Platform  # as far as the component knows it
    object_name: str = ""
    connection: Connection = field(default_factory=Connection)
    needs: Sequence[object] = ()  # it comes after the components among these, on their cluster


class Handle(NamedTuple):
    platform: Platform
    object_name: str
    provider: pulumi.ProviderResource | None
    late_children: list[pulumi.Output[Any]]  # declared only once the cluster is known
    cloud: Cloud | None


class Linked:
    """A component that others can be given, to run on its cluster."""

    _handle: Handle


def cloud_among(needs: Sequence[object]) -> Cloud | None:
    clouds = (handle_of(each).cloud for each in needs if isinstance(each, Linked))
    return next(filter(None, clouds), None)


def connect(arguments: Arguments, context: object, kubeconfig: object, eks: object) -> Connection:
    connection = arguments.parse(Connection, {"context": context, "kubeconfig": kubeconfig})
    if eks is not None and not cloud_among([eks]):
        arguments.refuse("eks", eks, 'Pass an EksCluster, such as EksCluster("ml", existing="ml").')
    elif (cloud := cloud_among([eks])) and not cloud.spec.existing:
        arguments.add(connection.beside_new_eks())
    return connection


def custom_resource(
    name: str, manifest: Json, annotations: Json, opts: pulumi.ResourceOptions
) -> k8s.apiextensions.CustomResource:
    return k8s.apiextensions.CustomResource(
        name,
        api_version=manifest["apiVersion"],
        kind=manifest["kind"],
        metadata=with_outputs(merge(present({"annotations": annotations}), manifest["metadata"])),
        spec=with_outputs(manifest["spec"]),
        opts=opts,
    )


class KubernetesComponent(Component[Plan[S]], Linked):
    def __init__(
        self, kind: str, name: str, plan: Plan[S], opts: pulumi.ResourceOptions | None, **shown: str
    ) -> None:
        first = [each for each in plan.needs if isinstance(each, Linked)]
        self._cloud = cloud_among(first)
        handles: list[Handle] = [handle_of(each) for each in first]
        after: list[Any] = [*first, *(child for each in handles for child in each.late_children)]
        after += self._cloud.ready if self._cloud else ()
        links = pulumi.ResourceOptions(depends_on=after)
        is_early = self._starts_early(plan.spec)
        opts = opts if is_early else pulumi.ResourceOptions.merge(opts, links)
        super().__init__(kind, name, plan.spec, opts, **shown)
        self._at_once = super()._child()  # for a child that starts with the component
        if is_early:
            self._after = self._after.merge(links)
        offered = [provider_for("kubernetes", opts), *(each.provider for each in handles)]
        self._cluster: pulumi.ProviderResource | None = next(filter(None, offered), None)
        if plan.connection.is_explicit:
            self._cluster = Provider(name, plan.connection, super()._child())
        self._spec, self._live = plan.spec, LiveCluster(self._cluster)
        self._handle = Handle(plan.platform, plan.object_name, self._cluster, [], self._cloud)

    def _starts_early(self, spec: S) -> bool:
        """Whether only its children wait for its links. One with no child must wait itself."""
        return False

    def _child(self, **options: Any) -> pulumi.ResourceOptions:
        return super()._child(**{"provider": self._cluster, **options})

    def _patch_options(self, **options: Any) -> pulumi.ResourceOptions:
        # A patch's outputs are the whole live object, with no memory of what was secret in it.
        secret = ["metadata", "spec"]
        return self._child(retain_on_delete=True, additional_secret_outputs=secret, **options)

    @property
    def _connection(self) -> Connection:
        return self._cluster.connection if isinstance(self._cluster, Provider) else Connection()

    def _kubectl_flags(self) -> list[str]:
        context, kubeconfig = self._connection.context, self._connection.kubeconfig
        if not any(unknowns([context, kubeconfig])):
            return cluster_flags(context, kubeconfig)
        # Only the credentials in a kubeconfig are secret, and the flags hold none of them.
        given = pulumi.Output.all(with_outputs(context), _unsecret(kubeconfig))
        flags = given.apply(lambda both: cluster_flags(*both))
        return [placeholder(Unknown("cluster", flags), LateItems)]

    def _lift_root(self, name: str, resources: Iterable[str], **options: Any) -> pulumi.Resource:
        """Let Volcano's root queue have any amount of these."""
        return k8s.apiextensions.CustomResourcePatch(
            f"{name}-{volcano.ROOT_QUEUE}",
            api_version=volcano.API_VERSION,
            kind="Queue",
            metadata={"name": volcano.ROOT_QUEUE, "annotations": FORCE},
            spec={"capability": gates.boundless(resources)},
            opts=self._patch_options(**options),
        )

    def _declare(
        self, name: str, manifest: Json, annotations: Json, **options: Any
    ) -> k8s.apiextensions.CustomResource:
        return custom_resource(name, manifest, annotations, self._child(**options))


def wait_for(*conditions: str) -> dict[str, str]:
    """The annotation that makes the provider wait until all of these hold."""
    return {"pulumi.com/waitFor": json.dumps(conditions) if conditions[1:] else conditions[0]}


def _unsecret(value: str | None) -> pulumi.Output[Any]:
    return pulumi.Output.unsecret(pulumi.Output.from_input(with_outputs(value)))
