"""What Serve refuses in its config, which KubeRay then sends again for ever."""

import re
from collections.abc import Iterator

from pulumi_ray.core.placeholders import is_pending
from pulumi_ray.core.problems import Problem, listed
from pulumi_ray.core.rules import error, rule, warning
from pulumi_ray.formats.located import Located
from pulumi_ray.formats.serve import ServeConfig, actor_demand, number_or
from pulumi_ray.rules.kuberay.ray_fields import refusals
from pulumi_ray.upstream.serve import AUTO_MOST_REPLICAS, WHOLE_ACCELERATORS, is_on

_EXCLUSIVE = (
    ("max_replicas_per_node", "placement_group_bundles"),
    ("max_replicas_per_node", "gang_scheduling_config"),
    ("placement_group_strategy", "gang_scheduling_config"),
)
_OWN_OPTIONS = {
    "CPU": "Use num_cpus.",
    "GPU": "Use num_gpus.",
    "memory": "Move it up, beside resources.",
    "object_store_memory": "Remove it.",
    "bundle": "Give it another name.",
}
_REPLICA_LIMITS = ("min_replicas", "initial_replicas", "max_replicas")


@rule("serve-config", ServeConfig)
def serve_config(config: ServeConfig) -> Iterator[Problem]:
    """Each field has a value that Serve takes, the required ones are there, names and routes are
    unique, and a deployment's options go together."""
    yield from refusals(
        config.misfits_outside_runtime_env, config.workload.serve_config, config.workload
    )
    yield from _repeats(config, config.applications, "name", "default")
    yield from _repeats(config, config.applications, "route_prefix", "/")
    if config.is_valid(http := config.root.at("http_options")):
        yield from _half_of_tls(http)
    for application in config.applications:
        yield from _application(application)
        yield from _left_empty(application)
        if config.is_valid(import_path := application.at("import_path")):
            yield from _file_for_module(import_path)
    for deployment in filter(config.is_valid, config.deployments):
        for first, second in _EXCLUSIVE:
            if deployment.at(first) and deployment.at(second):
                message = f"Serve refuses {first} beside {second}."
                yield error(deployment.at(first).path, message, "Remove one of them.")
        yield from _repeats(config, deployment.at("deployment_actors").items, "name", "")
        yield from _replicas(deployment)
        yield from _gang(deployment)
        yield from _actor(deployment.at("ray_actor_options"))
        yield from _bundles(deployment)


def _repeats(
    config: ServeConfig, holders: list[Located], key: str, default: str
) -> Iterator[Problem]:
    seen = set()
    for holder in (each for each in holders if each.entries):
        part = holder.at(key)
        value = part.text if key in holder.entries else default
        if value in seen and config.is_valid(part):
            origin = "" if part else ", which is the default"
            message = f"an earlier one has the {key} {value} too{origin}, so Serve refuses both."
            yield error(part.path, message, f"Give each a {key} of its own.")
        elif value and not is_pending(value):
            seen.add(value)


def _half_of_tls(http: Located) -> Iterator[Problem]:
    for given, other in (("ssl_keyfile", "ssl_certfile"), ("ssl_certfile", "ssl_keyfile")):
        if http.at(given).text and not http.at(other).text:
            message = f"Serve refuses {given} without {other}."
            yield error(http.at(given).path, message, "Give both, or neither.")


def _application(application: Located) -> Iterator[Problem]:
    for key in ("host", "port"):
        if key in application.entries:
            message = f"all applications share one proxy, so Serve refuses a {key} here."
            yield error(application.at(key).path, message, "Move it up, to http_options.")
    scaler = application.at("external_scaler_enabled")
    scaled = [
        each.at("name").text
        for each in application.at("deployments").items
        if each.at("num_replicas").text == "auto"
        or isinstance(each.at("autoscaling_config").value, dict)
    ]
    if is_on(scaler.value) and scaled:
        message = f"Serve refuses an external scaler while it scales {listed(scaled)} itself."
        yield error(scaler.path, message, "Remove this, or their autoscaling.")


def _file_for_module(import_path: Located) -> Iterator[Problem]:
    file, colon, name = import_path.text.partition(":")
    if colon and re.fullmatch(r"[\w./-]*(/[\w-]+|\.py)", file):
        module = file.removesuffix(".py").strip("./").replace("/", ".")
        message = f"Serve imports a module by its name, and {file} is the path of a file."
        yield warning(import_path.path, message, f"Write {module}:{name}.")


