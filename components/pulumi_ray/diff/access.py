"""Which of the user's data a cluster gains or loses access to."""

from collections.abc import Iterator

from pulumi_ray.diff import clusters
from pulumi_ray.diff.markdown import code, some_of
from pulumi_ray.diff.preview import Preview
from pulumi_ray.render.marks import SETTINGS

_RIGHTS = {"s3_write": "write to", "s3_read": "read"}


def access_changes(preview: Preview) -> Iterator[str]:
    for cluster in clusters.ec2_changes(preview):
        step = cluster.component
        # A state that an older Pulumi wrote has no inputs of components.
        if not step or (step.op == "update" and not step.old.at(SETTINGS)):
            continue
        for key, right in _RIGHTS.items():
            old, new = (
                {each.text.removesuffix("/") for each in side.at(SETTINGS, "iam", key).items}
                for side in (step.old, step.new)
            )
            for verb, places in (("Gains", new - old), ("Loses", old - new)):
                if places:
                    named = some_of([code(each) for each in sorted(places)])
                    yield f"**{verb}:** {cluster.title}, the right to {right} {named}."
