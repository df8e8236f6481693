"""The log files of a running cluster, as its dashboard serves them."""

import queue
import threading
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import suppress
from typing import Any, NamedTuple
from urllib.parse import quote, urlencode

from pulumi_ray.core.data import Json, dig
from pulumi_ray.core.errors import CommandError
from pulumi_ray.core.problems import listed, suggestion
from pulumi_ray.live import tunnel
from pulumi_ray.live.cluster import FINISHED
from pulumi_ray.live.logs import lines
from pulumi_ray.live.logs.lines import Lines, Note, decode

_LONGEST_DOWNLOAD_SECONDS = 3600  # Ray's own limit is 30


class File(NamedTuple):
    node: str
    name: str
    prefix: str = ""  # of each line, where several files are read at once


class Found(NamedTuple):
    files: list[File]
    is_complete: bool = False  # nothing more will be written


def job_file(submission: str) -> str:
    return f"job-driver-{submission}.log"


class _Cursor:
    """Makes lines of a file's chunks, of which some arrive twice."""

    def __init__(self, file: File) -> None:
        self._prefix, self._offset, self._partial = file.prefix, 0, b""

    def feed(self, position: int, chunk: bytes) -> list[str]:
        new = chunk[self._offset - position :]
        self._offset += len(new)
        data = self._partial + new
        # A last carriage return may be half of a line's end.
        end = max(data.rfind(b"\n"), data.rfind(b"\r", 0, -1)) + 1
        self._partial = data[end:]
        return [self._prefix + line for line in decode(data[:end])]

    def rest(self) -> list[str]:
        return [self._prefix + line for line in decode(self._partial)]


