import os

import pytest
from hypothesis import HealthCheck, settings

from sandbox.tools import UPSTREAM

NO_UPSTREAM = "needs upstream's files in the folder that SANDBOX_UPSTREAM names"

pytest.register_assert_rewrite("tests.e2e.booted", "tests.mocks")
settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=60,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
os.environ.update(RAY_USAGE_STATS_ENABLED="0", AWS_EC2_METADATA_DISABLED="true")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """In CI a skipped test is a lost test, unless upstream's files are all that it lacks."""
    report = yield
    if report.skipped and os.environ.get("CI") == "true" and NO_UPSTREAM not in report.longrepr[-1]:
        report.outcome, report.longrepr = "failed", f"skipped in CI: {report.longrepr[-1]}"
    return report


@pytest.fixture(scope="session")
def upstream():
    return UPSTREAM or pytest.skip(NO_UPSTREAM)
