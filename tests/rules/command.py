"""Runs `pulumi-ray check` in this process."""

import contextlib
import io
import json

import yaml

from pulumi_ray.cli import main


def check(*arguments):
    """The exit status and the findings."""
    with contextlib.redirect_stdout(io.StringIO()) as out:
        status = main(["check", "--format", "json", *map(str, arguments)])
    return status, json.loads(out.getvalue() or "null")


def dumped(*documents):
    """Through JSON, so that values which are one object get no anchor."""
    return yaml.safe_dump_all(json.loads(json.dumps(documents)), sort_keys=False)


def saved(path, *documents):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(dumped(*documents), encoding="utf-8")
    return path


def rules(findings):
    return [finding["rule"] for finding in findings]
