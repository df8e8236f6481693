import io
import json
import os
import re
import subprocess
import sys

import pytest

from pulumi_ray.cli import main
from tests.rules.command import check, dumped, rules, saved
from tests.rules.support import AUTOSCALED, HEAD_START, cluster, group, job, launcher, queue
from tests.support import EXAMPLE, config, example

COLLIDING = cluster(group({"node-manager-port": "12000"}))
QUEUED = cluster(metadata={"labels": {"volcano.sh/queue-name": "team"}})
SMALL, LARGE = (queue(capability={"cpu": cpus}) for cpus in (1, 100))
UNRELATED = {"apiVersion": "v1", "kind": "ConfigMap", "data": {"port": "12000"}}
WARNED = launcher({"min_workers": 1})


@pytest.fixture
def file(tmp_path):
    return tmp_path / "ray.yaml"


def line_with(file, words):
    return next(n for n, line in enumerate(file.read_text().splitlines(), 1) if words in line)


def test_a_finding_as_json(file):
    status, (finding,) = check(saved(file, UNRELATED, COLLIDING))
    assert status == 1
    assert list(finding) == ["file", "line", "severity", "rule", "message", "fix"]
    place = [str(file), line_with(file, "node-manager-port"), "error", "port-collision"]
    assert list(finding.values())[:4] == place
    assert finding["message"].startswith("spec.headGroupSpec.rayStartParams.node-manager-port: ")


def test_a_finding_as_text(file, capsys):
    assert main(["check", str(saved(file, launcher(head=f"{HEAD_START} --num-cpu=1")))]) == 1
    out, err = capsys.readouterr()
    first, second = out.splitlines()
    place = f"{file}:{line_with(file, 'num-cpu')}: error: head_start_ray_commands[1] --num-cpu: "
    assert first.startswith(place)
    assert first.endswith("[start-flag-unknown]")
    assert (second, err) == ("  Did you mean num-cpus?", "1 error and 0 warnings in 1 file.\n")


@pytest.mark.parametrize(
    ("documents", "status", "found"),
    [
        ([cluster(), job(), launcher()], 0, []),
        ([UNRELATED], 0, []),
        ([{**COLLIDING, "apiVersion": "example.com/v1"}], 0, ["kind-unknown"]),
        ([WARNED], 0, ["launcher-key-dropped"]),
        ([COLLIDING, SMALL, QUEUED], 1, ["port-collision", "gang-exceeds-queue"]),
        (
            [{**COLLIDING, "apiVersion": "ray.io/v1alpha1"}],
            1,
            ["version-unsupported", "port-collision"],
        ),
        ([{"kind": "List", "items": [UNRELATED, SMALL, QUEUED]}], 1, ["gang-exceeds-queue"]),
        ([{"kind": "RayClusterList", "items": [COLLIDING]}], 1, ["port-collision"]),
        ([[COLLIDING]], 1, ["port-collision"]),
        ([{"name": "ray", "runtime": "python"}], 2, ["unreadable"]),
        (["just text"], 2, ["unreadable"]),
        ([], 2, ["unreadable"]),
    ],
)
def test_what_a_file_may_hold(documents, status, found, file):
    result = check(saved(file, *documents))
    assert (result[0], rules(result[1])) == (status, found)


def test_lines_inside_a_list_and_of_what_is_missing(file):
    without_cpu = cluster(worker=group(name="bare", resources=None), spec=AUTOSCALED)
    findings = check(saved(file, {"kind": "List", "items": [without_cpu, COLLIDING]}))[1]
    lines = [line_with(file, "name: bare"), line_with(file, "node-manager-port")]
    assert [finding["line"] for finding in findings] == lines


def test_standard_input(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(json.dumps(COLLIDING).encode())))
    status, (finding,) = check("-")
    assert (status, finding["file"], finding["rule"]) == (1, "-", "port-collision")


def test_a_folder_is_checked_as_a_whole(tmp_path):
    saved(tmp_path / "queues/team.yml", SMALL)
    wanted = saved(tmp_path / "apps/deep/ray.yaml", QUEUED)
    for skipped in (".git/ray.yaml", "ray.txt"):
        saved(tmp_path / skipped, COLLIDING)
    saved(tmp_path / "values.yaml", {"replicas": 1})
    status, (finding,) = check(tmp_path)
    assert (status, finding["file"], finding["rule"]) == (1, str(wanted), "gang-exceeds-queue")


def test_a_files_own_queue_comes_before_another_of_that_name(tmp_path):
    saved(tmp_path / "prod.yaml", LARGE, QUEUED)
    saved(tmp_path / "test.yaml", SMALL)
    assert check(tmp_path) == (0, [])


def test_what_is_unusable_does_not_hide_the_rest(file, tmp_path):
    (tmp_path / "empty").mkdir()
    status, findings = check(tmp_path / "absent", tmp_path / "empty", saved(file, COLLIDING))
    assert (status, rules(findings)) == (2, ["unreadable", "unreadable", "port-collision"])


def test_the_operators_version(file):
    saved(file, cluster(spec={"authOptions.mode": "token"}))
    assert [check(file, "--kuberay", version)[0] for version in ("v1.5.1", "1.5")] == [0, 1]


