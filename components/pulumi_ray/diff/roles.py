"""Finds what widens one of the stack's IAM roles, whichever setting or transform is the cause."""

from collections.abc import Iterator

from pulumi_ray.core.data import json_object
from pulumi_ray.core.preview_keys import TYPE_PREFIX
from pulumi_ray.diff import clusters
from pulumi_ray.diff.markdown import code, join_names
from pulumi_ray.diff.preview import Preview, Step, is_hidden
from pulumi_ray.formats.located import Located

_ROLE, _POLICY = "aws:iam/role:Role", "aws:iam/rolePolicy:RolePolicy"
# A head gets these with its first workers, or its first on Spot. That is only scaling.
_SCALING = {"ec2:RunInstances", "ec2:CreateTags", "iam:PassRole", "iam:CreateServiceLinkedRole"}


def widened_roles(preview: Preview) -> Iterator[str]:
    created = {step.urn for step in preview.steps if step.op == "create"}
    lines: list[str] = []
    for step in preview.changes:
        if TYPE_PREFIX not in step.urn or step.parent in created or not step.new:
            continue
        title = clusters.component_title(step.parent)
        if step.type == _ROLE and step.old:
            lines += _role_changes(step, title)
        elif step.type == _POLICY:
            lines += _policy_changes(step, title)
    yield from dict.fromkeys(lines)  # a component's roles have one boundary


def _role_changes(role: Step, title: str) -> Iterator[str]:
    def differs(key: str) -> bool:
        old, new = role.old.at(key), role.new.at(key)
        return old.value != new.value or (is_hidden(old.value) and key in role.properties)

    old, new = (side.at("permissionsBoundary").text for side in (role.old, role.new))
    if old and differs("permissionsBoundary"):
        successor = f" {code(new, 300)} takes its place." if new else ""
        yield f"**Turned off:** for {title}, the permissions boundary {code(old, 300)}.{successor}"
    if differs("assumeRolePolicy"):
        yield f"**Changes:** {title}, who may assume the role {code(role.name)}."
    for key in ("managedPolicyArns", "inlinePolicies"):
        if differs(key):
            yield f"**Changes:** {title}, the {code(key)} of the role {code(role.name)}."


def _policy_changes(policy: Step, title: str) -> Iterator[str]:
    old, new = policy.old.at("policy"), policy.new.at("policy")
    name = code(policy.name)
    if is_hidden([old.value, new.value]):
        if not policy.old:
            yield f"**Gains:** {title}, the policy {name}, which is secret or not known yet."
        return
    if gained := _allowed(new) - _allowed(old) - _SCALING:
        yield f"**Gains:** {title}, the actions {join_names(sorted(gained))} in the policy {name}."
    if len(_statements(new, "Deny")) < len(_statements(old, "Deny")):
        yield f"**Turned off:** for {title}, a `Deny` in the policy {name}."


def _statements(policy: Located, effect: str) -> list[Located]:
    statements = _one_or_many(Located(json_object(policy.text)).at("Statement"))
    return [statement for statement in statements if statement.at("Effect").text == effect]


def _allowed(policy: Located) -> set[str]:
    """Return the actions, and once more those that neither a resource nor a condition limits."""
    allowed = set()
    for statement in _statements(policy, "Allow"):
        actions = {action.text for action in _one_or_many(statement.at("Action"))} or {"*"}
        resources = {resource.text for resource in _one_or_many(statement.at("Resource"))}
        allowed |= actions
        if "*" in (resources or {"*"}) and not statement.at("Condition"):
            allowed |= {f"{action} on *" for action in actions}
    return allowed


def _one_or_many(field: Located) -> list[Located]:
    return field.items or ([field] if field else [])
