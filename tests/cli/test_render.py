import subprocess
import sys

import pytest

from pulumi_ray.cli import main
from pulumi_ray.cli.out_folder import RECORD
from tests.support import EXAMPLE, ROOT, config, piped


def test_writes_one_file_for_each_thing(tmp_path):
    assert main(["render", str(EXAMPLE), "--out", str(tmp_path)]) == 0
    written = {str(path.relative_to(tmp_path)) for path in tmp_path.rglob("*") if path.is_file()}
    assert written >= {
        "ec2/train/cluster.yaml",
        "ec2/train/user-data",
        "kubernetes/queue-research.yaml",
        "kubernetes/raycluster-shared.yaml",
        "kubernetes/rayjob-nightly.yaml",
    }
    assert "<worker security group>" in (tmp_path / "ec2/train/cluster.yaml").read_text()


@pytest.mark.parametrize("stack", sorted(ROOT.glob("stacks/*.yaml")), ids=lambda path: path.name)
def test_the_projects_stacks_render_with_no_warning(stack, tmp_path, capsys):
    assert main(["render", str(stack), "--out", str(tmp_path)]) == 0
    assert capsys.readouterr().err == ""


def test_errors_give_the_line_and_write_nothing(tmp_path, capsys):
    stack = tmp_path / "Pulumi.x.yaml"
    stack.write_text(EXAMPLE.read_text().replace("61379", "16400"))
    assert main(["render", str(stack), "--out", str(tmp_path / "out")]) == 1
    assert f"{stack}:6: error: ports.gcs: 16400 lies inside" in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("content", [None, b"", b"[1]", b"config: {", b"\xff\xfd"])
def test_unusable_input(content, tmp_path, capsys):
    if content is not None:
        (tmp_path / "stack").write_bytes(content)
    assert main(["render", str(tmp_path / "stack"), "--out", str(tmp_path)]) == 2
    assert "error:" in capsys.readouterr().err


def test_needs_no_pulumi_ray_or_boto3(tmp_path):
    script = f"""
import sys
from pulumi_ray.cli import main
assert main(["render", {str(EXAMPLE)!r}, "--out", {str(tmp_path)!r}]) == 0
assert not {{"pulumi", "ray", "boto3"}} & sys.modules.keys()
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def render_clusters(out, ec2, kubernetes):
    settings = {
        "ray_version": "2.61.0",
        "ec2": {"clusters": {name: {} for name in ec2}},
        "kubernetes": {"clusters": {name: {} for name in kubernetes}},
    }
    return piped("render", {"config": config(settings)}, flags=["--out", str(out)])


def names_in(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*")}


def test_what_is_no_longer_deployed_is_removed(tmp_path):
    render_clusters(tmp_path / "again", ["old"], ["old", "kept"])
    assert "ec2/old/user-data: removed" in render_clusters(tmp_path / "again", [], ["kept"]).err
    render_clusters(tmp_path / "fresh", [], ["kept"])
    assert names_in(tmp_path / "again") == names_in(tmp_path / "fresh")


def test_no_file_of_the_users_is_removed(tmp_path):
    out = tmp_path / "out"
    render_clusters(out, ["old"], ["edited"])
    edited, copied = out / "kubernetes/raycluster-edited.yaml", out / "kubernetes/raycluster-b.yaml"
    notes, outside = out / "ec2/old/notes.txt", tmp_path / "outside.yaml"
    for path in (copied, notes, outside):
        path.write_bytes(edited.read_bytes())
    edited.write_text("mine now")
    record = (out / RECORD).read_text()
    (out / RECORD).write_text(
        record + record.replace(f"kubernetes/{edited.name}", "../outside.yaml")
    )
    result = render_clusters(out, [], [])
    assert result.status == 0
    assert f"{edited}: no longer deployed, but kept" in result.err
    left = {path for path in tmp_path.rglob("*") if path.is_file()}
    assert left == {edited, copied, notes, outside, out / RECORD}


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path: (path.is_symlink(), path.read_bytes()) for path in files}


@pytest.mark.parametrize("name", ["kubernetes/raycluster-a.yaml", RECORD])
@pytest.mark.parametrize("origin", ["written by the user", "edited", "replaced by a link"])
def test_no_file_of_the_users_is_overwritten(tmp_path, name, origin):
    out = tmp_path / "out"
    (out / "kubernetes").mkdir(parents=True)
    if origin != "written by the user":
        render_clusters(out, [], ["a"])
    if origin == "replaced by a link":
        (out / name).symlink_to((out / name).rename(tmp_path / "moved"))
    else:
        (out / name).write_text("mine")
    before = contents(tmp_path)
    result = render_clusters(out, [], ["a", "b"])
    assert (result.status, contents(tmp_path)) == (2, before)
    assert f"has {name}, which `render` did not write" in result.err


def test_a_copy_that_has_the_right_content_stays_the_users(tmp_path):
    render_clusters(tmp_path, [], ["a"])
    (tmp_path / RECORD).unlink()
    (tmp_path / f".{RECORD}.draft").write_text("mine")
    before = contents(tmp_path)
    assert render_clusters(tmp_path, [], ["a"]).status == 0
    assert render_clusters(tmp_path, [], []).status == 0
    assert before.items() <= contents(tmp_path).items()
