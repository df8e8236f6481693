"""Values that do not reach their reader as they were meant."""

from pulumi_ray.core import yaml_reader
from pulumi_ray.formats.dialects import dialect_of
from pulumi_ray.formats.stack import environment_in
from pulumi_ray.rules import run_rules
from tests.rules.command import dumped
from tests.rules.support import Row, cluster, env, error, group, launcher, silent, warning


def read(text):
    return yaml_reader.load(text.encode(), dialect_of)[0]


class StackRow(Row):
    def problems(self, ignore=()):
        text = f"config:\n ray:environment:\n  {self.documents[0]}"
        problems = run_rules([environment_in(read(text))])
        return [problem for problem in problems if problem.rule not in ignore]


def changed(text, words):
    return StackRow((text,), "value-unquoted", "warning", words, "")


def unfilled(text, severity, words):
    return StackRow((text,), "template-unfilled", severity, words, "")


def as_meant(text):
    return StackRow((text,), None, None, text, "")


def tagged(value):
    tags = [{"ResourceType": "instance", "Tags": [{"Key": "expires", "Value": "DAY"}]}]
    document = launcher({"available_node_types.cpu.node_config.TagSpecifications": tags})
    return read(dumped(document).replace("DAY", value))


ROWS = [
    changed("env: {A: True}", 'reads True as true. Put it in quotes: "True"'),
    changed("env: {A: 1.0}", "reads 1.0 as 1."),
    changed("tags: {a: 1_000}", "reads 1_000 as 1000."),
    changed("node_selector: {a: 0x10}", "reads 0x10 as 16."),
    changed("workers: {01: {}}", "reads the key 01 as 1."),
    changed("max: 010", 'as 8. Put it in quotes: "010". If it is a number, drop the leading zero.'),
    changed("user_config: {model_version: 1.10}", "reads 1.10 as 1.1."),
    changed("args: [2024-1-2T03:04:05Z]", "reads 2024-1-2T03:04:05Z as a date"),
    changed("tags: {3.10: a}", 'the key 3.10 as other text. Put it in quotes: "3.10"'),
    changed("tags: {2024-01-01: a}", "reads the key 2024-01-01 as other text."),
    as_meant("weights: {0.5: a, 1: b, 2024-13-01: c}"),
    changed("args: [123456789012345678901]", "as 123456789012345680000."),
    changed("start_params: {redis-password: 012345}", "does not read it as it is typed."),
    as_meant("env: {A: '08', B: 8, C: true, D: yes, E: null, F: !!str 08, G: 12:30}"),
    as_meant("user_config: {rate: 1e-3, share: 0.50, count: 1_000, fast: True}"),
    as_meant("secret: {defaultMode: 0400}"),
    error("value-unquoted", "Ray reads 2027-01-31 as a date", tagged("2027-01-31")),
    silent("a date in quotes", tagged("'2027-01-31'")),
    unfilled("image: ray:${TAG}", "error", "${TAG} is not filled in"),
    unfilled("service_account: '{{ name }}'", "warning", "a Jinja template"),
    as_meant("head: {env: {A: $B}, setup_commands: [echo $HOME], pip: ['x @ ${URL}']}"),
    warning("template-unfilled", "${BUCKET} is not", cluster(group(env=env(A="${BUCKET}")))),
    warning(
        "template-unfilled", "{{ v }}", launcher({"setup_commands": ["pip install a=={{ v }}"]})
    ),
    silent("a Go template", launcher({"setup_commands": ["docker ps -f '{{if .ID}}a{{end}}'"]})),
    silent("Kubernetes' own reference", cluster(group(env=env(A="a", B="$(A)", C="{{ a }} b")))),
]
