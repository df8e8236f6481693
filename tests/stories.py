"""A pytest plugin that lets any test of a story be run by itself.

A story is a module or a class whose tests take one costly deployment through several states.
A test is marked `step` if later tests rely on what it leaves, or if earlier ones could not follow
it. However the tests are selected:

- a story's tests run together, in the order in which they are written;
- a selected test brings in the steps before it;
- once a step has failed, the rest of its story is skipped.

Each value of a parametrized fixture has a story of its own.

PYTEST_DONT_REWRITE, since conftest.py imports this module before pytest does.
"""

import re

import pytest

EARLIER_STEP_FAILED = "an earlier step failed"
# The Makefile splits the tests into runs by these marks, so a story must not straddle them.
_RUN_MARKS = {"boots", "slow", "soak"}
_CHILDREN = pytest.StashKey[list]()
_FAILED_STEPS = pytest.StashKey[dict]()


def pytest_configure(config):
    config.addinivalue_line("markers", "step: later tests of its module or class depend on it")
    config.stash[_FAILED_STEPS] = {}


@pytest.hookimpl(wrapper=True, trylast=True)  # before --lf filters the report
def pytest_make_collect_report(collector):
    report = yield
    collector.stash[_CHILDREN] = list(report.result)
    return report


@pytest.hookimpl(tryfirst=True)  # after every selection and reordering, and before xdist reports
def pytest_collection_finish(session):
    selected = {test.nodeid for test in session.items}
    stories, has_steps, planned = set(), {}, []
    for test in session.items:
        siblings = test.parent.stash[_CHILDREN]
        if test.parent not in has_steps:
            has_steps[test.parent] = any(map(_is_step, siblings))
        if not has_steps[test.parent]:
            planned.append(test)
        elif (story := _story_of(test)) not in stories:
            stories.add(story)
            tests = [node for node in siblings if isinstance(node, pytest.Item)]
            planned += _with_earlier_steps([t for t in tests if _story_of(t) == story], selected)
    session.items[:] = planned


def pytest_runtest_setup(item):
    if step := item.config.stash[_FAILED_STEPS].get(_story_of(item)):
        pytest.skip(f"{EARLIER_STEP_FAILED}: {step}")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.failed and _is_step(item):
        item.config.stash[_FAILED_STEPS].setdefault(_story_of(item), item.name)
    return report


def _is_step(node):
    return isinstance(node, pytest.Item) and node.get_closest_marker("step") is not None


def _story_of(test):
    """Returns a key: the test's module or class, and the values of its parametrized fixtures."""
    indices = test.callspec.indices if hasattr(test, "callspec") else {}
    own = " ".join(str(mark.args[0]) for mark in test.iter_markers("parametrize"))
    fixtures = sorted(indices.keys() - set(re.findall(r"\w+", own)))
    return test.parent.nodeid, *((name, indices[name]) for name in fixtures)


def _with_earlier_steps(story, selected):
    """Returns the selected tests of a story, and the steps before the last of them, in order."""
    if len({frozenset(_RUN_MARKS & {mark.name for mark in t.iter_markers()}) for t in story}) > 1:
        raise pytest.UsageError(
            f"The tests of {story[0].parent.nodeid} differ in their marks {sorted(_RUN_MARKS)}, so "
            "its steps would run in two of the Makefile's runs. Give them all the same marks."
        )
    last = max(index for index, test in enumerate(story) if test.nodeid in selected)
    return [test for test in story[: last + 1] if test.nodeid in selected or _is_step(test)]
