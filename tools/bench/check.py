"""Whole-process times of `pulumi-ray check`: beside Ray's own validator, and as input grows."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import yaml

from tools.bench import Ratio

_DATA = Path(__file__).resolve().parents[2] / "tests/data"
_LAUNCHER = _DATA / "launchers/docker.yaml"
_MANIFEST = _DATA / "cases/exec-probe/good.yaml"
_CHECK = [str(Path(sys.executable).with_name("pulumi-ray")), "check"]
_RUNS = 5
# validate_config refuses a file whose defaults are not filled in, so `ray up` prepares it first.
_VALIDATE = """
import sys, yaml
from ray.autoscaler._private.util import prepare_config, validate_config
with open(sys.argv[1]) as file:
    validate_config(prepare_config(yaml.safe_load(file)))
"""


def measure() -> Iterator[Ratio]:
    ours, theirs = _best_times([*_CHECK, _LAUNCHER], [sys.executable, "-c", _VALIDATE, _LAUNCHER])
    yield Ratio("`check` on a launcher file / Ray's `validate_config`", ours, theirs, 0.3)
    with tempfile.TemporaryDirectory() as folder:
        large, small = (_write_manifests(Path(folder), count) for count in (1000, 100))
        many, few = _best_times([*_CHECK, large], [*_CHECK, small])
    yield Ratio("`check` on 1,000 manifests / on 100", many, few, 11)


def _write_manifests(parent: Path, count: int) -> Path:
    """A folder with one cluster in each file."""
    folder = parent / str(count)
    folder.mkdir()
    manifest = yaml.safe_load(_MANIFEST.read_bytes())
    for index in range(count):
        manifest["metadata"]["name"] = name = f"cluster-{index}"
        (folder / f"{name}.yaml").write_text(yaml.safe_dump(manifest), encoding="utf-8")
    return folder


def _best_times(*commands: list[str | Path]) -> list[float]:
    """Returns each command's best time. They take turns, so that load affects all alike."""
    rounds = [[_seconds(command) for command in commands] for _ in range(_RUNS)]
    return [min(times) for times in zip(*rounds, strict=True)]


def _seconds(command: list[str | Path]) -> float:
    began = time.perf_counter()
    subprocess.run(command, check=True, capture_output=True)
    return time.perf_counter() - began
