"""Adds what Ray's own REST API knows to a cluster's status."""

from contextlib import suppress
from functools import partial

from pulumi_ray.core.data import Json, dig
from pulumi_ray.core.errors import PulumiRayError
from pulumi_ray.live import tunnel
from pulumi_ray.live.cluster import FINISHED, Cluster, Job, Service, Status
from pulumi_ray.live.scheduling import add_scheduling
from pulumi_ray.remote.shared.facts import Application
from pulumi_ray.remote.shared.health import FAILING

_MAX_FINISHED = 5


def full_status(cluster: Cluster, name: str) -> Status:
    """Return a cluster's status, with what its dashboard knows if that can be reached."""
    status = cluster.status()
    facts = status.facts
    facts.name = name
    if status.head != "running":
        return status
    try:
        with tunnel.open_tunnel(cluster.forward_command) as dashboard:
            get = partial(dashboard.get, token=cluster.token())
            jobs = get("/api/jobs/") or []
            status.jobs = _recent_jobs(jobs)
            _add_services(status, dig(get("/api/serve/applications/"), "applications") or {})
            add_scheduling(facts, get, jobs)
    except tunnel.DashboardError as error:
        facts.dashboard_error = str(error)
    except PulumiRayError as error:  # the rest is still useful to a user with read-only rights
        facts.unread.append(f"Jobs, services and unmet demand are not shown. {error}")
    if any(node.death not in ("", "idle") for node in facts.nodes):
        with suppress(PulumiRayError):  # Ray's own reasons remain
            facts.losses = cluster.lost_workers()
    return status


def _recent_jobs(jobs: list[Json]) -> list[Job]:
    """Return every unfinished job and the last few finished ones, the newest first."""
    jobs = sorted(jobs, key=lambda job: job.get("start_time") or 0, reverse=True)
    older = [job for job in jobs if job["status"] in FINISHED][_MAX_FINISHED:]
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


def _add_services(status: Status, applications: Json) -> None:
    for name, application in applications.items():
        sources = (application, *application.get("deployments", {}).values())
        message = "\n".join(filter(None, (source.get("message") for source in sources)))
        status.services.append(Service(name=name, status=application["status"], message=message))
        if application["status"] in FAILING:  # or it may be failing on an upgrade's new cluster
            status.facts.applications[name] = Application(application["status"], message)
