"""The definition of health: a cluster is healthy if its user's work can run.

`pulumi up`, its Lambda and `pulumi-ray status` each gather the facts that they can see, and leave
the verdict to `findings`.
"""

import math
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from . import report
from .demand import Pool, describe, shortfall
from .facts import Demand, Facts, Group, Node, Workload
from .report import Report

# An error fails `up`, and a warning does not. Either makes a cluster unhealthy. A note does not.
Level = Literal["error", "warning", "note"]
Subject = Literal[
    "head", "heartbeat", "boot", "workers", "outdated", "disk", "workload", "job", "service",
    "demand", "access",
]  # fmt: skip

FAILING = ("DEPLOY_FAILED", "UNHEALTHY")  # of a Serve application
_MAX_STEP_MINUTES = 45
_RECENT_SECONDS = 30 * 60  # for which a worker's death is shown
_RETRY_SECONDS = 60  # within which the work of a dead worker asks for another
_MAX_LISTED = 5


class Finding(NamedTuple):
    level: Level
    subject: Subject
    cause: str  # its further lines are the output of a program
    fix: str = ""

    def __str__(self) -> str:
        cause = self.cause.rstrip()
        separator = "\n" if "\n" in cause else " "
        return f"{cause}{separator}{self.fix}" if self.fix else cause


def findings(facts: Facts) -> list[Finding]:
    """Return what keeps work from running, and what else is worth knowing, the gravest first."""
    checks = (_ec2, _kubernetes, _applications, _dashboard, _deaths, _demand, _disks, _idle_nodes)
    found = [finding for check in checks for finding in check(facts)]
    return sorted(found, key=lambda finding: ("error", "warning", "note").index(finding.level))


def is_healthy(found: Iterable[Finding]) -> bool:
    return all(finding.level == "note" for finding in found)


def _ec2(facts: Facts) -> Iterator[Finding]:
    if facts.lost_head:
        yield Finding("error", "head", facts.lost_head)
    elif facts.report:
        yield from _head(facts.report, facts)
        yield from _launches(facts.report, facts)
    elif facts.booting_since:
        yield _boot("booting", facts.now - facts.booting_since)


def _boot(activity: str, seconds: float) -> Finding:
    minutes = int(seconds) // 60
    cause = f"For {minutes} minutes the head has been {activity}."
    if minutes > _MAX_STEP_MINUTES:
        return Finding("warning", "boot", cause, "See `aws ec2 get-console-output`.")
    return Finding("note", "boot", cause)


def _head(latest: Report, facts: Facts) -> Iterator[Finding]:
    step = latest["steps"][-1]
    if report.is_silent(latest):
        yield Finding("error", "heartbeat", report.SILENT_HEAD)
    elif latest["state"] == "working":
        yield _boot(f"at the step: {step}", facts.now - latest["time"])
    elif latest["state"] == "failed":
        fixes = {
            report.WRITE_TO_DISK: "",  # its detail has one
            report.AUTOSCALE: f"For more, run `pulumi-ray logs {facts.name} --autoscaler`.",
        }
        fix = fixes.get(step, "Fix what that step reports, and run `pulumi up`.")
        yield Finding("error", "head", report.describe_head_failure(step, latest["detail"]), fix)


def _launches(latest: Report, facts: Facts) -> Iterator[Finding]:
    needed = report.groups_below_min(latest)
    for name, group in latest["groups"].items():
        if failure := group["failure"]:
            cause = f"Workers of group {name} keep failing at the step: {failure['step']}"
            fix = f"For the autoscaler's log, run `pulumi-ray logs {facts.name} --autoscaler`."
            if failure["lacks_capacity"]:
                fix = "The autoscaler keeps trying. To give it more choice, set `fallback`."
            level: Level = "error" if facts.is_awaited and name in needed else "warning"
            yield Finding(level, "workers", f"{cause}\n{failure['detail']}", fix)
        elif name in needed:
            yield Finding("note", "workers", f"The {report.describe_progress(name, group)}.")
    for sentence in report.full_disks(latest):
        yield Finding("warning", "disk", sentence)
    for sentence in report.outdated_workers(latest):
        yield Finding("note", "outdated", sentence)


def _kubernetes(facts: Facts) -> Iterator[Finding]:
    if not (workload := facts.workload):
        return
    yield from _runs(workload, facts.name)
    gravest = _gravest(facts)
    if workload.missing_from:
        cause = f"The {workload.kind} is not on {workload.missing_from}."
        fix = "If that is the stack's cluster, run `pulumi up --refresh` to create it again."
        yield Finding(gravest, "workload", cause, fix)
    elif workload.held_by:
        cause = f"The {workload.kind} is suspended by {workload.held_by}, so it does not run."
        fix = "If a scheduler holds it, make room in its queue. Otherwise set `spec.suspend: false`"
        yield Finding("warning", "workload", cause, f"{fix} on the object.")
    elif obstacle := workload.obstacle:
        cause = _sentence(obstacle.cause) + (obstacle.output and f"\n{obstacle.output}")
        is_short = any(group.running < group.min for group in facts.groups.values())
        # As on EC2, a lack of capacity for workers fails no update.
        is_fatal = not workload.is_ready or (obstacle.kind == "broken" and is_short)
        level = "note" if obstacle.kind == "progress" else gravest if is_fatal else "warning"
        yield Finding(level, "workers" if workload.is_ready else "head", cause, obstacle.fix)


