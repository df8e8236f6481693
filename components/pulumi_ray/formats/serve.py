"""A view of a RayService's Serve config."""

from dataclasses import dataclass
from functools import cached_property

from pulumi_ray.core.problems import KeyPath
from pulumi_ray.core.shapes import Violation, violations
from pulumi_ray.formats.located import Located, is_within
from pulumi_ray.formats.manifest import Workload
from pulumi_ray.upstream.older_ray import shape_in
from pulumi_ray.upstream.serve import SERVE_CONFIG, as_number


def number_or(field: Located, default: float) -> float:
    return default if (number := as_number(field.value)) is None else number


@dataclass(frozen=True)
class ServeConfig:
    workload: Workload

    @cached_property
    def violations(self) -> list[Violation]:
        """All schema errors, with those under `runtime_env` and those of Outputs."""
        config, ray = self.workload.serve_config, self.workload.ray_version
        return list(violations(config.value, shape_in(ray, SERVE_CONFIG), config.path))

    @cached_property
    def violations_outside_runtime_env(self) -> list[Violation]:
        start = len(self.workload.serve_config.path)
        return [
            violation
            for violation in self.violations
            if not _is_in_runtime_env(violation.path[start:])
        ]

    @cached_property
    def root(self) -> Located:
        """The config without the fields that Serve ignores."""
        config = self.workload.serve_config
        ignored = {m.path for m in self.violations_outside_runtime_env if m.kind == "ignored"}
        return Located(_without(config, ignored), config.path)

    @property
    def applications(self) -> list[Located]:
        return self.root.at("applications").items

    @property
    def deployments(self) -> list[Located]:
        return [item for app in self.applications for item in app.at("deployments").items]

    def is_valid(self, field: Located) -> bool:
        """Whether each value in a field is known and valid, so that the values can be compared."""
        return not any(
            violation.kind != "ignored" and is_within(violation.path, field.path)
            for violation in self.violations_outside_runtime_env
        )


def _is_in_runtime_env(path: KeyPath) -> bool:
    match path:
        case ("applications", _, "deployments", _, "ray_actor_options", "runtime_env", *_):
            return True
        case ("applications", _, "runtime_env", *_) | ("controller_options", "runtime_env", *_):
            return True
    return False


def _without(parent: Located, paths: set[KeyPath]) -> object:
    if isinstance(parent.value, dict):
        kept = {key: entry for key, entry in parent.entries.items() if entry.path not in paths}
        return {key: _without(entry, paths) for key, entry in kept.items()}
    return [_without(item, paths) for item in parent.items] if parent.items else parent.value


def serve_config_of(workload: Workload) -> ServeConfig | None:
    has_applications = workload.kind.serves and workload.serve_config.at("applications").value
    return ServeConfig(workload) if has_applications else None


def actor_demand(deployment: Located) -> dict[str, float]:
    """Returns what a replica's actor reserves, or nothing if only the code says so."""
    options = deployment.at("ray_actor_options")
    if not options:
        return {}
    accelerator = options.at("accelerator_type").text
    return {
        **{name: number_or(n, 0) for name, n in options.at("resources").entries.items()},
        "CPU": number_or(options.at("num_cpus"), 1),
        "GPU": number_or(options.at("num_gpus"), 0),
        "memory": number_or(options.at("memory"), 0),
        **({f"accelerator_type:{accelerator}": 0.001} if accelerator else {}),
    }
