"""Packing local files. git itself says what a .gitignore leaves out."""

import os
import subprocess

import pytest

from pulumi_ray.core import packing
from pulumi_ray.core.packing import Unpackable, changed_names, pack


def tree(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return root


def test_the_archive_is_the_same_on_every_machine(tmp_path):
    tree(tmp_path, {"z.py": "z", "bin/run": "#!/bin/sh", "é.txt": "e"})
    (tmp_path / "bin/run").chmod(0o700)
    (tmp_path / "z.py").chmod(0o666)
    os.utime(tmp_path / "z.py", (0, 10**9))
    package = pack(tmp_path)
    assert list(package.contents()) == [
        ("bin/run", b"#!/bin/sh", True),
        ("z.py", b"z", False),
        ("é.txt", b"e", False),
    ]
    # Another digest would run every user's jobs again.
    assert package.digest == "127d4ab3a7827f6aceaa4ce949c9005d7f7b2621f45e06923a8cc096df35179e"


def test_a_single_file_is_packed_under_its_name(tmp_path):
    package = pack(tree(tmp_path, {"a.py": "a", "b.py": "b"}) / "a.py")
    assert (package.is_file, list(package.files)) == (True, ["a.py"])


def test_the_hashes_tell_which_files_have_changed(tmp_path):
    before = pack(tree(tmp_path, dict.fromkeys(["edited", "gone", "mode", "same"], "1")))
    tree(tmp_path, {"edited": "2", "new": "1"})
    (tmp_path / "gone").unlink()
    (tmp_path / "mode").chmod(0o755)
    assert changed_names(before.files, pack(tmp_path).files) == ["edited", "gone", "mode", "new"]


NAMES = ["a.py", "a.log", "keep.log", "build/x", "build/keep", "sub/a.log", "sub/build", "sub/d/e"]


@pytest.mark.parametrize(
    ("above", "own", "nested"),
    [
        ("*.log", "!keep.log", "!a.log"),
        ("*.log", "!sub/", ""),
        ("build/", "!build/keep", ""),
        ("/app/build/**\n/a.py", "!build/keep", "/d"),
        ("*\n!*/\n!*.py", "", "!e"),
        ("**/d/", "build \r\n# a.py\n\\\n!\n/", "*\n!d"),
        ("app/*/a.log", "/*.log", "**/"),
    ],
)
def test_it_leaves_out_what_git_does(tmp_path, above, own, nested):
    ignores = {".gitignore": above, "app/.gitignore": own, "app/sub/.gitignore": nested}
    root = tree(tmp_path / "repo", ignores | {f"app/{name}": "" for name in NAMES})
    tree(tmp_path, {".gitignore": "*.py"})  # beyond the repository
    subprocess.run(["git", "init", "--quiet", root], check=True)
    listing = ["git", "ls-files", "--others", "--exclude-per-directory=.gitignore"]
    kept = subprocess.check_output(listing, cwd=root / "app", text=True).split()
    assert list(pack(root / "app").files) == sorted(kept)
    assert not [name for name in pack(root).files if name.startswith(".git/")]


def test_an_ignored_folder_is_packed_when_it_is_named(tmp_path):
    tree(tmp_path, {".git": "", ".gitignore": "dist/\n.env", "dist/a.py": "", "dist/.env": ""})
    assert list(pack(tmp_path / "dist").files) == ["a.py"]


def test_a_repository_inside_has_only_its_own_rules_and_caches_never_count(tmp_path):
    names = ["a.txt", "inner/.git", "inner/b.txt", "inner/__pycache__/b.pyc"]
    tree(tmp_path, dict.fromkeys(names, "") | {".gitignore": "*.txt"})
    assert list(pack(tmp_path).files) == [".gitignore", "inner/b.txt"]


def test_a_link_is_packed_as_what_it_points_to(tmp_path):
    tree(tmp_path, {"lib/a.py": "a"})
    (tmp_path / "b.py").symlink_to("lib/a.py")
    (tmp_path / "same").symlink_to("lib")
    contents = {name: content for name, content, _ in pack(tmp_path).contents()}
    assert contents == dict.fromkeys(["b.py", "lib/a.py", "same/a.py"], b"a")


@pytest.mark.parametrize(
    ("target", "fault"),
    [
        ("../secret", "leads out"),
        ("gone", "to nothing"),
        ("link", "to nothing"),
        (".", "that it is in"),
        (".git/config", "into .git"),
    ],
)
def test_other_links_are_refused_unless_ignored(tmp_path, target, fault):
    app = tree(tmp_path, {"secret": "", "app/.git/config": "", "app/a.py": ""}) / "app"
    (app / "link").symlink_to(target)
    with pytest.raises(Unpackable, match=fault):
        pack(app)
    assert "link" not in pack(tree(app, {".gitignore": "link"})).files


def test_what_is_missing_empty_or_huge_is_refused(tmp_path, monkeypatch):
    with pytest.raises(Unpackable, match="does not exist"):
        pack(tmp_path / "gone")
    with pytest.raises(Unpackable, match="has no files"):
        pack(tmp_path)
    monkeypatch.setattr(packing, "MOST_BYTES", 4)
    with pytest.raises(Unpackable, match="largest file is b"):
        pack(tree(tmp_path, {"a": "12", "b": "123"}))
