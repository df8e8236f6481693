"""Describes the rights that are gained or lost, and the protections that are turned off."""

from collections.abc import Iterator

from pulumi_ray.core.preview_keys import TYPE_PREFIX
from pulumi_ray.diff import clusters
from pulumi_ray.diff.markdown import code, join_names
from pulumi_ray.diff.preview import Preview
from pulumi_ray.diff.roles import widened_roles
from pulumi_ray.ec2.cluster.settings import FEATURES
from pulumi_ray.ec2.features.base import Rights
from pulumi_ray.ec2.features.secrets import READ_SECRET
from pulumi_ray.formats.located import Located

_CLUSTER = f"Ec2RayCluster|{clusters.ANY_WORKLOAD}"
_ABOUT_ACCESS = (
    *("aws:iam/", "aws:eks/access", "aws:eks/podIdentity", "aws:s3/bucketPolicy"),
    *(
        "aws:kms/grant",
        "aws:kms/keyPolicy",
        "kubernetes:rbac.",
        "kubernetes:core/v1:ServiceAccount",
    ),
)

# Protections, by a setting and the value that turns each off.
_OFF = {
    ("auth", "none"): "`auth`. Whoever reaches it can run code on it",
    ("network_policy", "false"): "`network_policy`. Every pod of the cluster can reach it",
    ("expose", "public"): "its private address. It gets a **public load balancer**",
}
_OFF_IN_PODS = {
    ("restricted", "false"): "`restricted`, so that it may run as root",
    ("host_network", "true"): "a network of its own, with `host_network`",
}
# Anywhere in an override.
_OFF_IN_OVERRIDES = {
    ("Encrypted", "false"): "the encryption of a disk",
    ("HttpTokens", "optional"): "the token that guards an instance's credentials",
    ("AssociatePublicIpAddress", "true"): "private addresses. An instance gets a **public** one",
    **{
        (key, off): f"a pod's confinement, with `{key}: {off}`"
        for key, off in (
            *((key, "true") for key in ("hostPID", "hostIPC", "hostNetwork", "privileged")),
            ("allowPrivilegeEscalation", "true"),
            ("runAsUser", "0"),
        )
    },
    **{
        (key, kind): f"an address only inside Kubernetes, with `{key}: {kind}`"
        for key in ("serviceType", "type")
        for kind in ("LoadBalancer", "NodePort")
    },
}


def access_changes(preview: Preview) -> list[str]:
    """List the protections that are turned off, then the rights gained, then the rights lost."""
    gains: list[str] = []
    losses: list[str] = []
    for title, before, after in _rights_by_component(preview):
        for right in after | before:
            old, new = (side.get(right, set()) - {""} for side in (before, after))
            if gained := new - old:
                gains.append(f"**Gains:** {title}, {right} {join_names(sorted(gained))}.")
            if lost := old - new:
                losses.append(f"**Loses:** {title}, {right} {join_names(sorted(lost))}.")
    widened = [*_protections_turned_off(preview), *gains, *widened_roles(preview)]
    return [*widened, *losses, *_users_own_resources(preview)]


def _rights_by_component(preview: Preview) -> Iterator[tuple[str, Rights, Rights]]:
    """Yield each component's title, with its rights before and after."""
    for title, old, new in clusters.settings_changes(preview):
        yield title, _rights(old), _rights(new)
    for step in filter(clusters.is_eks, preview.steps):
        yield clusters.component_title(step.parent), _public_api(step.old), _public_api(step.new)
    # From the resources, which have an Output's value where the settings have only its name.
    created = {step.urn for step in preview.steps if step.op == "create"}
    granted: dict[str, tuple[Rights, Rights]] = {}
    for step in preview.steps:
        # A new EKS cluster always has the same policies.
        components = _CLUSTER if step.parent in created else r"\w+"
        if step.is_under(components, ":RolePolicyAttachment"):
            key, right = "policyArn", "the policy"
        elif step.is_under("EksCluster", ":AccessEntry") and step.inputs.at("type").text != "EC2":
            key, right = "principalArn", "the admin"
        else:
            continue
        sides = granted.setdefault(clusters.component_title(step.parent), ({}, {}))
        for rights, inputs in zip(sides, (step.old, step.new), strict=True):
            rights.setdefault(right, set()).add(inputs.at(key).text)
    yield from ((title, *sides) for title, sides in granted.items())


