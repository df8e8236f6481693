"""Runs moto's server, patched to store what AWS stores and to refuse some of what AWS refuses."""

import base64
import json
import os
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from moto.acm.models import CertBundle
from moto.core.exceptions import JsonRESTError
from moto.core.models import DEFAULT_ACCOUNT_ID as ACCOUNT
from moto.ec2.exceptions import EC2ClientError, InvalidPermissionNotFoundError
from moto.ec2.models import ec2_backends
from moto.ec2.models.instance_types import INSTANCE_TYPE_OFFERINGS
from moto.ec2.models.instances import Instance
from moto.ec2.models.nat_gateways import NatGatewayBackend
from moto.ec2.models.security_groups import SecurityGroupBackend, SecurityGroupRule
from moto.ec2.models.subnets import SubnetBackend
from moto.ec2.models.vpcs import VPCBackend
from moto.ec2.responses import EC2Response
from moto.iam.access_control import IAMPolicy
from moto.iam.models import iam_backends
from moto.moto_server.werkzeug_app import (
    DomainDispatcherApplication,
    MotoRequestHandler,
    create_backend_app,
)
from moto.route53.models import Route53Backend, route53_backends
from moto.s3.models import FakeBucket
from moto.s3.responses import S3Response
from moto.ssm.responses import SimpleSystemManagerResponse
from moto.sts.models import STSBackend
from werkzeug.serving import make_server

from sandbox.aws import (
    FORBIDDEN,
    OVER_QUOTA,
    SOLD_OUT,
    eks,
    functions,
    instances,
    placement_groups,
    recorder,
)
from sandbox.aws.eks_api import serve_eks
from sandbox.aws.eks_login import serve_eks_logins
from sandbox.aws.middleware import deny_by_access_key, replay_retried_calls, serialize_ec2_calls
from sandbox.aws.patching import patches

_USER_DATA_LIMIT = 16384
# AWS shuffles the names of zones for each account, and in moto's only the third has a p4d. Its
# catalogue has the g6e only in other regions.
INSTANCE_TYPE_OFFERINGS["availability-zone"]["eu-west-1"] += (
    {"InstanceType": name, "Location": "eu-west-1a", "LocationType": "availability-zone"}
    for name in ("p4d.24xlarge", "g6e.2xlarge")
)


@patches(S3Response, "_bucket_response_put")
def _keep_bucket_tags(original: Any, self: Any, *args: Any, **kwargs: Any) -> Any:
    response = original(self, *args, **kwargs)
    body = self.body.encode() if isinstance(self.body, str) else self.body or b""
    if body.startswith(b"<CreateBucketConfiguration"):
        elements = ElementTree.fromstring(body).findall("{*}Tags/{*}Tag")
        if tags := {tag.findtext("{*}Key"): tag.findtext("{*}Value") for tag in elements}:
            self.backend.put_bucket_tagging(self.bucket_name, tags)
    return response


@patches(FakeBucket, "get_permission")
def _skip_conditions(_: Any, self: Any, action: str, resource: str) -> Any:
    # moto ignores conditions, so a policy that denies plain HTTP would deny everything.
    policy = json.loads(self.policy or "{}")
    statements = policy.get("Statement", [])
    statements = [statements] if isinstance(statements, dict) else statements
    policy["Statement"] = [statement for statement in statements if "Condition" not in statement]
    return IAMPolicy(json.dumps(policy)).is_action_permitted(action, resource)


@patches(STSBackend, "get_caller_identity")
def _fix_user_arn(original: Any, self: Any, *args: Any, **kwargs: Any) -> Any:
    user, arn, account = original(self, *args, **kwargs)
    return user, arn.replace(f"sts::{account}:user/", f"iam::{account}:user/"), account


@patches(Route53Backend, "change_resource_record_sets")
def _forget_deleted_records(original: Any, self: Any, zone_id: str, changes: Any) -> None:
    original(self, zone_id, changes)
    # moto would refuse to create one again.
    zone = self.get_hosted_zone(zone_id)
    names = {record.name.rstrip(".") for record in zone.rrsets}
    zone.rr_changes[:] = (
        change
        for change in zone.rr_changes
        if change["ResourceRecordSet"]["Name"].rstrip(".") in names
    )


