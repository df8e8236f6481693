"""Reads a cluster's nodes, and the work that waits for one, from Ray's dashboard.

Only the text of `ray status` has the scheduler's queue under either autoscaler, and with none. It
lacks names and labels. The state API has those, but it drops records on a busy cluster, and counts
an actor as pending until its constructor has returned. So the two are joined by their resources.
"""

import ast
import re
from collections.abc import Callable, Iterator
from typing import Any, Literal
from urllib.parse import urlencode

from pulumi_ray.core.data import Json, dig
from pulumi_ray.live.tunnel import DashboardError
from pulumi_ray.remote.shared.demand import Bundle
from pulumi_ray.remote.shared.facts import Demand, Facts, Node

Get = Callable[[str], Any]

_MAX_RECORDS = 1000
_MAX_NODES = 10_000  # the most that the API allows
_SUPERVISOR = "_ray_internal_job_actor_"  # and the job's id
_QUEUED = re.compile(r"^ (\{.*\}): (\d+)\+ pending tasks/actors(?: \((\d+)\+ using)?", re.M)
_GANG = re.compile(r"^ (.*) \((\w+)\): \d+\+ pending placement groups", re.M)
_REQUESTED = re.compile(r"^ (\{.*\}): (\d+) from request_resources", re.M)


def add_scheduling(facts: Facts, get: Get, jobs: list[Json]) -> None:
    def ask(what: str, path: str, *keys: str) -> Any:
        try:
            return dig(get(path), "data", *keys)
        except DashboardError as error:  # it refuses some requests when it is busy
            facts.unread.append(f"Ray's list of {what} is not known. {error}")
            return None

    def records(kind: str, state: str = "", limit: int = _MAX_RECORDS) -> list[Json]:
        query = {"detail": 1, "limit": limit, "timeout": 10}
        only = {"filter_keys": "state", "filter_predicates": "=", "filter_values": state}
        path = f"/api/v0/{kind}?{urlencode(query | only if state else query)}"
        return list(ask(kind, path, "result", "result") or [])

    text = str(ask("demands", "/api/cluster_status?format=1", "clusterStatus"))
    gangs = records("placement_groups", "PENDING") + records("placement_groups", "RESCHEDULING")
    actors = records("actors", "PENDING_CREATION") + records("actors", "RESTARTING")
    tasks = records("tasks", "PENDING_NODE_ASSIGNMENT")
    # An actor is the better record of its own creation.
    tasks = [task for task in tasks if task["type"] == "NORMAL_TASK"]
    names = {job["job_id"]: job.get("submission_id") or job["job_id"] for job in jobs}
    actors = [actor | {"creation_time_ms": _start_of_job(actor, jobs)} for actor in actors]
    facts.demands = [*_single_demands(text, actors, tasks, names), *_gangs(text, gangs, names)]
    requests = (f"{count} x ({_bundle(shape)})" for shape, count in _REQUESTED.findall(text))
    facts.requested = " and ".join(requests)

    holders = {}
    if any(group.running > group.min for group in facts.groups.values()):
        ongoing = {job["job_id"] for job in jobs if job["status"] == "RUNNING"}
        held = records("actors", "ALIVE"), records("placement_groups", "CREATED")
        holders = dict(_holders(*held, ongoing))
    if holders:
        running = records("tasks", "RUNNING")
        busy = {task["node_id"] for task in running} if len(running) < _MAX_RECORDS else holders
        holders = {node: holder for node, holder in holders.items() if node not in busy}
    # This page has disks and live nodes' instances. It lags behind, and respells resources.
    summary = ask("disks", "/nodes?view=summary", "summary") or []
    machines = {dig(machine, "raylet", "nodeId"): machine for machine in summary}
    facts.nodes = [
        _node(node, machines.get(node["node_id"]), holders.get(node["node_id"], ""))
        for node in records("nodes", limit=_MAX_NODES)
    ]


def _start_of_job(actor: Json, jobs: list[Json]) -> int:
    """Ray lists no time for an actor, which is no older than its job."""
    for job in jobs:
        is_supervisor = actor.get("name") == f"{_SUPERVISOR}{job.get('submission_id')}"
        if is_supervisor or actor["job_id"] == job["job_id"]:
            return int(job.get("start_time") or 0)
    return 0


def _bundle(shape: str) -> Bundle:
    return Bundle.of(ast.literal_eval(shape))


