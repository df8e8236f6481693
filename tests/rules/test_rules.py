import importlib
import pkgutil

import pytest

from pulumi_ray.core import rules
from tests.rules import rows
from tests.rules.rows.pods import http, on, probed, run
from tests.rules.support import cluster, silent
from tests.support import ROOT
from tools.rules import all_rules, page

RULES = all_rules()
MODULES = pkgutil.iter_modules(rows.__path__, f"{rows.__name__}.")
ROWS = [row for module in MODULES for row in importlib.import_module(module.name).ROWS]
FINDINGS = [row for row in ROWS if row.rule]


def title(row):
    return f"{row.rule}: {row.words}"


@pytest.mark.parametrize("row", FINDINGS, ids=title)
def test_a_mistake_is_found_by_its_rule_alone(row):
    found = row.problems([row.beside])
    assert {(finding.rule, finding.severity) for finding in found} == {(row.rule, row.severity)}, (
        found
    )
    assert row.words in " ".join(f"{finding.message} {finding.fix}" for finding in found)
    assert all(finding.path and finding.fix for finding in found)
    assert row.problems([row.beside, row.rule]) == []


@pytest.mark.parametrize("row", [row for row in ROWS if not row.rule], ids=lambda row: row.words)
def test_a_near_miss_is_silent(row):
    assert row.problems() == []


@pytest.mark.parametrize(
    "rule",
    [
        rule
        for rule in RULES
        if rule.subject and rule.check.__module__.startswith("pulumi_ray.rules")
    ],
    ids=lambda rule: f"{rule.name}: {rule.subject.__name__}",
)
def test_every_rule_has_a_row(rule, monkeypatch):
    """One name may have a rule for launchers and one for manifests, so each is tried alone."""
    monkeypatch.setattr(rules, "RULES", [rule])
    assert any(row.problems() for row in FINDINGS if row.rule == rule.name)


@pytest.mark.parametrize(
    ("document", "expected"),
    [
        (on("2.52.1", "2.53.0"), {"probe-injected": "error", "version-mismatch": "warning"}),
        (
            cluster(probed(run("wget -qO- localhost:52366/api/local_raylet_healthz"))),
            {"probe-target": "error", "probe-exec": "warning"},
        ),
        (
            cluster(probed(http("/api/gcs_healthz", 8265), {"dashboard-port": "12000"})),
            {"probe-target": "error", "port-collision": "error", "container-port": "warning"},
        ),
    ],
)
def test_all_findings_come_at_once(document, expected):
    assert {
        finding.rule: finding.severity for finding in silent("", document).problems()
    } == expected


def test_the_page_has_one_row_for_each_name():
    text = page()
    for rule in RULES:
        (row,) = (line for line in text.splitlines() if line.startswith(f"| `{rule.name}` |"))
        assert rule.description
        assert " ".join(rule.description.split()) in row.replace("\\|", "|")
        assert row.count("|") - row.count("\\|") == 4
    assert (ROOT / "docs/rules.md").read_text(encoding="utf-8") == text, "run `make generate`"
