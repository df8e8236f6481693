"""Records what this version deploys, for tests/e2e/test_upgrade.py to preview later versions over.

Run it once for resource release. It deploys the version's stack file, or a copy of the latest one.
"""

import argparse
import json
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from graphlib import TopologicalSorter
from importlib.metadata import version
from pathlib import Path
from typing import Any

from packaging.version import Version

from sandbox import Sandbox, Stack
from sandbox.tools import CHECKOUT

RECORDS = CHECKOUT / "tests" / "data" / "state"
STACK = "recorded"
STACK_FILE, STATE_FILE = f"Pulumi.{STACK}.yaml", "state.json"

Resource = dict[str, Any]

# When and from which line a resource was created, which no preview reads.
_HISTORY = {"created", "modified", "sourcePosition", "managedFields"}


def records() -> list[Path]:
    """Returns the folder of each recorded version, oldest first."""
    folders = (file.parent for file in RECORDS.glob(f"*/{STACK_FILE}"))
    return sorted(folders, key=lambda folder: Version(folder.name))


@contextmanager
def plain_sandbox() -> Iterator[Sandbox]:
    """Yields a sandbox that is the same on every machine, with none of upstream's files."""
    with Sandbox(upstream=False) as sandbox:
        sandbox.kubernetes.install_schemaless_crd("monitoring.coreos.com/v1", "PodMonitor")
        sandbox.aws("route53").create_hosted_zone(Name="example.com", CallerReference="1")
        sandbox.aws("ssm").put_parameter(Name="/ml/hf-token", Value="fake", Type="SecureString")
        yield sandbox


def empty_stack(sandbox: Sandbox, folder: Path) -> Stack:
    """Returns an undeployed stack with a record's stack file, and the code that it names."""
    stack = sandbox.stack(STACK, folder / STACK_FILE)
    if (folder / "code").exists():
        shutil.copytree(folder / "code", stack.config_file.with_name("code"))
    return stack


def record(folder: Path) -> str:
    with plain_sandbox() as sandbox:
        stack = empty_stack(sandbox, folder)
        # The first update creates the namespace, and then stops for the Secret that goes in it.
        stack.run("up", "--yes", check=False)
        secret = {"name": "ranker-secrets", "namespace": "ray"}
        sandbox.kubernetes.create(
            {"apiVersion": "v1", "kind": "Secret", "metadata": secret, "data": {"hf-token": ""}}
        )
        stack.up()
        resources = _ordered(_without_history(stack.state("--show-secrets")))
    lines = (json.dumps(resource, sort_keys=True, separators=(",", ":")) for resource in resources)
    text = "[\n" + ",\n".join(lines) + "\n]\n"
    # The paths of assets. Pulumi compares their hashes.
    text = text.replace(str(CHECKOUT / "components"), "/site-packages")
    text = text.replace(sandbox.env["TMPDIR"], "/tmp")
    for local in (CHECKOUT, sandbox.workdir, sys.prefix):
        if str(local) in text:
            raise SystemExit(f"The state holds {local}, so it would differ on another machine.")
    return text


def _without_history(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_history(item) for key, item in value.items() if key not in _HISTORY}
    return [_without_history(item) for item in value] if isinstance(value, list) else value


def _ordered(resources: list[Resource]) -> list[Resource]:
    """Sorts resources after their dependencies, as Pulumi demands, in a repeatable order."""
    by_urn = {resource["urn"]: resource for resource in resources}
    order: TopologicalSorter[str] = TopologicalSorter()
    for urn, resource in sorted(by_urn.items()):
        resource["dependencies"] = sorted(resource.get("dependencies", []))
        for urns in resource.get("propertyDependencies", {}).values():
            (urns or []).sort()
        provider = resource.get("provider", "").rpartition("::")[0]
        order.add(urn, *filter(None, [resource.get("parent"), provider, *resource["dependencies"]]))
    return [by_urn[urn] for urn in order.static_order()]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tools.record_state", description=__doc__)
    parser.add_argument("--force", action="store_true", help="overwrite an unreleased record")
    force = parser.parse_args().force
    folder = RECORDS / version("pulumi-ray")
    if (folder / STATE_FILE).exists() and not force:
        parser.error(f"{folder.name} is recorded. A new record would hide what has changed since.")
    if not folder.exists():
        shutil.copytree(records()[-1], folder, ignore=shutil.ignore_patterns(STATE_FILE))
    (folder / STATE_FILE).write_text(record(folder), encoding="utf-8")
    print(f"Wrote {(folder / STATE_FILE).relative_to(CHECKOUT)}")


if __name__ == "__main__":
    main()
