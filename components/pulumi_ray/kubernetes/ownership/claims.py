"""Who owns a queue, an installation or a workload, and how it passes from one stack to another.

A stack owns a thing for as long as it holds the thing's *claim*, a Lease. Pulumi creates the claim
before the thing, and deletes it even where it keeps the thing. Only one stack can create it.
"""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, NamedTuple

import pulumi
import pulumi_kubernetes as k8s

from pulumi_ray.core.data import Json, dig, merge
from pulumi_ray.core.problems import Problem
from pulumi_ray.core.quoting import command_line
from pulumi_ray.kubernetes.client.annotations import AWAITED, FORCE, OWNER_FIRST
from pulumi_ray.kubernetes.client.kubeconfig import kubeconfig_text
from pulumi_ray.kubernetes.client.provider import provider_settings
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
# On a namespace, and on what release 0.2.0 made: the stack that created it.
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
    """In words, for an object that has no claim."""
    if release := annotation(live, HELM_RELEASE):
        return f"the Helm release {release}"
    if stack := annotation(live, STACK):
        return f"the stack {stack}"
    creator = next(iter(field_managers(live)), None)
    return f"whoever made it with {creator}" if creator else "someone else"


def kubectl_command(verb: str, address: Address, *more: str) -> str:
    namespace = ["--namespace", address.namespace] if address.namespace else []
    words = ("kubectl", verb, address.kind.lower(), address.name, *namespace, *more)
    return f"`{command_line(*words)}`"


def how_to_adopt(address: Address) -> str:
    marks = (f"{key}={value}" for key, value in ADOPTABLE.items())
    command = kubectl_command("annotate", address, *marks)
    return f"To take it over, have its owner stop managing it, and run {command}."


def refusal(name: str, message: str, fix: str) -> RefusedError:
    return RefusedError(name, [Problem((), message, fix)])


@once_per_run
def _declared() -> dict[object, "Claim"]:
    """The program's claims, by their clusters and addresses."""
    return {}


async def is_declared(claim: Address, cluster: LiveCluster) -> bool:
    return (await cluster.access(), claim) in _declared()


async def is_ours(claim: Address, live: Json | None) -> bool:
    """The state says so, whatever the stack was called when it took the claim."""
    resource = await recorded_object(claim)
    return bool(live and resource and _holder(resource.output("spec")) == _holder(live["spec"]))


def _holder(spec: Json | None) -> str:
    return str(dig(spec, "holderIdentity"))


class ClaimTarget(NamedTuple):
    """What a claim is on."""

    title: str
    claim: Address
    way_out: str
    """What to do if another stack holds the claim."""
    inspect: Callable[[bool], Awaitable[bool]]
    """Told if the stack has the claim. Refuses what is someone else's. True if it was let go."""
    annotations: Json = {}


