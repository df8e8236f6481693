"""Invokes a Lambda function by running its uploaded code in a child of moto's process."""

import io
import json
import os
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path
from typing import Any

from moto.awslambda_simple.models import LambdaSimpleBackend
from moto.core.config import default_user_config
from moto.ec2.models import ec2_backends

from sandbox.aws.patching import patches
from sandbox.processes import kill_with_parent

_RUNTIME = Path(__file__).with_name("function_runtime.py")


def install(*, boots: bool) -> None:
    # Otherwise invoking a function would reach for this machine's Docker daemon.
    default_user_config["lambda"] = {"use_docker": False}

    @patches(LambdaSimpleBackend, "invoke")
    def _invoke(
        _: Any, self: Any, name: str, qualifier: Any, body: Any, headers: Any, reply_headers: Any
    ) -> bytes:
        function, event = self.get_function(name, qualifier), json.loads(body or "{}")
        if headers.get("X-Amz-Invocation-Type") == "DryRun":
            return b""
        if not boots and isinstance(event, dict) and event.get("action") == "ready":
            ec2 = ec2_backends[self.account_id][self.region_name]
            if ec2.get_instance(event["head"]).state == "running":
                return b"{}"  # it will never report
        outcome = _run(function, event)
        if "error" in outcome:
            reply_headers["x-amz-function-error"] = "Unhandled"
        return json.dumps(outcome.get("error") or outcome["result"]).encode()


def _run(function: Any, event: Any) -> dict[str, Any]:
    with tempfile.TemporaryDirectory(prefix="lambda-") as folder:
        code, outcome = Path(folder, "task"), Path(folder, "outcome.json")
        code.mkdir()
        with zipfile.ZipFile(io.BytesIO(function.code_bytes)) as archive:
            archive.extractall(code)
        arguments = [function.handler, str(function.timeout), outcome]
        try:
            # What it prints goes to moto's log.
            process = subprocess.run(
                kill_with_parent([sys.executable, "-I", _RUNTIME, *arguments]),
                input=json.dumps(event).encode(),
                cwd=code,
                env=_environment(function),
                timeout=function.timeout,
            )
        except subprocess.TimeoutExpired:
            message = f"Task timed out after {function.timeout:.2f} seconds"
            return {"error": {"errorType": "Sandbox.Timedout", "errorMessage": message}}
        if outcome.exists():
            return dict(json.loads(outcome.read_text()))
        message = f"Runtime exited with error: exit status {process.returncode}"
        return {"error": {"errorType": "Runtime.ExitError", "errorMessage": message}}


def _environment(function: Any) -> dict[str, str]:
    return {
        "PATH": os.environ.get("PATH", os.defpath),
        **function.environment_vars,
        "AWS_LAMBDA_FUNCTION_NAME": function.function_name,
        "AWS_ENDPOINT_URL": os.environ["AWS_ENDPOINT_URL"],
        "AWS_ACCESS_KEY_ID": function.function_name,
        "AWS_SECRET_ACCESS_KEY": "sandbox",
        "AWS_REGION": function.region,
        "AWS_DEFAULT_REGION": function.region,
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "AWS_EC2_METADATA_DISABLED": "true",
    }
