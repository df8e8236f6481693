"""Adds what Ray's own REST API knows to a cluster's status."""

from contextlib import suppress
from dataclasses import replace
from functools import partial

from pulumi_ray.core.data import Json, dig
from pulumi_ray.core.errors import PulumiRayError
from pulumi_ray.live import tunnel
from pulumi_ray.live.cluster import Cluster, Job, Service, Status
from pulumi_ray.live.scheduling import add_scheduling
from pulumi_ray.remote.shared.facts import Application, Facts
from pulumi_ray.remote.shared.health import FAILING

_FINISHED, _MAX_FINISHED = ("SUCCEEDED", "FAILED", "STOPPED"), 5
_MAX_DEATHS_EXPLAINED = 5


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
    with suppress(PulumiRayError):  # Ray's own reasons remain
        _explain_deaths(facts, cluster)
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


def _add_services(status: Status, applications: Json) -> None:
    for name, application in applications.items():
        sources = (application, *application.get("deployments", {}).values())
        message = "\n".join(filter(None, (source.get("message") for source in sources)))
        status.services.append(Service(name=name, status=application["status"], message=message))
        if application["status"] in FAILING:  # or it may be failing on an upgrade's new cluster
            status.facts.applications[name] = Application(application["status"], message)


def _explain_deaths(facts: Facts, cluster: Cluster) -> None:
    """Ray sees only that a node has gone. Its platform may know why."""
    dead = [node for node in facts.nodes if node.death not in ("", "idle")]
    latest = sorted(dead, key=lambda node: -node.died)[:_MAX_DEATHS_EXPLAINED]
    reasons = cluster.death_reasons([node.name for node in latest]) if latest else {}
    facts.nodes = [
        replace(node, death="unexpected", reason=f"{reasons[node.name]} ({node.reason})")
        if node in latest and node.name in reasons
        else node
        for node in facts.nodes
    ]
