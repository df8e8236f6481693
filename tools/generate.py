"""Writes the files that are generated from the models and the rules: `make generate`."""

import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from pulumi_ray.kubernetes.schedulers.volcano.settings import QueueSpec
from pulumi_ray.kubernetes.workloads.settings import WorkloadSpec
from tools import rules, schema
from tools.models import models, python_type, title

ROOT = Path(__file__).resolve().parent.parent

_ARGS_HEADER = '''\
"""The types of the components' arguments. Written by `make generate` from the spec models."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

from pulumi import Input
from typing_extensions import Required, TypedDict
'''


def arguments() -> str:
    lines = [_ARGS_HEADER]
    for model in models():
        lines += [f"class {title(model)}Args(TypedDict, total=False):"]
        for key, field in model.model_fields.items():
            # A component declares these two itself, since they may also be components.
            if (key == "queue" and issubclass(model, WorkloadSpec)) or (
                key == "parent" and model is QueueSpec
            ):
                continue
            required = field.is_required() and key not in model.inherits
            lines += [
                f"    {key}: "
                + (f"Required[{python_type(field)}]" if required else python_type(field))
            ]
    command = [sys.executable, "-m", "ruff", "format", "--stdin-filename", "args.py"]
    source = "\n".join(lines)
    return subprocess.run(
        command, input=source, text=True, capture_output=True, check=True, cwd=ROOT
    ).stdout


def _with_table(page: Path, table: str) -> str:
    """Returns a hand-written page with a new table under its marker."""
    marked = r"(<!-- `make generate` writes this table\. -->\n\n)(\|.*\n)*"
    return re.sub(marked, lambda match: match[1] + table, page.read_text(encoding="utf-8"))


def generated() -> Iterator[tuple[Path, str]]:
    yield ROOT / "components/pulumi_ray/args.py", arguments()
    from tools import package, reference  # they import args.py, so it is written first

    yield from {
        ROOT / "components/pulumi_ray/provider/schema.json": package.text(),
        ROOT / "docs/rules.md": rules.page(),
        ROOT / "components/pulumi_ray/core/optional_rules.txt": rules.optional_names(),
        ROOT / "docs/reference.md": reference.page(),
        ROOT / "components/pulumi_ray/project/stack.schema.json": schema.text(),
        ROOT / "docs/ports.md": _with_table(ROOT / "docs/ports.md", reference.ports_table()),
    }.items()


if __name__ == "__main__":
    for path, text in generated():
        path.write_text(text, encoding="utf-8")
