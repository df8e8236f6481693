"""The jobs and services of a cluster, from Ray's own REST API."""

from pulumi_ray.core.data import Json, dig
from pulumi_ray.core.errors import CommandError
from pulumi_ray.kubernetes.workloads.pending_reasons import FAILING
from pulumi_ray.live import tunnel
from pulumi_ray.live.cluster import Cluster, Job, Service, Status

_ENDED, _MOST_ENDED = ("SUCCEEDED", "FAILED", "STOPPED"), 5


def whole_status(cluster: Cluster) -> Status:
    status = cluster.status()
    if status.head != "running":
        return status
    try:
        with tunnel.opened(cluster.forwarding) as dashboard:
            token = cluster.token()
            jobs = dashboard.get("/api/jobs/", token) or []
            serve = dashboard.get("/api/serve/applications/", token)
    except tunnel.DashboardError as error:
        status.faults.append(f"Ray does not work: {error}")
    except CommandError as error:  # the rest is of use to someone who may only look
        status.notes.append(f"Jobs and services are not shown: {error}")
    else:
        status.jobs = _latest(jobs)
        status.services = [_service(*each) for each in (dig(serve, "applications") or {}).items()]
        for each in status.services:
            start = f"The Serve application {each['name']} is {each['status']}."
            if each["status"] in FAILING and not any(start in it for it in status.faults):
                status.faults.append(f"{start}\n{each['message']}")
    return status


def _latest(jobs: list[Json]) -> list[Job]:
    """All that have not ended and the last few that have, the newest first."""
    jobs = sorted(jobs, key=lambda each: each.get("start_time") or 0, reverse=True)
    older = [each for each in jobs if each["status"] in _ENDED][_MOST_ENDED:]
    return [
        Job(
            id=each.get("submission_id") or each["job_id"],
            status=each["status"],
            entrypoint=each["entrypoint"],
            message=(each["status"] == "FAILED" and each.get("message")) or "",
        )
        for each in jobs
        if each not in older
    ]


def _service(name: str, application: Json) -> Service:
    parts = (application, *application.get("deployments", {}).values())
    message = "\n".join(filter(None, (each.get("message") for each in parts)))
    return Service(name=name, status=application["status"], message=message)