class Claim:
    """A component's hold on its objects. They depend on `granted`, and have `transform`."""

    def __init__(
        self, name: str, thing: ClaimTarget, cluster: LiveCluster, opts: pulumi.ResourceOptions
    ) -> None:
        self.name, self._thing, self._cluster = name, thing, cluster
        self._adopter = asyncio.ensure_future(self._inspect(opts.parent))
        inspected: pulumi.Output[Any] = as_output(self._adopter).apply(lambda _: [])
        self.lease = k8s.coordination.v1.Lease(
            f"{name}-claim",
            metadata={
                "name": thing.claim.name,
                "namespace": with_outputs(thing.claim.namespace),
                "labels": {CLAIM: "true"},
                "annotations": FORCE | OWNER_FIRST | thing.annotations,
            },
            spec={"holder_identity": stack_name()},
            opts=opts.merge(pulumi.ResourceOptions(depends_on=inspected)),
        )
        self.granted: pulumi.Output[Any] = inspected.apply(lambda _: [self.lease])

    async def _inspect(self, parent: pulumi.Resource | None) -> pulumi.ProviderResource | None:
        """Returns the provider for objects that are, or once were, taken over."""
        name, thing, cluster = self.name, self._thing, self._cluster
        namespace = await known(with_outputs(thing.claim.namespace))
        access = await cluster.access()
        if not (namespace and access):
            return None  # the update will know
        address = thing.claim._replace(namespace=namespace)
        if (first := _declared().setdefault((access, address), self)) is not self:
            message = f"{first.name} declares {thing.title} too, and only one of them can own it."
            raise refusal(name, message, "Declare it once, or give each its own name.")
        with stop_on_api_error(name, f"who owns or uses {thing.title}"):
            found = await cluster.get(*address)
            if found and not await is_ours(address, found):
                raise self._taken(address, _holder(found["spec"]))
            is_let_go = await thing.inspect(bool(found))
        if is_let_go:
            pulumi.log.info(f"{name}: takes over {thing.title}, which no stack owns now.")
        # They keep that provider, since Pulumi before 3.151 replaces what changes its provider.
        adopter = f"{name}-adopter"
        # A queue and a workload may have one name.
        urn_end = f"{parent and parent.pulumi_resource_type}$pulumi:providers:kubernetes::{adopter}"
        if is_let_go or any(
            resource.urn.endswith(urn_end) for resource in await recorded_resources()
        ):
            return await _upserting_twin(adopter, cluster.provider, parent)
        return None

    def _taken(self, address: Address, holder: str) -> RefusedError:
        is_namesake = holder == stack_name()
        owner = f"a stack named {holder}, whose state is not this one's"
        return refusal(
            self.name,
            f"{self._thing.title} belongs to {owner if is_namesake else f'the stack {holder}'}.",
            f"{self._thing.way_out} If that stack is gone, run "
            f"{kubectl_command('delete', address)}.",
        )

    async def transform(
        self, args: pulumi.ResourceTransformArgs
    ) -> pulumi.ResourceTransformResult | None:
        """Creates an object that was let go by applying over it."""
        is_object = args.custom and args.type_.startswith("kubernetes:")
        if not is_object or args.type_.endswith("Patch") or not (adopter := await self._adopter):
            return None
        props: Json = dict(args.props)
        metadata = pulumi.Output.from_input(props["metadata"])  # it may be one already
        marks = dict(FORCE)
        if plain := await known(metadata):
            address = Address.of(props["apiVersion"], props["kind"], {"metadata": plain})
            try:
                marks[_FIELD_MANAGER] = str(await known(as_output(self._field_manager(address))))
            except pulumi.RunError:
                return None  # Pulumi reports the Output's error, and nothing is applied over it
        mark = partial(_with_annotations, marks)
        is_plain = isinstance(props["metadata"], dict)
        props["metadata"] = mark(props["metadata"]) if is_plain else metadata.apply(mark)
        # Were it replaced the other way round, deleting the old one would delete the new one.
        opts = pulumi.ResourceOptions(provider=adopter, delete_before_replace=True)
        return pulumi.ResourceTransformResult(props, args.opts.merge(opts))

    async def _field_manager(self, address: Address) -> str:
        resource = await recorded_object(address)
        if earlier := resource and dig(resource.output("metadata"), "annotations", _FIELD_MANAGER):
            return str(earlier)
        with stop_on_api_error(self.name, f"who has written the {address}"):
            return _main_applier(await self._cluster.get(*address))


async def _upserting_twin(
    name: str, provider: pulumi.ProviderResource | None, parent: pulumi.Resource | None
) -> pulumi.ProviderResource:
    """A provider for the same cluster that creates an object which exists by applying over it."""
    settings = await provider_settings(provider) or {}
    kubeconfig = kubeconfig_text(settings["kubeconfig"])
    twin = k8s.Provider(
        name,
        # For None the SDK would put this machine's $KUBECONFIG in the state.
        kubeconfig=pulumi.Output.secret(kubeconfig) if kubeconfig else "",
        context=settings["context"],
        cluster=settings["cluster"],
        cluster_identifier=settings["clusterIdentifier"],
        upsert_existing_objects=True,
        opts=pulumi.ResourceOptions(parent=parent, depends_on=provider),
    )
    await twin.urn.future()  # here, and not in a transform, which holds one of Pulumi's threads
    return twin


def _with_annotations(marks: Json, metadata: Json) -> Any:
    return merge(metadata, {"annotations": marks})


def _main_applier(live: Json | None) -> str:
    """Only the field manager that has applied a field can remove it. Patches apply fewer fields."""
    entries = [
        entry
        for entry in dig(live, "metadata", "managedFields") or []
        if entry.get("operation") == "Apply" and entry["manager"].startswith(MANAGER)
        if dig(entry, "fieldsV1", "f:metadata", "f:annotations", f"f:{AWAITED}") is None
    ]
    most = max(entries, key=lambda entry: len(str(entry["fieldsV1"])), default=None)
    return str(most["manager"]) if most else f"{MANAGER}-adopter"


async def stop_managing(
    name: str, address: Address, cluster: LiveCluster, opts: pulumi.ResourceOptions
) -> None:
    """If the state has an object, read it in the place of its resource. Pulumi then keeps it."""
    if not (resource := await recorded_object(address)):
        return
    with stop_on_api_error(name, f"whether this update would delete the {address}"):
        is_gone = await cluster.access() and not await cluster.get(*address)
    if not is_gone:
        group = resource.type.split(":")[1]
        k8s.apiextensions.CustomResource.get(name, group, address.kind, address.name, opts)
