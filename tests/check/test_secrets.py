import pytest

from tests.support import DATA, piped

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
