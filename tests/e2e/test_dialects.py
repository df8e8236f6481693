"""Our reading and writing of YAML, against the real Pulumi CLI, kubectl and PyYAML."""

import json
import os
import re
import subprocess

import pytest
import yaml
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from pulumi_ray.cli import main
from pulumi_ray.core import yaml_reader
from pulumi_ray.core.yaml_dialects import KUBERNETES, PULUMI, RAY, Date, Misread
from pulumi_ray.core.yaml_writer import to_yaml
from sandbox.kubectl import kubectl_program
from tests.e2e.conftest import sandbox_or_skip
from tests.support import DATA, render

KEY = "ray:environment"
WORDS = "y Y n yes No ON off true True TRUE tRue null Null nUll ~ .inf -.Inf .nan .NAN = 0x 0o 1e"
SCALAR = st.one_of(
    st.sampled_from(WORDS.split()),
    st.from_regex(r"[-+]?0?[0-9_]{1,21}", fullmatch=True),
    st.from_regex(r"[-+]?_?0_?[xXoObB][-+]?[0-9a-fA-F_]{1,4}", fullmatch=True),
    st.from_regex(r"[-+]?[0-9_]{0,3}\.?[0-9_]{1,3}\.?([eE][-+]?[0-9_]{1,3})?", fullmatch=True),
    st.from_regex(r"[0-9]{1,2}(:[0-6]?[0-9]){1,2}(\.[0-9])?", fullmatch=True),
    st.from_regex(
        r"20[0-9]{2}-[01]?[0-9]-[0-3]?[0-9]"
        r"([Tt ][0-2]?[0-9]:[0-6]?[0-9]:[0-5][0-9](\.[0-9]{1,10})?(Z| ?[-+]0[0-9](:[03]0)?)?)?",
        fullmatch=True,
    ),
)


@pytest.fixture(scope="module")
def scalars():
    """One batch, since each run of a program takes a while."""
    texts = set(WORDS.split()) | {"08", "022", "1e3", "2024-01-01", "012345678901", "1e1_0"}

    @settings(max_examples=1000, phases=[Phase.generate])
    @given(SCALAR)
    def collect(text):
        texts.add(text)

    collect()
    return sorted(texts)


@pytest.fixture(scope="module")
def stack():
    with sandbox_or_skip(aws=False, kubernetes=False) as sandbox:
        yield sandbox.stack("dialects", {})


def run_pulumi(stack, *command, config="", project=""):
    project_file = stack.path / "Pulumi.yaml"
    originals = {file: file.read_text() for file in (stack.config_file, project_file)}
    salt = yaml.safe_load(originals[stack.config_file])["encryptionsalt"]
    stack.config_file.write_text(f"{config}\nencryptionsalt: {salt}\n")
    project_file.write_text(originals[project_file] + project)
    result = stack.run(*command, check=False)
    for file, text in originals.items():
        file.write_text(text)
    return result


def environment_of(stack, **files):
    """What the program would be given, or None if Pulumi refuses the files."""
    result = run_pulumi(stack, "config", "--json", **files)
    return None if result.returncode else json.loads(json.loads(result.stdout)[KEY]["value"])


def under(keys, text):
    for key in reversed(keys):
        text = f"{key}:\n" + "".join(f"  {line}\n" for line in text.split("\n") if line)
    return text


def by_kubectl(text):
    manifest = "apiVersion: a/v1\nkind: A\nmetadata: {name: a}\n" + under(["spec"], text)
    command = [kubectl_program(), "label", "--local", "--filename=-", "--output=json", "a=b"]
    env = {"KUBECONFIG": os.devnull}
    done = subprocess.run(command, input=manifest, env=env, capture_output=True, text=True)
    return None if done.returncode else json.loads(done.stdout)["spec"]


def by_pyyaml(text):
    try:
        return yaml.safe_load(text)
    except (yaml.YAMLError, ValueError):
        return None


@pytest.fixture(params=["stack", "project", "kubernetes", "ray"])
def reader(request, stack):
    """A dialect, and the real program's reading of a mapping."""
    return {
        "stack": (PULUMI, lambda text: environment_of(stack, config=under(["config", KEY], text))),
        "project": (
            PULUMI,
            lambda text: environment_of(stack, project=under(["config", KEY, "value"], text)),
        ),
        "kubernetes": (KUBERNETES, by_kubectl),
        "ray": (RAY, by_pyyaml),
    }[request.param]


