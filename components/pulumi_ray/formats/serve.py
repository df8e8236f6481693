"""A view of a RayService's Serve config."""

from dataclasses import dataclass
from functools import cached_property

from pulumi_ray.core.problems import KeyPath
from pulumi_ray.core.shapes import Misfit, misfits
from pulumi_ray.formats.located import Located, is_within
from pulumi_ray.formats.manifest import Workload
from pulumi_ray.upstream.older_ray import shape_in
from pulumi_ray.upstream.serve import SERVE_CONFIG, as_number


def number_or(part: Located, default: float) -> float:
    return default if (read := as_number(part.value)) is None else read


@dataclass(frozen=True)
class ServeConfig:
    workload: Workload

    @cached_property
    def misfits(self) -> list[Misfit]:
        """Those of Outputs and of runtime environments too."""
        written, ray = self.workload.serve_config, self.workload.ray_version
        return list(misfits(written.value, shape_in(ray, SERVE_CONFIG), written.path))

    @cached_property
    def misfits_outside_runtime_env(self) -> list[Misfit]:
        start = len(self.workload.serve_config.path)
        return [each for each in self.misfits if not _is_in_runtime_env(each.path[start:])]

    @cached_property
    def root(self) -> Located:
        """What Serve reads: the config without the fields that it passes over."""
        written = self.workload.serve_config
        ignored = {each.path for each in self.misfits_outside_runtime_env if each.kind == "ignored"}
        return Located(_without(written, ignored), written.path)

    @property
    def applications(self) -> list[Located]:
        return self.root.at("applications").items

    @property
    def deployments(self) -> list[Located]:
        return [each for app in self.applications for each in app.at("deployments").items]

    def is_valid(self, part: Located) -> bool:
        """Whether each value in it is known and valid by itself, so that they can be compared."""
        faults = (each.path for each in self.misfits_outside_runtime_env if each.kind != "ignored")
        return not any(is_within(each, part.path) for each in faults)


def _is_in_runtime_env(path: KeyPath) -> bool:
    match path:
        case ("applications", _, "deployments", _, "ray_actor_options", "runtime_env", *_):
            return True
        case ("applications", _, "runtime_env", *_) | ("controller_options", "runtime_env", *_):
            return True
    return False


def _without(part: Located, paths: set[KeyPath]) -> object:
    if isinstance(part.value, dict):
        return {
            k: _without(each, paths) for k, each in part.entries.items() if each.path not in paths
        }
    return [_without(each, paths) for each in part.items] if part.items else part.value


def serve_config_of(workload: Workload) -> ServeConfig | None:
    has_applications = workload.kind.serves and workload.serve_config.at("applications").value
    return ServeConfig(workload) if has_applications else None


def actor_demand(deployment: Located) -> dict[str, float]:
    """What a replica's actor reserves. Without options here it is the code that says so."""
    options = deployment.at("ray_actor_options")
    if not options:
        return {}
    accelerator = options.at("accelerator_type").text
    return {
        **{name: number_or(each, 0) for name, each in options.at("resources").entries.items()},
        "CPU": number_or(options.at("num_cpus"), 1),
        "GPU": number_or(options.at("num_gpus"), 0),
        "memory": number_or(options.at("memory"), 0),
        **({f"accelerator_type:{accelerator}": 0.001} if accelerator else {}),
    }
