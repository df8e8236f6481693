"""Scripts are split into commands as bash splits them, also where they do not parse."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pulumi_ray.formats import shell
from pulumi_ray.formats.script import commands_in, has_open_quote, statements

START = "ray start --head"


@pytest.mark.parametrize(
    "before",
    [
        """echo "$(echo "it's")"; """,
        """echo "a $(b "$(c ")")")" && """,
        """echo "${A:-"it's"}"\n""",
        r"echo $'it\'s'; ",
        """echo "é☃😀 $(echo "it's")" \ud800; """,
        "echo $((1 << 2))\n",
        "a $(b) | c | d\n",
        "echo $(a) `b` `c`; ",
        "cat <<END\n$(a)\n  END\nENDING it's\nEND\n",
        # These are syntax errors.
        "a $(b); && ",
        "fi ) $(a) # it's\n",
        "if [[ $(a) ; ",
        "echo ${A \0 $(b; ",
    ],
    ids=ascii,
)
def test_a_command_is_found_after(before):
    script = f"{before}{START} > log"
    *_, last = commands_in(script)
    assert (last.text, last.words[0].start) == (START, len(before))
    assert statements(script)[-1] == START
    assert not has_open_quote(script)


def test_a_substitution_is_part_of_its_word():
    ((_, flag, last),) = shell.commands('a --b=$(c $(d $(e "f g"))) ${H:-i j}')
    assert (flag.raw, last.raw) == ('--b=$(c $(d $(e "f g")))', "${H:-i j}")
    assert flag.expands


def test_the_commands_before_an_open_quote_are_found():
    script = f"{START} --node-name=$(hostname); echo it's"
    assert statements(script) == [f"{START} --node-name=$(hostname)"]
    assert has_open_quote(script)


def test_deep_nesting_does_not_overflow_the_stack():
    assert statements(f"echo {'$(a ' * 3000}{')' * 3000}; {START}")[-1] == START


@given(st.lists(st.sampled_from([*"\"'`\\(){};&|<>#\n é", "$(", "${", "$'", "<<E", "\nE\n", "a"])))
def test_each_word_is_at_its_offset_in_any_text(pieces):
    script = "".join(pieces)
    for command in commands_in(script):
        for word in command.words:
            assert shell.join_continuations(script)[word.start] == word.raw[0]
