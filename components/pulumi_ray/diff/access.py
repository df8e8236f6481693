"""Which of the user's data and secrets a cluster gains or loses access to."""

from collections.abc import Iterator

from pulumi_ray.diff import clusters
from pulumi_ray.diff.markdown import code, some_of
from pulumi_ray.diff.preview import Preview
from pulumi_ray.documents.part import Part
from pulumi_ray.render.marks import SETTINGS

_RIGHTS = {"s3_write": "write to", "s3_read": "read"}


def access_changes(preview: Preview) -> Iterator[str]:
    for cluster in clusters.ec2_changes(preview):
        step = cluster.component
        # A state that an older Pulumi wrote has no inputs of components.
        if not step or (step.op == "update" and not step.old.at(SETTINGS)):
            continue
        before, after = (_rights(side.at(SETTINGS)) for side in (step.old, step.new))
        for right, new in after.items():
            for verb, places in (("Gains", new - before[right]), ("Loses", before[right] - new)):
                if places:
                    named = some_of([code(each) for each in sorted(places)])
                    yield f"**{verb}:** {cluster.title}, the right to {right} {named}."


def _rights(settings: Part) -> dict[str, set[str]]:
    nodes = [settings.at("head"), *settings.at("workers").entries.values()]
    secrets = [each for node in nodes for each in node.at("secret_env").entries.values()]
    secrets += [node.at("container", "pull_secret") for node in nodes]
    stores = ("ssm", "secrets_manager")
    return {
        **{
            right: {each.text.removesuffix("/") for each in settings.at("iam", key).items}
            for key, right in _RIGHTS.items()
        },
        "read the secret": {each.at(store).text for each in secrets for store in stores} - {""},
        "mount": {each.at("efs").text for each in settings.at("volumes").entries.values()},
    }
