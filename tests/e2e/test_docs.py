import pytest

from tests.support import snippets

PROGRAMS = {key: text for key, text in snippets("python").items() if "import pulumi\n" in text}


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_program_in_the_manual_previews(sandbox, name):
    steps = sandbox.stack("docs", {"aws:region": "eu-west-1"}, PROGRAMS[name]).changes()
    assert any("ray:index:" in step["urn"] for step in steps)
