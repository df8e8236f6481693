"""Whatever stands in any place of a file, the command ends with findings and no traceback."""

import json

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.rules.command import check, dumped
from tests.rules.rows import launchers, launches, node_commands, pods, ports, validation, volcano
from tests.support import COMPLETE, EXAMPLE

TEXTS = [
    "",
    " ",
    "'",
    '"',
    "\\",
    "$(",
    "-",
    "--",
    "a b",
    "1e99",
    "2.",
    "3.0.0.dev0",
    "\u0663",
    "\n",
]
SCALARS = st.one_of(
    st.sampled_from([None, True, False, 0, -1, 65536, 10**30, 0.5, float("inf"), float("nan")]),
    st.sampled_from([*TEXTS, "ray start --", "a: [", "- a", "RayJob", "root", "0"]),
    st.text(max_size=8),
)
KEYS = st.sampled_from(["name", "spec", "port", "cpu", "value", "secure", *TEXTS])
VALUES = st.recursive(
    SCALARS,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=2),
    max_leaves=4,
)
FILES = {
    "manifests": [
        row.documents for part in (ports, pods, validation, volcano) for row in part.ROWS
    ],
    "launchers": [
        row.documents for part in (launchers, launches, node_commands) for row in part.ROWS
    ],
    "stacks": [[yaml.safe_load(file.read_text())] for file in (EXAMPLE, COMPLETE)],
}


def places(holder):
    for key in holder if isinstance(holder, dict) else range(len(holder)):
        yield holder, key
        if isinstance(holder[key], dict | list):
            yield from places(holder[key])


@pytest.mark.parametrize("kind", FILES)
@pytest.mark.parametrize("examples", [15, pytest.param(100, marks=pytest.mark.slow)])
def test_any_value_in_any_place(kind, examples, tmp_path):
    @settings(max_examples=examples)
    @given(data=st.data())
    def check_examples(data):
        check_one_example(kind, data, tmp_path)

    check_examples()


def check_one_example(kind, data, tmp_path):
    original = FILES[kind][data.draw(st.integers(0, len(FILES[kind]) - 1))]
    documents = json.loads(json.dumps(original))
    for _ in range(data.draw(st.integers(1, 4))):
        choices = list(places(documents))[::-1]  # small draws are common, so the leaves come first
        holder, key = choices[data.draw(st.integers(0, len(choices) - 1))]
        holder[key] = data.draw(VALUES)
    file = tmp_path / "any.yaml"
    file.write_text(dumped(*documents), encoding="utf-8")
    status, findings = check(file)
    assert bool(status) == any(finding["severity"] == "error" for finding in findings)
    assert all(finding["message"] and finding["fix"] for finding in findings)
