"""Keeps the head's report in its bucket up to date."""

import contextlib
import json
import threading
import time
from collections.abc import Iterator

from botocore.exceptions import BotoCoreError, ClientError

from ..shared.bucket import STATUS
from ..shared.errors import StepError
from ..shared.report import HEARTBEAT_SECONDS, WRITE_TO_DISK, Group, Report, State, WorkerDisk
from .host import Host

_MAX_STEPS = 100


def log(message: str) -> None:
    print(f"pulumi-ray: {message}".strip(), flush=True)


class Reporter:
    def __init__(self, host: Host) -> None:
        self._host, self._s3 = host, host.client("s3")
        self._sent: Report | None = None
        self._uploading = threading.Lock()
        self._full_disk: str | None = None
        self._report = Report(
            instance=host.instance,
            sha256=None,
            time=0,
            state="working",
            steps=[],
            detail="",
            groups={},
            full_disks=[],
        )

    def begin(self, sha256: str) -> None:
        """Start a report about the cluster YAML with this checksum."""
        if sha256 != self._report["sha256"]:
            self._report |= {"sha256": sha256, "state": "working", "steps": [], "groups": {}}

    @contextlib.contextmanager
    def step(self, name: str) -> Iterator[None]:
        """Report a step. Any error in it is reported as its failure, and raised as a StepError."""
        log(name)
        # A failure stays until it is fixed, or whoever polls would see only the next attempt.
        if self._report["state"] != "failed":
            self._set("working", name)
        try:
            yield
        except Exception as error:
            self.fail(name, str(error))
            raise StepError from error

    def fail(self, step: str, detail: str) -> None:
        if (self._report["state"], self._report["detail"]) != ("failed", detail):
            log(f"failed to {step}: {detail}")
        self._set("failed", step, detail)

    def succeed(self, groups: dict[str, Group]) -> None:
        self._report["groups"] = groups
        self._set("ready")

    def set_head_disk(self, problem: str | None) -> None:
        """Report a full disk in place of the steps' own state, until it has room again."""
        self._full_disk = problem
        self._upload()

    def set_worker_disks(self, full: list[WorkerDisk]) -> None:
        self._report["full_disks"] = full
        self._upload()

    def _set(self, state: State, step: str | None = None, detail: str = "") -> None:
        steps = self._report["steps"]
        if step and [step] != steps[-1:]:
            steps = [*steps, step][-_MAX_STEPS:]
        self._report |= {"state": state, "steps": steps, "detail": detail}
        self.send()

    def send(self) -> None:
        """Upload the report if it has changed or a heartbeat is due. The next call retries."""
        if time.time() - self._report["time"] > HEARTBEAT_SECONDS:
            self._report["time"] = time.time()
        self._upload()

    def _upload(self) -> None:
        """The thread that watches the disks calls this too, so it must not count as a heartbeat."""
        with self._uploading, contextlib.suppress(BotoCoreError, ClientError):
            report = self._report.copy()
            if problem := self._full_disk:
                steps = [*report["steps"], WRITE_TO_DISK]
                report |= {"state": "failed", "steps": steps, "detail": problem}
            if report != self._sent and report["steps"]:
                # With no content type, the AWS provider would not hand the text to the program.
                body = json.dumps(report)
                self._s3.put_object(
                    Bucket=self._host.cluster, Key=STATUS, Body=body, ContentType="application/json"
                )
                self._sent = report
