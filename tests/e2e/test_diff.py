"""`pulumi-ray diff` on real previews of one deployed stack."""

import re

import pytest

from pulumi_ray.core.data import dig, without_nulls
from tests.price_list import OFFERS, answering
from tests.support import ROOT, changed, config, piped, settings_of

TRAIN, SHARED = "ec2.clusters.train", "kubernetes.clusters.shared"
API = {"serve_config": {"applications": [{"import_path": "main:app"}]}, "workers": {"cpu": {}}}
SETTINGS = changed(
    settings_of(ROOT / "stacks/Pulumi.sandbox.yaml"), {"kubernetes.services.api": API}
)


def diff_of(stack, *flags, ours=("--fail-on", "replace,delete")):
    preview = stack.run("preview", "--json", *flags, check=False).stdout
    return piped("diff", preview, flags=ours)


@pytest.fixture(scope="module")
def diff(sandbox):
    stack = sandbox.stack("prod", config(SETTINGS))
    stack.up()

    def after(changes, *flags, **options):
        stack.configure(config(without_nulls(changed(SETTINGS, changes))))
        return diff_of(stack, *flags, **options)

    return after


def items(result, verb):
    return [line for line in result.out.splitlines() if line.startswith(f"- **{verb}")]


def test_no_change(diff):
    result = diff({})
    # Without upstream's files, the sandbox has a warning of its own.
    summary = result.out.partition("\n<details><summary><code>Warnings")[0]
    assert (result.status, summary) == (0, "### Preview of `prod`: no changes\n")
    assert "All resources" not in result.out


def test_scaling_passes_the_gate(diff):
    result = diff(
        {
            f"{TRAIN}.workers.cpu.max": 6,
            f"{TRAIN}.workers.gpu": {"instance_type": "g5.xlarge", "max": 2},
            f"{SHARED}.workers.cpu.max": 6,
            "kubernetes.queues.research.capability.cpu": 32,
        },
        ours=["--fail-on", "replace,delete,access"],
    )
    assert result.status == 0
    assert "- Queue `research`: `capability.cpu` `16` → `32`.\n" in result.out
    assert "- EC2 cluster `ray-train`: at most 4 → 20 CPUs and 0 → 2 GPUs.\n" in result.out
    assert "- RayCluster `ray/shared`: at most 9.5 → 13.5 CPUs.\n" in result.out
    assert "\n-    max_workers: 2\n+    max_workers: 6\n" in result.out
    assert "\n-      maxReplicas: 4\n+      maxReplicas: 6\n" in result.out
    assert [line[:14] for line in items(result, "")] == ["- **Reloaded:*"]


def test_a_port_change_names_its_setting_and_no_harmless_one(diff):
    result = diff({"ports.dashboard": 61266, f"{TRAIN}.workers.cpu.max": 3, "tags.team": "ml"})
    assert result.status == 1
    disrupted = [*items(result, "Replaced"), *items(result, "Runs"), *items(result, "Restarted")]
    assert len(disrupted) == 4
    assert all(
        line.endswith(" Cause: `ports.dashboard` (`61265` → `61266`).") for line in disrupted
    )
    for verb, port in (("Opens", 61266), ("Closes", 61265)):
        line = items(result, verb)[0]
        assert line.startswith(f"- **{verb}** `dashboard {port}` to `10.0.0.0/16`, on the head of ")
        assert line.count("the head of ") == 4
    assert result.out.index("Replaced") < result.out.index("Opens") < result.out.index("<details>")


def test_a_head_replacement_as_the_readme_shows_it(diff):
    result = diff(
        {
            f"{TRAIN}.head.instance_type": "m6i.xlarge",
            f"{TRAIN}.workers.cpu.max": 10,
            f"{TRAIN}.allow.client": ["10.8.0.0/16"],
        }
    )
    summary = result.out.partition("\n\n<details")[0]
    assert "Cause: `head.instance_type` (`m6i.large` → `m6i.xlarge`)." in summary
    quoted = "".join(f"> {line}".rstrip() + "\n" for line in summary.splitlines())
    assert quoted in (ROOT / "README.md").read_text(), quoted


def test_deletions_are_listed_and_fail_the_gate(diff):
    result = diff({"ec2": None, "kubernetes.jobs": None, f"{SHARED}.network_policy": False})
    assert result.status == 1
    assert items(result, "Deleted") == [
        "- **Deleted:** EC2 cluster `ray-train`, with its head and all workers.",
        "- **Deleted:** RayJob `ray/report`.",
    ]
    (opened,) = items(result, "Opens")
    assert opened.startswith("- **Opens** every port to **everyone**, on the head of RayCluster")
    assert items(result, "Closes") == []


def section(result, title):
    return result.out.partition(f"#### {title}\n\n")[2].partition("\n\n")[0].splitlines()


