"""`pulumi-ray diff` on real previews of one deployed stack."""

import pytest

from tests.support import ROOT, changed, config, piped, settings_of

TRAIN, SHARED = "ec2.clusters.train", "kubernetes.clusters.shared"
API = {"serve_config": {"applications": [{"import_path": "main:app"}]}, "workers": {"cpu": {}}}
SETTINGS = changed(
    settings_of(ROOT / "stacks/Pulumi.sandbox.yaml"), {"kubernetes.services.api": API}
)


def diff_of(stack, *flags):
    preview = stack.run("preview", "--json", *flags, check=False).stdout
    return piped("diff", preview, flags=["--fail-on", "replace,delete"])


@pytest.fixture(scope="module")
def diff(sandbox):
    stack = sandbox.stack("prod", config(SETTINGS))
    stack.up()

    def after(changes):
        stack.configure(config(changed(SETTINGS, changes)))
        return diff_of(stack)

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
        }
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
        each.endswith(" Cause: `ports.dashboard` (`61265` → `61266`).") for each in disrupted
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
    summary = result.out.partition("\n\n<details>")[0]
    assert "Cause: `head.instance_type` (`m6i.large` → `m6i.xlarge`)." in summary
    quoted = "".join(f"> {line}".rstrip() + "\n" for line in summary.splitlines())
    assert quoted in (ROOT / "README.md").read_text(), quoted


def test_a_deletion(diff):
    result = diff({"ec2": None, "kubernetes.jobs": None, f"{SHARED}.network_policy": False})
    assert result.status == 1
    assert items(result, "Deleted") == [
        "- **Deleted:** EC2 cluster `ray-train`, with its head and all workers.",
        "- **Deleted:** RayJob `ray/report`.",
    ]
    (opened,) = items(result, "Opens")
    assert opened.startswith("- **Opens** every port to **everyone**, on the head of RayCluster")
    assert items(result, "Closes") == []


def test_a_failure(diff):
    result = diff({"ports.gcs": 16400})
    assert result.status == 1
    assert result.out.startswith("### Preview of `prod` failed\n")
    assert "ports.gcs: 16400 lies inside the worker port range" in result.out


def test_one_too_large_for_a_comment(diff):
    result = diff({"env": {f"VARIABLE_{n}": "x" * 100 for n in range(300)}})
    assert 50_000 < len(result.out) < 65_536
    assert len(items(result, "Replaced")) == 2
    assert result.out.count(" more lines\n```\n\n</details>") >= 4


def test_a_secret_output_stays_masked(sandbox):
    program = """
import pulumi, pulumi_ray
pulumi_ray.RayCluster("c", ray_version="2.61.0", env={"KEY": pulumi.Output.secret("hunter2")})
"""
    result = diff_of(sandbox.stack("secret", {}, program), "--show-secrets")
    assert "RayCluster default/c" in result.out
    assert "[secret]" in result.out
    assert "hunter2" not in result.out
