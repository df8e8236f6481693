"""What is deleted, replaced or restarted, and why."""

import json
from collections.abc import Iterator
from itertools import islice

from pulumi_ray.core.preview_keys import SETTINGS, TYPE_PREFIX
from pulumi_ray.core.problems import dotted
from pulumi_ray.diff import clusters, workers
from pulumi_ray.diff.causes import Cause, causes, changed_files
from pulumi_ray.diff.markdown import code, some_names
from pulumi_ray.diff.preview import SECRET, UNKNOWN, Preview, Step, is_hidden
from pulumi_ray.formats.located import Located
from pulumi_ray.kubernetes.workloads import updates
from pulumi_ray.upstream.kinds import CRON_JOB, KINDS, SERVICE

_MOST_CAUSES = 5
_ORDER = (
    "Renamed",
    "Deleted",
    "Replaced",
    "Runs again",
    "Suspended",
    "Restarted",
    "Drained",
    "Reloaded",
    "Resumed",
    "Next run",
)
# The provider stops and starts an instance for these.
_RESTARTING = ("instanceType", "userData", "userDataBase64")


def disruptions(preview: Preview) -> list[str]:
    found = [*_renamed(preview), *_on_ec2(preview), *_on_kubernetes(preview), *_others(preview)]
    found.sort(key=lambda each: _ORDER.index(each[0]))
    return [f"**{verb}:** {text}" for verb, text in [*_on_eks(preview), *found]]


def _on_eks(preview: Preview) -> Iterator[tuple[str, str]]:
    for step in filter(clusters.is_eks, preview.changes):
        if step.op in ("delete", "replace"):
            title = f"EKS cluster {code(step.old.at('name').text)}"
            why = _moved(step) if step.op == "replace" else ""
            outcome = "with all of its nodes, workloads and load balancers, other stacks' too."
            yield f"{step.op.title()}d", f"{title}, {outcome}{why}"


def _moved(cluster: Step) -> str:
    """Its name follows from its VPC."""
    is_moved = cluster.old.at("name").text != cluster.new.at("name").text
    return " Cause: it moves to another VPC." if is_moved else _why(cluster, None)


def _renamed(preview: Preview) -> Iterator[tuple[str, str]]:
    """To Pulumi these are two clusters that have nothing to do with each other."""
    steps = clusters.components(preview)
    for old in (each for each in steps if each.op == "delete"):
        made, gone = (
            [each for each in steps if (each.op, each.type) == (op, old.type)]
            for op in ("create", "delete")
        )
        same = [each for each in made if each.new.at(SETTINGS) == old.old.at(SETTINGS)]
        if same or len(made) == len(gone) == 1:
            name = f"{code((same or made)[0].name)}{'' if same else ', it seems'}"
            outcome = "The whole cluster is deleted and built again, with a new address and token."
            yield "Renamed", f"{clusters.component_title(old.urn)}, to {name}. {outcome}"


def _on_ec2(preview: Preview) -> Iterator[tuple[str, str]]:
    for each in clusters.ec2_changes(preview):
        head, op = each.head, each.head.op if each.head else None
        if op == "delete" and clusters.is_suspended(each.new_yaml):
            outcome = "Its head, all workers, their disks and running jobs end. Its address stays."
            yield "Suspended", f"{each.title}. {outcome}"
        elif op == "delete":
            yield "Deleted", f"{each.title}, with its head and all workers."
        elif clusters.is_suspended(each.old_yaml):  # nothing runs
            if each.component and each.component.op == "delete":
                yield "Deleted", f"{each.title}, which is suspended."
            elif op == "create":
                yield "Resumed", f"{each.title}, with a new head at the same address."
        elif head and op == "replace":
            why = _why(head, each.component)
            yield "Replaced", f"the head of {each.title}, and all workers. Running jobs end.{why}"
        elif head and op == "update" and set(head.properties) & set(_RESTARTING):
            yield "Restarted", f"the head of {each.title}. Running jobs end.{_why(head, None)}"
        elif phrases := list(workers.ending(each, preview)):
            for phrase in phrases:
                yield "Drained", f"in {each.title}, {phrase}. They end, and other workers carry on."
        elif each.old_yaml not in ("", each.new_yaml):
            outcome = f"Running jobs carry on.{_files(each.component)}"
            yield "Reloaded", f"the autoscaler of {each.title}. {outcome}"


