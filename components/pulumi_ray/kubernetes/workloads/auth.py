"""What in a manifest or in the operator would turn a workload's token off."""

import re
from collections.abc import Iterator

from pulumi_ray.core.placeholders import as_preview, unknowns
from pulumi_ray.core.problems import Problem
from pulumi_ray.formats.located import Located
from pulumi_ray.formats.manifest import Workload
from pulumi_ray.kubernetes.platform import OperatorSpec
from pulumi_ray.settings.auth import OR_ACCEPT, WITH_TOKEN
from pulumi_ray.upstream import images, versions


def manifest_problems(workload: Workload) -> Iterator[Problem]:
    """`workload` is the finished manifest, with its placeholders. Paths are the manifest's."""
    options = workload.cluster.at("authOptions")
    if workload.groups and not workload.asks_for_token and not any(unknowns(options.value)):
        message = "takes mode: token out of authOptions, so whoever reaches a port could run code."
        yield Problem(options.path, message, f"Remove it. {OR_ACCEPT}")
    for group in workload.groups:
        ray = images.ray_version(as_preview(group.image.text))
        if ray and not WITH_TOKEN.holds(ray=ray):
            message = f"has Ray {ray} by its tag, which has no token authentication."
            yield Problem(group.image.path, message, f"Use {WITH_TOKEN}. {OR_ACCEPT}")


def operator_problems(operator: OperatorSpec) -> Iterator[Problem]:
    """Helm values can run an older operator than `version` says. It ignores `authOptions`."""
    tag = Located(as_preview(operator.values)).at("image", "tag").text
    found = re.match(r"v?(\d{1,4}\.\d{1,4}\.\d{1,4})", tag, re.ASCII)
    if found and not versions.TOKEN_AUTH.holds(kuberay=found[1]):
        message = f"would get no token, since the operator's values.image.tag is {found[0]}."
        yield Problem((), message, f"Use {versions.TOKEN_AUTH}. {OR_ACCEPT}")