def _gravest(facts: Facts) -> Level:
    """An update fails only for a workload that is meant to be up by its end."""
    workload = facts.workload
    runs_once = workload and workload.is_job and not workload.missing_from
    is_due = workload and facts.is_awaited and not workload.is_suspended and not runs_once
    return "error" if is_due else "warning"


def _runs(workload: Workload, name: str) -> Iterator[Finding]:
    runs, fix = workload.runs, f"For its output, run `pulumi-ray logs {name}`."
    failed = [run for run in runs if run.failure]
    if not workload.is_scheduled:
        if failed:
            yield Finding("warning", "job", _sentence(f"the job has failed {runs[0].failure}"), fix)
        elif runs:
            yield Finding("note", "job", "The job has succeeded.")
    elif failed:
        count = f"Of the schedule's {len(runs)} finished runs, {len(failed)} failed."
        fix = f"For its output, run `pulumi-ray logs {name} {failed[0].name}`."
        if runs[0].failure:
            cause = f"{count} The last, {runs[0].name}, has failed {runs[0].failure}"
            yield Finding("warning", "job", _sentence(cause), fix)
        else:
            cause = f"{count} A run has succeeded since the last of them, {failed[0].name}."
            yield Finding("note", "job", cause, fix)
    elif not (runs or workload.missing_from):
        yield Finding("note", "job", "No run of the schedule has finished yet.")


def _applications(facts: Facts) -> Iterator[Finding]:
    for name, (status, message) in facts.applications.items():
        if status in FAILING:
            cause = f"The Serve application {name} is {status}.\n{message}"
            fix = "Fix its settings or its code, and deploy it again."
            yield Finding(_gravest(facts), "service", cause, fix)


def _dashboard(facts: Facts) -> Iterator[Finding]:
    if facts.dashboard_error:
        yield Finding("warning", "head", f"Ray is not working. {facts.dashboard_error}")
    for sentence in facts.unread:
        yield Finding("note", "access", sentence)


def _deaths(facts: Facts) -> Iterator[Finding]:
    """A death matters until a worker takes over, or nothing needs one."""
    for name, group in facts.groups.items():
        members = [node for node in facts.nodes if node.group == name and not node.is_head]
        recent = (node for node in members if node.died > facts.now - _RECENT_SECONDS)
        dead = sorted((node for node in recent if node.death != "idle"), key=lambda n: -n.died)
        if not dead:
            continue
        alive, last = _alive(facts, name), dead[0].died
        is_wanted = any(
            demand.since <= last + _RETRY_SECONDS and name in _candidates(demand, facts)
            for demand in facts.demands
            if demand.is_queued and not _never(demand, facts)
        )
        if alive:
            is_replaced = group.starting or any(node.started > last for node in alive)
            is_missed = len(alive) < group.min and not is_replaced
        else:
            is_missed = group.min > 0 or is_wanted
        losses = [loss for loss in facts.losses if loss.group == name]
        unexpected = [node for node in dead if node.death == "unexpected"]
        shown = dead if is_missed or losses else unexpected
        if not shown:
            continue
        lost, left = _counted(len(shown), "worker"), len(alive) or "none"
        cause = (
            f"Group {name} has lost {lost}, and has {left} left, with {group.starting} starting."
        )
        lines = [f"{node.name}: {node.reason}" for node in shown[:_MAX_LISTED]]
        lines += (f"{loss.worker}: {loss.reason}" for loss in losses[:_MAX_LISTED])
        fix = (
            "If they ran out of memory, give the group more. If they are not replaced, see "
            f"`pulumi-ray logs {facts.name} --autoscaler`."
        )
        level: Level = "warning" if is_missed else "note"
        yield Finding(level, "workers", "\n".join([cause, *lines]), fix if is_missed else "")