def _single_demands(
    text: str, actors: list[Json], tasks: list[Json], jobs: dict[str, str]
) -> Iterator[Demand]:
    """Work inside a placement group is left out, since it waits only for that group."""
    queued = {
        _bundle(shape).resources
        for shape, count, in_groups in _QUEUED.findall(text)
        if int(count) > int(in_groups or 0)
    }
    named = set()
    for record in (*actors, *tasks):
        bundle = Bundle.of(record.get("required_resources") or {}, *_selectors(record))
        is_queued = bundle.resources in queued
        needs_only_labels = not bundle.resources and all(bundle.selectors)  # the text omits it
        if not _is_in_group(record) and (is_queued or needs_only_labels):
            named.add(bundle.resources)
            since = (record.get("creation_time_ms") or 0) / 1000
            yield Demand(_describe(record, jobs), (bundle,), "", since, is_queued)
    for resources in sorted(queued - named):
        yield Demand("a task or an actor", (Bundle(resources),))


def _is_in_group(record: Json) -> bool:
    return bool((record.get("placement_group_id") or "").strip("f"))  # Ray's nil id is all f


def _selectors(record: Json) -> Iterator[dict[str, str]]:
    yield record.get("label_selector") or {}
    for option in dig(record, "fallback_strategy", "options") or []:
        yield {
            term["label_key"]: "!" * term["operator"].endswith("NOT_IN")
            + f"in({','.join(term['label_values'])})"
            for term in dig(option, "label_selector", "label_constraints") or []
        }


def _describe(record: Json, jobs: dict[str, str]) -> str:
    name = record.get("name") or ""
    if name.startswith(_SUPERVISOR):
        return f"the entrypoint of the job {name.removeprefix(_SUPERVISOR)}"
    kind = "actor" if "class_name" in record else "task"
    return f"the {kind} {record.get('class_name') or name}{_of_job(record['job_id'], jobs)}"


def _of_job(job: str, jobs: dict[str, str]) -> str:
    return f" of the job {jobs[job]}" if job in jobs else ""


def _gang_name(gang: Json) -> str:
    return f"the placement group {gang.get('name') or gang['placement_group_id']}"


def _gangs(text: str, gangs: list[Json], jobs: dict[str, str]) -> Iterator[Demand]:
    """Only the text has strategies, and under autoscaler v2 it shows one group for each."""
    shown = []
    for shapes, strategy in _GANG.findall(text):
        counts = re.findall(r"(\{.*?\}) \* (\d+)", shapes)
        bundles = (_bundle(shape).resources for shape, n in counts for _ in range(int(n)))
        shown.append((sorted(bundles), strategy))
    for gang in gangs:
        own = tuple(
            Bundle.of(bundle["unit_resources"], bundle.get("label_selector") or {})
            for bundle in gang["bundles"]
        )
        resources = sorted(bundle.resources for bundle in own)
        strategies = {strategy for bundles, strategy in shown if bundles == resources}
        strategies = strategies or {strategy for _, strategy in shown}
        since = int(dig(gang, "stats", "creation_request_received_ns") or 0) / 1e9
        what = _gang_name(gang) + _of_job(gang["creator_job_id"], jobs)
        yield Demand(what, own, strategies.pop() if len(strategies) == 1 else "any strategy", since)


def _holders(actors: list[Json], gangs: list[Json], ongoing: set[str]) -> Iterator[tuple[str, str]]:
    """Yield a node's id with what an ended job has left on it. Serve scales its own actors."""
    for gang in gangs:
        is_serves = (gang.get("name") or "").startswith("SERVE_")
        if gang.get("is_detached") and gang["creator_job_id"] not in ongoing and not is_serves:
            yield from ((bundle["node_id"], _gang_name(gang)) for bundle in gang["bundles"])
    for actor in actors:
        name = actor.get("name") or actor["class_name"]
        is_rays = actor.get("ray_namespace") == "serve" or name.startswith(_SUPERVISOR)
        if actor.get("is_detached") and actor["job_id"] not in ongoing and not is_rays:
            yield actor["node_id"], f"the detached actor {name}"


def _node(node: Json, machine: Json | None, held_by: str) -> Node:
    labels, reason = node.get("labels") or {}, node.get("state_message") or "Ray gives no reason"
    disks = (dig(machine, "disk") or {}).values()
    return Node(
        name=dig(machine, "raylet", "instanceId") or node["node_ip"],
        group=labels.get("ray.io/node-group") or dig(machine, "raylet", "nodeTypeName") or "",
        resources=node["resources_total"],
        labels=labels,
        started=int(node.get("start_time_ms") or 0) / 1000,
        is_head=bool(node.get("is_head_node")),
        died=int(node.get("end_time_ms") or 0) / 1000,
        death="" if node["state"] == "ALIVE" else _death(reason),
        reason=reason,
        disk_percent=max((disk["percent"] for disk in disks), default=0),
        held_by=held_by,
    )


def _death(reason: str) -> Literal["idle", "stopped", "unexpected"]:
    if reason.startswith("Terminated due to idle"):
        return "idle"
    return "stopped" if reason.startswith("Expected termination") else "unexpected"
