"""The manual's stack files, programs and links."""

import json
import re

import jsonschema
import pytest
import yaml

from tests.mocks import declare
from tests.support import COMPLETE, EXAMPLE, PAGES, ROOT, config, example, piped, snippets

SCHEMA = jsonschema.Draft202012Validator(
    json.loads((ROOT / "components/pulumi_ray/project/stack.schema.json").read_text())
)
STACK_FILES = {
    path.name: path.read_text() for path in (EXAMPLE, COMPLETE, *ROOT.glob("stacks/*.yaml"))
}
PROGRAMS = {key: text for key, text in snippets("python").items() if "import pulumi\n" in text}


@pytest.mark.parametrize("name", snippets("yaml"))
def test_a_stack_file_in_the_manual_has_no_finding(name, monkeypatch):
    monkeypatch.chdir(ROOT / "stacks")
    assert piped("check", snippets("yaml")[name])[:2] == (0, "")


@pytest.mark.parametrize("name", sorted(snippets("yaml") | STACK_FILES))
def test_the_schema_accepts(name):
    SCHEMA.validate(yaml.safe_load((snippets("yaml") | STACK_FILES)[name]))


@pytest.mark.parametrize(
    "change",
    [
        {"prots": {}},
        {"ports.gcs": "x"},
        {"network.nat": "two"},
        {"allow.dash": []},
    ],
    ids=str,
)
def test_the_schema_refuses(change):
    assert not SCHEMA.is_valid({"config": config(example(change))})


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_program_in_the_manual_declares_a_component(name):
    assert any(each.type.startswith("ray:index:") for each in declare(PROGRAMS[name]).resources)


@pytest.mark.parametrize("page", ["architecture.md", "decisions.md"])
def test_the_modules_that_a_page_names_exist(page):
    paths = re.findall(r"`(\w+/[\w/]+\.\w+)`", (ROOT / "docs" / page).read_text())
    assert paths
    assert [path for path in paths if not (ROOT / "components/pulumi_ray" / path).exists()] == []


def test_whoever_may_start_a_session_may_resume_it():
    """Session Manager's plugin calls ResumeSession after a dropped connection."""
    lines = (ROOT / "docs/permissions.md").read_text().splitlines()
    (rights,) = (line for line in lines if "AWS-StartPortForwardingSession" in line)
    assert "ssm:ResumeSession" in rights


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / (file or page.name)
        assert target.exists(), file
        if anchor:
            headings = re.findall("^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [each.lower().replace(" ", "-").replace(".", "") for each in headings]
