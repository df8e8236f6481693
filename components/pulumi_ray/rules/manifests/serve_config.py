"""Rules for Serve's config. KubeRay sends a config that Serve refuses again for ever."""

import re
from collections.abc import Iterable, Iterator

from packaging.version import Version

from pulumi_ray.core.placeholders import is_pending
from pulumi_ray.core.problems import Problem, listed
from pulumi_ray.core.rules import error, rule, warning
from pulumi_ray.core.shapes import Violation
from pulumi_ray.formats.located import Located
from pulumi_ray.formats.manifest import Workload
from pulumi_ray.formats.serve import ServeConfig, actor_demand, number_or
from pulumi_ray.upstream import versions
from pulumi_ray.upstream.older_ray import lacks_field
from pulumi_ray.upstream.serve import AUTO_MAX_REPLICAS, RENAMED, WHOLE_ACCELERATORS, is_on

_EXCLUSIVE = (
    ("max_replicas_per_node", "placement_group_bundles"),
    ("max_replicas_per_node", "gang_scheduling_config"),
    ("placement_group_strategy", "gang_scheduling_config"),
)
_RESERVED_RESOURCES = {
    "CPU": "Use num_cpus.",
    "GPU": "Use num_gpus.",
    "memory": "Move it up, beside resources.",
    "object_store_memory": "Remove it.",
    "bundle": "Give it another name.",
}
_REPLICA_LIMITS = ("min_replicas", "initial_replicas", "max_replicas")


def refused_by_ray(
    violations: Iterable[Violation], root: Located, workload: Workload
) -> Iterator[Problem]:
    """Reports the fields of a Serve config or a runtime environment that Ray refuses."""
    is_newer = versions.is_newer_than_known(workload.ray_version)
    for violation in violations:
        path, message = violation.path, violation.message
        value = root.at(*path[len(root.path) :]).value
        if violation.kind == "ignored" or (violation.kind == "mistyped" and is_pending(value)):
            continue
        may_be_secret = path[-1] in ("runtime_env", "ssl_keyfile_password") or "env_vars" in path
        if violation.wanted and may_be_secret:
            message = f"{path[-1]} must be {violation.wanted}"
        if is_newer:
            yield warning(path, f"{message}, as of Ray {versions.NEWEST_RAY}.", violation.fix)
        else:
            yield error(path, f"{message}, so Ray refuses it.", violation.fix)


def ignored_by_ray(violations: Iterable[Violation], workload: Workload) -> Iterator[Problem]:
    """Warns of the fields of a Serve config or a runtime environment that Ray ignores."""
    ray = workload.ray_version
    for violation in violations:
        if violation.kind != "ignored":
            continue
        name = str(violation.path[-1])
        if lacks_field(ray, name):
            fix = f"Use {versions.RAY_FIELDS[name]}, or remove it."
            yield warning(violation.path, f"Ray {ray} has no {name} yet, and ignores it.", fix)
        elif name not in RENAMED:
            yield warning(violation.path, f"{violation.message}, so Ray ignores it.", violation.fix)
        elif not ray or Version(ray) >= Version(versions.RAY.oldest):
            message = f"Ray no longer has {name}, and ignores it."
            yield warning(violation.path, message, f"Use {RENAMED[name]}.")


@rule("no-effect", ServeConfig)
def ignored_by_serve(config: ServeConfig) -> Iterator[Problem]:
    """Serve ignores most fields that it does not know, so a misspelt one leaves the default."""
    yield from ignored_by_ray(config.violations_outside_runtime_env, config.workload)


@rule("serve-config", ServeConfig)
def invalid_serve_config(config: ServeConfig) -> Iterator[Problem]:
    """Each field has a value that Serve takes, the required ones are there, names and routes are
    unique, and a deployment's options go together."""
    workload = config.workload
    yield from refused_by_ray(
        config.violations_outside_runtime_env, workload.serve_config, workload
    )
    yield from _duplicates(config, config.applications, "name", "default")
    yield from _duplicates(config, config.applications, "route_prefix", "/")
    if config.is_valid(http := config.root.at("http_options")):
        yield from _incomplete_tls(http)
    for application in config.applications:
        yield from _application_problems(application)
        yield from _empty_runtime_env_fields(application)
        if config.is_valid(import_path := application.at("import_path")):
            yield from _file_in_import_path(import_path)
    for deployment in filter(config.is_valid, config.deployments):
        for first, second in _EXCLUSIVE:
            if deployment.at(first) and deployment.at(second):
                message = f"Serve refuses {first} beside {second}."
                yield error(deployment.at(first).path, message, "Remove one of them.")
        yield from _duplicates(config, deployment.at("deployment_actors").items, "name", "")
        yield from _replica_problems(deployment)
        yield from _gang_problems(deployment)
        yield from _actor_problems(deployment.at("ray_actor_options"))
        yield from _bundle_problems(deployment)


def _duplicates(
    config: ServeConfig, items: list[Located], key: str, default: str
) -> Iterator[Problem]:
    seen = set()
    for item in items:
        if not item.entries:
            continue
        field = item.at(key)
        value = field.text if key in item.entries else default
        if value in seen and config.is_valid(field):
            origin = "" if field else ", which is the default"
            message = f"An earlier entry has the {key} {value} too{origin}, so Serve refuses both."
            yield error(field.path, message, f"Give each a {key} of its own.")
        elif value and not is_pending(value):
            seen.add(value)


def _incomplete_tls(http: Located) -> Iterator[Problem]:
    for key, other in (("ssl_keyfile", "ssl_certfile"), ("ssl_certfile", "ssl_keyfile")):
        if http.at(key).text and not http.at(other).text:
            message = f"Serve refuses {key} without {other}."
            yield error(http.at(key).path, message, "Give both, or neither.")