def ours(text, dialect):
    try:
        return yaml_reader.load_text(text, dialect)
    except yaml_reader.YamlError:
        return None


def crashes_pulumi(text):
    """The sandbox's version panics at a whole number that only 64 unsigned bits can hold."""
    digits = text.replace("_", "")
    return digits.isdecimal() and 2**63 <= int(digits) < 2**64


def test_values(reader, scalars):
    dialect, real = reader
    read = {text: ours(f"v: {text}", dialect) for text in scalars if not crashes_pulumi(text)}
    expected = {text: document["v"] for text, document in read.items() if document}
    actual = real("\n".join(f"'{text}': {text}" for text in expected))
    assert len(expected) > 700
    differing = {
        text: (value, actual[text])
        for text, value in expected.items()
        if repr(value) != repr(actual[text]) and not isinstance(value, Date)
    }
    assert differing == {}
    refused = [text for text, document in read.items() if not document]
    for scalar in [*refused[:2], "[a?b]"]:
        assert (ours(f"v: {scalar}", dialect), real(f"v: {scalar}")) == (None, None), scalar


@pytest.mark.parametrize("reader", ["stack", "kubernetes"], indirect=True)
def test_keys_and_merges(reader, scalars):
    dialect, real = reader
    entries = [f"'{scalar}':\n  {scalar}: 1" for scalar in scalars if not crashes_pulumi(scalar)]
    entries += ["m: {a: 1, <<: [{a: 2, b: 2}, {b: 3, c: 3}], c: 4}"]
    text = "\n".join(entry for entry in entries if ours(entry, dialect))
    expected, actual = ours(text, dialect), real(text)
    predicted = {
        key: mapping
        for key, mapping in expected.items()
        if not any(isinstance(inner, Misread) for inner in mapping)
    }
    assert predicted == {key: actual[key] for key in predicted}


def test_what_we_write_reads_back(reader, scalars):
    others = ["a?b", " a\n b\n", "a\n\tb", 'it\'s: "x"', "🙂", "\u2028", "\ufeff", "", "#"]
    data = {text: [text] for text in (*scalars, *others)} | {"numbers": [1e-07, 0.5, 2**53, None]}
    assert reader[1](to_yaml(data)) == data


GROUPS = {"small": {"max": 2}, "gpu": {"max": 2}}
CLUSTER = json.dumps(
    {"ray_version": "2.61.0", "kubernetes": {"clusters": {"c": {"workers": GROUPS}}}}
)
OCTAL = CLUSTER.replace("{", "{env: {UMASK: 022}, ", 1)
SCALARS = (DATA / "inputs/stack-scalars.yaml").read_text()
FORMS = {
    "scalars": {"config": re.sub(r"\d{4}-\d\d-\d\d", r"'\g<0>'", SCALARS)},  # dates stay as typed
    "order": {"config": (DATA / "inputs/stack-group-order.yaml").read_text()},
    "JSON text": {"config": f"config:\n  {KEY}: '{CLUSTER}'"},
    "no namespace": {"config": f"config:\n  environment: {CLUSTER}"},
    "the project's value": {"project": f"config:\n  {KEY}:\n    value: {OCTAL}"},
    "the project's default": {"project": f"config:\n  environment:\n    default: {CLUSTER}"},
}


@pytest.mark.parametrize("form", FORMS)
def test_render_writes_what_pulumi_would_deploy(stack, form, tmp_path):
    files = FORMS[form]
    (tmp_path / "Pulumi.yaml").write_text(f"name: ray\nruntime: python\n{files.get('project', '')}")
    (tmp_path / "Pulumi.a.yaml").write_text(files.get("config", ""))
    assert main(["render", str(tmp_path / "Pulumi.a.yaml"), "--out", str(tmp_path)]) == 0
    written = {
        f"kubernetes/{file.name}": file.read_text() for file in tmp_path.glob("kubernetes/*")
    }
    assert written == render(environment_of(stack, **files))


def test_a_preview_says_what_pulumi_has_changed(stack):
    config = f"config:\n  {KEY}: {{ray_version: 2.61.0, env: {{UMASK: 022, DAY: 2024-01-01}}}}"
    result = run_pulumi(stack, "preview", config=config)
    assert result.returncode == 0
    assert "warning: ray: env.UMASK: Pulumi reads 022 as 18." in result.stdout
    assert "env.DAY: Pulumi reads 2024-01-01 as a date" in result.stdout
