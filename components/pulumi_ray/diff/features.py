"""Compares what each EC2 feature says about a cluster before and after an update."""

from collections.abc import Iterator

from pulumi_ray.diff.markdown import code
from pulumi_ray.diff.preview import Preview
from pulumi_ray.ec2.cluster.settings import FEATURES
from pulumi_ray.ec2.features.base import Fact, Rights
from pulumi_ray.formats.located import Located


def feature_changes(preview: Preview) -> Iterator[tuple[str, str]]:
    """Yields a section's heading and a line for each fact whose value changes."""
    for cluster in preview.ec2_changes:
        old_facts = _facts(cluster.old.config)
        for key, fact in _facts(cluster.new.config).items():
            old = old_facts[key].value if key in old_facts else ""
            if old == fact.value:
                continue
            if fact.describe:
                change = fact.describe(old, fact.value, not cluster.old.text)
                yield fact.section, f"{cluster.title} {change}"
            else:
                label = f"{fact.label} {code(fact.subject)}" if fact.subject else fact.label
                before, after = (code(value) if value else "unset" for value in (old, fact.value))
                yield fact.section, f"{cluster.title}: {label}, {before} → {after}."


def with_feature_rights(rights: Rights, settings: Located) -> Rights:
    """Adds the rights that the features give. `iam` gives a workload on EKS the same ones."""
    rights = dict(rights)
    for feature in FEATURES:
        for phrase, targets in feature.rights(settings).items():
            rights[phrase] = rights.get(phrase, set()) | targets
    return rights


def _facts(config: Located) -> dict[tuple[str, str], Fact]:
    facts = [fact for feature in FEATURES for fact in feature.facts(config)]
    return {(fact.label, fact.subject): fact for fact in facts}
