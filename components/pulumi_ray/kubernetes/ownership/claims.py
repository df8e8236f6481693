"""Who owns a queue, an installation or a workload, and how it passes from one stack to another.

A stack owns one of these for as long as it holds its *claim*, a Lease. Pulumi creates the claim
first, and deletes it even where it retains the objects. Only one stack can create it.
"""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from typing import Any, NamedTuple

import pulumi
import pulumi_kubernetes as k8s

from pulumi_ray.core.data import Json, dig, merge
from pulumi_ray.core.problems import Problem
from pulumi_ray.core.quoting import command_line
from pulumi_ray.core.rules import error, rule
from pulumi_ray.kubernetes.client.annotations import AWAITED, FORCE, OWNER_FIRST
from pulumi_ray.kubernetes.client.kubeconfig import kubeconfig_text
from pulumi_ray.kubernetes.client.provider import kubeconfig_input, provider_settings
from pulumi_ray.kubernetes.client.reads import MANAGER, Address, LiveCluster, stop_on_api_error
from pulumi_ray.kubernetes.labels import CLAIM
from pulumi_ray.kubernetes.ownership.state import field_managers, recorded_object
from pulumi_ray.runtime.inputs import with_outputs
from pulumi_ray.runtime.outputs import as_output, known
from pulumi_ray.runtime.per_run import once_per_run
from pulumi_ray.runtime.reporting import RefusedError
from pulumi_ray.runtime.state import recorded_resources

LEASE = ("coordination.k8s.io/v1", "Lease")
# The namespace of the claims on what belongs to the whole cluster.
CLUSTER_WIDE = "kube-system"
# On an object: a stack may take it over once no claim names it.
ADOPTABLE = {"pulumi-ray/adoptable": "true"}
# On a namespace, and on what release 0.2.0 created: the stack that created it.
STACK = "pulumi-ray/stack"
_FIELD_MANAGER = "pulumi.com/patchFieldManager"
HELM_RELEASE = "meta.helm.sh/release-name"


def stack_name() -> str:
    return f"{pulumi.get_project()}/{pulumi.get_stack()}"


def annotation(live: Json | None, key: str) -> str | None:
    value: str | None = dig(live, "metadata", "annotations", key)
    return value


def is_adoptable(live: Json) -> bool:
    return all(annotation(live, key) == value for key, value in ADOPTABLE.items())


def describe_owner(live: Json) -> str:
    """Says who owns an object that has no claim, for a message."""
    if release := annotation(live, HELM_RELEASE):
        return f"the Helm release {release}"
    if stack := annotation(live, STACK):
        return f"the stack {stack}"
    creator = next(iter(field_managers(live)), None)
    return f"whoever created it with {creator}" if creator else "someone else"


def kubectl_command(verb: str, address: Address, *more: str) -> str:
    namespace = ["--namespace", address.namespace] if address.namespace else []
    words = ("kubectl", verb, address.kind.lower(), address.name, *namespace, *more)
    return f"`{command_line(*words)}`"


def marking_command(address: Address) -> str:
    """Returns the command that names this stack as an object's creator."""
    return kubectl_command("annotate", address, "--overwrite", f"{STACK}={stack_name()}")


def how_to_adopt(address: Address) -> str:
    annotations = (f"{key}={value}" for key, value in ADOPTABLE.items())
    command = kubectl_command("annotate", address, *annotations)
    return f"To take it over, have its owner stop managing it, and run {command}."


def ownership_error(name: str, message: str, fix: str) -> RefusedError:
    """Returns the error for a step that would change or delete what is not the stack's."""
    return RefusedError(name, list(_ownership_problems(message, fix)))


@rule("kubernetes-ownership", mandatory=True)
def _ownership_problems(message: str, fix: str) -> Iterator[Problem]:
    """A stack creates, takes over or deletes only the queues, charts and workloads that it owns."""
    yield error((), message, fix)


@once_per_run
def _declared() -> dict[object, "Claim"]:
    """Returns the program's claims, by their clusters and addresses."""
    return {}


async def is_declared(claim: Address, cluster: LiveCluster) -> bool:
    """True if a component of this program holds the claim."""
    return (await cluster.access(), claim) in _declared()


async def is_ours(claim: Address, live: Json | None) -> bool:
    """True if the state has this claim, whatever the stack was called when it took it."""
    resource = await recorded_object(claim)
    return bool(live and resource and _holder(resource.output("spec")) == _holder(live["spec"]))


def _holder(spec: Json | None) -> str:
    return str(dig(spec, "holderIdentity"))


class ClaimTarget(NamedTuple):
    """The queue, installation or workload that a claim is on."""

    title: str
    claim: Address
    fix: str
    """What to do if another stack holds the claim."""
    inspect: Callable[[bool], Awaitable[bool]]
    """Raises if the objects are someone else's, and returns True if they must be adopted.

    Its argument says whether the stack holds the claim already.
    """
    annotations: Json = {}


