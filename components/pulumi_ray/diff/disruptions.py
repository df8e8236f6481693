"""Describes what an update deletes, replaces or restarts, and why."""

from collections.abc import Iterator

from pulumi_ray.core.data import Json, dig
from pulumi_ray.core.preview_keys import SETTINGS, TYPE_PREFIX
from pulumi_ray.core.problems import dotted
from pulumi_ray.diff import clusters, serve
from pulumi_ray.diff.causes import changed_files, disrupting_settings, format_causes
from pulumi_ray.diff.markdown import code, join_names
from pulumi_ray.diff.preview import SECRET, UNKNOWN, Ec2Change, Preview, Step, is_hidden
from pulumi_ray.formats.located import Located
from pulumi_ray.kubernetes.workloads import updates
from pulumi_ray.remote.head import outdated
from pulumi_ray.upstream.kinds import CRON_JOB, KINDS, SERVICE

# The labels, from the most dangerous to the least.
_ORDER = (
    "Renamed",
    "Deleted",
    serve.REMOVED,
    "Replaced",
    serve.REDEPLOYED,
    "Runs again",
    "Suspended",
    "Restarted",
    "Drained",
    serve.RECONFIGURED,
    "Reloaded",
    "Resumed",
    "Next run",
)
_LABEL_OF_OP = {"delete": "Deleted", "replace": "Replaced"}
_OP_ON_APPLICATION = {serve.REMOVED: "delete", serve.REDEPLOYED: "replace", "Restarted": "replace"}
# The provider stops and starts an instance for these.
_RESTARTING = ("instanceType", "userData", "userDataBase64")


def disruptions(preview: Preview) -> list[str]:
    lines = [*_renamed(preview), *_on_ec2(preview), *_on_kubernetes(preview), *_others(preview)]
    lines.sort(key=lambda line: _ORDER.index(line[0]))
    return [f"**{label}:** {text}" for label, text in [*_on_eks(preview), *lines]]


def serve_ops(preview: Preview) -> set[str]:
    """Return what happens to live Serve applications, though Pulumi only updates their service."""
    ops = set()
    for step in clusters.workload_steps(preview):
        if step.op == "update" and KINDS[step.kind].serves:
            ops |= {_OP_ON_APPLICATION.get(label) for label, _ in _service_update(step, None)}
    return set(filter(None, ops))


def _on_eks(preview: Preview) -> Iterator[tuple[str, str]]:
    for step in filter(clusters.is_eks, preview.changes):
        if step.op in ("delete", "replace"):
            title = f"EKS cluster {code(step.old.at('name').text)}"
            why = _why_eks_is_replaced(step) if step.op == "replace" else ""
            outcome = "with all of its nodes, workloads and load balancers, other stacks' too."
            yield _LABEL_OF_OP[step.op], f"{title}, {outcome}{why}"


def _why_eks_is_replaced(cluster: Step) -> str:
    # An EKS cluster's name is generated from its VPC.
    is_moved = cluster.old.at("name").text != cluster.new.at("name").text
    return " Cause: it moves to another VPC." if is_moved else _explain(cluster, None)


def _renamed(preview: Preview) -> Iterator[tuple[str, str]]:
    """Detect a renamed cluster, which Pulumi sees as a deletion and an unrelated creation."""
    steps = clusters.cluster_components(preview)
    for old in (step for step in steps if step.op == "delete"):
        created, deleted = (
            [step for step in steps if (step.op, step.type) == (op, old.type)]
            for op in ("create", "delete")
        )
        same = [step for step in created if step.new.at(SETTINGS) == old.old.at(SETTINGS)]
        if same or len(created) == len(deleted) == 1:
            name = f"{code((same or created)[0].name)}{'' if same else ', it seems'}"
            outcome = "The whole cluster is deleted and built again, with a new address and token."
            yield "Renamed", f"{clusters.component_title(old.urn)}, to {name}. {outcome}"


