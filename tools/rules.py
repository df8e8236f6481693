"""Generates docs/rules.md from the docstrings of the registered rules."""

import importlib
import pkgutil
from pathlib import Path

import pulumi_ray
from pulumi_ray.core.rules import RULES, Rule
from pulumi_ray.core.yaml_reader import MOST_ALIASED, MOST_BYTES, MOST_DEPTH
from pulumi_ray.formats.cluster_context import QueueReference
from pulumi_ray.formats.cron import CronJob
from pulumi_ray.formats.custom_resource import CustomResource
from pulumi_ray.formats.launcher import Launcher
from pulumi_ray.formats.manifest import Manifest, Queue, Workload
from pulumi_ray.formats.node_ports import NodePorts
from pulumi_ray.formats.operator_created import Pod, Service
from pulumi_ray.formats.ray_start import Start
from pulumi_ray.formats.runtime_env import RuntimeEnv
from pulumi_ray.formats.serve import ServeConfig
from pulumi_ray.formats.stack import ConfigValue
from pulumi_ray.upstream.aws import Usage
from pulumi_ray.upstream.env_vars import InstanceVariable, Variable
from pulumi_ray.upstream.names import Name

_HEAD = """\
<!-- Written by `make generate` from the rules' docstrings. -->

# Rules

`pulumi-ray check` and `pulumi preview` run the same rules, on users' files, on settings and on what
the components render, raw overrides included. Rules about an account or a live cluster run only
in Pulumi. An error means that it will fail. Anything less certain is a warning.

## Switching a rule off

A finding ends with its rule's name in brackets. Every warning can be switched off.

| Where | How |
|---|---|
| The command | `pulumi-ray check --ignore probe-exec --ignore pass-role FILE` |
| A stack file | `ignore_rules: [probe-exec]`, on the environment or a part. The nearest wins |
| A component | `ignore_rules=["probe-exec"]` |

## Optional rules

A workload is a RayCluster, RayJob or RayService manifest, or a RayCronJob's template. Fields are
those of any of these and of a Volcano queue. Pods and Services are what KubeRay creates from a
workload. `ray start` is that command in a launcher YAML, or a workload's `rayStartParams`.

| Rule | Applies to | What it checks |
|---|---|---|
"""
_MANDATORY = f"""
## Mandatory rules

These cannot be switched off, and `ignore_rules` refuses their names.

| Rule | Applies to | What it checks |
|---|---|---|
| `setting` | Stacks | Each setting is known, has a valid value, and agrees with the others. |
| `unreadable` | Files | The file can be parsed, has at most {MOST_BYTES >> 20} MiB, nests at most \
{MOST_DEPTH} levels deep, and its aliases expand to at most {MOST_ALIASED:,} values. Otherwise the \
command exits with status 2. |
"""
_SUBJECTS: dict[type, str] = {
    Start: "`ray start`",
    NodePorts: "A node's ports",
    Name: "Names",
    Variable: "`env`",
    InstanceVariable: "`env` on EC2",
    Usage: "Settings on EC2",
    ConfigValue: "Stack files",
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


# For a rule with no subject, by the package that it is in.
_PACKAGES = {
    "importer": "`import`",
    "rules": "Manifests",
    "aws": "AWS",
    "ec2": "EC2",
    "eks": "EKS",
    "kubernetes": "Kubernetes",
}


def all_rules() -> list[Rule]:
    """Imports every module that defines a rule, and returns the rules in a stable order."""
    root = Path(pulumi_ray.__path__[0])
    for module in pkgutil.walk_packages([str(root)], "pulumi_ray."):
        file = root.parent / f"{module.name.replace('.', '/')}.py"
        if module.ispkg or "@rule(" in file.read_text(encoding="utf-8"):
            importlib.import_module(module.name)
    return sorted(RULES, key=lambda rule: (rule.name, _applies_to(rule), rule.check.__name__))


def _applies_to(rule: Rule) -> str:
    if rule.subject:
        return _SUBJECTS[rule.subject]
    return _PACKAGES.get(rule.check.__module__.split(".")[1], "Stacks")


def _row(name: str, rules: list[Rule]) -> str:
    by_subject: dict[str, list[str]] = {}
    for rule in rules:
        by_subject.setdefault(_applies_to(rule), []).extend(rule.description.split())
    texts = [" ".join(words) for words in by_subject.values()]
    if len(by_subject) > 1:
        texts = [f"{subject}: {text}" for subject, text in zip(by_subject, texts, strict=True)]
    # A bare | would end the table's cell, even inside backticks.
    text = "<br>".join(texts).replace("|", "\\|")
    return f"| `{name}` | {'<br>'.join(by_subject)} | {text} |\n"


def _table(mandatory: bool) -> str:
    by_name: dict[str, list[Rule]] = {}
    for rule in all_rules():
        if rule.mandatory == mandatory:
            by_name.setdefault(rule.name, []).append(rule)
    return "".join(_row(name, rules) for name, rules in by_name.items())


def page() -> str:
    return _HEAD + _table(mandatory=False) + _MANDATORY + _table(mandatory=True)


def optional_names() -> str:
    names = {rule.name for rule in all_rules() if not rule.mandatory}
    return "".join(f"{name}\n" for name in sorted(names))
