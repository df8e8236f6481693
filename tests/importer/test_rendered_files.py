"""Whatever valid settings render passes `check`, and is refused by `import`."""

import pytest
from hypothesis import assume, given, settings

from tests.importer import strategies
from tests.support import COMPLETE, EXAMPLE, imported, piped, problems, render, settings_of


def yaml_texts(files):
    return [text for name, text in files.items() if name.endswith(".yaml")]


def assert_passes_check(files):
    checked = piped("check", *yaml_texts(files))
    assert checked.status == 0, checked.out


@pytest.mark.parametrize("examples", [8, pytest.param(60, marks=pytest.mark.slow)])
@pytest.mark.parametrize("platform", ["on_ec2", "on_kubernetes"])
def test_what_is_rendered_passes_check(platform, examples):
    @settings(max_examples=examples)
    @given(getattr(strategies, platform))
    def check(environment):
        assume(not problems(environment))
        assert_passes_check(render(environment))

    check()


@pytest.mark.parametrize("stack", [EXAMPLE, COMPLETE], ids=lambda path: path.name)
@pytest.mark.parametrize("folder", ["kubernetes/", "ec2/train/"])
def test_the_files_of_a_whole_stack_pass_check_and_are_not_imported(stack, folder):
    files = render(settings_of(stack))
    files = {name: text for name, text in files.items() if name.startswith(folder)}
    assert_passes_check(files)
    result = imported(*yaml_texts(files))
    assert (result.status, result.out) == (2, "")
    assert "rendered from a stack file" in result.err
