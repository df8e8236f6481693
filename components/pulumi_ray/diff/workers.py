"""Which running workers an edit of an EC2 cluster ends, by the rules that the head goes by."""

from collections.abc import Iterator

from pulumi_ray.core.data import Json, dig
from pulumi_ray.diff.clusters import Ec2Change, parsed
from pulumi_ray.diff.markdown import code, some_names
from pulumi_ray.diff.preview import Preview
from pulumi_ray.remote.head import outdated


def ending(change: Ec2Change, preview: Preview) -> Iterator[str]:
    """A phrase for each group that may lose workers."""
    old, new = (parsed(each or change.deployed_yaml) for each in (change.old_yaml, change.new_yaml))
    if not (old.at("metadata") and new.at("metadata")):
        return
    # The file that would name a subnet's successor is not known yet, but the step is.
    lost = {step.old_id for step in preview.steps if step.op in ("replace", "delete")}
    deployed = parsed(change.deployed_yaml).at("available_node_types")
    for group in old.at("available_node_types").entries:
        subnets = {each.text for each in deployed.at(group, "node_config", "SubnetIds").items}
        if group != old.at("head_node_type").text and (
            phrase := _phrase(old.value, new.value, group, subnets & lost)
        ):
            yield phrase


def _phrase(old: Json, new: Json, group: str, lost_subnets: set[str]) -> str | None:
    before, after = (outdated.node_config(each, group) for each in (old, new))
    workers = f"the workers of {code(group)}"
    if not after:
        return f"{workers}, since the group is removed"
    if dig(before, "Placement", "GroupName") not in (None, dig(after, "Placement", "GroupName")):
        return f"{workers}, since their placement group goes"
    if dropped := outdated.removed_attachments(old, new, group):
        return f"{workers}, since they lose {some_names(sorted(dropped))}"
    if outdated.has_new_ports(old, new, group):
        return f"{workers}, since their ports change"
    subnets = lost_subnets | (set(before["SubnetIds"]) - set(after["SubnetIds"]))
    most, was = (each["available_node_types"][group]["max_workers"] for each in (new, old))
    which = [f"in {some_names(sorted(subnets))}"] if subnets else []
    which += [f"beyond the new `max` of {most}"] if most < was else []
    return f"{workers} that are {' or '.join(which)}" if which else None
