"""Orders the edits of amounts that lead from one valid tree of queues to another.

Volcano's webhook validates each queue against the current tree. So a preview's dry run refuses a
queue that needs another one's edit, and no order of whole edits suits every case: more CPUs need
the parent first, and less memory needs the children first. Here each queue first gives up what it
is losing, children first. What is left is growth, which Pulumi applies parents first.
"""

import asyncio
import json
from collections.abc import Iterator, Mapping
from fractions import Fraction
from typing import NamedTuple

import pulumi

from pulumi_ray.core.data import Json, dig, merge, override
from pulumi_ray.core.placeholders import unknowns
from pulumi_ray.core.problems import Problem, listed
from pulumi_ray.core.quantity import amount, show
from pulumi_ray.core.rules import rule, warning
from pulumi_ray.kubernetes.client.annotations import FORCE
from pulumi_ray.kubernetes.client.reads import MANAGER, Address, LiveCluster, stop_on_api_error
from pulumi_ray.kubernetes.client.writes import Write, Writer, declare_write
from pulumi_ray.kubernetes.ownership.claims import Claim
from pulumi_ray.kubernetes.schedulers.volcano.queue_claims import QUEUE, is_our_queue
from pulumi_ray.runtime.outputs import as_output
from pulumi_ray.runtime.per_run import once_per_run
from pulumi_ray.runtime.reporting import report
from pulumi_ray.upstream.volcano import ROOT_QUEUE

Specs = Mapping[str, Json]

_SHARES = (("deserved",), ("guarantee", "resource"))
_LIMITS = (*_SHARES, ("capability",))


class Member(NamedTuple):
    """A declared queue."""

    component: str
    spec: Json
    claim: Claim
    opts: pulumi.ResourceOptions  # for a step that is its child


class QueueTree:
    """The queues that a program declares with one provider."""

    def __init__(self, cluster: LiveCluster) -> None:
        self._cluster = cluster
        self._members: dict[str, Member] = {}
        self._unprepared: list[str] = []
        self._prepared: asyncio.Future[list[str]] | None = None

    @staticmethod
    @once_per_run
    def of(provider: pulumi.ProviderResource | None) -> "QueueTree":
        return QueueTree(LiveCluster(provider))

    def add(self, name: str, member: Member) -> pulumi.ResourceOptions:
        """Returns options for the queue's resource."""
        if any(unknowns(member.spec)):
            # Its Outputs may wait for the very queues that would wait for them.
            return pulumi.ResourceOptions()
        self._members[name] = member
        self._unprepared.append(name)
        self._prepared = None  # a program in another language adds its queues one call at a time
        edits: list[str] = []

        async def prepare() -> list[pulumi.Resource]:
            await member.claim.granted.future()
            self._prepared = self._prepared or asyncio.ensure_future(self._prepare())
            edits.extend(await self._prepared)
            return []

        def skip_dry_run(
            args: pulumi.ResourceTransformArgs,
        ) -> pulumi.ResourceTransformResult | None:
            if name not in edits or not pulumi.runtime.is_dry_run():
                return None
            # The provider makes no dry run of an object with an unknown value.
            unknown = {"metadata": {"annotations": dict.fromkeys(FORCE, pulumi.UNKNOWN)}}
            return pulumi.ResourceTransformResult(merge(dict(args.props), unknown), args.opts)

        prepared = as_output(prepare())
        return pulumi.ResourceOptions(depends_on=prepared, transforms=[skip_dry_run])

    async def _prepare(self) -> list[str]:
        """Declares the lowering step, and returns the queues whose edits depend on each other."""
        first, self._unprepared = self._unprepared[0], []
        wanted = {name: member.spec for name, member in self._members.items()}
        with stop_on_api_error(f"The queues {listed(wanted)}", "in which order to edit them"):
            queues = {
                queue["metadata"]["name"]: queue for queue in await self._cluster.find(*QUEUE)
            }
            live = {
                name: _without_foreign_amounts(queues[name], wanted.get(name)) for name in queues
            }
            report(self._members[first].component, oversubscription_warnings(live, wanted))
            related = {name: wanted[name] for name in wanted if _is_related(name, live, wanted)}
            edits, patches = edited_queues(live, related), {}
            if len(edits) > 1:
                for name, patch in lowering_patches(live, wanted):
                    if await is_our_queue(queues[name]):
                        patches[name] = patch
            await self._lower(first, patches)
        return edits if len(edits) > 1 else []

    async def _lower(self, first: str, patches: dict[str, Json]) -> None:
        """Declares the step as the first queue's child, since any other may wait for that queue."""

        async def lower(writer: Writer) -> None:
            for name, patch in patches.items():
                await writer.merge(Address(*QUEUE, name), {"spec": patch})
                await asyncio.sleep(0.5)  # the webhook reads the others from a cache

        summary = f"lowers queues ahead of their other edits: {json.dumps(patches)}"
        write, member = Write(summary, lower) if patches else None, self._members[first]
        resource, record = f"{member.component}-lowering", f"pulumi-ray-lowering-{first}"
        await declare_write(resource, record, write, self._cluster, member.opts)