def _application_problems(application: Located) -> Iterator[Problem]:
    for key in ("host", "port"):
        if key in application.entries:
            message = f"All applications share one proxy, so Serve refuses a {key} here."
            yield error(application.at(key).path, message, "Move it up, to http_options.")
    scaler = application.at("external_scaler_enabled")
    autoscaled = [
        deployment.at("name").text
        for deployment in application.at("deployments").items
        if deployment.at("num_replicas").text == "auto"
        or isinstance(deployment.at("autoscaling_config").value, dict)
    ]
    if is_on(scaler.value) and autoscaled:
        message = f"Serve refuses an external scaler while it scales {listed(autoscaled)} itself."
        yield error(scaler.path, message, "Remove this, or their autoscaling.")


def _file_in_import_path(import_path: Located) -> Iterator[Problem]:
    file, colon, name = import_path.text.partition(":")
    if colon and re.fullmatch(r"[\w./-]*(/[\w-]+|\.py)", file):
        module = file.removesuffix(".py").strip("./").replace("/", ".")
        message = f"Serve imports a module by its name, but {file} is the path of a file."
        yield warning(import_path.path, message, f"Write {module}:{name}.")


def _empty_runtime_env_fields(application: Located) -> Iterator[Problem]:
    """Ray takes these nulls for absent fields, but Serve reads them before Ray does."""
    actors = [item.at("ray_actor_options") for item in application.at("deployments").items]
    keys = ("py_modules", "env_vars") if actors else ("py_modules",)
    for owner in (application, *actors):
        env = owner.at("runtime_env")
        for key in keys:
            # Only the application's variables need to be a mapping when there are none.
            needs_mapping = key == "env_vars" and owner is application
            value = env.at(key).value
            if key in env.entries and (value is None or (needs_mapping and value in ([], ""))):
                message = f"{key} is empty, which Serve fails on."
                yield error(env.at(key).path, message, "Fill it, or remove it.")


def _replica_problems(deployment: Located) -> Iterator[Problem]:
    count, scaling = deployment.at("num_replicas"), deployment.at("autoscaling_config")
    if count and count.text != "auto" and scaling:
        message = f"Serve refuses num_replicas {count.text} beside an autoscaling_config."
        yield error(count.path, message, "Use auto, or remove one of them.")
        return
    defaults = {"min_replicas": 1, "max_replicas": AUTO_MAX_REPLICAS if count else 1}
    keys = [key for key in _REPLICA_LIMITS if key in defaults or scaling.at(key)]
    limits = [int(number_or(scaling.at(key), defaults.get(key, 0))) for key in keys]
    if limits != sorted(limits):
        values = (
            f"{key} is {limit}{'' if scaling.at(key) else ' by default'}"
            for key, limit in zip(keys, limits, strict=True)
        )
        message = f"{listed(values)}, so Serve refuses the deployment."
        yield error(scaling.path, message, f"Keep {' <= '.join(keys)}.")


def _gang_problems(deployment: Located) -> Iterator[Problem]:
    size = deployment.at("gang_scheduling_config", "gang_size")
    counts = [deployment.at("num_replicas")]
    if counts[0].text == "auto":
        counts = [deployment.at("autoscaling_config", key) for key in _REPLICA_LIMITS]
    for count in counts:
        if size and number_or(count, 0) % number_or(size, 1):
            message = f"{count.text} replicas cannot be divided into gangs of {size.text}."
            yield error(count.path, message, f"Use a multiple of {size.text}.")


def _actor_problems(options: Located) -> Iterator[Problem]:
    if (gpus := number_or(options.at("num_gpus"), 0)) > 1 and not gpus.is_integer():
        message = f"Ray refuses {gpus:g} GPUs, since above 1 it gives only whole ones."
        yield error(options.at("num_gpus").path, message, "Use a whole number.")
    for name, field in options.at("resources").entries.items():
        wanted, counts = number_or(field, 0), WHOLE_ACCELERATORS.get(name)
        if name in _RESERVED_RESOURCES:
            message = f"Ray refuses {name} among the custom resources."
            yield error(field.path, message, _RESERVED_RESOURCES[name])
        elif counts is not None and (wanted not in counts if counts else wanted % 1):
            fix = f"Use {listed(counts, 'or') if counts else 'a whole number'}."
            yield error(field.path, f"Ray refuses {wanted:g} of {name}.", fix)


def _bundle_problems(deployment: Located) -> Iterator[Problem]:
    bundles = deployment.at("placement_group_bundles")
    selectors = deployment.at("placement_group_bundle_label_selector")
    if selectors and not (bundles and len(selectors.items) in (1, len(bundles.items))):
        yield error(
            selectors.path,
            f"There are {len(selectors.items)} selectors for {len(bundles.items)} bundles.",
            "Set placement_group_bundles, and give one selector for all or one for each.",
        )
    if not bundles:
        return
    for bundle in bundles.items or [bundles]:
        if not any(number_or(amount, 0) for amount in bundle.entries.values()):
            message = "This bundle reserves nothing, which Ray refuses."
            yield error(bundle.path, message, "Ask for a resource here.")
            return
    for name, wanted in actor_demand(deployment).items():
        reserved = number_or(bundles.at(0, name), 0)
        if reserved < wanted and name != "memory" and not name.startswith("accelerator_type:"):
            yield error(
                bundles.at(0).path,
                f"The replica's actor takes {wanted:g} {name} from the first bundle, which has "
                f"{reserved:g}, so Serve refuses the deployment.",
                "Raise the bundle, or lower ray_actor_options, where num_cpus is 1 by default.",
            )
