"""pulumi-aws's names for Terraform's types and attributes, and its auto-naming of resources."""

import hashlib
import re
import secrets
from typing import Any

from sandbox.aws.terraform import Fields, schema
from sandbox.plugin import PluginError

_TYPES = {"aws:s3/bucketObjectv2:BucketObjectv2": "aws_s3_object"}
_RENAMED = {
    "aws_lambda_function": {"function_name": "name", "filename": "code"},
    "aws_lambda_permission": {"function_name": "function"},
}
# Lists to Terraform, of which pulumi-aws shows the one item.
_SINGLE = {
    ("resource", "aws_eks_cluster"): ["certificate_authority"],
    ("data", "aws_eks_cluster"): ["vpc_config"],
}
# Single blocks to Terraform, which pulumi-aws shows as lists.
_LISTED = {"aws_route53_record": ["alias"]}
_PLURAL_IN_ES = ("address", "alias", "gpus")
# The attribute that gets a generated name, and its maximum length, where not ("name", 255).
_AUTO_NAMED = {
    "aws_cloudwatch_event_rule": ("name", 64),
    "aws_iam_role": ("name", 64),
    "aws_lambda_function": ("function_name", 64),
    "aws_s3_bucket": ("bucket", 63),
    "aws_s3_object": ("key", 1024),
}
# Creating the new one first would do nothing, and deleting the old one would then undo it.
DELETED_FIRST = {"aws_iam_role_policy_attachment"}


def resolve(kind: str, token: str) -> tuple[str, Fields]:
    """Terraform's name and fields for a token such as `aws:ec2/vpc:Vpc`."""
    module, _, member = token.split(":")[1].partition("/")
    name = re.sub(r"(?<!^)(?=[A-Z])", "_", re.sub(r"^get(?=[A-Z])", "", member)).lower()
    for candidate in (_TYPES.get(token, ""), f"aws_{module}_{name}", f"aws_{name}"):
        if fields := schema(kind, candidate):
            for attribute, renamed in _RENAMED.get(candidate, {}).items():
                if kind == "resource":
                    fields[attribute]["pulumi"] = renamed
            for attribute in _SINGLE.get((kind, candidate), []):
                fields[attribute]["single"] = True
            for attribute in _LISTED.get(candidate, []):
                fields[attribute]["single"] = False
            return candidate, fields
    raise PluginError(f"the stand-in AWS plugin knows no Terraform type for {token}")


def pulumi_name(name: str, fields: Fields) -> str:
    field = fields[name]
    if "pulumi" in field:
        return str(field["pulumi"])
    if field["type"][0] in ("list", "set") and not field.get("single"):
        regular = re.sub(r"(?<=[^aeiou])y$", "ie", re.sub(r"(x|ch)$", r"\1e", name)) + "s"
        if name.endswith(_PLURAL_IN_ES):
            name += "es"
        elif not name.endswith("s") and regular not in fields:
            name = regular
    return re.sub(r"_(.)", lambda match: match[1].upper(), name)


def name_attribute(type_name: str, fields: Fields) -> str | None:
    """The attribute for which Pulumi generates a value, if there is one."""
    attribute = _AUTO_NAMED.get(type_name, ("name", 0))[0]
    field: dict[str, Any] = fields.get(attribute, {})
    return attribute if field.get("input") and field["type"] == "string" else None


def generate_name(type_name: str, urn: str, seed: bytes) -> str:
    logical = urn.split("::", 3)[3]
    if type_name == "aws_s3_object":
        return logical
    name = f"{logical}-{hashlib.sha256(seed or secrets.token_bytes()).hexdigest()[:7]}"
    limit = _AUTO_NAMED.get(type_name, ("name", 255))[1]
    if len(name) > limit:
        raise PluginError(f"the name generated for {logical!r} would exceed {limit} characters")
    return name.lower() if type_name == "aws_s3_bucket" else name
