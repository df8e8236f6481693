"""Keeps the head's report in its bucket up to date."""

import contextlib
import json
import time
from collections.abc import Iterator

from botocore.exceptions import BotoCoreError, ClientError

from ..shared.bucket import STATUS
from ..shared.errors import StepError
from ..shared.report import HEARTBEAT_SECONDS, Group, Report, State
from .host import Host

_MAX_STEPS = 100


def log(message: str) -> None:
    print(f"pulumi-ray: {message}".strip(), flush=True)


class Reporter:
    def __init__(self, host: Host) -> None:
        self._host, self._s3 = host, host.client("s3")
        self._sent: Report | None = None
        self._report = Report(
            instance=host.instance,
            sha256=None,
            time=0,
            state="working",
            steps=[],
            detail="",
            groups={},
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
        if self._report != self._sent and self._report["steps"]:
            with contextlib.suppress(BotoCoreError, ClientError):
                # With no content type, the AWS provider would not hand the text to the program.
                body = json.dumps(self._report)
                self._s3.put_object(
                    Bucket=self._host.cluster, Key=STATUS, Body=body, ContentType="application/json"
                )
                self._sent = self._report.copy()
