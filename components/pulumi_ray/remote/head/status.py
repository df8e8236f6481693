"""What the head reports to its bucket, for the Lambda that `pulumi up` waits on."""

import contextlib
import json
from collections.abc import Iterator

from botocore.exceptions import BotoCoreError, ClientError

from .host import Host

STATUS = "status.json"


class StepFailed(Exception):
    pass


def log(message: str) -> None:
    print(f"pulumi-ray: {message}".strip(), flush=True)


class Status:
    def __init__(self, host: Host) -> None:
        self._host, self._s3 = host, host.client("s3")
        self._latest: dict[str, str | None] = {}
        self._is_sent = True
        self.sha256: str | None = None  # of the cluster YAML that was tried last

    def report(self, state: str, step: str = "", detail: str = "") -> None:
        log(f"{state} {step} {detail}")
        # A failure stands until it is overcome, or whoever polls would see only the next attempt.
        failed = (self._latest.get("state"), self._latest.get("sha256")) == ("failed", self.sha256)
        if not (failed and state == "working"):
            self._latest = {"instance": self._host.instance, "sha256": self.sha256, "state": state}
            self._latest |= {"step": step, "detail": detail}
            self._is_sent = False
            self.send_if_unsent()

    def send_if_unsent(self) -> None:
        if not self._is_sent:
            with contextlib.suppress(BotoCoreError, ClientError):
                body = json.dumps(self._latest)
                self._s3.put_object(Bucket=self._host.cluster, Key=STATUS, Body=body)
                self._is_sent = True

    @contextlib.contextmanager
    def step(self, name: str) -> Iterator[None]:
        self.report("working", name)
        try:
            yield
        except Exception as error:
            self.report("failed", name, str(error))
            raise StepFailed from error