def _without_foreign_amounts(queue: Json, wanted: Json | None) -> Json:
    """Returns a live queue's spec, without amounts that someone has added to ours by hand."""
    spec: Json = queue.get("spec", {})
    if not wanted:
        return spec
    managers = queue["metadata"].get("managedFields", [])
    ours = [entry["fieldsV1"] for entry in managers if entry["manager"].startswith(MANAGER)]
    for path in _LIMITS:
        for resource in _amounts(spec, path).keys() - _amounts(wanted, path):
            field = [f"f:{key}" for key in ("spec", *path, resource)]
            if all(dig(fields, *field) is None for fields in ours):
                spec = override(spec, _nested((*path, resource), None))
    return spec


def _is_related(name: str, *trees: Specs) -> bool:
    """Whether the queue has a parent or a child in any of the trees."""
    return any(_parent(tree.get(name, {})) or name in map(_parent, tree.values()) for tree in trees)


def edited_queues(live: Specs, wanted: Specs) -> list[str]:
    def validated_fields(spec: Json) -> object:
        return _parent(spec), [_amounts(spec, path) for path in _LIMITS]

    return [
        name
        for name, spec in wanted.items()
        if name not in live or validated_fields(live[name]) != validated_fields(spec)
    ]


def lowering_patches(live: Specs, wanted: Specs) -> Iterator[tuple[str, Json]]:
    """Yields merge patches, children first, that leave no queue more than its final amounts."""

    def depth(name: str) -> int:
        parent = _parent(live.get(name, {}))
        return 1 + depth(parent) if parent else 0

    for name in sorted(filter(depth, wanted), key=depth, reverse=True):
        stays = _parent(live[name]) == _parent(wanted[name])
        patch: Json = {}
        for path in _LIMITS:
            after = _amounts(wanted[name], path)
            # A queue that moves leaves all of its share behind, unless its children hold some.
            is_leaf = name not in map(_parent, live.values())
            if not stays and is_leaf and path in _SHARES:
                after = {}
            for resource, before in _amounts(live[name], path).items():
                if after.get(resource, -1) < before:
                    lower = dig(wanted[name], *path, resource) if resource in after else None
                    patch = merge(patch, _nested((*path, resource), lower))
        if patch:
            yield name, patch


@rule("queue-oversubscribed")
def oversubscription_warnings(live: Specs, wanted: Specs) -> Iterator[Problem]:
    """No queue that the program does not declare holds a share that its declared siblings need."""
    tree = {**live, **wanted}
    for parent in dict.fromkeys(filter(None, map(_parent, wanted.values()))):
        children = [name for name, spec in tree.items() if _parent(spec) == parent]
        others = [name for name in children if name not in wanted]
        for path in _SHARES:
            for resource, most in _amounts(tree.get(parent, {}), path).items():
                held = {name: _amounts(tree[name], path).get(resource, 0) for name in children}
                if (kept := sum(held[name] for name in others)) and sum(held.values()) > most:
                    yield warning(
                        (),
                        f"The children of queue {parent} would exceed its {path[0]} {resource} of "
                        f"{show(resource, most)}, since {listed(others)} still hold "
                        f"{show(resource, kept)}. Volcano refuses that from 1.14.",
                        "Remove, move or shrink those in an update of its own first.",
                    )


def _parent(spec: Json) -> str | None:
    parent: str | None = spec.get("parent")
    return None if parent == ROOT_QUEUE else parent or None


def _amounts(spec: Json, path: tuple[str, ...]) -> dict[str, Fraction]:
    return {name: amount(size) or Fraction() for name, size in (dig(spec, *path) or {}).items()}


def _nested(path: tuple[str, ...], value: object) -> Json:
    return {path[0]: _nested(path[1:], value) if path[1:] else value}
