"""Placement groups, which moto lacks."""

import secrets
from collections import defaultdict
from typing import Any, cast

from moto.core.responses import ActionResult, EmptyResult
from moto.ec2.exceptions import EC2ClientError
from moto.ec2.responses import EC2Response

from sandbox.aws.patching import patches

_placement_groups: dict[object, dict[str, dict[str, Any]]] = defaultdict(dict)  # by backend


def install() -> None:
    for name, replacement in {
        "create_placement_group": _create_placement_group,
        "describe_placement_groups": _describe_placement_groups,
        "delete_placement_group": _delete_placement_group,
        "create_tags": _tag_placement_group,
        "delete_tags": _untag_placement_group,
        "run_instances": _launch_into_group,
    }.items():
        patches(EC2Response, name)(cast(Any, replacement))


def _launch_into_group(original: Any, self: Any) -> Any:
    if group := self._get_param("Placement.GroupName"):
        _placement_group(self, group)
    response = original(self)
    for instance in response.result.instances:
        instance.placement.group_name = group or ""
    return response


def _placement_group(response: Any, name: str) -> dict[str, Any]:
    if group := _placement_groups[response.ec2_backend].get(name):
        return group
    message = f"The placement group '{name}' is unknown."
    raise EC2ClientError("InvalidPlacementGroup.Unknown", message)


def _create_placement_group(_: None, self: Any) -> Any:
    name, groups = self._get_param("GroupName"), _placement_groups[self.ec2_backend]
    if name in groups:
        message = f"The placement group '{name}' already exists."
        raise EC2ClientError("InvalidPlacementGroup.Duplicate", message)
    group_id = f"pg-{secrets.token_hex(9)[:17]}"
    groups[name] = {
        "GroupName": name,
        "GroupId": group_id,
        "GroupArn": f"arn:aws:ec2:{self.region}:{self.current_account}:placement-group/{name}",
        "State": "available",
        "Strategy": self._get_param("Strategy"),
        "PartitionCount": self._get_param("PartitionCount"),
        "SpreadLevel": self._get_param("SpreadLevel"),
    }
    self.ec2_backend.tags[group_id] = self._parse_tag_specification().get("placement-group", {})
    return ActionResult({"PlacementGroup": groups[name]})


def _describe_placement_groups(_: None, self: Any) -> Any:
    described = []
    for name in self._get_param("GroupNames") or list(_placement_groups[self.ec2_backend]):
        group = _placement_group(self, name)
        tags = self.ec2_backend.tags[group["GroupId"]].items()
        described.append({**group, "Tags": [{"Key": key, "Value": value} for key, value in tags]})
    return ActionResult({"PlacementGroups": described})


def _delete_placement_group(_: None, self: Any) -> Any:
    group = _placement_group(self, self._get_param("GroupName"))
    for instance in self.ec2_backend.all_instances():
        if instance.placement.group_name == group["GroupName"] and instance.state != "terminated":
            message = f"The placement group '{group['GroupName']}' is in use."
            raise EC2ClientError("InvalidPlacementGroup.InUse", message)
    del _placement_groups[self.ec2_backend][group["GroupName"]]
    del self.ec2_backend.tags[group["GroupId"]]
    return EmptyResult()


def _tag_placement_group(original: Any, self: Any) -> Any:
    return _retag(self, delete=False) or original(self)


def _untag_placement_group(original: Any, self: Any) -> Any:
    return _retag(self, delete=True) or original(self)


def _retag(response: Any, *, delete: bool) -> EmptyResult | None:
    ids = response._get_param("Resources", [])
    if len(ids) != 1 or not ids[0].startswith("pg-"):
        return None
    tags = response.ec2_backend.tags[ids[0]]
    for tag in response._get_param("Tags", []):
        if delete:
            tags.pop(tag["Key"], None)
        else:
            tags[tag["Key"]] = tag.get("Value", "")
    return EmptyResult()