def _public_api(eks: Located) -> Rights:
    network = eks.at("vpcConfig")
    is_public = network.at("endpointPublicAccess").is_true
    ranges = network.at("publicAccessCidrs").items if is_public else []
    return {"a **public API** for": {cidr.text for cidr in ranges}}


def _rights(settings: Located) -> Rights:
    """Return the rights that settings give. Overrides use Kubernetes' and EC2's own names."""

    def texts(*keys: str) -> set[str]:
        return {item.text for field in settings.find_all(*keys) for item in (field, *field.items)}

    def inside(key: str, *parents: str) -> set[str]:
        return {parent.at(key).text for parent in settings.find_all(*parents)}

    secrets = texts("token_secret", "secretName")
    secrets |= inside("name", "secretRef", "secretKeyRef")
    secrets |= {
        variable.at("secret").text
        for env in settings.find_all("secret_env")
        for variable in env.entries.values()
    }
    rights = {
        "the role of the instance profile": texts("head_profile", "worker_profile")
        | inside("Name", "IamInstanceProfile")
        | inside("Arn", "IamInstanceProfile"),
        "the service account": texts("service_account", "serviceAccountName"),
        "the security group": texts("security_group_ids", "SecurityGroupIds"),
        READ_SECRET: secrets,
        "the node's folder": inside("path", "hostPath"),
        "the Linux capability": {
            name.text
            for field in settings.find_all("capabilities")
            for name in field.at("add").items
        },
    }
    for feature in FEATURES:  # `iam` gives a workload on EKS the same rights
        for right, targets in feature.rights(settings).items():
            rights[right] = rights.get(right, set()) | targets
    return rights


def _users_own_resources(preview: Preview) -> Iterator[str]:
    names_by_change: dict[tuple[str, str], list[str]] = {}
    for step in preview.changes:
        if step.type.startswith(_ABOUT_ACCESS) and TYPE_PREFIX not in step.urn:
            names_by_change.setdefault((step.op, step.type), []).append(step.name)
    for (op, kind), names in names_by_change.items():
        yield f"**To {op}:** {code(kind)} {join_names(names)}, of your own program."


def _protections_turned_off(preview: Preview) -> Iterator[str]:
    """List the protections that a change turns off, or that a new cluster starts without."""
    for title, old, new in clusters.settings_changes(preview):
        already_off = set(_missing_protections(old))
        groups_of: dict[str, list[str]] = {}
        for protection, group in _missing_protections(new):
            if (protection, group) not in already_off:
                groups_of.setdefault(protection, []).extend([group] if group else [])
        for protection, groups in groups_of.items():
            where = f" ({join_names(groups)})" if groups else ""
            yield f"**Turned off:** for {title}{where}, {protection}."


def _missing_protections(settings: Located) -> Iterator[tuple[str, str]]:
    """Yield each protection that is off, with its group, or with "" for the whole cluster."""
    for (key, off), protection in _OFF.items():
        if settings.at(key).text == off:
            yield protection, ""
    for port in settings.at("allow_public").items:
        yield f"the rule that keeps the port {code(port.text)} from the whole internet", ""
    for node in clusters.head_and_groups(settings):
        group = str(node.path[-1])
        for (key, off), protection in _OFF_IN_PODS.items():
            if node.at(key).text == off:
                yield protection, group
        yield from _off_in_overrides([node.at("node_config"), node.at("pod_template")], group)
    yield from _off_in_overrides([settings.at("cluster_config"), settings.at("manifest")], "")


def _off_in_overrides(overrides: list[Located], group: str) -> Iterator[tuple[str, str]]:
    for (key, off), protection in _OFF_IN_OVERRIDES.items():
        if any(field.text == off for override in overrides for field in override.find_all(key)):
            yield protection, group
