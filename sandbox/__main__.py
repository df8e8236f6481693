"""`python -m sandbox demo` and `python -m sandbox shell`."""

import argparse
import os
import re
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack

import yaml

from pulumi_ray.core.data import merge
from pulumi_ray.upstream.versions import NEWEST_RAY
from sandbox.cluster import BootedCluster
from sandbox.core import Sandbox
from sandbox.kubectl import Kubectl, KubectlError
from sandbox.kubernetes.control_plane import CONTEXT
from sandbox.namespaces import CannotBootError
from sandbox.stack import PulumiError, Stack
from sandbox.supplied import Supplied
from sandbox.tools import UnavailableError
from sandbox.upstream import FOLDER_MISSING, HOW_TO_SUPPLY, LOST_CHECKS

_WHAT_IS_REAL = """\
Real:      the Pulumi CLI, the components, terraform-provider-aws, kube-apiserver and etcd.
Stand-ins: moto for AWS, and Pulumi's AWS plugin. The servers listen on loopback."""
_NO_PODS = """\
Pods:      none runs. Pulumi's Kubernetes plugin, Helm and the operators are stand-ins."""
_PODS = """\
Pods:      real, on one node in namespaces, with the plugin, charts and images you supplied."""
_BOOTING = """\
Instances: real systemd, cloud-init, sshd and Ray, firewalled by the deployed security groups.
           Each is Debian in namespaces with no way out, in place of Ubuntu on a virtual machine."""
_PROGRESS_SECONDS = 15
_START = time.monotonic()


def _step(title: str) -> None:
    minutes, seconds = divmod(int(time.monotonic() - _START), 60)
    print(f"\n==> [{minutes}:{seconds:02}] {title}", flush=True)


def _show_task(sandbox: Sandbox) -> None:
    _step("A task that needs one CPU. The head has none, so it waits for the autoscaler's worker")
    (head,) = BootedCluster(sandbox, "*").instances("head")
    name = next(tag["Value"] for tag in head["Tags"] if tag["Key"] == "ray-cluster-name")
    worker = BootedCluster(sandbox, name).task(timeout=180)
    print(f"Submitted on the head {head['InstanceId']} at {head['PrivateIpAddress']}.")
    print(f"The task returned the address where it ran: {worker['PrivateIpAddress']},")
    print(f"which is the {worker['InstanceType']} worker {worker['InstanceId']}.")


def _show_jobs(sandbox: Sandbox, stack: Stack) -> None:
    for name, job in stack.outputs()["kubernetes"]["jobs"].items():
        _step(f"The Kubernetes job {name}, run by KubeRay in a queue of Volcano's")
        kubectl = Kubectl(CONTEXT, sandbox.env, job["namespace"])
        kubectl("wait", f"rayjob/{name}", "--for=jsonpath={.status.endTime}", "--timeout=4m")
        print(kubectl("logs", f"job/{name}"), kubectl("get", "rayjob", name), sep="\n", end="")


def _start(cleanup: ExitStack) -> Sandbox:
    supplied = Supplied.from_environment()
    node = [NEWEST_RAY] if supplied.runs_operators else []
    # The official plugin would wait for pods, so it is of use only with the rest.
    supplied = supplied if node else Supplied(pulumi=supplied.pulumi)
    try:
        sandbox = cleanup.enter_context(Sandbox(boot=True, node=node, supplied=supplied))
    except CannotBootError as reason:
        print(f"No instance will boot, so no Ray task will run: {reason}\n{_NO_PODS}")
        return cleanup.enter_context(Sandbox(supplied=Supplied(pulumi=supplied.pulumi)))
    print(_BOOTING, _PODS if node else _NO_PODS, sep="\n")
    return sandbox


