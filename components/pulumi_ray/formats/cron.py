"""A RayCronJob, and the RayJob that it creates."""

from dataclasses import dataclass, replace

from pulumi_ray.core.data import Json
from pulumi_ray.core.problems import Problem
from pulumi_ray.formats.located import Located
from pulumi_ray.upstream import kinds


@dataclass(frozen=True)
class CronJob:
    root: Located
    kuberay: str

    @property
    def job(self) -> Json:
        """The RayJob, which inherits no label or annotation, and gets a generated name."""
        return {
            "apiVersion": kinds.API_VERSION,
            "kind": kinds.JOB.name,
            "metadata": {"generateName": "run-"},
            "spec": self.root.at("spec", "jobTemplate").value,
        }


def under_job_template(problem: Problem) -> Problem:
    """Moves a problem of the RayJob to its path in the RayCronJob."""
    inner = problem.path[1:] if problem.path[:1] == ("spec",) else ()
    return replace(problem, path=("spec", "jobTemplate", *inner))
