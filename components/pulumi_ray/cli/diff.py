"""`pulumi-ray diff`: a preview as Markdown for a pull request."""

import argparse
import json

from pulumi_ray.cli import files
from pulumi_ray.diff.preview import Preview
from pulumi_ray.diff.report import blocked_by, report
from pulumi_ray.formats.located import NOTHING, Located

_MOST_BYTES = 256 * 2**20
_FIX = "Give it all that `pulumi preview --json` prints on standard output."


def run(arguments: argparse.Namespace) -> int:
    try:
        preview = _read(arguments.preview_json)
        cost = _cost(preview) if arguments.cost and not preview.failed else ""
        print(report(preview, arguments.fail_on, cost), end="")
    except (files.FileError, RecursionError) as error:
        # Pulumi prints nothing when it cannot even start, and the comment must not look clean.
        print(report(Preview(NOTHING)), end="")
        if isinstance(error, files.FileError):
            raise
        raise files.FileError(arguments.preview_json, "is nested too deeply.", _FIX) from None
    return files.ERRORS if preview.failed or blocked_by(preview, arguments.fail_on) else files.FINE


def _cost(preview: Preview) -> str:
    from pulumi_ray.diff.cost import cost_of  # it loads AWS's client
    from pulumi_ray.live.prices import Prices

    return cost_of(preview, Prices())


def _read(file: str) -> Preview:
    content = files.read(file, _MOST_BYTES)
    if len(content) > _MOST_BYTES:
        raise files.FileError(file, f"is larger than {_MOST_BYTES >> 20} MiB.", "Split the stack.")
    try:
        root = Located(json.loads(content))
    except ValueError as error:
        cause = "is empty." if not content.strip() else f"is not JSON: {error}."
        raise files.FileError(file, cause, _FIX, getattr(error, "lineno", None)) from None
    if not root.entries.keys() & {"steps", "diagnostics", "changeSummary"}:
        raise files.FileError(file, "is not a preview.", _FIX)
    return Preview(root)
