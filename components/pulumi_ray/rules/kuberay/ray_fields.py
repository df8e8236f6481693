"""What follows from a field that Ray does not take, in Serve's config or a runtime environment."""

from collections.abc import Iterable, Iterator

from packaging.version import Version

from pulumi_ray.core.placeholders import is_pending
from pulumi_ray.core.problems import Problem
from pulumi_ray.core.rules import error, rule, warning
from pulumi_ray.core.shapes import Misfit
from pulumi_ray.formats.located import Located
from pulumi_ray.formats.manifest import Workload
from pulumi_ray.formats.runtime_env import RuntimeEnv
from pulumi_ray.formats.serve import ServeConfig
from pulumi_ray.upstream import versions
from pulumi_ray.upstream.older_ray import lacks
from pulumi_ray.upstream.serve import RENAMED


def refusals(found: Iterable[Misfit], root: Located, workload: Workload) -> Iterator[Problem]:
    is_newer = versions.is_newer_than_known(workload.ray_version)
    for each in found:
        value, name = root.at(*each.path[len(root.path) :]).value, each.path[-1]
        if each.kind == "ignored" or (each.kind == "mistyped" and is_pending(value)):
            continue
        may_be_secret = name in ("runtime_env", "ssl_keyfile_password") or "env_vars" in each.path
        message = f"{name} must be {each.wanted}" if each.wanted and may_be_secret else each.message
        if is_newer:
            yield warning(each.path, f"{message}, as of Ray {versions.NEWEST_RAY}.", each.fix)
        else:
            yield error(each.path, f"{message}, so Ray refuses it.", each.fix)


def _ignored(found: Iterable[Misfit], workload: Workload) -> Iterator[Problem]:
    ray = workload.ray_version
    for each in (each for each in found if each.kind == "ignored"):
        name = str(each.path[-1])
        if lacks(ray, name):
            fix = f"Use {versions.RAY_FIELDS[name]}, or remove it."
            yield warning(each.path, f"Ray {ray} has no {name} yet, and ignores it.", fix)
        elif name not in RENAMED:
            yield warning(each.path, f"{each.message}, so Ray ignores it.", each.fix)
        elif not ray or Version(ray) >= Version(versions.RAY.oldest):
            message = f"Ray no longer has {name}, and ignores it."
            yield warning(each.path, message, f"Use {RENAMED[name]}.")


@rule("no-effect", ServeConfig)
def ignored_by_serve(config: ServeConfig) -> Iterator[Problem]:
    """Serve ignores most fields that it does not know, so a misspelt one leaves the default."""
    yield from _ignored(config.misfits_outside_runtime_env, config.workload)


@rule("no-effect", RuntimeEnv)
def ignored_in_runtime_env(env: RuntimeEnv) -> Iterator[Problem]:
    """Ray leaves an unknown key to plugins, and KubeRay hands `runtimeEnvYAML` only to a job that
    it submits itself."""
    if not env.reader:
        yield warning(
            env.root.path,
            "the runtime environment has no effect, since KubeRay does not submit this job.",
            "Give it to your own `ray job submit`, and remove it here.",
        )
    elif "RAY_RUNTIME_ENV_PLUGINS" not in env.workload.head.env:
        yield from _ignored(env.misfits, env.workload)