def _left_empty(application: Located) -> Iterator[Problem]:
    """Ray takes these nulls for absent, but Serve reads them before Ray does."""
    actors = [each.at("ray_actor_options") for each in application.at("deployments").items]
    for env in (each.at("runtime_env") for each in (application, *actors)):
        for key in ("py_modules", "env_vars") if actors else ("py_modules",):
            # Only the application's variables need to be a mapping when there are none.
            is_base = key == "env_vars" and env.path[:-1] == application.path
            if key in env.entries and env.at(key).value in ((None, [], "") if is_base else (None,)):
                message = f"{key} is empty, which Serve fails on."
                yield error(env.at(key).path, message, "Fill it, or remove it.")


def _replicas(deployment: Located) -> Iterator[Problem]:
    count, scaling = deployment.at("num_replicas"), deployment.at("autoscaling_config")
    if count and count.text != "auto" and scaling:
        message = f"Serve refuses num_replicas {count.text} beside an autoscaling_config."
        yield error(count.path, message, "Use auto, or remove one of them.")
        return
    defaults = {"min_replicas": 1, "max_replicas": AUTO_MOST_REPLICAS if count else 1}
    keys = [key for key in _REPLICA_LIMITS if key in defaults or scaling.at(key)]
    limits = [int(number_or(scaling.at(key), defaults.get(key, 0))) for key in keys]
    if limits != sorted(limits):
        shown = (
            f"{key} is {limit}{'' if scaling.at(key) else ' by default'}"
            for key, limit in zip(keys, limits, strict=True)
        )
        message = f"{listed(shown)}, so Serve refuses the deployment."
        yield error(scaling.path, message, f"Keep {' <= '.join(keys)}.")


def _gang(deployment: Located) -> Iterator[Problem]:
    size = deployment.at("gang_scheduling_config", "gang_size")
    count = deployment.at("num_replicas")
    limits = [deployment.at("autoscaling_config", key) for key in _REPLICA_LIMITS]
    for each in limits if count.text == "auto" else [count]:
        if size and number_or(each, 0) % number_or(size, 1):
            message = f"{each.text} replicas make no whole gangs of {size.text}."
            yield error(each.path, message, f"Use a multiple of {size.text}.")


def _actor(options: Located) -> Iterator[Problem]:
    if (gpus := number_or(options.at("num_gpus"), 0)) > 1 and not gpus.is_integer():
        message = f"Ray refuses {gpus:g} GPUs, since above 1 it gives only whole ones."
        yield error(options.at("num_gpus").path, message, "Use a whole number.")
    for name, part in options.at("resources").entries.items():
        wanted, counts = number_or(part, 0), WHOLE_ACCELERATORS.get(name)
        if name in _OWN_OPTIONS:
            message = f"Ray refuses {name} among the custom resources."
            yield error(part.path, message, _OWN_OPTIONS[name])
        elif counts is not None and (wanted not in counts if counts else wanted % 1):
            fix = f"Use {listed(counts, 'or') if counts else 'a whole number'}."
            yield error(part.path, f"Ray refuses {wanted:g} of {name}.", fix)


def _bundles(deployment: Located) -> Iterator[Problem]:
    bundles = deployment.at("placement_group_bundles")
    selectors = deployment.at("placement_group_bundle_label_selector")
    if selectors and not (bundles and len(selectors.items) in (1, len(bundles.items))):
        message = f"there are {len(selectors.items)} of these for {len(bundles.items)} bundles."
        yield error(selectors.path, message, "Give placement_group_bundles, with one or one each.")
    for each in bundles.items or ([bundles] if bundles else []):
        if not any(number_or(amount, 0) for amount in each.entries.values()):
            yield error(each.path, "Ray refuses to reserve nothing.", "Ask for a resource here.")
            return
    for name, wanted in actor_demand(deployment).items() if bundles else ():
        reserved = number_or(bundles.at(0, name), 0)
        if reserved < wanted and name != "memory" and not name.startswith("accelerator_type:"):
            yield error(
                bundles.at(0).path,
                f"the replica's actor takes {wanted:g} {name} from the first bundle, which has "
                f"{reserved:g}, so Serve refuses the deployment.",
                "Raise the bundle, or lower ray_actor_options, where num_cpus is 1 by default.",
            )
