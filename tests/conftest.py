import os

import pytest
from hypothesis import HealthCheck, settings

from sandbox.tools import UPSTREAM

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
    """Where CI has everything, a skipped test is a test that was lost."""
    report = yield
    if report.skipped and os.environ.get("CI") == "true" and UPSTREAM:
        report.outcome, report.longrepr = "failed", f"skipped in CI: {report.longrepr[-1]}"
    return report


@pytest.fixture(scope="session")
def upstream():
    return UPSTREAM or pytest.skip("upstream's CRDs and samples are not beside the checkout")