def _stack(sandbox: Sandbox) -> Stack:
    stack = sandbox.stack("sandbox")
    if sandbox.chart_settings:
        charts = {"config": {"ray:environment": {"kubernetes": sandbox.chart_settings}}}
        stack.configure(merge(yaml.safe_load(stack.config_file.read_text("utf-8")), charts))
    return stack


def _update(sandbox: Sandbox, stack: Stack, run: Callable[[str], str]) -> None:
    """Run an update. Unless Pulumi's output is echoed, print progress and then its summary."""
    if stack.echo:
        run("--suppress-outputs")
        return
    before, is_over = len(sandbox.journal()), threading.Event()

    def count() -> None:
        shown = 0
        while not is_over.wait(_PROGRESS_SECONDS):
            if len(done := sandbox.journal()[before:]) > shown:
                shown, kind = len(done), done[-1]["urn"].split("::")[2].rpartition(":")[2]
                print(f"{shown:3} resources done. The last one: {kind}", flush=True)

    threading.Thread(target=count, daemon=True).start()
    try:
        printed = run("--suppress-outputs")
    finally:
        is_over.set()
    summary = re.search(r"^Resources:.*?^Duration: \S+", printed, re.MULTILINE | re.DOTALL)
    print(summary[0] if summary else printed)


def _show_addresses(stack: Stack) -> None:
    if stack.echo:
        stack.run("stack", "output", "--json")
        return
    for platform, sections in stack.outputs().items():
        for section in ("clusters", "jobs"):
            for name, outputs in sections.get(section, {}).items():
                print(f"{platform}.{section}.{name}.dashboard_url: {outputs['dashboard_url']}")


def _show_diff(stack: Stack) -> None:
    if stack.echo:
        stack.preview("--diff")
        return
    argv = [sys.executable, "-m", "pulumi_ray.cli", "diff", "-"]
    comment = subprocess.check_output(argv, input=stack.preview("--json"), encoding="utf-8")
    print(comment.partition("\n<details>")[0], end="")


def demo(sandbox: Sandbox, stack: Stack) -> int:
    _step("pulumi up")
    _update(sandbox, stack, stack.up)
    _step("pulumi stack output")
    _show_addresses(stack)
    if sandbox.boots:
        _show_task(sandbox)
    if sandbox.supplied.runs_operators:
        _show_jobs(sandbox, stack)

    settings = yaml.safe_load(stack.config_file.read_text(encoding="utf-8"))["config"]
    ports = settings["ray:environment"].setdefault("ports", {})
    ports["dashboard"] = 61266 if ports.get("dashboard") != 61266 else 61267
    stack.configure(settings)
    _step(f"A preview, with ports.dashboard changed to {ports['dashboard']}")
    _show_diff(stack)

    _step("pulumi destroy")
    _update(sandbox, stack, stack.destroy)
    _step("Done" if stack.echo else "Done. For all that Pulumi prints: make demo OPTIONS=--verbose")
    return 0


def shell(_: Sandbox, stack: Stack) -> int:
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
        help="demo: deploy, run a task, preview a change and destroy; shell: run pulumi yourself",
    )
    parser.add_argument("--verbose", action="store_true", help="show all that Pulumi prints")
    arguments = parser.parse_args()
    for signal_number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(signal_number, lambda number, _: sys.exit(128 + number))
    print(_WHAT_IS_REAL)
    try:
        _step("Starting a local AWS and Kubernetes")
        with ExitStack() as cleanup:
            sandbox = _start(cleanup)
            if sandbox.lacks_upstream:
                print(FOLDER_MISSING)
            stack = _stack(sandbox)
            stack.echo = arguments.verbose
            status = commands[arguments.command](sandbox, stack)
            if sandbox.lacks_upstream:
                print(f"\n{FOLDER_MISSING}", "In this run:", LOST_CHECKS, HOW_TO_SUPPLY, sep="\n")
            return status
    except (KubectlError, PulumiError, TimeoutError, UnavailableError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130


if __name__ == "__main__":
    sys.exit(main())
