"""Finds full disks. It writes nothing, and runs beside the agent, whose steps then hang or fail."""

import http.client
import json
import os
import urllib.request
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from ..shared.report import FULL_PERCENT, WorkerDisk
from .host import Host

_MIN_FREE_BYTES, _MIN_FREE_SHARE = 100 * 2**20, 0.01
_MIN_FREE_INODES = 10


def describe_full_head(folders: Iterable[Path]) -> str | None:
    """Say what to do if the disk of one of these folders is full."""
    for folder in filter(Path.exists, folders):
        disk = os.statvfs(folder)
        free, total = disk.f_bavail * disk.f_frsize, disk.f_blocks * disk.f_frsize
        if free < min(_MIN_FREE_BYTES, total * _MIN_FREE_SHARE):
            lack = f"its {total / 2**30:.3g} GiB are used up"
        elif disk.f_files and disk.f_favail < _MIN_FREE_INODES:
            lack = "it has too many files"
        else:
            continue
        return (
            f"The head's disk is full at {folder}: {lack}, so Ray cannot start jobs or workers. "
            "Delete files there through `pulumi-ray shell`, or raise the head's `disk_gib`, which "
            "replaces the head."
        )
    return None


def full_workers(host: Host, dashboard_port: int) -> list[WorkerDisk]:
    """Ask the dashboard, to which every node sends its usage. If it is silent, find none."""
    request = urllib.request.Request(f"http://{host.address}:{dashboard_port}/nodes?view=summary")
    without_proxy = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    nodes = []
    with suppress(OSError, http.client.HTTPException, ValueError):
        if (token := host.ray_home / "auth_token").exists():
            request.add_header("Authorization", f"Bearer {token.read_text().strip()}")
        with without_proxy.open(request, timeout=10) as response:
            nodes = json.load(response)["data"]["summary"]
    return [
        WorkerDisk(instance=raylet["instanceId"], group=raylet["nodeTypeName"])
        for node in nodes
        if (raylet := node["raylet"]).get("state") == "ALIVE" and not raylet.get("isHeadNode")
        if any(disk["percent"] >= FULL_PERCENT for disk in node.get("disk", {}).values())
    ]
