"""Calls a Lambda handler in the current folder once, with the event on standard input."""

import importlib
import json
import os
import sys
import time
import traceback
import uuid
from pathlib import Path


class Context:
    def __init__(self, timeout: float) -> None:
        self.function_name = os.environ["AWS_LAMBDA_FUNCTION_NAME"]
        self.aws_request_id = str(uuid.uuid4())
        self._deadline = time.monotonic() + timeout

    def get_remaining_time_in_millis(self) -> int:
        return max(int((self._deadline - time.monotonic()) * 1000), 0)


def main(handler: str, timeout: str, outcome_file: str) -> None:
    context = Context(float(timeout))
    module, _, name = handler.rpartition(".")
    sys.path.insert(0, str(Path.cwd()))
    try:
        function = getattr(importlib.import_module(module.replace("/", ".")), name)
        outcome = json.dumps({"result": function(json.load(sys.stdin), context)})
    except Exception as error:
        described = {
            "errorMessage": str(error),
            "errorType": type(error).__name__,
            "requestId": context.aws_request_id,
            "stackTrace": traceback.format_tb(error.__traceback__)[1:],
        }
        outcome = json.dumps({"error": described})
    Path(outcome_file).write_text(outcome)


if __name__ == "__main__":
    main(*sys.argv[1:])