def _on_ec2(preview: Preview) -> Iterator[tuple[str, str]]:
    for cluster in preview.ec2_changes:
        title, head, op = cluster.title, cluster.head, cluster.head.op if cluster.head else None
        if op == "delete" and cluster.new.is_suspended:
            outcome = (
                "Its nodes and their disks are deleted, and running jobs end. Its address stays."
            )
            yield "Suspended", f"{title}. {outcome}"
        elif op == "delete":
            yield "Deleted", f"{title}, with its head and all workers."
        elif cluster.old.is_suspended:  # nothing runs
            if cluster.component and cluster.component.op == "delete":
                yield "Deleted", f"{title}, which is suspended."
            elif op == "create":
                yield "Resumed", f"{title}, with a new head at the same address."
        elif head and op == "replace":
            why = _explain(head, cluster.component)
            yield "Replaced", f"the head of {title}, and all workers. Running jobs end.{why}"
        elif head and op == "update" and set(head.properties) & set(_RESTARTING):
            yield "Restarted", f"the head of {title}. Running jobs end.{_explain(head, None)}"
        else:
            yield from _on_workers(cluster, preview)


def _on_workers(cluster: Ec2Change, preview: Preview) -> Iterator[tuple[str, str]]:
    title, phrases = cluster.title, list(_drained_workers(cluster, preview))
    for phrase in phrases:
        outcome = "They are terminated, and other workers keep running."
        yield "Drained", f"in {title}, {phrase}. {outcome}"
    stale = _stale_groups(cluster)
    if stale or (not phrases and cluster.old.text not in ("", cluster.new.text)):
        outcome = "" if phrases else " Running jobs continue."
        if stale:
            outcome += f" Each worker of {join_names(stale)} is replaced once it is idle."
        outcome += _format_changed_files(cluster.component)
        yield "Reloaded", f"the autoscaler of {title}.{outcome}"


def _configs(cluster: Ec2Change) -> list[Located]:
    return [(side if side.text else cluster.deployed).config for side in (cluster.old, cluster.new)]


def _stale_groups(cluster: Ec2Change) -> list[str]:
    """Return the groups that have new settings, and whose workers the edit does not drain."""
    old, new = _configs(cluster)
    return [
        group
        for group in new.at("metadata", "worker_settings").entries
        if old.at("metadata") and old.at("available_node_types", group)
        if outdated.has_new_settings(old.value, new.value, group)
        if not _describe_drained_group(old.value, new.value, group, set())
    ]


def _drained_workers(cluster: Ec2Change, preview: Preview) -> Iterator[str]:
    """Yield a phrase for each group that may lose workers, by the rules that the head uses."""
    old, new = _configs(cluster)
    if not (old.at("metadata") and new.at("metadata")):
        return
    # The file that would name a subnet's successor is not known yet, but the step is.
    lost = {step.old_id for step in preview.steps if step.op in ("replace", "delete")}
    deployed = cluster.deployed.config.at("available_node_types")
    for group in old.at("available_node_types").entries:
        if group == old.at("head_node_type").text:
            continue
        subnets = {subnet.text for subnet in deployed.at(group, "node_config", "SubnetIds").items}
        if phrase := _describe_drained_group(old.value, new.value, group, subnets & lost):
            yield phrase


def _describe_drained_group(old: Json, new: Json, group: str, lost_subnets: set[str]) -> str | None:
    before, after = (outdated.node_config(config, group) for config in (old, new))
    workers = f"the workers of {code(group)}"
    if not after:
        return f"{workers}, since the group is removed"
    if dig(before, "Placement", "GroupName") not in (None, dig(after, "Placement", "GroupName")):
        return f"{workers}, since their placement group is removed"
    if removed := outdated.removed_attachments(old, new, group):
        return f"{workers}, since they lose {join_names(sorted(removed))}"
    if outdated.has_new_ports(old, new, group):
        return f"{workers}, since their ports change"
    subnets = lost_subnets | (set(before["SubnetIds"]) - set(after["SubnetIds"]))
    old_max, new_max = (
        config["available_node_types"][group]["max_workers"] for config in (old, new)
    )
    conditions = []
    if subnets:
        conditions.append(f"in {join_names(sorted(subnets))}")
    if new_max < old_max:
        conditions.append(f"beyond the new `max` of {new_max}")
    return f"{workers} that are {' or '.join(conditions)}" if conditions else None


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
            label = "Runs again" if kind.runs_once and not kind.is_scheduled else "Replaced"
            yield label, f"{title}. {kind.when_replaced}{_explain(step, component)}"
        elif step.op != "update":
            continue
        elif kind.is_scheduled:
            yield from _next_run(step, component)
        elif not kind.serves:
            yield from _suspension(step)
        else:
            yield from _service_update(step, component)