def _demand(facts: Facts) -> Iterator[Finding]:
    never: list[Finding] = []
    waiting: list[Finding] = []
    for demand, count in _distinct(facts.demands):
        what = demand.what + (f", and {count - 1} more like it," if count > 1 else "")
        needs = _sentence(f"{what} needs {describe(demand.bundles, demand.strategy)}")
        if reason := _never(demand, facts):
            fix = "Ask for less, or add a group that has it, or raise a group's `max`."
            never.append(Finding("warning", "demand", f"{needs} It can never run: {reason}.", fix))
        elif demand.is_queued:
            waiting.append(Finding("note", "demand", f"{needs} {_outlook(demand, facts)}"))
    for found in (never, waiting):
        yield from found[: 2 * _MAX_LISTED]
        if rest := found[2 * _MAX_LISTED :]:
            cause = f"The same goes for {_counted(len(rest), 'other demand')}."
            yield Finding(rest[0].level, "demand", cause, "`ray list tasks` shows them.")


def _distinct(demands: list[Demand]) -> Iterator[tuple[Demand, int]]:
    keys = [(demand.what, demand.bundles, demand.strategy) for demand in demands]
    examples = dict(zip(keys, demands, strict=True))
    return ((examples[key], count) for key, count in Counter(keys).items())


def _never(demand: Demand, facts: Facts) -> str | None:
    """Say why no cluster that the settings allow could hold the demand."""
    alive = [node for node in facts.nodes if not node.death]
    if not alive:  # the head, at least, is listed soon
        return None
    # Workers that run may have more than their group states, or have earlier settings.
    kept = [Pool(1, node.resources, node.labels) for node in alive]
    renewed = [
        pool
        for pool, node in zip(kept, alive, strict=True)
        if node.is_head or node.group not in facts.groups
    ]
    for name, group in facts.groups.items():
        kept.append(_pool(name, facts, _ceiling(group) - len(_alive(facts, name))))
        renewed.append(_pool(name, facts, _ceiling(group)))
    bundles, strategy = demand.bundles, demand.strategy
    return shortfall(bundles, strategy, renewed) and shortfall(bundles, strategy, kept)


def _outlook(demand: Demand, facts: Facts) -> str:
    groups = {name: facts.groups[name] for name in _candidates(demand, facts)}
    for name, group in groups.items():
        if group.starting:
            return f"It waits for a worker of group {name}, which is starting."
    for name, group in groups.items():
        if group.running < _ceiling(group):
            return f"It waits for a worker, which group {name} can add."
    return "It waits for other work to end. To run it sooner, raise a group's `max`."


def _candidates(demand: Demand, facts: Facts) -> list[str]:
    """Return the groups whose workers could take a part of the demand."""
    pools = {name: _pool(name, facts, _ceiling(group)) for name, group in facts.groups.items()}
    bundles = set(demand.bundles)
    return [
        name for name, pool in pools.items() if pool.count and any(map(pool.times_fitting, bundles))
    ]


def _pool(name: str, facts: Facts, count: float) -> Pool:
    group = facts.groups[name]
    is_coming = group.starting > 0 or len(_alive(facts, name)) < max(group.min, group.running)
    return Pool(count, group.resources, {"ray.io/node-group": name, **group.labels}, is_coming)


def _ceiling(group: Group) -> float:
    if group.fixed_size is not None:
        return group.fixed_size
    return math.inf if group.max is None else group.max


def _alive(facts: Facts, group: str) -> list[Node]:
    return [
        node for node in facts.nodes if node.group == group and not (node.death or node.is_head)
    ]


def _disks(facts: Facts) -> Iterator[Finding]:
    reported = facts.report.get("full_disks", []) if facts.report else []
    known = {disk["instance"] for disk in reported}
    for node in facts.nodes:
        if node.disk_percent >= report.FULL_PERCENT and not node.death and node.name not in known:
            role = "the head" if node.is_head else f"the worker {node.name} of group {node.group}"
            cause = (
                f"The disk of {role} is {node.disk_percent:.0f}% full, so its tasks cannot spill "
                "objects, and may fail to write files."
            )
            more = "give it a volume or a larger node" if facts.workload else "raise `disk_gib`"
            yield Finding("warning", "disk", cause, f"Have jobs write less there, or {more}.")


def _idle_nodes(facts: Facts) -> Iterator[Finding]:
    for name, group in facts.groups.items():
        alive = _alive(facts, name)
        if group.fixed_size is not None or (spare := len(alive) - group.min) <= 0:
            continue
        if held := [node.held_by for node in alive if node.held_by]:
            cause = (
                f"Group {name} keeps {_counted(min(len(held), spare), 'idle worker')} above its "
                f"`min`, for {', '.join([*dict.fromkeys(held)][:_MAX_LISTED])}."
            )
            fix = "If that is not needed, end it with `ray.kill` or `remove_placement_group`."
            yield Finding("note", "workers", cause, fix)
    if facts.requested:
        cause = f"`request_resources` keeps nodes for {facts.requested}, even if they are idle."
        yield Finding("note", "workers", cause, "To free them, call it with `bundles=[]`.")


def _sentence(text: str) -> str:
    text = text.rstrip()
    return text[:1].upper() + text[1:] + ("" if "\n" in text or text.endswith(".") else ".")


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"
