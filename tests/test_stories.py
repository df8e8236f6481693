"""The plugin that lets any test of a story be run by itself."""

import pytest

from tests.support import ROOT

pytestmark = pytest.mark.slow

STORY = """
import os, pytest

@pytest.fixture(scope="module")
def done():
    return []

def test_new(done):
    assert done == []

@pytest.mark.step
@pytest.mark.parametrize("number", [1, 2])
def test_edit(done, number):
    done.append(number)
    assert os.environ.get("FAIL") != "edit"

def test_look(done):
    assert (done, os.environ.get("FAIL")) != ([1, 2], "look")
    assert done == [1, 2]

@pytest.mark.step
def test_destroy(done):
    assert (done.pop(), done.pop()) == (2, 1)
    assert os.environ.get("FAIL") != "destroy"
"""
CLASSES = """
import os, pytest

@pytest.mark.step
class TestStory:
    @pytest.fixture(scope="class", params=[pytest.param("old", marks=pytest.mark.slow), "new"])
    @classmethod
    def state(cls, request):
        return [request.param]

    def test_first(self, state):
        assert state != [os.environ.get("FAIL")]
        state.append("ready")

    def test_second(self, state):
        assert "ready" in state

def test_apart():
    pass
"""
EDITS = ["test_edit[1]", "test_edit[2]"]


@pytest.fixture
def run(pytester, monkeypatch):
    """Runs pytest as CI would. Returns each test's name and outcome, in the order that they ran."""
    pytester.makeini("[pytest]\nmarkers =\n slow\n boots")
    pytester.makepyfile(test_story=STORY, test_classes=CLASSES)
    monkeypatch.setenv("CI", "true")
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")

    def run(*args, fail=""):
        monkeypatch.setenv("FAIL", fail)
        reports = pytester.inline_run("-p", "tests.conftest", *args).getreports(
            "pytest_runtest_logreport"
        )
        return [
            (report.nodeid.rpartition("::")[2], report.outcome)
            for report in reports
            if report.when == "call" or not report.passed
        ]

    return run


def passed(*names):
    return [(name, "passed") for name in names]


@pytest.mark.parametrize(
    "selection",
    [
        ["test_story.py::test_destroy"],
        ["-k", "destroy"],
        ["test_story.py::test_destroy", "test_story.py::test_edit[1]"],
        ["-p", "xdist.plugin", "-n", "2", "--dist", "loadfile", "test_story.py::test_destroy"],
    ],
    ids=["id", "keyword", "ids out of order", "xdist"],
)
def test_a_selected_test_brings_in_the_earlier_steps_and_nothing_else(run, selection):
    assert run(*selection) == passed(*EDITS, "test_destroy")


def test_later_steps_and_other_stories_are_left_out(run):
    assert run("-k", "test_look or test_apart") == passed("test_apart", *EDITS, "test_look")
    assert run("test_story.py::test_new") == passed("test_new")


def test_the_last_failure_runs_again_after_its_steps(run):
    assert run(fail="destroy")[-1] == ("test_destroy", "failed")
    assert run("--last-failed") == passed(*EDITS, "test_destroy")


def test_running_failures_first_keeps_a_story_together_and_in_order(run):
    run(fail="look")
    assert run("--failed-first")[:5] == passed("test_new", *EDITS, "test_look", "test_destroy")


def test_a_failed_step_is_the_only_failure_that_ci_reports(run):
    assert run("test_story.py", fail="edit") == [
        ("test_new", "passed"),
        ("test_edit[1]", "failed"),
        ("test_edit[2]", "skipped"),
        ("test_look", "skipped"),
        ("test_destroy", "skipped"),
    ]


def test_ci_still_fails_a_test_that_is_skipped_for_another_reason(run, pytester):
    pytester.makepyfile(test_lost="import pytest\ndef test_lost(): pytest.skip('needs root')")
    assert run("test_lost.py") == [("test_lost", "failed")]


def test_the_failure_of_a_test_that_is_no_step_skips_nothing(run):
    outcomes = run("test_story.py", fail="look")
    assert outcomes[-2:] == [("test_look", "failed"), ("test_destroy", "passed")]


def test_each_value_of_a_fixture_has_its_own_story(run):
    new = passed("test_first[new]", "test_second[new]")
    assert run("test_classes.py::TestStory::test_second[new]") == new
    old = [("test_first[old]", "failed"), ("test_second[old]", "skipped")]
    assert run("-k", "TestStory", fail="old") == old + new


def test_selecting_by_marks_runs_each_test_once(run):
    assert sorted(run("-m", "slow") + run("-m", "not slow")) == sorted(run())


def test_a_story_that_a_mark_would_split_is_refused(run, pytester, capsys):
    pytester.makepyfile(test_story=STORY.replace("def test_look", "@pytest.mark.boots\ndef test_a"))
    assert run("-m", "not boots") == []
    assert "Give them all the same marks" in capsys.readouterr().err
