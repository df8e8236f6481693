"""What a cluster, or a person, gains or loses the right to do."""

from collections.abc import Iterator

from pulumi_ray.core.preview_keys import TYPE_PREFIX
from pulumi_ray.diff import clusters
from pulumi_ray.diff.features import with_feature_rights
from pulumi_ray.diff.guards import guards_turned_off
from pulumi_ray.diff.markdown import code, some_names
from pulumi_ray.diff.preview import Preview, Step
from pulumi_ray.formats.located import Located

_CLUSTER = f"Ec2RayCluster|{clusters.ANY_WORKLOAD}"
_ABOUT_ACCESS = ("aws:iam/", "aws:eks/access", "aws:eks/podIdentity", "kubernetes:rbac.")
Rights = dict[str, set[str]]


def access_changes(preview: Preview) -> list[str]:
    """What opens before what closes."""
    lines = [line for each in _holders(preview) for line in _lines(*each)]
    lines.sort(key=lambda line: line.startswith("**Loses"))
    return [*guards_turned_off(preview), *lines, *_of_others(preview)]


def _holders(preview: Preview) -> Iterator[tuple[str, Rights, Rights]]:
    for title, old, new in clusters.settings_changes(preview):
        yield title, _rights(old), _rights(new)
    for step in filter(clusters.is_eks, preview.steps):
        before, after = (
            {"a **public API** for": _public_ranges(it)} for it in (step.old, step.new)
        )
        yield clusters.component_title(step.parent), before, after
    # From the resources, which have an Output's value where the settings have only its name.
    granted: dict[str, tuple[Rights, Rights]] = {}
    for step in preview.steps:
        if found := _grant(step):
            key, what = found
            sides = granted.setdefault(clusters.component_title(step.parent), ({}, {}))
            for rights, inputs in zip(sides, (step.old, step.new), strict=True):
                rights.setdefault(what, set()).update(filter(None, [inputs.at(key).text]))
    yield from ((title, *sides) for title, sides in granted.items())


def _public_ranges(cluster: Located) -> set[str]:
    network = cluster.at("vpcConfig")
    is_public = network.at("endpointPublicAccess").is_true
    return {each.text for each in network.at("publicAccessCidrs").items if is_public}


def _grant(step: Step) -> tuple[str, str] | None:
    if step.is_under(_CLUSTER, ":RolePolicyAttachment"):
        return "policyArn", "the policy"
    if step.is_under("EksCluster", ":AccessEntry") and step.inputs.at("type").text != "EC2":
        return "principalArn", "the admin"
    return None


def _lines(title: str, before: Rights, after: Rights) -> Iterator[str]:
    for what, new in after.items():
        for verb, items in (("Gains", new - before[what]), ("Loses", before[what] - new)):
            if items := items - {""}:
                yield f"**{verb}:** {title}, {what} {some_names(sorted(items))}."


def _rights(settings: Located) -> Rights:
    """Overrides and volumes give rights too, under Kubernetes' and EC2's own names."""

    def texts(*keys: str) -> set[str]:
        return {it.text for each in settings.find_all(*keys) for it in (each, *each.items)}

    def inside(key: str, *holders: str) -> set[str]:
        return {each.at(key).text for each in settings.find_all(*holders)}

    secrets = texts("token_secret", "secretName")
    secrets |= inside("name", "secretRef", "secretKeyRef")
    secrets |= {
        each.at("secret").text
        for env in settings.find_all("secret_env")
        for each in env.entries.values()
    }
    rights = {
        "the role of the instance profile": texts("head_profile", "worker_profile")
        | inside("Name", "IamInstanceProfile")
        | inside("Arn", "IamInstanceProfile"),
        "the service account": texts("service_account", "serviceAccountName"),
        "the security group": texts("security_group_ids", "SecurityGroupIds"),
        "the right to read the secret": secrets,
        "the node's folder": inside("path", "hostPath"),
    }
    return with_feature_rights(rights, settings)


def _of_others(preview: Preview) -> Iterator[str]:
    found: dict[tuple[str, str], list[str]] = {}
    for step in preview.changes:
        if step.type.startswith(_ABOUT_ACCESS) and TYPE_PREFIX not in step.urn:
            found.setdefault((step.op, step.type), []).append(step.name)
    for (op, kind), names in found.items():
        yield f"**To {op}:** {code(kind)} {some_names(names)}, of your own program."
