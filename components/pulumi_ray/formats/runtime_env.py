"""A workload's runtime environments, and the process that reads each."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from pulumi_ray.core import yaml_reader
from pulumi_ray.core.placeholders import is_pending
from pulumi_ray.core.shapes import Violation, violations
from pulumi_ray.formats.llm import llm_configs
from pulumi_ray.formats.located import NOTHING, Located, is_within
from pulumi_ray.formats.manifest import Workload, parse_embedded_yaml
from pulumi_ray.formats.serve import ServeConfig
from pulumi_ray.upstream.older_ray import shape_in
from pulumi_ray.upstream.runtime_env import RUNTIME_ENV


class Reader(NamedTuple):
    """The process that first reads an environment, and opens the files that it names."""

    name: str
    container: Located
    uploads: bool = False  # it packs a local folder and sends it to the cluster
    through_shell: bool = False  # it gets the environment inside a shell's double quotes


@dataclass(frozen=True)
class RuntimeEnv:
    root: Located
    workload: Workload
    violations: list[Violation]
    reader: Reader | None  # None if it is handed to nobody
    inherited: Located = NOTHING  # the application's, which a deployment's is merged over

    def is_known(self, field: Located) -> bool:
        """Whether the field is text that reaches the reader unchanged."""
        expands = self.reader and self.reader.through_shell and set(field.text) & set("$`")
        return isinstance(field.value, str) and not (expands or is_pending(field.value))

    def packages(self) -> Iterator[tuple[str, Located]]:
        """Yields each known folder or archive of code, with the name of its field."""
        modules = (("py_modules", module) for module in self.root.at("py_modules").items)
        named = [("working_dir", self.root.at("working_dir")), *modules]
        return ((field, code) for field, code in named if self.is_known(code))


def runtime_envs_of(workload: Workload, serve: ServeConfig | None) -> list[RuntimeEnv]:
    envs = _serve_envs(serve) if serve else _job_envs(workload)
    return [env for env in envs if env.root or env.violations]


def _serve_envs(config: ServeConfig) -> Iterator[RuntimeEnv]:
    reader = Reader("Serve's controller", config.workload.head.container)

    def env_of(parent: Located, inherited: Located = NOTHING) -> RuntimeEnv:
        root = parent.at("runtime_env")
        own = [violation for violation in config.violations if is_within(violation.path, root.path)]
        return RuntimeEnv(root, config.workload, own, reader, inherited)

    yield env_of(config.root.at("controller_options"))
    for application in config.applications:
        yield env_of(application)
        for deployment in application.at("deployments").items:
            yield env_of(deployment.at("ray_actor_options"), application.at("runtime_env"))
    shape = shape_in(config.workload.ray_version, RUNTIME_ENV)
    for root in (model.at("runtime_env") for model in llm_configs(config.applications)):
        if root.entries:
            invalid = list(violations(root.value, shape, root.path))
            yield RuntimeEnv(root, config.workload, invalid, reader)


def _job_envs(job: Workload) -> Iterator[RuntimeEnv]:
    try:
        root = parse_embedded_yaml(job.root.at("spec"), "runtimeEnvYAML")
    except yaml_reader.YamlError:
        return
    submitter = ("submitterPodTemplate", "spec", "containers", 0, "command")
    deciding = [("submissionMode",), *(submitter[:end] for end in range(1, len(submitter) + 1))]
    is_undecided = any(is_pending(job.root.at("spec", *path).value) for path in deciding)
    if job.kind.runs_once and root.entries and not is_undecided:
        reader, shape = _job_env_reader(job), shape_in(job.ray_version, RUNTIME_ENV)
        invalid = list(violations(root.value, shape, root.path)) if reader else []
        yield RuntimeEnv(root, job, invalid, reader)


def _job_env_reader(job: Workload) -> Reader | None:
    own = job.submitter
    # KubeRay's own submitter has the head's image, and none of its mounts.
    default = Located({"image": job.head.image.value})
    match job.submission_mode:
        case "HTTPMode":
            return Reader("the dashboard", job.head.container)
        case "SidecarMode":
            return Reader("the submitter's container", default, uploads=True, through_shell=True)
        case "K8sJobMode" if not own.at("command"):
            return Reader("the submitter's pod", own or default, uploads=True, through_shell=True)
        case "K8sJobMode" if "JOB" in own.at("env").by_name:  # the submitter of a stack's jobs
            return Reader("the submitter's pod", own, uploads=True)
    return None


def scheme_of(location: str) -> str:
    """Returns the scheme of a URL, or "" for a path."""
    match = re.match(r"([a-zA-Z][a-zA-Z0-9+.-]*):", location)
    return match[1].lower() if match else ""
