"""`pulumi-ray diff`: a preview as Markdown for a pull request."""

import argparse
import json

from pulumi_ray.cli import files
from pulumi_ray.cli.files import FileError
from pulumi_ray.diff.preview import Preview
from pulumi_ray.diff.report import render_report
from pulumi_ray.formats.located import NOTHING, Located

_MAX_BYTES = 256 * 2**20
_FIX = "Pass the whole standard output of `pulumi preview --json`."


def run(arguments: argparse.Namespace) -> int:
    try:
        preview = _read(arguments.preview_json)
        cost = _cost(preview) if arguments.cost and not preview.failed else ""
        report = render_report(preview, arguments.fail_on, cost)
    except (FileError, RecursionError) as error:
        # Pulumi prints nothing when it cannot even start, and the comment must not look clean.
        print(render_report(Preview(NOTHING)).markdown, end="")
        if isinstance(error, FileError):
            raise
        raise FileError(arguments.preview_json, "The JSON is nested too deeply.", _FIX) from None
    print(report.markdown, end="")
    return files.FINE if report.passes else files.ERRORS


def _cost(preview: Preview) -> str:
    from pulumi_ray.diff.cost import cost_section  # it loads AWS's client
    from pulumi_ray.live.prices import Prices

    return cost_section(preview, Prices())


def _read(file: str) -> Preview:
    content = files.read(file, _MAX_BYTES)
    if len(content) > _MAX_BYTES:
        raise FileError(
            file, f"The file is larger than {_MAX_BYTES >> 20} MiB.", "Split the stack."
        )
    try:
        root = Located(json.loads(content))
    except ValueError as error:
        message = f"The file is not JSON: {error}." if content.strip() else "The file is empty."
        raise FileError(file, message, _FIX, getattr(error, "lineno", None)) from None
    if not root.entries.keys() & {"steps", "diagnostics", "changeSummary"}:
        raise FileError(file, "The JSON is not a Pulumi preview.", _FIX)
    preview = Preview(root)
    if unknown := preview.unknown_ops:
        message = f"A step has the unknown op {min(unknown)!r}, so a change could be missed."
        raise FileError(file, message, f"{_FIX} If you did, upgrade pulumi-ray.")
    return preview
