"""moto's server, made to keep what AWS keeps and to refuse some of what AWS refuses."""

import base64
import json
import os
import secrets
import threading
from collections import defaultdict
from contextlib import nullcontext
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from moto.core.responses import ActionResult, EmptyResult
from moto.ec2.exceptions import EC2ClientError
from moto.ec2.models.instances import Instance
from moto.ec2.models.nat_gateways import NatGatewayBackend
from moto.ec2.models.security_groups import SecurityGroupBackend, SecurityGroupRule
from moto.ec2.responses import EC2Response
from moto.eks import models as eks
from moto.iam.access_control import IAMPolicy
from moto.moto_server.werkzeug_app import (
    DomainDispatcherApplication,
    MotoRequestHandler,
    create_backend_app,
)
from moto.s3.models import FakeBucket
from moto.s3.responses import S3Response
from werkzeug.serving import make_server

from sandbox.aws import functions, instances, recorder
from sandbox.aws.mending import mends

_USER_DATA_LIMIT = 16384
# So that no client looks up a name of the real AWS.
eks.ENDPOINT_TEMPLATE = "https://127.0.0.1:9/{region}.eks.amazonaws.com"
_placement_groups: dict[object, dict[str, dict[str, Any]]] = defaultdict(dict)  # by backend


@mends(S3Response, "_bucket_response_put")
def _keep_bucket_tags(original: Any, self: Any, *args: Any, **kwargs: Any) -> Any:
    answer = original(self, *args, **kwargs)
    body = self.body.encode() if isinstance(self.body, str) else self.body or b""
    if body.startswith(b"<CreateBucketConfiguration"):
        found = ElementTree.fromstring(body).findall("{*}Tags/{*}Tag")
        if tags := {tag.findtext("{*}Key"): tag.findtext("{*}Value") for tag in found}:
            self.backend.put_bucket_tagging(self.bucket_name, tags)
    return answer


@mends(FakeBucket, "get_permission")
def _skip_conditions(_: Any, self: Any, action: str, resource: str) -> Any:
    # moto ignores conditions, so a policy that denies plain HTTP would deny everything.
    policy = json.loads(self.policy or "{}")
    statements = policy.get("Statement", [])
    statements = [statements] if isinstance(statements, dict) else statements
    policy["Statement"] = [statement for statement in statements if "Condition" not in statement]
    return IAMPolicy(json.dumps(policy)).is_action_permitted(action, resource)


@mends(eks.Nodegroup, "__init__")
def _invent_no_key_pair(original: Any, self: Any, *args: Any, **kwargs: Any) -> None:
    original(self, *args, **kwargs)
    self.remote_access = kwargs.get("remote_access")


@mends(SecurityGroupRule, "__init__")
def _keep_rule_description(original: Any, self: Any, *args: Any, **kwargs: Any) -> None:
    original(self, *args, **kwargs)
    # moto reads a description from the address range only, whatever the rule's source is.
    for source in (*args, *kwargs.values()):
        is_source = isinstance(source, dict) and source.keys() & {"GroupId", "PrefixListId"}
        if is_source and "Description" in source:
            self.ip_range = {"Description": source["Description"]}


@mends(SecurityGroupBackend, "modify_security_group_rules")
def _change_rule_source(original: Any, self: Any, group_id: str, rules: Any) -> None:
    for wanted in rules.values():
        if wanted.get("IpProtocol") == "-1":  # moto demands ports even here
            wanted |= {"FromPort": -1, "ToPort": -1}
    original(self, group_id, rules)
    for rule_id, wanted in rules.items():
        rule = self.get_security_group_from_id(group_id).get_rule(rule_id)
        if source := wanted.get("ReferencedGroupId"):
            rule.source_group = {**rule.source_group, "GroupId": source}
        if prefix_list := wanted.get("PrefixListId"):
            rule.prefix_list_id = prefix_list


@mends(SecurityGroupBackend, "_delete_security_group")
def _refuse_group_in_use(original: Any, self: Any, vpc_id: str, group_id: str) -> None:
    for interface in list(self.enis.values()):  # every live instance has one
        if any(group.id == group_id for group in interface.group_set):
            message = f"resource {group_id} has a dependent object"
            raise EC2ClientError("DependencyViolation", message)
    original(self, vpc_id, group_id)


@mends(NatGatewayBackend, "delete_nat_gateway")
def _drop_gateway_interface(original: Any, self: Any, nat_gateway_id: str) -> Any:
    gateway = original(self, nat_gateway_id)
    self.enis.pop(gateway._eni.id, None)  # it would keep the VPC's default group in use
    return gateway