@patches(CertBundle, "check")
def _issue_once_validated(_: Any, self: Any) -> None:
    # moto issues any certificate after a minute.
    zones = route53_backends[ACCOUNT]["aws"].zones.values()
    records = {record.name: str(record.records) for zone in zones for record in zone.rrsets}
    challenges = self.describe()["Certificate"].get("DomainValidationOptions", ())
    proofs = (challenge["ResourceRecord"] for challenge in challenges)
    if all(proof["Value"] in records.get(proof["Name"], "") for proof in proofs):
        self.status = "ISSUED"


@patches(SecurityGroupRule, "__init__")
def _keep_rule_description(original: Any, self: Any, *args: Any, **kwargs: Any) -> None:
    original(self, *args, **kwargs)
    # moto reads a description from the address range only, whatever the rule's source is.
    for source in (*args, *kwargs.values()):
        is_source = isinstance(source, dict) and source.keys() & {"GroupId", "PrefixListId"}
        if is_source and "Description" in source:
            self.ip_range = {"Description": source["Description"]}


@patches(SecurityGroupBackend, "modify_security_group_rules")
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


@patches(SecurityGroupBackend, "_delete_security_group")
def _refuse_group_in_use(original: Any, self: Any, vpc_id: str, group_id: str) -> None:
    for interface in list(self.enis.values()):  # every live instance has one
        if any(group.id == group_id for group in interface.group_set):
            message = f"resource {group_id} has a dependent object"
            raise EC2ClientError("DependencyViolation", message)
    original(self, vpc_id, group_id)


@patches(EC2Response, "delete_network_interface")
def _refuse_interface_in_use(original: Any, self: Any) -> Any:
    interface = self.ec2_backend.get_network_interface(self._get_param("NetworkInterfaceId"))
    if interface and interface.instance:
        raise EC2ClientError("InvalidNetworkInterface.InUse", f"{interface.id} is in use")
    return original(self)


@patches(SubnetBackend, "delete_subnet")
def _refuse_subnet_in_use(original: Any, self: Any, subnet_id: str) -> Any:
    if any(interface.subnet.id == subnet_id for interface in list(self.enis.values())):
        message = f"The subnet '{subnet_id}' has dependencies and cannot be deleted."
        raise EC2ClientError("DependencyViolation", message)
    return original(self, subnet_id)


@patches(VPCBackend, "delete_vpc")
def _refuse_vpc_in_use(original: Any, self: Any, vpc_id: str) -> Any:
    groups = (group for group in self.groups[vpc_id].values() if group.name != "default")
    if self.describe_subnets(filters={"vpc-id": [vpc_id]}) or any(groups):
        message = f"The vpc '{vpc_id}' has dependencies and cannot be deleted."
        raise EC2ClientError("DependencyViolation", message)
    return original(self, vpc_id)


@patches(SecurityGroupBackend, "revoke_security_group_ingress")
def _report_missing_rule_by_id(original: Any, self: Any, *args: Any, **kwargs: Any) -> None:
    try:
        original(self, *args, **kwargs)
    except InvalidPermissionNotFoundError:
        if not kwargs.get("security_rule_ids"):
            raise
        # As AWS does. The provider then treats a retried deletion as done.
        raise EC2ClientError("InvalidSecurityGroupRuleId.NotFound", "No such rule.") from None


@patches(VPCBackend, "modify_vpc_endpoint")
def _route_added_tables(original: Any, self: Any, **changes: Any) -> None:
    original(self, **changes)
    endpoint = self.vpc_end_points[changes["vpc_id"]]
    route = {
        "gateway_id": endpoint.id,
        "destination_prefix_list_id": endpoint.destination_prefix_list_id,
    }
    for table in changes["add_route_tables"] or ():
        self.create_route(table, None, **route)


