"""`pulumi preview` of a full environment, beside a flat program that declares the same."""

import shutil
import statistics
import time
from collections.abc import Iterator

import yaml

from sandbox import Sandbox
from sandbox.tools import CHECKOUT
from tools.bench import Ratio, flat

_RUNS = 5


def measure() -> Iterator[Ratio]:
    config = yaml.safe_load((CHECKOUT / "tests/data/Pulumi.complete.yaml").read_text())["config"]
    settings = config["ray:environment"]
    del settings["network"], settings["kubernetes"]["context"], settings["allow"]["dashboard"][1:]
    ours = (CHECKOUT / "stacks/__main__.py").read_text()
    programs = {"ours": ours, "flat": "import flat\nflat.declare()\n"}
    times: dict[str, list[float]] = {name: [] for name in programs}
    with Sandbox() as sandbox:
        stack = sandbox.stack("bench", config, f"import flat\nflat.record()\n{ours}")
        main = stack.path / "stacks/__main__.py"
        shutil.copy(flat.__file__, main.parent)
        stack.up()
        for _ in range(_RUNS):
            for name, program in programs.items():
                main.write_text(program)
                started, changes = time.monotonic(), stack.changes()
                times[name].append(time.monotonic() - started)
                differing = [
                    s["urn"] for s in changes if (s.get("newState") or s["oldState"])["custom"]
                ]
                if differing:
                    raise RuntimeError(f"{name} does not declare what is deployed: {differing}")
        count = sum(resource["custom"] for resource in stack.state())
    medians = (statistics.median(each) for each in times.values())
    yield Ratio(
        f"Preview of {count} resources / a flat program", next(medians), next(medians), 1.15
    )
