"""Reads the jobs and services of a cluster from Ray's own REST API."""

from pulumi_ray.core.data import Json, dig
from pulumi_ray.core.errors import PulumiRayError
from pulumi_ray.kubernetes.workloads.pending_reasons import FAILING
from pulumi_ray.live import tunnel
from pulumi_ray.live.cluster import Cluster, Job, Service, Status

_FINISHED, _MAX_FINISHED = ("SUCCEEDED", "FAILED", "STOPPED"), 5


def full_status(cluster: Cluster) -> Status:
    """Return a cluster's status, with its jobs and services if its dashboard can be reached."""
    status = cluster.status()
    if status.head != "running":
        return status
    try:
        with tunnel.open_tunnel(cluster.forward_command) as dashboard:
            token = cluster.token()
            jobs = dashboard.get("/api/jobs/", token) or []
            serve = dashboard.get("/api/serve/applications/", token)
    except tunnel.DashboardError as error:
        status.faults.append(f"Ray is not working. {error}")
    except PulumiRayError as error:  # the rest is still useful to a user with read-only rights
        status.notes.append(f"Jobs and services are not shown. {error}")
    else:
        status.jobs = _recent_jobs(jobs)
        for name, application in (dig(serve, "applications") or {}).items():
            status.services.append(service := _service(name, application))
            state = service["status"]
            if state in FAILING and (name, state) != status.reported_service:
                summary = f"The Serve application {name} is {state}."
                status.faults.append(f"{summary}\n{service['message']}")
    return status


def _recent_jobs(jobs: list[Json]) -> list[Job]:
    """Return every unfinished job and the last few finished ones, the newest first."""
    jobs = sorted(jobs, key=lambda job: job.get("start_time") or 0, reverse=True)
    older = [job for job in jobs if job["status"] in _FINISHED][_MAX_FINISHED:]
    return [
        Job(
            id=job.get("submission_id") or job["job_id"],
            status=job["status"],
            entrypoint=job["entrypoint"],
            message=(job["status"] == "FAILED" and job.get("message")) or "",
        )
        for job in jobs
        if job not in older
    ]


def _service(name: str, application: Json) -> Service:
    sources = (application, *application.get("deployments", {}).values())
    message = "\n".join(filter(None, (source.get("message") for source in sources)))
    return Service(name=name, status=application["status"], message=message)