@patches(NatGatewayBackend, "delete_nat_gateway")
def _drop_gateway_interface(original: Any, self: Any, nat_gateway_id: str) -> Any:
    gateway = original(self, nat_gateway_id)
    self.enis.pop(gateway._eni.id, None)  # it would keep the VPC's default group in use
    for address in (address for address in self.addresses if address.eni is gateway._eni):
        address.eni = address.association_id = None
    return gateway


@patches(SimpleSystemManagerResponse, "start_session")
def _start_session(_: Any, self: Any) -> str:
    target = self._get_param("Target")
    instance = ec2_backends[ACCOUNT][self.region].get_instance_by_id(target)
    if not instance or instance.state != "running":
        raise JsonRESTError("TargetNotConnected", f"{target} is not connected.")
    return json.dumps({"SessionId": target, "TokenValue": "none", "StreamUrl": "wss://invalid"})


def _check_user_data(encoded: str | bytes | None) -> None:
    if encoded and len(base64.b64decode(encoded)) > _USER_DATA_LIMIT:
        message = f"User data is limited to {_USER_DATA_LIMIT} bytes"
        raise EC2ClientError("InvalidParameterValue", message)


@patches(EC2Response, "run_instances")
def _check_launch(original: Any, self: Any) -> Any:
    _check_user_data(self._get_param("UserData"))
    subnet_tags = self.ec2_backend.tags.get(self._get_param("SubnetId"), {})
    if (FORBIDDEN, self._get_param("InstanceType")) in subnet_tags.items():
        raise EC2ClientError("UnauthorizedOperation", "You are not authorized to launch this.")
    if (SOLD_OUT, self._get_param("InstanceType")) in subnet_tags.items():
        raise EC2ClientError("InsufficientInstanceCapacity", "There is no capacity in this zone.")
    if (OVER_QUOTA, self._get_param("InstanceType")) in subnet_tags.items():
        raise EC2ClientError("VcpuLimitExceeded", "You have requested more vCPU capacity.")
    for wanted in self._get_param("NetworkInterfaces", []):
        existing = wanted.get("NetworkInterfaceId")
        if existing and self.ec2_backend.get_network_interface(existing).instance:
            raise EC2ClientError("InvalidNetworkInterface.InUse", f"{existing} is in use")
    return original(self)


@patches(EC2Response, "modify_instance_attribute")
def _check_new_user_data(original: Any, self: Any) -> Any:
    _check_user_data(self.querystring.get("UserData.Value", [None])[0])
    return original(self)


@patches(Instance, "prep_nics")
def _set_delete_on_termination(original: Any, self: Any, specs: Any, **kwargs: Any) -> None:
    kept = {
        int(spec["DeviceIndex"])
        for spec in specs
        if not spec.get("DeleteOnTermination", "NetworkInterfaceId" not in spec)
    }
    original(self, specs, **kwargs)
    for index, interface in self.nics.items():
        interface.delete_on_termination = index not in kept


@patches(Instance, "terminate")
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


def main() -> None:
    # An instance launched on an interface has that interface's groups.
    Instance.security_groups = property(  # type: ignore[assignment]
        _instance_groups, lambda self, groups: setattr(self, "_groups", groups)
    )
    functions.install(boots=os.environ["SANDBOX_BOOTS"] == "true")
    placement_groups.install()
    recorder.install(Path(os.environ["SANDBOX_CALLS"]))
    instances.install(Path(os.environ["SANDBOX_CONSOLES"]))
    iam_backends[ACCOUNT]["aws"].create_user("us-east-1", "moto")  # the user of every access key
    app = serve_eks_logins(serve_eks(DomainDispatcherApplication(create_backend_app), eks.handle))
    app = serialize_ec2_calls(deny_by_access_key(replay_retried_calls(app)))
    port = int(os.environ["MOTO_PORT"])
    server = make_server("127.0.0.1", port, app, threaded=True, request_handler=MotoRequestHandler)
    server.serve_forever()


if __name__ == "__main__":
    main()
