"""Users' text stays text, through every layer of YAML and shell."""

import functools
import json
import os
import subprocess
import tempfile

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from pulumi_ray.core import yaml_reader
from pulumi_ray.core.placeholders import Unknown, fill, unknowns
from pulumi_ray.core.yaml_dialects import KUBERNETES
from pulumi_ray.core.yaml_writer import to_yaml
from pulumi_ray.environment.render import rendered_files
from pulumi_ray.formats.located import Located
from pulumi_ray.formats.manifest import parse_embedded_yaml
from tests.support import (
    KNOWN,
    container,
    documents,
    example,
    expanded,
    render,
    sampled,
    spec_of,
    written_files,
)

NASTY = [
    *("$", "$$", "${HOME}", "$(id)", "$(A)", "$RAY_HEAD_IP", "`id`", "'", '"', "\\", "\n", "\r\n"),
    *("\nEOF\n", "\nEND\n", "{{ x }}", "# ", ": ", "- ", "!", "%s", "é", "日本", "🙂", "\u2028"),
    *(" ", "\t", "<region>", "1e3", "no", "\n---\n", "\x85", "\x1b"),
]
PIECE = st.sampled_from(NASTY) | st.text(st.characters(codec="utf-8", min_codepoint=1), max_size=4)
TEXT = st.lists(PIECE, min_size=1, max_size=8).map("".join).filter(str.strip)


def bash(script):
    with tempfile.TemporaryDirectory() as home:
        env = {"HOME": home, "PATH": os.environ["PATH"]}
        return subprocess.run(
            ["bash", "-c", script], env=env, capture_output=True, check=True
        ).stdout.decode()


@given(TEXT)
def test_yaml_round_trip(text):
    data = {"key": text, "nested": [{text: text}]}
    assert yaml.safe_load(to_yaml(data)) == data
    assert yaml_reader.load_text(to_yaml(data), KUBERNETES) == data


@sampled(command=TEXT, value=TEXT)
def test_commands_and_variables_come_back_from_user_data(command, value):
    train = {"ec2.clusters.train.setup_commands": [command], "env.V": value, "kubernetes": None}
    files = render(example(train))
    delivered = written_files(files["ec2/train/user-data"])["/etc/ray/cluster.yaml"]
    assert delivered == files["ec2/train/cluster.yaml"]
    for role in ("head", "worker"):
        write_env, *_, last = yaml.safe_load(delivered)[f"{role}_setup_commands"]
        assert last == command
        assert bash(f'({write_env}); source ~/.ray/env; printf %s "$V"') == value


@sampled(entrypoint=TEXT, value=TEXT)
def test_entrypoints_and_variables_come_back_from_manifests(entrypoint, value):
    nightly = {
        "entrypoint": entrypoint,
        "runtime_env": {"env_vars": {"V": value}},
        "env": {"V": value},
        "start_params": {"node-name": f"n{value}"},
    }
    files = documents(example({"kubernetes.jobs.nightly": nightly, "ec2": None}))
    job = files["kubernetes/rayjob-nightly.yaml"]["spec"]
    assert job["entrypoint"] == entrypoint
    assert yaml.safe_load(job["runtimeEnvYAML"]) == nightly["runtime_env"]

    def variable(holder, name):
        text = next(entry["value"] for entry in holder["env"] if entry["name"] == name)
        return expanded(text, {"A": "expanded"})

    head = job["rayClusterSpec"]["headGroupSpec"]
    assert variable(container(head), "V") == value
    word = expanded(head["rayStartParams"]["node-name"], {"A": "expanded"})
    assert bash(f"printf %s --node-name={word}") == f"--node-name=n{value}"
    submitted = json.loads(variable(job["submitterPodTemplate"]["spec"]["containers"][0], "JOB"))
    assert submitted == {"entrypoint": entrypoint, "runtime_env": nightly["runtime_env"]}


def files_with(value):
    places = (
        "env.V",
        "kubernetes.jobs.nightly.entrypoint",
        "kubernetes.jobs.nightly.runtime_env.x",
    )
    pip = {"ec2.clusters.train.pip": ["--proxy", value]}  # a package would have to be valid
    settings = example(dict.fromkeys(places, value) | pip)
    return rendered_files(spec_of(settings), KNOWN)


@functools.cache
def files_with_an_output():
    return files_with(Unknown("value"))


@sampled(text=TEXT)
def test_an_output_renders_exactly_as_its_plain_value_would(text):
    deferred = files_with_an_output()
    assert fill(deferred, dict.fromkeys(unknowns(deferred), text)) == files_with(text)


@pytest.mark.parametrize(
    ("mode", "written"),
    [("K8sJobMode", "DAY: 2024-1-1\n  RUN: 1e1_0"), ("HTTPMode", 'DAY: 2024-1-1\n  RUN: "1e1_0"')],
)
def test_a_jobs_text_has_only_the_quotes_that_its_reader_needs(mode, written):
    """Any more would run a deployed job again."""
    job = {
        "entrypoint": "python a.py",
        "runtime_env": {"env_vars": {"DAY": "2024-1-1", "RUN": "1e1_0"}},
        "manifest": {"spec": {"submissionMode": mode}},
    }
    files = documents({"ray_version": "2.61.0", "kubernetes": {"jobs": {"a": job}}})
    spec = files["kubernetes/rayjob-a.yaml"]["spec"]
    assert spec["runtimeEnvYAML"] == f"env_vars:\n  {written}\n"
    assert parse_embedded_yaml(Located(spec), "runtimeEnvYAML").value == job["runtime_env"]
