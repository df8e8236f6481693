import pytest
import yaml

from pulumi_ray.cli import files
from pulumi_ray.core import yaml_reader
from pulumi_ray.core.yaml_dialects import KUBERNETES, PULUMI, RAY
from pulumi_ray.core.yaml_reader import MOST_ALIASED, MOST_BYTES, MOST_DEPTH, YamlError, line_of
from pulumi_ray.formats.dialects import dialect_of


def load(content, dialect=PULUMI):
    return yaml_reader.load(content, lambda _: dialect)


@pytest.fixture(params=["CSafeLoader", "SafeLoader"])
def either_parser(request, monkeypatch):
    """PyYAML is sometimes installed without libyaml."""
    monkeypatch.setattr(yaml_reader, "_Loader", getattr(yaml, request.param, yaml.SafeLoader))


def refusal(content):
    with pytest.raises(YamlError) as caught:
        load(content if isinstance(content, bytes) else content.encode())
    assert caught.value.fix
    return caught.value


@pytest.mark.usefixtures("either_parser")
@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("[1, 1.5, '1', true, False, ~]", [1, 1.5, "1", True, False, None]),
        ("[!!str 1, !Ref x, !!python/name:os.getcwd y]", ["1", "x", "y"]),
        ("{1: a, true: b, ~: c}", {"1": "a", "true": "b", "~": "c"}),
        ("[&n 1, {*n : a}]", [1, {"1": "a"}]),
        ("{a: 1, <<: [{a: 2, b: 2}, {b: 3, c: 3}], c: 4}", {"a": 1, "b": 2, "c": 4}),
        (f"0x{'f' * 5000}", f"0x{'f' * 5000}"),
        ("name: '{{ .Release.Name }}'", {"name": "{{ .Release.Name }}"}),
        ("apiVersion: v1\na: '{{ .Labels.job }}'", {"apiVersion": "v1", "a": "{{ .Labels.job }}"}),
        ("apiVersion: v1\na: |-\n {{ .Values.a }}", {"apiVersion": "v1", "a": "{{ .Values.a }}"}),
    ],
    ids=lambda value: str(value)[:30],
)
def test_values(text, value):
    assert load(text.encode()) == [value]


@pytest.mark.parametrize(
    ("first_lines", "values"),
    [
        ("cluster_name: a\nprovider: {}", [True, "n", "08", 18, "1e3", 750, "2024-01-01"]),
        ("kind: RayJob", [True, False, 8, 18, 1000, "12:30", "2024-01-01"]),
        ("config: {}", ["yes", "n", 8, 18, 1000, "12:30", "2024-01-01"]),
        ("other: file", ["yes", "n", "08", "022", "1e3", "12:30", "2024-01-01"]),
    ],
)
def test_the_kind_of_document_gives_the_dialect(first_lines, values):
    text = f"kind: Other\n---\nv: [yes, n, 08, 022, 1e3, 12:30, 2024-01-01]\n{first_lines}"
    assert repr(yaml_reader.load(text.encode(), dialect_of)[1]["v"]) == repr(values)


@pytest.mark.parametrize(
    ("dialect", "text", "words"),
    [
        (RAY, "a: !Ref b", "Ray knows no tag !Ref"),
        (RAY, "a: =", "Ray cannot read ="),
        (KUBERNETES, "a: .inf", "Kubernetes cannot read .inf"),
        (KUBERNETES, "~: a", "Kubernetes cannot read ~"),
        (KUBERNETES, "{y: 1, on: 2}", "duplicate key on, which is read as true"),
        (PULUMI, "a: .nan", "Pulumi cannot read .nan"),
        (PULUMI, "{<<: {a: 1}, <<: {b: 1}}", "duplicate key <<"),
    ],
)
def test_what_one_reader_refuses(dialect, text, words):
    with pytest.raises(YamlError, match=words):
        load(text.encode(), dialect)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
