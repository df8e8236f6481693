"""A workload's runtime environments, and the process that reads each."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from pulumi_ray.core import yaml_reader
from pulumi_ray.core.placeholders import is_pending
from pulumi_ray.core.shapes import Misfit, misfits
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
    misfits: list[Misfit]
    reader: Reader | None  # None if it is handed to nobody
    inherited: Located = NOTHING  # the application's, which a deployment's is laid over

    def is_known(self, part: Located) -> bool:
        """Whether this is text that its reader gets as it stands."""
        expands = self.reader and self.reader.through_shell and set(part.text) & set("$`")
        return isinstance(part.value, str) and not (expands or is_pending(part.value))

    def packages(self) -> Iterator[tuple[str, Located]]:
        """Each folder or archive of code that is known, with its field."""
        modules = (("py_modules", each) for each in self.root.at("py_modules").items)
        named = [("working_dir", self.root.at("working_dir")), *modules]
        return ((field, each) for field, each in named if self.is_known(each))


def runtime_envs_of(workload: Workload, serve: ServeConfig | None) -> list[RuntimeEnv]:
    found = _of_serve(serve) if serve else _of_job(workload)
    return [each for each in found if each.root or each.misfits]


def _of_serve(config: ServeConfig) -> Iterator[RuntimeEnv]:
    reader = Reader("Serve's controller", config.workload.head.container)

    def of(holder: Located, inherited: Located = NOTHING) -> RuntimeEnv:
        root = holder.at("runtime_env")
        own = [each for each in config.misfits if is_within(each.path, root.path)]
        return RuntimeEnv(root, config.workload, own, reader, inherited)

    yield of(config.root.at("controller_options"))
    for application in config.applications:
        yield of(application)
        for deployment in application.at("deployments").items:
            yield of(deployment.at("ray_actor_options"), application.at("runtime_env"))


def _of_job(job: Workload) -> Iterator[RuntimeEnv]:
    try:
        root = parse_embedded_yaml(job.root.at("spec"), "runtimeEnvYAML")
    except yaml_reader.YamlError:
        return
    submitter = ("submitterPodTemplate", "spec", "containers", 0, "command")
    deciding = [("submissionMode",), *(submitter[:end] for end in range(1, len(submitter) + 1))]
    is_open = any(is_pending(job.root.at("spec", *path).value) for path in deciding)
    if job.kind.runs_once and root.entries and not is_open:
        reader, shape = _reader(job), shape_in(job.ray_version, RUNTIME_ENV)
        found = list(misfits(root.value, shape, root.path)) if reader else []
        yield RuntimeEnv(root, job, found, reader)


def _reader(job: Workload) -> Reader | None:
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
    """Empty for a path."""
    found = re.match(r"([a-zA-Z][a-zA-Z0-9+.-]*):", location)
    return found[1].lower() if found else ""
