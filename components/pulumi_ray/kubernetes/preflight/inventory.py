"""What a cluster has, read once in a run however many workloads ask."""

import asyncio
from collections.abc import Awaitable, Callable, Hashable, Iterator
from typing import Any, TypeVar

import pulumi

from pulumi_ray.core.data import Json, dig
from pulumi_ray.core.problems import Problem
from pulumi_ray.core.rules import rule, warning
from pulumi_ray.kubernetes.client.reads import Address, ApiError, LiveCluster, stop_on_api_error
from pulumi_ray.runtime.component import declared_so_far
from pulumi_ray.runtime.outputs import known
from pulumi_ray.runtime.per_run import once_per_run
from pulumi_ray.runtime.preflight import Need, Suppliers

T = TypeVar("T")
# Of AWS's resources, only an add-on puts objects in a cluster.
_INERT = r"aws:(?!eks/addon)|kubernetes:(core/|(rbac\.\w+|networking|scheduling|storage|node)\.k8s)"


class Inventory:
    def __init__(self, provider: pulumi.ProviderResource | None) -> None:
        self.cluster = LiveCluster(provider)
        self._answers: dict[Hashable, asyncio.Future[Any]] = {}

    def once(self, read: Callable[..., Awaitable[T]], *arguments: Hashable) -> Awaitable[T]:
        if (key := (read, *arguments)) not in self._answers:
            self._answers[key] = asyncio.ensure_future(read(*arguments))
        return self._answers[key]

    async def keys(self, address: Address) -> list[str] | None:
        """Returns the names of an object's keys, or None if there is no such object."""
        return await self.once(self._keys, address)

    async def _keys(self, address: Address) -> list[str] | None:
        if not (live := await self.cluster.get(*address)):  # nothing more of it is kept
            return None
        return sorted({*(live.get("data") or ()), *(live.get("binaryData") or ())})

    async def get(self, api_version: str, kind: str, name: str) -> Json | None:
        return await self.once(self.cluster.get, api_version, kind, name)

    async def all_if_allowed(self, api_version: str, kind: str) -> list[Json] | None:
        """Returns None for a user who may not list the kind, as is usual in a team."""
        try:
            return await self.once(self.cluster.find, api_version, kind)
        except ApiError as failure:
            if failure.is_forbidden:
                return None
            raise


_shared_inventory = once_per_run(Inventory)


def need(
    name: str,
    cluster: LiveCluster,
    subject: str,
    check: Callable[[Inventory], Awaitable[list[Problem]]],
    suppliers: Suppliers | None = None,
) -> Need:
    """Returns a need whose check passes while there is no cluster, and warns if it is forbidden."""

    async def run(anew: bool) -> list[Problem]:
        if not await cluster.access():
            return []
        with stop_on_api_error(name, f"the state of {subject}"):
            try:
                return await check((Inventory if anew else _shared_inventory)(cluster.provider))
            except ApiError as failure:
                if not failure.is_forbidden:
                    raise
        return list(_forbidden(subject))

    return Need(run, suppliers)


@rule("lookup-failed")
def _forbidden(subject: str) -> Iterator[Problem]:
    """The user may read the objects that a workload names. Otherwise they are not checked."""
    fix = "To check it, ask for the right to get it."
    yield warning((), f"You may not read {subject}, so it is not checked.", fix)


def suppliers_of(address: Address) -> Suppliers:
    """Returns how to recognise the resource that declares an object."""

    def is_candidate(resource: pulumi.Resource) -> bool:
        package, *_, kind = resource.pulumi_resource_type.split(":")
        if (package, kind.removesuffix("Patch")) != ("kubernetes", address.kind):
            return False
        # No setting names our own, and a job's record would keep the verdict until the job's end.
        return address.kind not in ("ConfigMap", "Secret") or resource not in declared_so_far()

    async def supplies(resource: pulumi.Resource) -> bool | None:
        metadata = await known(vars(resource).get("metadata"))
        if not (name := dig(metadata, "name")):
            return None
        namespace = dig(metadata, "namespace") or address.namespace
        return bool((name, namespace) == (address.name, address.namespace))

    return Suppliers(is_candidate, supplies, _INERT)


# For what only a chart or the like installs.
INSTALLERS = Suppliers(lambda _: False, known, _INERT)