def _check_user_data(encoded: str | bytes | None) -> None:
    if encoded and len(base64.b64decode(encoded)) > _USER_DATA_LIMIT:
        message = f"User data is limited to {_USER_DATA_LIMIT} bytes"
        raise EC2ClientError("InvalidParameterValue", message)


@mends(EC2Response, "run_instances")
def _check_launch(original: Any, self: Any) -> Any:
    _check_user_data(self._get_param("UserData"))
    if group := self._get_param("Placement.GroupName"):
        _placement_group(self, group)
    for wanted in self._get_param("NetworkInterfaces", []):
        existing = wanted.get("NetworkInterfaceId")
        if existing and self.ec2_backend.get_network_interface(existing).instance:
            raise EC2ClientError("InvalidNetworkInterface.InUse", f"{existing} is in use")
    answer = original(self)
    for instance in answer.result.instances:
        instance.placement.group_name = group or ""
    return answer


@mends(EC2Response, "modify_instance_attribute")
def _check_new_user_data(original: Any, self: Any) -> Any:
    _check_user_data(self.querystring.get("UserData.Value", [None])[0])
    return original(self)


@mends(Instance, "prep_nics")
def _own_new_interfaces(original: Any, self: Any, specs: Any, **kwargs: Any) -> None:
    kept = {
        int(spec["DeviceIndex"])
        for spec in specs
        if not spec.get("DeleteOnTermination", "NetworkInterfaceId" not in spec)
    }
    original(self, specs, **kwargs)
    for index, interface in self.nics.items():
        interface.delete_on_termination = index not in kept


@mends(Instance, "terminate")
def _release_interfaces(original: Any, self: Any) -> Any:
    if self.state == "terminated":
        return self.instance_state
    previous = original(self)
    for interface in self.nics.values():
        interface.instance = interface.attachment_id = None
        interface.status = "available"
    return previous


def _instance_groups(self: Any) -> Any:
    primary = getattr(self, "nics", {}).get(0)
    return self._groups or (list(primary._group_set) if primary else [])


def _placement_group(response: Any, name: str) -> dict[str, Any]:
    if group := _placement_groups[response.ec2_backend].get(name):
        return group
    message = f"The placement group '{name}' is unknown."
    raise EC2ClientError("InvalidPlacementGroup.Unknown", message)


@mends(EC2Response, "create_placement_group")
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


@mends(EC2Response, "describe_placement_groups")
def _describe_placement_groups(_: None, self: Any) -> Any:
    found = []
    for name in self._get_param("GroupNames") or list(_placement_groups[self.ec2_backend]):
        group = _placement_group(self, name)
        tags = self.ec2_backend.tags[group["GroupId"]].items()
        found.append({**group, "Tags": [{"Key": key, "Value": value} for key, value in tags]})
    return ActionResult({"PlacementGroups": found})


@mends(EC2Response, "delete_placement_group")
def _delete_placement_group(_: None, self: Any) -> Any:
    group = _placement_group(self, self._get_param("GroupName"))
    del _placement_groups[self.ec2_backend][group["GroupName"]]
    del self.ec2_backend.tags[group["GroupId"]]
    return EmptyResult()


@mends(EC2Response, "create_tags")
def _tag_placement_group(original: Any, self: Any) -> Any:
    return _retag(self, delete=False) or original(self)


@mends(EC2Response, "delete_tags")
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


def _one_ec2_call_at_a_time(app: Any) -> Any:
    """moto walks a group's rules while another thread removes one, and then misses the next."""
    lock = threading.Lock()

    def serve(environ: dict[str, Any], start_response: Any) -> Any:
        with lock if "/ec2/" in environ.get("HTTP_AUTHORIZATION", "") else nullcontext():
            return app(environ, start_response)

    return serve


def main() -> None:
    # An instance launched on an interface has that interface's groups.
    Instance.security_groups = property(  # type: ignore[assignment]
        _instance_groups, lambda self, groups: setattr(self, "_groups", groups)
    )
    functions.install(boots=os.environ["SANDBOX_BOOTS"] == "true")
    recorder.install(Path(os.environ["SANDBOX_CALLS"]))
    instances.install(Path(os.environ["SANDBOX_CONSOLES"]))
    app = _one_ec2_call_at_a_time(DomainDispatcherApplication(create_backend_app))
    port = int(os.environ["MOTO_PORT"])
    server = make_server("127.0.0.1", port, app, threaded=True, request_handler=MotoRequestHandler)
    server.serve_forever()


if __name__ == "__main__":
    main()
