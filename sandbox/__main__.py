"""`python -m sandbox demo` and `python -m sandbox shell`."""

import argparse
import os
import signal
import subprocess
import sys
import time

import yaml

from sandbox.core import Sandbox
from sandbox.stack import PulumiError, Stack
from sandbox.tools import UPSTREAM, Unavailable

_WHAT_IS_REAL = """\
Real:      the Pulumi CLI, the components, terraform-provider-aws, kube-apiserver and etcd.
Stand-ins: moto for AWS, both Pulumi provider plugins, Helm, and the operators' status reports.
           No instance boots and no pod runs. Everything listens on loopback."""
_SCHEMALESS = "The charts' own files are absent, so CRDs are schemaless and values go unchecked."
_START = time.monotonic()


def _step(title: str) -> None:
    minutes, seconds = divmod(int(time.monotonic() - _START), 60)
    print(f"\n==> [{minutes}:{seconds:02}] {title}", flush=True)


def demo(stack: Stack) -> int:
    stack.echo = True
    _step("pulumi up")
    stack.up("--suppress-outputs")
    _step("pulumi stack output")
    stack.run("stack", "output", "--json")

    settings = yaml.safe_load(stack.config_file.read_text(encoding="utf-8"))["config"]
    ports = settings["ray:environment"].setdefault("ports", {})
    ports["dashboard"] = 61266 if ports.get("dashboard") != 61266 else 61267
    stack.configure(settings)
    _step(f"pulumi preview --diff, with ports.dashboard changed to {ports['dashboard']}")
    stack.preview("--diff")

    _step("pulumi destroy")
    stack.destroy("--suppress-outputs")
    _step("Done")
    return 0


def shell(stack: Stack) -> int:
    _step(f"A copy of the project, on the stack {stack.name!r}. Try `pulumi up`.")
    print("Leaving the shell discards the copy and all that was deployed.", flush=True)
    # Ctrl-C belongs to whatever runs in the shell. SIG_IGN would be inherited by it.
    signal.signal(signal.SIGINT, lambda *_: None)
    return subprocess.call([os.environ.get("SHELL", "sh")], cwd=stack.path, env=stack.env)


def main() -> int:
    commands = {"demo": demo, "shell": shell}
    parser = argparse.ArgumentParser(
        prog="python -m sandbox", description="Run the project on a local AWS and Kubernetes."
    )
    parser.add_argument(
        "command",
        choices=commands,
        help="demo: deploy, preview a change and destroy; shell: run pulumi yourself",
    )
    command = commands[parser.parse_args().command]
    for ending in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, lambda number, _: sys.exit(128 + number))
    print(_WHAT_IS_REAL)
    if UPSTREAM is None:
        print(_SCHEMALESS)
    try:
        _step("Starting a local AWS and Kubernetes")
        with Sandbox() as sandbox:
            return command(sandbox.stack("sandbox"))
    except (PulumiError, Unavailable) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130


if __name__ == "__main__":
    sys.exit(main())
