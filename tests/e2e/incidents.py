"""Incidents with real Ray that `status` must name, on a head with no CPU and up to 2 x 2 CPUs."""

from sandbox.processes import wait_until

_WAITS = "import ray, time; from ray.util import placement_group as gang; ray.init(); ray.get({})"
FOR_A_WORKER = _WAITS.format("ray.remote(lambda: time.sleep(1e6)).remote()")
_IMPOSSIBLE = {
    "task": ("--", "python3", "-c", _WAITS.format("ray.remote(num_gpus=1)(lambda: 1).remote()")),
    "entry": ("--entrypoint-num-gpus=1", "--", "true"),
    "gang": ("--", "python3", "-c", _WAITS.format("gang([{'CPU': 1}] * 16).ready()")),
}
_CAUSES = (
    "of the job task needs 1 CPU, 1 GPU. It can never run",
    "The entrypoint of the job entry needs 1 GPU. It can never run",
    "of the job gang needs 16 x (1 CPU) by PACK. It can never run: with every group at its `max`, "
    "only 4 of those 16 bundles fit",
)


def submit(run, name, *words):
    run("ray", "job", "submit", "--no-wait", f"--submission-id={name}", *words)


def assert_names_impossible_work(run, status):
    """`run` runs a command on the head. A pending entrypoint goes only with its supervisor."""
    for name, words in _IMPOSSIBLE.items():
        submit(run, name, *words)

    def names_each():
        faults = "\n".join(status()["faults"])
        return all(cause in faults for cause in _CAUSES)

    wait_until(names_each, "status to name the three jobs", 60, pause=2)
    stop = """
import ray
from ray.job_submission import JobSubmissionClient
ray.init(namespace="SUPERVISOR_ACTOR_RAY_NAMESPACE")
ray.kill(ray.get_actor("_ray_internal_job_actor_entry"))
for job in "task", "gang":
    JobSubmissionClient().stop_job(job)
"""
    run("python3", "-c", stop)
    wait_until(lambda: status()["healthy"], "the incident to be over", 60, pause=2)
