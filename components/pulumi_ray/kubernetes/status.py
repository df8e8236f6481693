"""Reads the conditions and events of live objects."""

import time
from datetime import datetime
from typing import Protocol

from pulumi_ray.core.data import Json, dig


class Reader(Protocol):
    """Reads a cluster: through its API in a Pulumi program, and through kubectl in a command."""

    async def get(
        self, api_version: str, kind: str, name: str, namespace: str | None, /
    ) -> Json | None: ...

    async def find(
        self, api_version: str, kind: str, namespace: str | None, /, **selectors: str
    ) -> list[Json]: ...


def condition(obj: Json | None, kind: str) -> Json:
    """Returns the object's condition of this type, or an empty mapping."""
    conditions = dig(obj, "status", "conditions") or []
    return next((entry for entry in conditions if entry.get("type") == kind), {})


def scheduling_message(pod: Json) -> str:
    """Returns what a scheduler has said about a pod that has no node."""
    return str(condition(pod, "PodScheduled").get("message", "no scheduler has taken it up."))


def seconds_since(timestamp: str | None) -> float:
    """Returns 0 for no timestamp."""
    if not timestamp:
        return 0
    return time.time() - datetime.strptime(timestamp, "%Y-%m-%dT%H:%M:%S%z").timestamp()


async def last_event(cluster: Reader, obj: Json, kind: str) -> str | None:
    """Returns the message of the object's latest event of this type, Normal or Warning."""
    event = await latest_event(cluster, obj, kind)
    return str(event.get("message")) if event else None


async def latest_event(cluster: Reader, obj: Json, kind: str, *reasons: str) -> Json | None:
    """Returns the object's latest event of this type, and of one of these reasons if any."""
    metadata = obj["metadata"]
    selector = f"involvedObject.uid={metadata.get('uid')},type={kind}"
    events = await cluster.find("v1", "Event", metadata["namespace"], field_selector=selector)
    events = [event for event in events if not reasons or event.get("reason") in reasons]
    return max(events, key=event_time, default=None)


def event_time(event: Json) -> str:
    repeated = dig(event, "series", "lastObservedTime") or event.get("lastTimestamp")
    return str(repeated or event["metadata"]["creationTimestamp"])
