"""Packing local files. git itself says what a .gitignore leaves out."""

import json
import os
import shutil
import subprocess

import pytest

from pulumi_ray.core import packing
from pulumi_ray.core.packing import PackingError, changed_names, pack


def tree(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return root


def git(folder, *words):
    subprocess.run(["git", *words], cwd=folder, check=True, capture_output=True)


def names_in(folder):
    return list(pack(folder).files)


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
        ("[ab].l[!x]g", "\\a.p?\n[k]eep ", "bui\\ld"),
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


@pytest.mark.parametrize("repository", ["..", ".", "app", "app/lib"])
def test_git_init_changes_nothing(tmp_path, repository):
    files = dict.fromkeys(["Pulumi.yaml", "app/a.py", "app/a.log", "app/lib/b.log"], "")
    project = tree(tmp_path / "project", files | {".gitignore": "*.log"})
    before = pack(project / "app")
    git(project / repository, "init")
    assert (list(before.files), pack(project / "app")) == (["a.py"], before)


def test_code_beside_the_project_follows_the_gitignore_above_both(tmp_path):
    files = dict.fromkeys(["infra/Pulumi.yaml", "app/a.py", "app/a.log"], "")
    assert names_in(tree(tmp_path, files | {".gitignore": "*.log"}) / "app") == ["a.py"]


@pytest.mark.parametrize(
    ("repository", "packed"), [(".", ["a.py"]), ("project", ["a.log", "a.py"])]
)
def test_an_ignore_file_that_may_or_may_not_apply_is_refused(tmp_path, repository, packed):
    files = dict.fromkeys(["project/Pulumi.yaml", "project/app/a.py"], "")
    app = tree(tmp_path, files | {".gitignore": "*.log"}) / "project/app"
    assert names_in(app) == ["a.py"]
    with pytest.raises(PackingError, match=r"Whether a\.log is packed depends on an ignore file"):
        pack(tree(app, {"a.log": ""}))
    git(tmp_path / repository, "init")
    assert names_in(app) == packed


def test_one_users_own_excludes_do_not_count(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    settings = {".gitconfig": "[core]\nexcludesFile = ~/.gitignore", ".gitignore": "a.py"}
    app = tree(tmp_path, settings | {"app/a.py": "", "app/b.py": ""}) / "app"
    assert names_in(app) == ["a.py", "b.py"]
    git(app, "init")
    assert names_in(tree(app, {".git/info/exclude": "b.py"})) == ["a.py", "b.py"]


@pytest.fixture
def tracking(tmp_path):
    """An `app` in which git tracks files that the .gitignore names."""
    tracked = ["app/a.py", "app/é 1.json", "app/data/deep/labels.csv", "app/deleted.json"]
    untracked = ["app/b.json", "app/data/big.csv", "app/data/deep/big.csv"]
    tree(tmp_path, dict.fromkeys(tracked + untracked, "") | {".gitignore": "data/\n*.json"})
    git(tmp_path, "init")
    git(tmp_path, "add", "--force", *tracked)
    (tmp_path / "app/deleted.json").unlink()
    return tmp_path / "app"


def test_a_tracked_file_is_packed_whatever_gitignore_says(tracking, monkeypatch):
    monkeypatch.setenv("GIT_INDEX_FILE", ".git/index")  # as in a hook
    assert names_in(tracking) == ["a.py", "data/deep/labels.csv", "é 1.json"]


def test_a_file_that_a_nested_repository_tracks_is_packed(tracking):
    inner = tree(tracking / "inner", {"c.json": ""})
    git(inner, "init")
    git(inner, "add", ".")
    assert "inner/c.json" in names_in(tracking)


def test_it_stops_if_git_cannot_say_what_it_tracks(tracking, monkeypatch):
    (tracking.parent / ".git/index").write_text("damaged")
    with pytest.raises(PackingError, match="git cannot list the files that it tracks"):
        pack(tracking)
    monkeypatch.setenv("PATH", str(tracking))
    with pytest.raises(PackingError, match="git is not installed"):
        pack(tracking)
    shutil.rmtree(tracking.parent / ".git")
    assert names_in(tracking) == ["a.py"]


def test_rayignore_leaves_out_tracked_files_too_and_brings_back_no_ignored_one(tracking):
    tree(tracking, {".rayignore": "a.py\n!b.json", "data/.rayignore": "*.csv"})
    assert names_in(tracking) == [".rayignore", "é 1.json"]


@pytest.mark.parametrize("file", [".gitignore", ".rayignore"])
def test_an_ignore_file_from_windows_is_read_or_refused(tmp_path, file):
    tree(tmp_path, dict.fromkeys(["a.py", "a.log", "data/a"], ""))
    (tmp_path / file).write_bytes(b"\xef\xbb\xbf*.log\r\n# donn\xe9es\r\ndata/\r\n")
    assert names_in(tmp_path) == [file, "a.py"]
    (tmp_path / file).write_text("*.log\r\n", encoding="utf-16")
    with pytest.raises(PackingError, match="is not UTF-8"):
        pack(tmp_path)


JUNK = [
    *(".a.py.swp", ".a.py.swo", "a.py~", "#a.py#", ".idea/workspace.xml", ".vscode/settings.json"),
    *(".DS_Store", "._a.py", "Icon\r", "Thumbs.db", "a.py:Zone.Identifier"),
    *(".ipynb_checkpoints/a-checkpoint.ipynb", "__pycache__/a.pyc"),
]


@pytest.mark.parametrize("rayignore", ["", "*\n!*/\n!lib/**"])
def test_editors_junk_does_not_change_the_archive(tmp_path, rayignore):
    before = pack(tree(tmp_path, {"lib/a.py": "", ".rayignore": rayignore}))
    tree(tmp_path / "lib", dict.fromkeys(JUNK, "x"))
    (tmp_path / "lib/.#a.py").symlink_to("user@host.1")  # Emacs's lock
    assert pack(tmp_path) == before


def test_a_rayignore_that_names_itself_keeps_an_earlier_archive(tracking):
    earlier = packing.zipped([(".DS_Store", b"", False), ("a.py", b"", False)])
    tree(tracking, {".DS_Store": "", ".rayignore": ".rayignore\n!/.DS_Store\n/data\n*.json"})
    assert pack(tracking).archive == earlier


# In parts, so that no scanner takes this file for a leak.
RANDOM = "q7Jx2Lm9Vb4Tz8Rc1Nw6" * 2
PRIVATE_KEY = "-----BEGIN RSA " + f"PRIVATE KEY-----\n{RANDOM}\n"
KUBECONFIG = "apiVersion: v1\nkind: Config\nusers:\n- name: a\n  user:\n    "
CREDENTIALS = {
    **dict.fromkeys([".env", "lib/.env.production", ".ssh/id_ed25519", "tls.P12"], "x"),
    **dict.fromkeys([".aws/credentials", ".kube/config", ".pulumi/stacks/p/dev.json"], "x"),
    "deploy.pem": PRIVATE_KEY,
    "account.json": json.dumps({"private_key": PRIVATE_KEY}),
    "aws.ini": f"[default]\naws_secret_access_key = {RANDOM}\n",
    "cluster.yaml": f"{KUBECONFIG}token: abc\n",
    "export.json": '{"deployment": {"resources": [{"urn": "urn:pulumi:dev::p::t::n"}]}}',
    "config.json": '{"auths": {"ghcr.io": {"auth": "dXNlcjpwYXNz"}}}',
    "prod.env": "export DB_PASSWORD='hunter2'\n",
    ".env.example": f"HF_TOKEN=hf_{RANDOM[:34]}\n",
}


@pytest.mark.parametrize("name", CREDENTIALS)
def test_a_credential_is_refused_unless_it_is_ignored_or_named_itself(tmp_path, name):
    tree(tmp_path, {"a.py": "", name: CREDENTIALS[name]})
    with pytest.raises(PackingError, match=f"would upload {name} ") as refusal:
        pack(tmp_path)
    assert RANDOM[:20] not in refusal.value.message
    assert pack(tmp_path / name).is_file
    assert names_in(tree(tmp_path, {".rayignore": name})) == [".rayignore", "a.py"]


def test_naming_a_credentials_folder_or_a_link_to_it_does_not_name_it(tmp_path):
    tree(tmp_path, {".aws/credentials": "x", "app/.env": "x", "app/.gitignore": ".env"})
    (tmp_path / "app/settings").symlink_to(".env")
    (tmp_path / "aws").symlink_to(".aws")
    for path in (".aws", "aws", "app", "app/settings"):
        with pytest.raises(PackingError, match="would upload"):
            pack(tmp_path / path)


def test_what_only_looks_like_a_credential_is_packed(tmp_path):
    files = {
        ".env.example": "HF_TOKEN=\nDB_PASSWORD=<yours>\n",
        ".envrc": "export HF_TOKEN=$(pass hf)\nexport TOKENIZERS_PARALLELISM=false\n",
        "ca.pem": f"-----BEGIN CERTIFICATE-----\n{RANDOM}\n",
        "id_rsa.pub": f"ssh-rsa {RANDOM}",
        "eks.yaml": f"{KUBECONFIG}exec: {{command: aws, args: [eks, get-token]}}\n",
        "credentials.py": "password = os.environ['PASSWORD']  # postgres://user:password@host\n",
        "weights.bin": "\0://a:b@c",
    }
    assert names_in(tree(tmp_path, files)) == sorted(files)


def test_a_link_is_packed_as_what_it_points_to(tmp_path):
    tree(tmp_path, {"lib/a.py": "a"})
    (tmp_path / "b.py").symlink_to("lib/a.py")
    (tmp_path / "same").symlink_to("lib")
    contents = {name: content for name, content, _ in pack(tmp_path).contents()}
    assert contents == dict.fromkeys(["b.py", "lib/a.py", "same/a.py"], b"a")


@pytest.mark.parametrize(
    ("target", "words"),
    [
        ("../secret", "leads out"),
        ("gone", "to nothing"),
        ("link", "to nothing"),
        (".", "that it is in"),
        (".git/config", "into .git"),
    ],
)
def test_other_links_are_refused_unless_ignored(tmp_path, target, words):
    app = tree(tmp_path, {"secret": "", "app/.git/config": "", "app/a.py": ""}) / "app"
    (app / "link").symlink_to(target)
    with pytest.raises(PackingError, match=words):
        pack(app)
    assert "link" not in pack(tree(app, {".gitignore": "link"})).files


def test_what_is_missing_empty_or_huge_is_refused(tmp_path, monkeypatch):
    with pytest.raises(PackingError, match="does not exist"):
        pack(tmp_path / "gone")
    with pytest.raises(PackingError, match="has no files"):
        pack(tmp_path)
    monkeypatch.setattr(packing, "MOST_BYTES", 4)
    with pytest.raises(PackingError, match="largest file is b"):
        pack(tree(tmp_path, {"a": "12", "b": "123"}))
