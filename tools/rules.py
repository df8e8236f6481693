"""Makes docs/rules.md from the docstrings of the registered rules."""

from typing import Any

from pulumi_ray.check import load_rules
from pulumi_ray.check.registry import RULES, Rule
from pulumi_ray.core.yaml_nodes import MOST_ALIASED, MOST_DEPTH
from pulumi_ray.core.yaml_reader import MOST_BYTES
from pulumi_ray.documents.cron import CronJob
from pulumi_ray.documents.launcher import Launcher
from pulumi_ray.documents.made import Pod, Service
from pulumi_ray.documents.manifest import Manifest, Queue, QueueReference, Workload
from pulumi_ray.documents.node_ports import NodePorts
from pulumi_ray.documents.ray_start import Start
from pulumi_ray.documents.resource import CustomResource
from pulumi_ray.documents.runtime_env import RuntimeEnv
from pulumi_ray.documents.serve import ServeConfig
from pulumi_ray.documents.stack import Configured
from pulumi_ray.upstream.aws import Usage
from pulumi_ray.upstream.names import Name
from pulumi_ray.upstream.variables import InstanceVariable, Variable

_HEAD = f"""\
<!-- Written by `make generate` from the rules' docstrings. -->

# Rules

These rules judge the files given to `pulumi-ray check`. At `pulumi preview` they judge what the
components render, raw overrides included. An error means that it will fail. Anything less certain
is a warning.

## Switching a rule off

A finding ends with its rule's name in brackets. An unknown name is refused.

| Where | How |
|---|---|
| The command | `pulumi-ray check --ignore probe-exec --ignore pass-role FILE` |
| A stack file | `ignore_rules: [probe-exec]`, on the environment, a cluster, a job or a service |
| A component | `ignore_rules=["probe-exec"]` |

Two names cannot be switched off. `setting` is a fault in a setting of a stack file or a component,
such as an unknown key or a wrong type. `unreadable` is a file that cannot be used at all, for which
the command exits with status 2. That includes a file above {MOST_BYTES >> 20} MiB, nesting deeper
than {MOST_DEPTH} levels, and aliases that expand to more than {MOST_ALIASED:,} values.

## The rules

A workload is a RayCluster, RayJob or RayService manifest, or a RayCronJob's template. Fields are
those of any of these and of a Volcano queue. Pods and Services are what KubeRay makes from a
workload. `ray start` is that command in a launcher YAML, or a workload's `rayStartParams`.

| Rule | Applies to | What it checks |
|---|---|---|
"""
_SUBJECTS: dict[type, str] = {
    Start: "`ray start`",
    NodePorts: "A node's ports",
    Name: "Names",
    Variable: "`env`",
    InstanceVariable: "`env` on EC2",
    Usage: "Settings on EC2",
    Configured: "Stack files",
    QueueReference: "Named queues",
    Launcher: "Launcher YAML",
    Manifest: "Manifests",
    CustomResource: "Fields",
    Workload: "Workloads",
    CronJob: "RayCronJobs",
    Pod: "Pods",
    Service: "Services",
    ServeConfig: "Serve's config",
    RuntimeEnv: "`runtime_env`",
    Queue: "Volcano queues",
}


def _row(name: str, rules: list[Rule[Any]]) -> str:
    by_subject: dict[str, list[str]] = {}
    for rule in rules:
        by_subject.setdefault(_SUBJECTS[rule.subject], []).extend(rule.description.split())
    texts = [" ".join(words) for words in by_subject.values()]
    if len(by_subject) > 1:
        texts = [f"{subject}: {text}" for subject, text in zip(by_subject, texts, strict=True)]
    # A bare | would end the table's cell, even inside backticks.
    text = "<br>".join(texts).replace("|", "\\|")
    return f"| `{name}` | {'<br>'.join(by_subject)} | {text} |\n"


def page() -> str:
    by_name: dict[str, list[Rule[Any]]] = {}
    # The order of registration follows the order of imports, which is no order to publish.
    load_rules()
    for rule in sorted(RULES, key=lambda each: (each.name, list(_SUBJECTS).index(each.subject))):
        by_name.setdefault(rule.name, []).append(rule)
    return _HEAD + "".join(_row(name, rules) for name, rules in by_name.items())
