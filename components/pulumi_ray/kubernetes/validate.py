"""Runs the rules for manifests over one that is generated here."""

from collections.abc import Iterator

from pulumi_ray import rules
from pulumi_ray.core.data import Json, dig
from pulumi_ray.core.placeholders import DeferredText, as_preview
from pulumi_ray.core.problems import Problem
from pulumi_ray.formats.cluster_context import ClusterContext
from pulumi_ray.kubernetes.normalize import like_kuberay
from pulumi_ray.settings.load import drop_placeholder_problems


def manifest_problems(manifest: Json, context: ClusterContext) -> Iterator[Problem]:
    """Validates a manifest as it will be deployed, but for the values of its Outputs."""
    deployed = like_kuberay(manifest)  # in which 0.5 has become 500m
    problems = rules.check_manifest(as_preview(deployed), context)
    for problem in drop_placeholder_problems(problems, deployed):
        # Skip format checks on text that contains an Output.
        has_output = isinstance(dig(deployed, *problem.path), DeferredText)
        if not (has_output and problem.rule in rules.FIELD_RULES):
            yield problem
