import io
import sys
from contextlib import redirect_stderr, redirect_stdout
from typing import NamedTuple
from unittest.mock import patch

import yaml

from pulumi_ray.cli import main
from pulumi_ray.yamltext import to_yaml


class Result(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def settings(self):
        return yaml.safe_load(self.out)["config"]["ray:environment"]


def piped(command, *documents):
    """Run a command on standard input. A document is text or data."""
    text = "---\n".join(each if isinstance(each, str) else to_yaml(each) for each in documents)
    stdin, out, err = io.TextIOWrapper(io.BytesIO(text.encode())), io.StringIO(), io.StringIO()
    with patch.object(sys, "stdin", stdin), redirect_stdout(out), redirect_stderr(err):
        status = main([command, "-"])
    return Result(status, out.getvalue(), err.getvalue())


def imported(*documents):
    return piped("import", *documents)
