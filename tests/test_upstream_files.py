"""A run without upstream's files ends by naming the checks that it lacked."""

from unittest.mock import Mock

import pytest

from sandbox import Sandbox, core
from sandbox import __main__ as command
from sandbox.supplied import Supplied
from sandbox.upstream import FOLDER_MISSING, HOW_TO_SUPPLY, LOST_CHECKS
from tests.support import ROOT

TESTS = """
import pytest, types
from tests.upstream_files import UPSTREAM

@pytest.fixture
def sandbox():
    return types.SimpleNamespace(lacks_upstream=UPSTREAM is None)

@pytest.fixture
def stack(sandbox): ...

@pytest.mark.parametrize("version", [1, 2])
def test_schema(upstream, version): ...
def test_deploy(stack): ...
def test_unit(): ...
"""


@pytest.fixture
def output_with(pytester, monkeypatch):
    def run(folder, *args):
        pytester.makeconftest(f"import tests.upstream_files as files\nfiles.UPSTREAM = {folder!r}")
        monkeypatch.setenv("PYTHONPATH", str(ROOT))
        monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
        pytester.makepyfile(test_all=TESTS)
        return pytester.runpytest_subprocess("-ra", "-p", "tests.upstream_files", *args).outlines

    return run


@pytest.mark.parametrize("args", [(), ("-p", "xdist.plugin", "-n", "1")], ids=["plain", "xdist"])
def test_pytest_ends_with_the_skipped_and_the_weaker_tests(output_with, args):
    expected = [
        FOLDER_MISSING,
        "These tests were skipped:",
        "  test_all.py::test_schema",
        "These tests passed with weaker checks:",
        "  1 in test_all.py",
        "In those tests:",
        *LOST_CHECKS.splitlines(),
        HOW_TO_SUPPLY,
    ]
    *lines, totals = output_with(None, *args)
    assert lines[-len(expected) :] == expected
    assert "2 passed, 2 skipped" in totals


def test_pytest_says_nothing_if_it_has_the_files(output_with, tmp_path):
    lines = output_with(str(tmp_path))
    assert "4 passed" in lines[-1]
    assert HOW_TO_SUPPLY not in lines


def test_only_a_sandbox_that_would_use_the_files_lacks_them(monkeypatch, tmp_path):
    monkeypatch.setattr(core, "UPSTREAM", None)
    assert Sandbox().lacks_upstream
    assert not Sandbox(kubernetes=False).lacks_upstream
    assert not Sandbox(upstream=False).lacks_upstream
    assert not Sandbox(supplied=Supplied(kubernetes_plugin=tmp_path)).lacks_upstream
    monkeypatch.setattr(core, "UPSTREAM", tmp_path)
    assert not Sandbox().lacks_upstream


@pytest.mark.parametrize("is_missing", [True, False])
def test_the_demo_ends_with_the_checks_that_it_lacked(monkeypatch, capsys, is_missing):
    monkeypatch.setattr("sys.argv", ["sandbox", "demo"])
    monkeypatch.setattr(command, "signal", Mock())
    monkeypatch.setattr(command, "_start", lambda _: Mock(lacks_upstream=is_missing))
    monkeypatch.setattr(command, "_stack", Mock())
    monkeypatch.setattr(command, "demo", lambda *_: print("Done") or 0)
    assert command.main() == 0
    ending = f"{LOST_CHECKS}\n{HOW_TO_SUPPLY}\n" if is_missing else "Done\n"
    assert capsys.readouterr().out.endswith(ending)
