"""Rules for what a runtime environment installs or downloads."""

from collections.abc import Iterator

from pulumi_ray.core.placeholders import holds_pending
from pulumi_ray.core.problems import Problem
from pulumi_ray.core.rules import rule, warning
from pulumi_ray.formats.requirements import as_arguments, as_lines
from pulumi_ray.formats.runtime_env import RuntimeEnv, scheme_of
from pulumi_ray.rules import requirements
from pulumi_ray.rules.shared import mismatched_images
from pulumi_ray.upstream import images
from pulumi_ray.upstream.runtime_env import REMOTE_SCHEMES

_DNS_PORT = "53"


@rule("pip", RuntimeEnv)
def invalid_packages(env: RuntimeEnv) -> Iterator[Problem]:
    """Each item of `pip` or `uv` is a valid line of a requirements file. No two contradict each
    other, and none asks for another Ray than the cluster's."""
    if not env.reader:
        return
    head = env.workload.head
    ray = head.ray_version if (head.ray_version or "").count(".") == 2 else None
    is_tagged = bool(images.ray_version(head.image.text))
    variables = [*head.env, *env.root.at("env_vars").entries, *env.inherited.at("env_vars").entries]
    may_have_index = requirements.names_index(variables) or not images.is_ray(head.image.text)
    for key, options_key in (("pip", "pip_install_options"), ("uv", "uv_pip_install_options")):
        installer = env.root.at(key)
        lines = list(as_lines([*installer.items, *installer.at("packages").items]))
        options = list(as_arguments(installer.at(options_key).items))
        yield from requirements.argument_problems(options)
        if lines:
            yield from requirements.line_problems(lines)
            yield from requirements.package_problems(lines, ray, is_tagged)
        if not (may_have_index or holds_pending(installer.value) or "$" in str(installer.value)):
            yield from requirements.local_build_problems([*lines, *options])
    for dependency in env.root.at("conda", "dependencies").items:
        if lines := list(as_lines(dependency.at("pip").items)):
            yield from requirements.package_problems(lines, ray, is_ray_certain=False)


@rule("version-mismatch", RuntimeEnv)
def image_of_another_version(env: RuntimeEnv) -> Iterator[Problem]:
    """An image to run workers in has the cluster's Ray and Python."""
    if env.reader and (image := env.root.at("image_uri") or env.root.at("container", "image")):
        by_owner = {"the head": env.workload.head.image, "the runtime environment": image}
        yield from mismatched_images(by_owner)


@rule("network-policy", RuntimeEnv)
def download_denied(env: RuntimeEnv) -> Iterator[Problem]:
    """A `networkPolicy` that denies egress has a rule for what Ray must download."""
    policy = env.workload.cluster.at("networkPolicy")
    mode = policy.at("mode").text or "DenyAll"
    if not policy or mode not in ("DenyAll", "DenyAllEgress") or holds_pending(policy.value):
        return
    for allowed in (entry for rules in policy.find_all("egressRules") for entry in rules.items):
        if {port.at("port").text for port in allowed.at("ports").items} != {_DNS_PORT}:
            return
    remote = set(REMOTE_SCHEMES) - {"file"}
    downloads = [(key, code) for key, code in env.packages() if scheme_of(code.text) in remote]
    downloads += [(key, env.root.at(key)) for key in ("pip", "uv") if env.root.at(key).value]
    for key, field in downloads:
        yield warning(
            field.path,
            f"Ray must download {key}, but the networkPolicy allows no connection to its source.",
            "Add egressRules for the head and the workers, or put it into the image.",
        )
