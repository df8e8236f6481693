import pulumi
import pytest

import pulumi_ray
from pulumi_ray.runtime.reporting import RefusedError
from tests.mocks import Declared, declare
from tests.support import DATA, changed, config, piped, problems

LAUNCHER = (DATA / "cases/launcher-flag-repeated/good.yaml").read_text()


@pytest.mark.parametrize("command", ["check", "import"])
@pytest.mark.parametrize(
    "flags",
    [
        "--redis-password=hunter2 --redis-password=hunter3",
        "--redis-password=a hunter2",
        "--system-config={key:hunter2}",
    ],
)
def test_a_finding_quotes_no_password(command, flags):
    result = piped(command, LAUNCHER.replace("--head", f"--head {flags}"))
    said = result.out if command == "check" else result.err
    assert "[start-flag-" in said
    assert "hunter" not in said


@pytest.mark.parametrize("platform", ["ec2", "kubernetes"])
def test_a_credential_in_env_is_reported_once_at_its_line_and_never_quoted(platform):
    worker = "{instance_type: c6i.large}" if platform == "ec2" else "{}"
    stack = f"""config:
  ray:environment:
    ray_version: 2.61.0
    {platform}: {{clusters: {{a: {{workers: {{w: {worker}}}}}}}}}
    env:
      DB_PASSWORD: hunter2
"""
    said = piped("check", stack).out
    assert said.count("[env-credential]") == 1
    assert ":6: warning: env.DB_PASSWORD: " in said
    assert "hunter" not in said


URL = "https://me:hunter2@example.com/a"
EC2, JOB, SERVICE = "ec2.clusters.a", "kubernetes.jobs.a", "kubernetes.services.b"
STACK = changed(
    {"ray_version": "2.61.0", "ignore_rules": ["env-credential"]},
    {
        f"{EC2}.workers.w.instance_type": "c6i.large",
        f"{JOB}.entrypoint": "true",
        f"{SERVICE}.serve_config.applications": [{"import_path": "a:b"}],
    },
)
VARIABLE = [{"name": "RAY_AUTH_TOKEN", "value": "hunter2"}]


@pytest.mark.parametrize(
    ("path", "value", "fix"),
    [
        ("env.INDEX", URL, "secret_env"),
        ("tags.source", URL, "Remove it"),
        ("tags", {URL: "a"}, "Remove it"),
        ("ray_version", URL, "Remove it"),
        (f"{EC2}.pip", [f"--extra-index-url={URL}"], "PIP_EXTRA_INDEX_URL"),
        (f"{EC2}.workers.w.setup_commands", [f"git clone {URL}"], '"$NAME"'),
        (f"{EC2}.container.image", URL, "Remove it"),
        (f"{EC2}.cluster_config.rsync_exclude", [URL], "Remove it"),
        (f"{EC2}.start_params.redis-password", "hunter2", "redis.password"),
        (f"{JOB}.entrypoint", f"python a.py --db {URL}", '"$NAME"'),
        (f"{JOB}.runtime_env.pip", [f"a @ git+{URL}"], "${NAME}"),
        (f"{JOB}.runtime_env.working_dir", URL, "local folder"),
        (f"{JOB}.redis.address", "redis://:hunter2@redis", "redis.password"),
        (f"{JOB}.pod_template.spec.containers", [{"name": "ray", "args": [URL]}], "secretKeyRef"),
        (f"{JOB}.manifest.metadata.annotations.a", URL, "Secret"),
        (f"{JOB}.pod_template.spec.containers", [{"name": "ray", "env": VARIABLE}], "secretKeyRef"),
        (
            f"{SERVICE}.serve_config.applications",
            [{"import_path": "a:b", "args": {"a": URL}}],
            "os.",
        ),
        ("kubernetes.operator.repository", URL, "mirror"),
        ("kubernetes.volcano.values.custom.a", URL, "secretKeyRef"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_credential_in_any_setting_is_one_error_that_does_not_quote_it(path, value, fix):
    result = piped("check", {"config": config(changed(STACK, {path: value}))})
    assert (result.status, result.out.count(": error: ")) == (1, 1), result.out
    assert f": error: {path}" in result.out
    assert fix in result.out
    assert "hunter" not in result.out + result.err


def test_the_ways_that_the_fixes_name_are_accepted():
    safe = {
        f"{EC2}.secret_env": {"PIP_EXTRA_INDEX_URL": {"ssm": "/index"}, "NAME": {"ssm": "/git"}},
        f"{EC2}.setup_commands": ['pip install "git+https://$NAME@example.com/a"'],
        f"{JOB}.secret_env.NAME": {"secret": "git", "key": "token"},
        f"{JOB}.entrypoint": 'python a.py --db "postgres://me:$NAME@db"',
        f"{JOB}.runtime_env.pip": ["a @ git+https://me:${NAME}@example.com/a"],
        "ignore_rules": [],
    }
    settings = changed(STACK, safe)
    assert (problems(settings), problems(settings, "warning")) == ({}, {})


def test_an_index_in_secret_env_is_said_to_come_too_late_for_installing_ray():
    settings = changed(STACK, {f"{EC2}.secret_env.PIP_INDEX_URL": {"ssm": "/index"}})
    assert "image that has Ray" in problems(settings, "warning")[f"{EC2}.secret_env.PIP_INDEX_URL"]
    assert not problems(changed(settings, {f"{EC2}.image": "ami-0123abcd"}), "warning")


@pytest.mark.parametrize("wrap", [str, pulumi.Output.from_input], ids=["plain", "Output"])
@pytest.mark.parametrize(
    "program",
    [
        lambda url: pulumi_ray.RayJob("a", ray_version="2.61.0", entrypoint=url).urn,
        lambda url: pulumi_ray.RayNetwork("a", tags={"a": url}).urn,
        lambda url: pulumi_ray.Ec2RayCluster("a", ray_version="2.61.0", env={"A": url}).urn,
        lambda url: (
            pulumi_ray.Ec2RayCluster("a", ray_version="2.61.0", network={"tags": {"a": url}}).urn
        ),
    ],
    ids=["job", "network", "ec2", "a cluster's network"],
)
def test_a_component_registers_nothing_with_a_credential(program, wrap):
    declared = Declared()
    with pytest.raises(RefusedError, match="holds a URL with a password") as refusal:
        declare(lambda: program(wrap(URL)), declared=declared)
    assert "hunter" not in f"{refusal.value} {declared.resources} {declared.warnings}"
