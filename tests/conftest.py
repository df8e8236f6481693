import gc
import os
import sys
from http.server import HTTPServer

import pytest
from hypothesis import HealthCheck, settings

from sandbox.web import QuietHandler, serving
from tests.stories import EARLIER_STEP_FAILED
from tests.upstream_files import NO_UPSTREAM

pytest_plugins = ["pytester", "tests.stories", "tests.upstream_files"]

NO_NEWEST_RAY = "the newest Ray has no wheel for Python 3.10"

pytest.register_assert_rewrite("tests.e2e.booted", "tests.e2e.newcomer", "tests.mocks")
settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=60,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
# A Pulumi program keeps thousands of futures alive. The default spends a third of its time on them.
gc.set_threshold(100_000)
os.environ.update(RAY_USAGE_STATS_ENABLED="0", AWS_EC2_METADATA_DISABLED="true")


def pytest_collection_finish():
    gc.freeze()  # the modules and the tests live to the end, so no collection need visit them


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """Fails a skipped test in CI, unless it lacks what cannot be installed or follows a failure."""
    report = yield
    excuses = (NO_UPSTREAM, NO_NEWEST_RAY, EARLIER_STEP_FAILED)
    is_lost = report.skipped and not any(excuse in report.longrepr[-1] for excuse in excuses)
    if is_lost and os.environ.get("CI") == "true":
        report.outcome, report.longrepr = "failed", f"skipped in CI: {report.longrepr[-1]}"
    return report


@pytest.fixture
def newest_ray():
    if sys.version_info < (3, 11):
        pytest.skip(NO_NEWEST_RAY)


@pytest.fixture
def fake_aws(monkeypatch, tmp_path):
    """A server on loopback in AWS's place. Set its `answer`: a body, to a status and a body."""

    class Handler(QuietHandler):
        def do_POST(self):
            request = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            status, body = server.answer(request)
            self.send_response(status)
            self.end_headers()
            self.wfile.write(body.encode())

        do_GET = do_POST

    with serving(HTTPServer(("127.0.0.1", 0), Handler)) as server:
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            monkeypatch.delenv(name)
        variables = {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{server.server_port}",
            "AWS_EC2_METADATA_DISABLED": "true",
            "XDG_CACHE_HOME": str(tmp_path / "cache"),
            "no_proxy": "127.0.0.1",
            **dict.fromkeys(("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"), "fake"),
            **dict.fromkeys(("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"), os.devnull),
        }
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        yield server