def test_access_and_capacity_are_listed_and_credentials_are_masked(diff):
    plain = {"BlockDeviceMappings": [{"DeviceName": "/dev/sda1", "Ebs": {"Encrypted": False}}]}
    result = diff(
        {
            f"{TRAIN}.iam.policy_arns": ["arn:aws:iam::aws:policy/AdministratorAccess"],
            f"{TRAIN}.workers.cpu": {"min": 2, "spot": True, "disk_gib": 500, "node_config": plain},
            f"{TRAIN}.workers.gpu": {"instance_type": "g5.xlarge", "min": 2},
            f"{TRAIN}.setup_commands": ["login --password 'correct horse'"],
            SHARED: {"auth": "none", "network_policy": False, "restricted": False},
            f"{SHARED}.workers.cpu": {"min": 3, "spot": True},
            "kubernetes.services.api": {"expose": "public", "allow_public": ["serve"]},
            "kubernetes.services.api.allow.serve": ["0.0.0.0/0"],
            "env.HF_TOKEN": "hunter2hunter2",
        },
        ours=["--fail-on", "access"],
    )
    assert (result.status, "**Blocked:** this would change access." in result.out) == (1, True)
    assert {line.partition(". ")[0] for line in section(result, "Access")} == {
        "- **Turned off:** for EC2 cluster `ray-train` (`cpu`), the encryption of a disk.",
        "- **Turned off:** for RayCluster `ray-shared`, `auth`",
        "- **Turned off:** for RayCluster `ray-shared`, `network_policy`",
        "- **Turned off:** for RayCluster `ray-shared` (`head`, `cpu`), `restricted`, so that it "
        "may run as root.",
        "- **Turned off:** for RayService `ray-api`, its private address",
        "- **Turned off:** for RayService `ray-api`, the rule that keeps the port `serve` from the "
        "whole internet.",
        "- **Gains:** EC2 cluster `ray-train`, the policy "
        "`arn:aws:iam::aws:policy/AdministratorAccess`.",
    }
    assert section(result, "Capacity")[:3] == [
        "- EC2 cluster `ray-train`, group `cpu`: **always on** 1 → 2, on-demand → **Spot**, disks "
        "of 128 → 500 GiB.",
        "- EC2 cluster `ray-train`, group `gpu`: **always on** 0 → 2, `g5.xlarge`, on-demand, "
        "disks of 128 GiB.",
        "- RayCluster `ray/shared`, group `cpu`: **always on** 1 → 3, on-demand → **Spot**.",
    ]
    assert re.search(r"export HF_TOKEN=\(masked-\d\)", result.out)
    assert ("hunter2" in result.out, "horse" in result.out) == (False, False)


def test_renaming_and_suspending(diff):
    train = dig(SETTINGS, *TRAIN.split("."))
    result = diff({TRAIN: None, "ec2.clusters.learn": train, f"{SHARED}.suspended": True})
    assert items(result, "")[0].startswith(
        "- **Renamed:** EC2 cluster `ray-train`, to `ray-learn`. The whole cluster is deleted"
    )
    assert items(result, "Suspended")[0].startswith("- **Suspended:** RayCluster `ray/shared`.")


def test_cost(diff, fake_aws):
    """An hour of a disk is $0.0128, and of the NAT gateway with its address $0.06."""
    fake_aws.answer = answering(OFFERS)
    gpu = {f"{TRAIN}.workers.gpu": {"instance_type": "g5.xlarge", "min": 1, "max": 3}}
    result = diff(gpu, "--show-sames", ours=["--cost"])
    assert section(result, "Cost")[2:] == [
        "| Idle, a month | $281.49 | $1,020.83 | **+$739.34** |",
        "| At most, an hour | $0.60 | $3.64 | **+$3.04** |",
    ]
    assert "the pods of RayCluster `ray/shared` that name no instance type" in result.out
    assert "Only what changes" not in result.out

    result = diff({f"{TRAIN}.workers.cpu.instance_type": "c6i.xlarge"}, ours=["--cost"])
    assert "for lack of a price:** `c6i.xlarge` in `eu-west-1`." in result.out
    assert "Only what changes is counted" in result.out
    assert "`c6i.large` → `c6i.xlarge`" in section(result, "Capacity")[0]

    fake_aws.answer = lambda _: (400, '{"__type": "AccessDeniedException", "message": "No."}')
    result = diff({f"{TRAIN}.workers.cpu.instance_type": "c6i.xlarge"}, ours=["--cost"])
    assert (result.status, "$" in section(result, "Cost")[0]) == (0, False)
    assert section(result, "Cost")[0].startswith(
        "Prices are not available: `An error occurred (Acc"
    )


def test_a_failed_preview_is_reported(diff):
    result = diff({"ports.gcs": 16400})
    assert result.status == 1
    assert result.out.startswith("### Preview of `prod` failed\n")
    assert "ports.gcs: 16400 lies inside the worker port range" in result.out


def test_a_diff_too_large_for_a_comment(diff):
    result = diff({"env": {f"VARIABLE_{n}": "x" * 100 for n in range(300)}})
    assert 50_000 < len(result.out) < 65_536
    assert len(items(result, "Replaced")) == 2
    assert result.out.count(" more lines\n```\n\n</details>") >= 4


def test_a_secret_output_stays_masked(sandbox):
    program = """
import pulumi, pulumi_ray
env = {"KEY": pulumi.Output.secret("hunter2")}
pulumi_ray.RayCluster("c", ray_version="2.61.0", env=env, ignore_rules=["not-installed"])
"""
    result = diff_of(sandbox.stack("secret", {}, program), "--show-secrets")
    assert "RayCluster default/c" in result.out
    assert "[secret]" in result.out
    assert "hunter2" not in result.out