class RayFiles:
    def __init__(self, dashboard: tunnel.Dashboard, token: str | None, follow: bool) -> None:
        self._dashboard, self._token, self._follow = dashboard, token, follow

    def job(self, wanted: str | None) -> Lines:
        """Read the output of the job with this id, or of the latest."""
        job = self._find_job(wanted)
        name = job["submission_id"]
        yield Note(f"Job {name} ({job['status']}): {job['entrypoint']}")

        def find() -> Found:
            nonlocal job
            if not (job := self._get(f"/api/jobs/{quote(name, safe='')}")):
                raise CommandError(f"The cluster has lost the job {name}", "Submit it again.")
            node = job.get("driver_node_id")
            return Found([File(node, job_file(name))] if node else [], job["status"] in FINISHED)

        yield from self.read(find)
        if job["status"] in ("FAILED", "STOPPED", "PENDING"):
            # The rest of the message repeats the output, if the entrypoint has run.
            message = job.get("message") or ""
            cause = message.partition(", last available logs")[0]
            yield Note(f"The job is {job['status']}. {cause}".rstrip())

    def _find_job(self, wanted: str | None) -> Json:
        jobs = sorted(self._get("/api/jobs/") or [], key=lambda job: -(job.get("start_time") or 0))
        submitted = [job for job in jobs if job.get("submission_id")]
        for job in submitted:
            if wanted in (None, job["submission_id"]) or wanted == job.get("job_id"):
                return dict(job)
        if wanted and any(job.get("job_id") == wanted for job in jobs):
            cause = f"The job {wanted} was not submitted, so Ray has no copy of its output"
            raise CommandError(cause, "It went to the terminal that ran it.")
        if not (wanted and submitted):
            fix = "For the cluster's own logs, add --setup or --autoscaler."
            raise CommandError("No job has been submitted to this head", fix)
        names = [job["submission_id"] for job in submitted]
        fix = suggestion(wanted, names, f"Its latest: {listed(names[:5])}.")
        raise CommandError(f"The head has no job {wanted}", fix)

    def serve(self, application: str | None) -> Lines:
        """Read the logs of Serve's controller and of every replica, or of one application's."""
        starts = (f"replica_{application}_",) if application else ("controller_", "replica_")

        def find() -> Found:
            files = []
            for node in self._nodes():
                for name in self.names(node["node_id"], "serve/*.log"):
                    if (stem := name.removeprefix("serve/").removesuffix(".log")).startswith(
                        starts
                    ):
                        files.append(File(node["node_id"], name, f"[{stem}] "))
            return Found(sorted(files, key=lambda file: file.name))

        if not (self._follow or find().files):
            cause = f"No node has a log of {application or 'Serve'}"
            raise CommandError(cause, "To see its applications, run `pulumi-ray status`.")
        yield from self.read(find)

    def head(self) -> str:
        for node in self._nodes():
            if node["is_head_node"]:
                return str(node["node_id"])
        raise CommandError("Ray has no head node", "To see why, run `pulumi-ray status`.")

    def names(self, node: str, glob: str) -> list[str]:
        page = self._get(f"/api/v0/logs?{urlencode({'node_id': node, 'glob': glob})}")
        return [name for names in (dig(page, "data", "result") or {}).values() for name in names]

    def _nodes(self) -> list[Json]:
        query = "limit=10000&filter_keys=state&filter_predicates=%3D&filter_values=ALIVE"
        return list(dig(self._get(f"/api/v0/nodes?{query}"), "data", "result", "result") or [])

    def _get(self, path: str) -> Any:
        return self._dashboard.get(path, self._token)

    def read(self, find: Callable[[], Found]) -> Lines:
        """Read the files that `find` returns. To follow them, it is called again and again."""
        cursors: dict[File, _Cursor] = {}
        found = find()
        if self._follow and not found.is_complete:
            found = yield from self._stream(find, found, cursors)
        for file in found.files:  # only a download says where a file ends
            cursor = cursors.setdefault(file, _Cursor(file))
            for position, chunk in self._chunks(file, "file"):
                yield from cursor.feed(position, chunk)
            yield from cursor.rest()

    def _stream(
        self, find: Callable[[], Found], found: Found, cursors: dict[File, _Cursor]
    ) -> Generator[str, None, Found]:
        """Yield lines as they are written, until the files are complete."""
        chunks: queue.Queue[tuple[File, int, bytes]] = queue.Queue(64)
        ended = threading.Event()

        def pump(file: File) -> None:
            while not ended.is_set():
                if file in found.files:
                    with suppress(tunnel.DashboardError):  # `find` tells whether that lasts
                        for position, chunk in self._chunks(file, "stream"):
                            chunks.put((file, position, chunk))
                ended.wait(lines.POLL_SECONDS)

        try:
            while not found.is_complete:
                for file in found.files:
                    if file not in cursors:
                        cursors[file] = _Cursor(file)
                        threading.Thread(target=pump, args=[file], daemon=True).start()
                deadline = time.monotonic() + lines.POLL_SECONDS
                with suppress(queue.Empty):
                    while (left := deadline - time.monotonic()) > 0:
                        file, position, chunk = chunks.get(timeout=left)
                        yield from cursors[file].feed(position, chunk)
                found = _patiently(find)
        finally:
            ended.set()
        return found

    def _chunks(self, file: File, mode: str) -> Iterator[tuple[int, bytes]]:
        """Yield a file from its start, each chunk with its position."""
        query = {"node_id": file.node, "filename": file.name, "lines": -1}
        path = f"/api/v0/logs/{mode}?{urlencode(query | {'timeout': _LONGEST_DOWNLOAD_SECONDS})}"
        position = 0
        for chunk in self._dashboard.stream(path, self._token):
            yield position, chunk
            position += len(chunk)


def _patiently(find: Callable[[], Found]) -> Found:
    """Give a broken tunnel the time to open again."""
    deadline = time.monotonic() + tunnel.RECONNECT_SECONDS
    while time.monotonic() < deadline:
        with suppress(tunnel.DashboardError):
            return find()
        time.sleep(lines.POLL_SECONDS)
    return find()
