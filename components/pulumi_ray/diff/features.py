"""Compares what each EC2 feature says about a cluster before and after an update."""

from collections.abc import Iterator

from pulumi_ray.diff.markdown import code
from pulumi_ray.diff.preview import Preview
from pulumi_ray.ec2.cluster.settings import FEATURES
from pulumi_ray.ec2.features.base import Fact
from pulumi_ray.formats.located import Located


def feature_changes(preview: Preview) -> Iterator[tuple[str, str]]:
    """Yields a section's heading and a line for each fact whose value changes."""
    for cluster in preview.ec2_changes:
        sides = _facts(cluster.old.config), _facts(cluster.new.config)
        for key, fact in (sides[0] | sides[1]).items():
            old, new = (facts[key].value if key in facts else "" for facts in sides)
            if old == new:
                continue
            if fact.describe:
                change = fact.describe(old, new, not cluster.old.text)
                yield fact.section, f"{cluster.title} {change}"
            else:
                label = f"{fact.label} {code(fact.subject)}" if fact.subject else fact.label
                before, after = (code(value) if value else "unset" for value in (old, new))
                yield fact.section, f"{cluster.title}: {label}, {before} → {after}."


def _facts(config: Located) -> dict[tuple[str, str], Fact]:
    facts = [fact for feature in FEATURES for fact in feature.facts(config)]
    return {(fact.label, fact.subject): fact for fact in facts}