def test_a_byte_order_mark_gives_the_encoding(encoding):
    assert load("\ufeffa: caf\u00e9\r\n".encode(encoding)) == [{"a": "caf\u00e9"}]
    assert "tab" in refusal("\ufeffa:\r\n\t- b\r\n".encode(encoding)).message


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-32"])
def test_an_encoding_that_yaml_lacks_is_refused(encoding):
    assert "as UTF-8" in refusal("a: b\n".encode(encoding)).fix


def test_an_emoji_in_two_halves_is_refused_with_its_fix():
    error = refusal('{\n"a": "\\ud83d\\ude42"}')
    assert (error.line, "ensure_ascii=False" in error.fix) == (2, True)


def test_lines():
    _, document = load(b"a: 1\n---\n---\n# note\nb:\n  - x\n  - c: 1\n    d: 2\n")
    paths = [(), ("absent",), ("b", 0), ("b", 1, "d"), ("b", 1, "absent"), ("b", 0, "deeper")]
    assert [line_of(document, path) for path in paths] == [5, 5, 6, 8, 7, 6]


@pytest.mark.usefixtures("either_parser")
@pytest.mark.parametrize(
    ("content", "words", "line"),
    [
        ("a: 1\nb: 2\n'a': 3", "duplicate key a: it is already on line 1", 3),
        ("a:\n  b: 1\n\tc: 2", "tab", 3),
        ("a:\r\n\t- b\r\n", "tab", 2),
        ("a: 1\nb: {{ .Values.b }}", "Helm", 2),
        ("a: 1\n{{- if .Values.b }}\nb: 1\n{{- end }}", "Helm", 2),
        ("a:\n  {{- toYaml .Values.a | nindent 2 }}", "Helm", 2),
        ('apiVersion: v1\nimage: "ray:{{ .Values.tag }}"', "Helm", 2),
        ("a:\xa0b\nc: d", "no-break space", 1),
        ("```yaml\na: 1\n```", "Markdown", 1),
        ("a: 1\nb: c: d", "not valid YAML", 2),
        ("a: 1\nb: *c", "no complete anchor", 2),
        ("a: &a [*a]", "no complete anchor", 1),
        ("a: &a 1\n---\nb: *a", "no complete anchor", 3),
        ("a:\n  <<: 1", "merges only mappings", 2),
        ("[a]: 1", "list is used as a key", 1),
        ("a: !!int many", "not a valid int", 1),
        ("a: 1\nb: \x1b[0m", "not YAML text", 2),
        (b"a: 1\nb: caf\xe9", "not UTF-8", 2),
    ],
)
def test_the_cause_and_the_line(content, words, line):
    error = refusal(content)
    assert words in error.message
    assert error.line == line


def test_the_limit_on_size(tmp_path):
    assert load(b"#" * MOST_BYTES) == []
    assert "16 MiB" in refusal(b"#" * (MOST_BYTES + 1)).message
    with (tmp_path / "large").open("wb") as large:
        large.truncate(4 * MOST_BYTES)
    assert len(files.read(large.name)) == MOST_BYTES + 1


def nested(depth, inside=""):
    return "[" * depth + inside + "]" * depth


def test_the_limit_on_nesting():
    assert load(nested(MOST_DEPTH).encode())
    through_an_alias = f"- &a {nested(60)}\n- {nested(60, '*a')}"
    for text in (nested(MOST_DEPTH + 1), through_an_alias):
        assert "deeper than 100" in refusal(text).message
    assert "nesting" in refusal("[" * 100_000).message  # libyaml may reach a limit of its own first


def test_the_limit_on_aliases():
    def repeated(value, count):
        return f"- &a {value}\n" + "- *a\n" * count

    thousand = str([0] * 999)
    assert len(load(repeated(thousand, MOST_ALIASED // 1000).encode())[0]) == 201
    doubling = "- &a0 x\n" + "".join(f"- &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))
    for text in (repeated(thousand, 201), doubling, repeated("x" * 100_000, 1000)):
        assert "aliases expand" in refusal(text).message