def _on_kubernetes(preview: Preview) -> Iterator[tuple[str, str]]:
    for step in clusters.workload_steps(preview):
        title, component = clusters.object_title(step), preview.by_urn.get(step.parent)
        kind = KINDS[step.kind]
        if step.op == "delete":
            yield "Deleted", f"{title}."
        elif step.op == "replace" and (was := step.old.at("kind").text) not in ("", step.kind):
            name = code(clusters.object_name(step.old))
            yield "Deleted", f"{was} {name}, and what runs on it. {title} takes its place."
        elif step.op == "replace":
            verb = "Runs again" if kind.runs_once and not kind.is_scheduled else "Replaced"
            yield verb, f"{title}. {kind.when_replaced}{_why(step, component)}"
        elif step.op != "update":
            continue
        elif kind.is_scheduled:
            yield from _next_run(step, component)
        elif not kind.serves:
            yield from _suspension(step)
        elif any(map(_hides_cluster, (step.old, step.new))):
            outcome = "may move to a new cluster: what changes is secret, or not known yet."
            yield "Restarted", f"{title} {outcome}{_why(step, component)}"
        elif updates.upgrades_service(step.old.value, step.new.value) or _changes_secretly(step):
            outcome = "moves to a new cluster with no downtime, and needs room for both."
            yield "Restarted", f"{title} {outcome}{_why(step, component)}"


def _next_run(cron: Step, component: Step | None) -> Iterator[tuple[str, str]]:
    if cron.old.at(*CRON_JOB.body_path).value != cron.new.at(*CRON_JOB.body_path).value:
        outcome = "runs as edited from its next time on. A run in progress carries on."
        yield "Next run", f"{clusters.object_title(cron)} {outcome}{_files(component)}"


def _suspension(cluster: Step) -> Iterator[tuple[str, str]]:
    title = clusters.object_title(cluster)
    before, after = (each.at("spec", "suspend").is_true for each in (cluster.old, cluster.new))
    if after and not before:
        yield "Suspended", f"{title}. Its pods end with what runs on them, and its queue is freed."
    elif before and not after and not is_hidden(cluster.new.at("spec").text):
        yield "Resumed", f"{title}, at the same address."


def _hides_cluster(manifest: Located) -> bool:
    holders = (manifest.at("spec"), manifest.at(*SERVICE.cluster_path))
    return any(each.value in (SECRET, UNKNOWN) for each in holders)


def _changes_secretly(service: Step) -> bool:
    """Two secrets look alike, but Pulumi names the property in which they differ."""
    place = SERVICE.cluster_path
    before, after = (each.at(*place).value for each in (service.old, service.new))
    return before == after and any(each.startswith(dotted(place)) for each in service.properties)


def _others(preview: Preview) -> Iterator[tuple[str, str]]:
    """Whatever else is lost, but for what goes with a deleted cluster or shows as a port."""
    told = {step.urn for step in clusters.workload_steps(preview)}
    gone = {step.urn for step in preview.steps if step.is_component and step.op == "delete"}
    lost: dict[tuple[str, str], list[Step]] = {}
    for step in preview.changes:
        on_ec2 = f"{TYPE_PREFIX}Ec2RayCluster$" in step.urn
        covered = (
            step.is_under(clusters.ANY_WORKLOAD, ":NetworkPolicy")
            or step.is_under("RaySecurityGroups", "IngressRule")
            or clusters.is_eks(step)
            or step.is_under("Ec2RayCluster", ":Instance")
            or (on_ec2 and step.parent in gone)
        )
        if step.op in ("delete", "replace") and step.urn not in told and not covered:
            lost.setdefault((step.op, step.type), []).append(step)
    for (op, kind), steps in lost.items():
        names = some_names(step.name for step in steps)
        why = _why(steps[0], None) if op == "replace" and not steps[1:] else ""
        yield f"{op.title()}d", f"{code(kind)} {names}.{why}"


def _why(step: Step, component: Step | None) -> str:
    found = list(islice(causes(component), _MOST_CAUSES + 1)) if component else []
    files = _files(component)
    if found:
        more = " and more" if found[_MOST_CAUSES:] else ""
        return f" Cause: {', '.join(map(_spelt, found[:_MOST_CAUSES]))}{more}.{files}"
    if files:
        return files
    # The value of an Output, a secret, or what another version of this library renders.
    return f" Changed: {some_names(step.properties)}." if step.properties else ""


def _files(component: Step | None) -> str:
    names = changed_files(component) if component else []
    return f" Changed files: {some_names(names)}." if names else ""


def _spelt(cause: Cause) -> str:
    def value(item: object) -> str:
        text = item if isinstance(item, str) and item else json.dumps(item, ensure_ascii=False)
        return "unset" if item is None else code(text, 60)

    return f"{code(dotted(cause.path))} ({value(cause.old)} → {value(cause.new)})"
