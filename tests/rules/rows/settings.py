"""Rules that validate settings, since no one file shows their subject."""

from pulumi_ray.environment.settings import EnvironmentSpec
from pulumi_ray.environment.validate import environment_problems
from pulumi_ray.settings.load import load
from tests.rules.support import Row

EFA = {"gpu": {"instance_type": "p4d.24xlarge", "efa": True}}
QUOTA, LITERAL, BREAKS = "aws-quota", "env-literal", "env-breaks-node"


class SettingsRow(Row):
    def problems(self, ignore=()):
        shared = {"ray_version": "2.61.0", "ignore_rules": list(filter(None, ignore))}
        found = load(EnvironmentSpec, shared | self.documents[0], environment_problems)[1]
        return [each for each in found if each.path[-1] != "ignore_rules"]


def row(rule, severity, words, platform="ec2", **cluster):
    return SettingsRow(({platform: {"clusters": {"a": cluster}}},), rule, severity, words, "")


def silent(why, platform="ec2", **cluster):
    return row(None, None, why, platform, **cluster)


def groups(count):
    return [f"sg-{n:02}" for n in range(count)]


def policies(count):
    return {"policy_arns": [f"arn:aws:iam::aws:policy/p{n}" for n in range(count)]}


def sources(v4, v6=0):
    cidrs = [*(f"10.{n}.0.0/16" for n in range(v4)), *(f"fd{n:02}::/16" for n in range(v6))]
    return {"dashboard": cidrs}


ROWS = [
    row(QUOTA, "warning", "the group of the head", allow=sources(60)),
    silent("IPv6 has a quota of its own", allow=sources(40, 40)),
    row(QUOTA, "warning", "take 6", security_group_ids=groups(4), workers=EFA),
    silent("five groups", security_group_ids=groups(4)),
    row(QUOTA, "error", "above 16", security_group_ids=groups(16)),
    row(QUOTA, "warning", "policies per role", iam=policies(21)),
    silent("twenty policies", iam=policies(20)),
    row(LITERAL, "warning", 'export CACHE="$HOME/x"', env={"CACHE": "~/x"}),
    row(LITERAL, "warning", "setup_commands", env={"LD_LIBRARY_PATH": "/x:${LD_LIBRARY_PATH}"}),
    row(LITERAL, "warning", "your image", "kubernetes", env={"PATH": "/x:$PATH"}),
    silent("nothing that a shell expands", env={"A": "5$", "B": "a~/b", "C": "~=1.2", "D": "$1"}),
    row(BREAKS, "error", 'export PATH="/x:$PATH"', env={"PATH": "/x:$PATH"}),
    row(BREAKS, "error", 'export PATH="/x:$PATH"', env={"PATH": "/x"}),
    row(BREAKS, "warning", "venv is lost", env={"PATH": "/x:/usr/bin/"}),
    silent("a whole PATH", env={"PATH": "/home/ubuntu/.ray/venv/bin:/usr/bin"}),
    row(BREAKS, "warning", "installer", env={"HOME": "/data"}),
    silent("the same home", env={"HOME": "/home/ubuntu/"}),
    row(BREAKS, "warning", "read-only", env={"UID": "1000"}),
    row(BREAKS, "warning", "head's role", env={"AWS_PROFILE": "ml"}),
    row("ray-variable", "error", "whole number", env={"RAY_max_io_workers": "many"}),
    row("env-credential", "warning", "user data", env={"WANDB_API_KEY": "hunter2"}),
    row("env-credential", "warning", "secret_env", "kubernetes", env={"HF_TOKEN": "hunter2"}),
    silent("a worker's identity", workers={"a": EFA["gpu"] | {"env": {"AWS_PROFILE": "ml"}}}),
]
