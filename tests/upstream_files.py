"""A pytest plugin that supplies upstream's files, or ends the run with the checks it lacked.

PYTEST_DONT_REWRITE, since conftest.py imports this module before pytest does.
"""

from collections import Counter

import pytest

from sandbox.upstream import FOLDER_MISSING, HOW_TO_SUPPLY, LOST_CHECKS, UPSTREAM

NO_UPSTREAM = "needs upstream's files in the folder that SANDBOX_UPSTREAM names"


@pytest.fixture(scope="session")
def upstream():
    return UPSTREAM or pytest.skip(NO_UPSTREAM)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    """Notes on the report, which xdist sends to the main process, that its checks were weaker."""
    report = yield
    if call.when == "call":
        report.lacked_upstream = getattr(item.funcargs.get("sandbox"), "lacks_upstream", False)
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)  # so that it follows pytest's own summary
def pytest_terminal_summary(terminalreporter):
    yield
    reports = terminalreporter.getreports
    skipped = [report for report in reports("skipped") if NO_UPSTREAM in report.longrepr[-1]]
    weaker = [report for report in reports("passed") if getattr(report, "lacked_upstream", False)]
    if not skipped and not weaker:
        return
    lines = [FOLDER_MISSING]
    if skipped:
        lines += ["These tests were skipped:", *_lines_by_test(skipped)]
    if weaker:
        lines += ["These tests passed with weaker checks:", *_lines_by_file(weaker)]
        lines += ["In those tests:", LOST_CHECKS]
    terminalreporter.section("checks that this run lacked", yellow=True)
    terminalreporter.line("\n".join([*lines, HOW_TO_SUPPLY]))


def _lines_by_test(reports):
    return sorted({f"  {report.nodeid.partition('[')[0]}" for report in reports})


def _lines_by_file(reports):
    counts = Counter(report.nodeid.partition("::")[0] for report in reports)
    return [f"  {count} in {file}" for file, count in sorted(counts.items())]
