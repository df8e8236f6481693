"""Every warning comes from a named rule, so it has a row in the manual and can be switched off."""

import ast
import re

from tests.support import ROOT

PACKAGE = ROOT / "components/pulumi_ray"
SOURCES = {
    path.relative_to(PACKAGE).as_posix(): path.read_text(encoding="utf-8")
    for path in sorted(PACKAGE.rglob("*.py"))
}
# The importer's notes are not findings, and diff reads the warnings of a preview.
MAY_WARN_DIRECTLY = ("core/rules.py", "runtime/reporting.py", "importer/", "diff/")


def definitions():
    """Yields each top-level statement of the modules that import `warning`, with its file."""
    for file, source in SOURCES.items():
        if re.search(r"core\.rules import [^\n]*\bwarning\b|rules\.warning\b", source):
            yield from ((file, statement) for statement in ast.parse(source).body)


def name_of(node):
    return getattr(node, "id", None) or getattr(node, "attr", None)


def rule_decorator(function):
    calls = (call for call in getattr(function, "decorator_list", ()) if isinstance(call, ast.Call))
    return next((call for call in calls if name_of(call.func) == "rule"), None)


def uses_of_warning(node, decorator=None):
    """Yields the line of each use, and the `@rule` of the function that it is in."""
    if name_of(node) == "warning":
        yield node.lineno, decorator
    for child in ast.iter_child_nodes(node):
        yield from uses_of_warning(child, rule_decorator(node) or decorator)


WARNINGS = [(file, *use) for file, node in definitions() for use in uses_of_warning(node)]


def test_every_warning_outside_the_rules_package_is_inside_a_rule():
    assert WARNINGS
    outside = [f"{file}:{line}" for file, line, decorator in WARNINGS if not decorator]
    assert [place for place in outside if not place.startswith("rules/")] == []


def test_no_mandatory_rule_warns():
    assert [
        f"{file}:{line}"
        for file, line, decorator in WARNINGS
        if decorator and any(keyword.arg == "mandatory" for keyword in decorator.keywords)
    ] == []


def test_nothing_else_creates_or_logs_a_warning():
    assert [
        file
        for file, source in SOURCES.items()
        if re.search(r'severity="warning"|\blog\.warn\(', source)
        if not file.startswith(MAY_WARN_DIRECTLY)
    ] == []