class Claim:
    """A component's hold on its objects. They depend on `granted`, and have `transform`."""

    def __init__(
        self, name: str, target: ClaimTarget, cluster: LiveCluster, opts: pulumi.ResourceOptions
    ) -> None:
        self.name, self._target, self._cluster = name, target, cluster
        self._adopter = asyncio.ensure_future(self._inspect(opts.parent))
        inspected: pulumi.Output[Any] = as_output(self._adopter).apply(lambda _: [])
        self.lease = k8s.coordination.v1.Lease(
            f"{name}-claim",
            metadata={
                "name": target.claim.name,
                "namespace": with_outputs(target.claim.namespace),
                "labels": {CLAIM: "true"},
                "annotations": FORCE | OWNER_FIRST | target.annotations,
            },
            spec={"holder_identity": stack_name()},
            opts=opts.merge(pulumi.ResourceOptions(depends_on=inspected)),
        )
        self.granted: pulumi.Output[Any] = inspected.apply(lambda _: [self.lease])

    async def _inspect(self, parent: pulumi.Resource | None) -> pulumi.ProviderResource | None:
        """Raises unless the stack may own the target. Returns the provider of adopted objects."""
        name, target, cluster = self.name, self._target, self._cluster
        namespace = await known(with_outputs(target.claim.namespace))
        access = await cluster.access()
        if not (namespace and access):
            return None  # the update will know
        address = target.claim._replace(namespace=namespace)
        if (first := _declared().setdefault((access, address), self)) is not self:
            message = f"{first.name} declares {target.title} too, and only one of them can own it."
            raise ownership_error(name, message, "Declare it once, or give each its own name.")
        with stop_on_api_error(name, f"who owns or uses {target.title}"):
            lease = await cluster.get(*address)
            if lease and not await is_ours(address, lease):
                raise self._held_by_another(address, _holder(lease["spec"]))
            adopts = await target.inspect(bool(lease))
        if adopts:
            pulumi.log.info(f"{name}: This stack takes over {target.title}, which has no owner.")
        # Adopted objects keep that provider: Pulumi before 3.151 replaces what changes provider.
        adopter = f"{name}-adopter"
        # The parent's type is compared too, since a queue and a workload may have one name.
        urn_end = f"{parent and parent.pulumi_resource_type}$pulumi:providers:kubernetes::{adopter}"
        if adopts or any(resource.urn.endswith(urn_end) for resource in await recorded_resources()):
            return await _upserting_provider(adopter, cluster.provider, parent)
        return None

    def _held_by_another(self, claim: Address, holder: str) -> RefusedError:
        title, owner = self._target.title, f"the stack {holder}"
        if holder == stack_name():
            owner = f"a stack named {holder}, whose state is not this one's"
        return ownership_error(
            self.name,
            f"{title[0].upper()}{title[1:]} belongs to {owner}.",
            f"{self._target.fix} If that stack is gone, run {kubectl_command('delete', claim)}.",
        )

    async def transform(
        self, args: pulumi.ResourceTransformArgs
    ) -> pulumi.ResourceTransformResult | None:
        """Makes Pulumi adopt an existing object, by applying over it instead of creating it."""
        is_object = args.custom and args.type_.startswith("kubernetes:")
        if not is_object or args.type_.endswith("Patch") or not (adopter := await self._adopter):
            return None
        props: Json = dict(args.props)
        metadata = pulumi.Output.from_input(props["metadata"])  # it may be an Output already
        annotations = dict(FORCE)
        if plain := await known(metadata):
            address = Address.of(props["apiVersion"], props["kind"], {"metadata": plain})
            try:
                manager = await known(as_output(self._field_manager(address)))
            except pulumi.RunError:
                return None  # Pulumi reports the Output's error, and nothing is applied over it
            annotations[_FIELD_MANAGER] = str(manager)

        def annotate(value: Json) -> Any:
            return merge(value, {"annotations": annotations})

        is_plain = isinstance(props["metadata"], dict)
        props["metadata"] = annotate(props["metadata"]) if is_plain else metadata.apply(annotate)
        # Were it replaced the other way round, deleting the old one would delete the new one.
        opts = pulumi.ResourceOptions(provider=adopter, delete_before_replace=True)
        return pulumi.ResourceTransformResult(props, args.opts.merge(opts))

    async def _field_manager(self, address: Address) -> str:
        resource = await recorded_object(address)
        if earlier := resource and dig(resource.output("metadata"), "annotations", _FIELD_MANAGER):
            return str(earlier)
        with stop_on_api_error(self.name, f"who has written the {address}"):
            return _main_applier(await self._cluster.get(*address))


async def _upserting_provider(
    name: str, provider: pulumi.ProviderResource | None, parent: pulumi.Resource | None
) -> pulumi.ProviderResource:
    """Declares a second provider for the same cluster, which applies over existing objects."""
    settings = await provider_settings(provider) or {}
    upserting = k8s.Provider(
        name,
        kubeconfig=kubeconfig_input(kubeconfig_text(settings["kubeconfig"])),
        context=settings["context"],
        cluster=settings["cluster"],
        cluster_identifier=settings["clusterIdentifier"],
        upsert_existing_objects=True,
        opts=pulumi.ResourceOptions(parent=parent, depends_on=provider),
    )
    await upserting.urn.future()  # not in a transform, which holds one of Pulumi's threads
    return upserting


def _main_applier(live: Json | None) -> str:
    """Returns Pulumi's field manager with the most fields, since only it can remove them again."""
    entries = [
        entry
        for entry in dig(live, "metadata", "managedFields") or []
        if entry.get("operation") == "Apply" and entry["manager"].startswith(MANAGER)
        if dig(entry, "fieldsV1", "f:metadata", "f:annotations", f"f:{AWAITED}") is None
    ]
    largest = max(entries, key=lambda entry: len(str(entry["fieldsV1"])), default=None)
    return str(largest["manager"]) if largest else f"{MANAGER}-adopter"


async def stop_managing(
    name: str, address: Address, cluster: LiveCluster, opts: pulumi.ResourceOptions
) -> None:
    """Keeps Pulumi from deleting an object in the state, by reading it under its old name."""
    if not (resource := await recorded_object(address)):
        return
    with stop_on_api_error(name, f"whether this update would delete the {address}"):
        is_gone = await cluster.access() and not await cluster.get(*address)
    if not is_gone:
        group = resource.type.split(":")[1]
        k8s.apiextensions.CustomResource.get(name, group, address.kind, address.name, opts)
