import subprocess
import sys

import pytest

from pulumi_ray.cli import main
from tests.support import EXAMPLE, ROOT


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
