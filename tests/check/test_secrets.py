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