@pytest.mark.parametrize("arguments", [[], ["-", "--kuberay", "new"], ["-", "--format", "xml"]])
def test_unusable_arguments(arguments):
    with pytest.raises(SystemExit, match="2"):
        main(["check", *arguments])


def test_ignoring_rules(file):
    saved(file, COLLIDING, WARNED)
    status, findings = check(file, "--ignore", "port-collision")
    assert (status, rules(findings)) == (0, ["launcher-key-dropped"])
    assert check(file, "--ignore", "port-collision", "--ignore", "launcher-key-dropped") == (0, [])


@pytest.mark.parametrize("name", ["port-colision", "setting", "unreadable"])
def test_ignoring_what_is_no_rule(name, capsys):
    assert check(EXAMPLE, "--ignore", name) == (2, None)
    assert f"{name} is not a rule" in capsys.readouterr().err


def test_output_is_utf8_whatever_the_locale(file):
    saved(file, cluster(metadata={"name": "d\u00e9mo"}))
    command = [sys.executable, "-m", "pulumi_ray.cli", "check", file]
    env = {**os.environ, "PYTHONIOENCODING": "ascii"}
    done = subprocess.run(command, capture_output=True, encoding="utf-8", env=env)
    assert done.returncode == 1
    assert "'d\u00e9mo' cannot be the name" in done.stdout


FAULTY = {
    "manifest": dumped(
        cluster(
            group({"port": "7000", "block": True}), group(spec={"replicas": 9}), spec=AUTOSCALED
        )
    ),
    "launcher": dumped(launcher({"available_node_types.cpu.min_workers": 5, "no_restart": True})),
    "stack": dumped(
        {
            "config": config(
                example({"ports.gcs": 16400, "ec2.clusters.train.workers.cpu.spot": True})
            )
        }
    ),
}
SAVED_AS = {
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "BOM": lambda text: text.encode("utf-8-sig"),
    "UTF-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "UTF-16, big-endian": lambda text: f"\ufeff{text}".encode("utf-16-be"),
    "comments": lambda text: re.sub(r"(?m):$", ":  # it's {{ caf\u00e9 }}", text).encode(),
    "empty documents": lambda text: f"{text}---\n# nothing\n---\n...\n".encode(),
    "no last newline": lambda text: text.rstrip().encode(),
    "bare numbers": lambda text: re.sub(r"(?m): '(\d+)'$", r": \1", text).encode(),
    "True": lambda text: text.replace(": true", ": True").encode(),
}


@pytest.mark.parametrize("kind", FAULTY)
@pytest.mark.parametrize("way", SAVED_AS)
def test_files_as_people_save_them(kind, way, file):
    file.write_text(FAULTY[kind])
    clean = check(file)
    assert clean[0] == 1
    file.write_bytes(SAVED_AS[way](FAULTY[kind]))
    assert check(file) == clean


@pytest.mark.parametrize(
    ("kind", "value", "rules_added"),
    [
        ("stack", r"\d+|true", set()),
        ("launcher", "true", set()),
        ("launcher", r"\d+", {"launcher-key"}),
        ("manifest", r"\d+", {"field-invalid"}),
        ("manifest", "true", {"field-invalid"}),
    ],
)
def test_quotes_are_an_error_only_where_the_files_consumer_refuses_them(
    kind, value, rules_added, file
):
    file.write_text(FAULTY[kind])
    clean = check(file)[1]
    file.write_text(re.sub(rf"(?m): ({value})$", r': "\1"', FAULTY[kind]))
    added = [finding for finding in check(file)[1] if finding not in clean]
    assert set(rules(added)) == rules_added
    assert all("is the text" in finding["message"] for finding in added)


def test_anchors_and_merge_keys(file):
    file.write_text("""\
apiVersion: ray.io/v1
kind: RayCluster
metadata: {name: demo}
spec:
  headGroupSpec: &group
    rayStartParams: &params
      node-manager-port: "12000"
    template: {spec: {containers: [{name: ray, image: own}]}}
  workerGroupSpecs:
  - {<<: *group, groupName: same, minReplicas: 1, maxReplicas: 1}
  - <<: *group
    groupName: fixed
    minReplicas: 1
    maxReplicas: 1
    rayStartParams: {<<: *params, node-manager-port: "9000"}
""")
    head, worker = check(file)[1]
    assert (head["line"], worker["line"]) == (7, 7)
    assert "of the head" in head["message"]
    assert "of worker group same" in worker["message"]


@pytest.mark.parametrize(
    ("kind", "old", "new", "status", "words"),
    [
        ("launcher", "  region:", "  type: gcp\n  region:", 2, "duplicate key type"),
        ("launcher", "  region:", "\tregion:", 2, "tab"),
        ("manifest", "name: demo", "name: {{ .Release.Name }}", 2, "Helm"),
        ("manifest", "name: demo", "name: demo-{{ .Release.Name }}", 2, "Helm"),
        ("manifest", "rayVersion: 2.60.1", "rayVersion: 2.60", 1, "number"),
        ("stack", "ray_version: 2.61.0", "ray_version: 2.60", 1, "number"),
    ],
)
def test_bad_input_is_named_with_its_line(kind, old, new, status, words, file):
    file.write_text(FAULTY[kind].replace(old, new))
    result, findings = check(file)
    assert result == status
    (line,) = (finding["line"] for finding in findings if words in finding["message"])
    assert line == line_with(file, new.splitlines()[0])
