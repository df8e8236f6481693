"""The stand-in for the CloudWatch agent, as a layer of the machine image."""

from pathlib import Path

from sandbox.tools import cached

_HOME = "/opt/aws/amazon-cloudwatch-agent"
_SETTINGS = f"{_HOME}/etc/amazon-cloudwatch-agent.d"
_CONTROL = f"""\
#!/bin/sh -e
[ "$1 $2 $3 $4 $5 $7" = "-a append-config -m ec2 -c -s" ]
install -D "${{6#file:}}" "{_SETTINGS}/file_${{6##*/}}"
systemctl daemon-reload
systemctl restart amazon-cloudwatch-agent
"""
_UNIT = f"[Service]\nExecStart=bash -lc 'exec python3 {_HOME}/bin/agent.py {_SETTINGS}'\n"


def layer() -> Path:
    files = {
        f"{_HOME}/bin/amazon-cloudwatch-agent-ctl": _CONTROL,
        f"{_HOME}/bin/agent.py": Path(__file__).with_name("cloudwatch_agent.py").read_text(),
        "/etc/systemd/system/amazon-cloudwatch-agent.service": _UNIT,
    }

    def build(root: Path) -> None:
        for name, text in files.items():
            file = root / name.lstrip("/")
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(text)
            file.chmod(0o755 if text == _CONTROL else 0o644)

    return cached("host-cloudwatch", tuple(files.values()), build)