def _service_update(service: Step, component: Step | None) -> Iterator[tuple[str, str]]:
    outcome = _move_to_new_cluster(service)
    if outcome:
        title = clusters.object_title(service)
        yield "Restarted", f"{title} {outcome}{_explain(service, component)}"
    yield from serve.application_changes(service, is_moving=bool(outcome))


def _move_to_new_cluster(service: Step) -> str:
    """Describe a service's move to a new cluster. Return "" if it stays on its own."""
    old, new = service.old, service.new
    if _hides_cluster(old) or _hides_cluster(new):
        return "may move to a new cluster: what changes is secret, or not known yet."
    if updates.upgrades_service(old.value, new.value) or _has_changed_secret(service):
        return "moves to a new cluster with no downtime, and needs room for both."
    return ""


def _next_run(cron: Step, component: Step | None) -> Iterator[tuple[str, str]]:
    if cron.old.at(*CRON_JOB.body_path).value != cron.new.at(*CRON_JOB.body_path).value:
        outcome = "uses the new settings from its next run on. A run in progress continues."
        yield (
            "Next run",
            f"{clusters.object_title(cron)} {outcome}{_format_changed_files(component)}",
        )


def _suspension(cluster: Step) -> Iterator[tuple[str, str]]:
    title = clusters.object_title(cluster)
    before, after = (side.at("spec", "suspend").is_true for side in (cluster.old, cluster.new))
    if after and not before:
        yield (
            "Suspended",
            f"{title}. Its pods are deleted, running jobs end, and its queue is freed.",
        )
    elif before and not after and not is_hidden(cluster.new.at("spec").text):
        yield "Resumed", f"{title}, at the same address."


def _hides_cluster(manifest: Located) -> bool:
    fields = (manifest.at("spec"), manifest.at(*SERVICE.cluster_path))
    return any(field.value in (SECRET, UNKNOWN) for field in fields)


def _has_changed_secret(service: Step) -> bool:
    """Detect a changed secret. Both are masked, but Pulumi names the property that differs."""
    place = SERVICE.cluster_path
    before, after = (side.at(*place).value for side in (service.old, service.new))
    return before == after and any(path.startswith(dotted(place)) for path in service.properties)


def _others(preview: Preview) -> Iterator[tuple[str, str]]:
    """List the other resources that are lost, except parts of a deleted cluster and ports."""
    workloads = {step.urn for step in clusters.workload_steps(preview)}
    deleted = {step.urn for step in preview.steps if step.is_component and step.op == "delete"}
    lost: dict[tuple[str, str], list[Step]] = {}
    for step in preview.changes:
        on_ec2 = f"{TYPE_PREFIX}Ec2RayCluster$" in step.urn
        covered = (
            step.is_under(clusters.ANY_WORKLOAD, ":NetworkPolicy")
            or step.is_under("RaySecurityGroups", "IngressRule")
            or clusters.is_eks(step)
            or step.is_under("Ec2RayCluster", ":Instance")
            or (on_ec2 and step.parent in deleted)
        )
        if step.op in ("delete", "replace") and step.urn not in workloads and not covered:
            lost.setdefault((step.op, step.type), []).append(step)
    for (op, kind), steps in lost.items():
        names = join_names(step.name for step in steps)
        why = _explain(steps[0], None) if op == "replace" and not steps[1:] else ""
        yield _LABEL_OF_OP[op], f"{code(kind)} {names}.{why}"


def _explain(step: Step, component: Step | None) -> str:
    causes = format_causes(disrupting_settings(component)) if component else ""
    if explanation := causes + _format_changed_files(component):
        return explanation
    # The value of an Output, a secret, or what another version of this library renders.
    return f" Changed: {join_names(step.properties)}." if step.properties else ""


def _format_changed_files(component: Step | None) -> str:
    names = changed_files(component) if component else []
    return f" Changed files: {join_names(names)}." if names else ""
