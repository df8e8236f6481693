"""A template is named for what it is, and passes neither `check` nor `import`."""

import pytest

from tests.rules.command import dumped
from tests.rules.support import cluster, group, job, launcher, queue
from tests.support import DATA, piped

MANIFEST, LAUNCHER = dumped(cluster()), dumped(launcher())


@pytest.mark.parametrize("command", ["check", "import"])
@pytest.mark.parametrize(
    ("text", "old", "new", "name"),
    [
        ((DATA / "inputs/render-keeps-placeholders.yaml").read_text(), "$NODES", "$NODES", "$VAR"),
        (MANIFEST, "ray:2.60.1", "ray:${TAG:-latest}", "$VAR"),
        (MANIFEST, "cpu: 2", "$RESOURCE: 2", "$VAR"),
        (MANIFEST, "name: demo", "labels: {team: ${TEAM}}", "$VAR"),
        (MANIFEST, "replicas: 1", "replicas: {{ nodes }}", "Jinja"),
        (MANIFEST, "name: demo", "name: demo-{{ user | lower }}", "Jinja"),
        (MANIFEST, "  workerGroupSpecs:", "{% if workers %}", "Jinja"),
        (MANIFEST, "  workerGroupSpecs:", "{{- if $workers }}", "Helm"),
        (dumped(queue(weight=1)), "weight: 1", "weight: $weight", "$VAR"),
        (LAUNCHER, "region: eu-west-1", "region: ${AWS_REGION}", "$VAR"),
        (LAUNCHER, "m6i.large", "'{{instance_type}}'", "Jinja"),
        (LAUNCHER, "max_workers: 4", "{# how many #}", "Jinja"),
    ],
    ids=lambda text: text[:24],
)
def test_a_template(command, text, old, new, name):
    text = text.replace(old, new, 1)
    status, out, err = piped(command, text)
    line = text[: text.index(new)].count("\n") + 1
    assert status == 2
    assert (out or err).startswith(f"-:{line}: error: ")
    assert name in (out or err).splitlines()[0].partition("looks like")[2]


@pytest.mark.parametrize(
    "document",
    [
        cluster(group({"node-ip-address": "$POD_IP"}, args=["echo ${HOME}"])),
        cluster(metadata={"annotations": {"vault": "{{ with secret }}"}}),
        job(own={"entrypoint": "python a.py", "metadata": {"cost": "$USD"}}),
        launcher({"setup_commands": ["docker ps --format '{{.ID}}' $FLAGS"]}),
        launcher({"available_node_types.cpu.node_config.LaunchTemplate.Version": "$Latest"}),
        {"apiVersion": "v1", "kind": "ConfigMap", "data": {"script": "echo $HOME"}},
    ],
)
def test_text_that_is_meant_to_hold_a_dollar_or_braces(document):
    result = piped("check", document)
    assert result.status != 2
    assert "filled in" not in result.out
