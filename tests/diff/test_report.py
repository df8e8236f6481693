"""What real previews cannot easily be made to hold. tests/e2e/test_diff.py has the real ones."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from pulumi_ray.diff import markdown
from tests.diff.previews import STACK, diff, step
from tests.support import piped

SECRET = {"4dabf18193072939515e22adb298388d": "1b47061264138c4ac30d75fd1eb44270", "plaintext": "pw"}
HOSTILE = "` ``` </code></details><img src=x> @team\n# [a](b) \u202e"


def cluster(name, old, new):
    def manifest(spec):
        return {"kind": "RayCluster", "metadata": {"name": name}, "spec": spec}

    parent = f"{STACK}ray:index:RayCluster::{name}"
    kind = "ray:index:RayCluster$kubernetes:ray.io/v1:RayCluster"
    return step("replace", kind, name, manifest(old), manifest(new), parent, replaceReasons=[name])


def outside_code(text):
    """All of a comment that GitHub would treat as markup or prose."""
    tokens = MarkdownIt().parse(text)
    flat = [leaf for token in tokens for leaf in token.children or [token]]
    return "".join(leaf.content for leaf in flat if leaf.type not in ("code_inline", "fence"))


def test_users_text_stays_text():
    warning = {"severity": "warning", "message": HOSTILE}
    queue = step("delete", "a:b:Other", HOSTILE, old={})
    result = diff(cluster(HOSTILE, {"a": 1}, {"a": HOSTILE}), queue, diagnostics=[warning])
    assert result.out.count("@team") > 4
    prose = outside_code(result.out)
    assert prose.count("@team") == prose.count("&lt;img src=x&gt; @team") == 1  # in a <code>
    assert "<img" not in prose
    assert "\u202e" not in result.out
    failed = diff(diagnostics=[warning | {"severity": "error"}])
    assert "@team" in failed.out
    assert "@team" not in outside_code(failed.out)


@given(st.text("`a \n\r*<\\", max_size=12))
def test_any_text_fits_in_code(text):
    assert outside_code(f"- x{markdown.code(text)}y") == "xy"
    assert outside_code(f"{markdown.code_block([text, text], 1000)}\n\nz") == "z"


def test_secrets_stay_masked():
    other = step("update", "kubernetes:core/v1:Secret", "s", {"data": "old-pw"}, {"data": "pw"})
    result = diff(cluster("a", {"key": "x"}, {"key": SECRET}), other, config={"ray:key": "pw"})
    assert "+  key: '[secret]'" in result.out
    assert "pw" not in result.out


@pytest.mark.slow
def test_many_changes_fit_and_say_what_is_left_out():
    steps = [cluster(f"c{n}", {}, {f"k{i}": "é" * 90 for i in range(40)}) for n in range(400)]
    out = diff(*steps).out
    assert 50_000 < len(out.encode()) <= markdown.MOST_BYTES
    assert out.startswith("### Preview of `dev`: 400 to replace")
    assert "\n- … " in out
    assert "more do not fit" in out
    assert out.count("<details>") == outside_code(out).count("</details>") > 10


@pytest.mark.parametrize(
    ("fail_on", "status"), [("replace,delete", 1), ("replace", 1), ("delete", 0), ("", 0)]
)
def test_the_gate(fail_on, status):
    kept = step("delete", "a:b:Crd", "crd", old={})
    kept["oldState"]["retainOnDelete"] = True
    result = diff(cluster("a", {}, {}), kept, flags=["--fail-on", fail_on])
    assert (result.status, "Blocked" in result.out) == (status, bool(status))


@pytest.mark.parametrize("op", ["obliterate", None])
def test_a_step_of_an_unknown_kind_is_not_taken_for_no_change(op):
    result = diff(step(op, "a:b:Other", "a", old={}), changeSummary={"delete": 1})
    assert (result.status, result.out.split("\n")[0]) == (2, "### Preview failed")
    assert "unknown op" in result.err


def test_a_misspelt_gate_is_refused():
    with pytest.raises(SystemExit, match="2"):
        diff(flags=["--fail-on", "destroy"])


@pytest.mark.parametrize(
    ("text", "status"),
    [("", 2), ("error: no stack", 2), ("[]", 2), ("[" * 10**5, 2), ('{"steps": []}', 1)],
    ids=range(5),
)
def test_no_result_is_a_failure(text, status):
    result = piped("diff", text)
    assert result.status == status
    assert result.out.startswith("### Preview failed")
