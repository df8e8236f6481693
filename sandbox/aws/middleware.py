"""WSGI middleware that runs before a call reaches moto."""

import io
import re
import threading
from collections import OrderedDict
from contextlib import nullcontext
from http import HTTPStatus
from typing import Any

from werkzeug.wrappers import Request, Response

from sandbox.aws import DENIED

_RESPONSES_KEPT = 500


def serialize_ec2_calls(app: Any) -> Any:
    """Otherwise moto lists an instance before it has its tags, or skips a rule beside one that
    is being removed."""
    lock = threading.Lock()

    def serve(environ: dict[str, Any], start_response: Any) -> Any:
        with lock if "/ec2/" in environ.get("HTTP_AUTHORIZATION", "") else nullcontext():
            return app(environ, start_response)

    return serve


def deny_by_access_key(app: Any) -> Any:
    """moto evaluates no policy, so a test names the action to deny in its access key."""

    def serve(environ: dict[str, Any], start_response: Any) -> Any:
        signed = re.search(rf"={DENIED}(\w+)/", environ.get("HTTP_AUTHORIZATION", ""))
        if not signed:
            return app(environ, start_response)
        body = Request(environ).get_data()
        environ["wsgi.input"] = io.BytesIO(body)
        if f"Action={signed[1]}".encode() not in body.split(b"&"):
            return app(environ, start_response)
        error = "<Error><Code>{}</Code><Message>You are not authorized.</Message></Error>"
        text = f"<ErrorResponse>{error.format('AccessDenied')}</ErrorResponse>"
        if "/ec2/" in environ["HTTP_AUTHORIZATION"]:
            text = f"<Response><Errors>{error.format('UnauthorizedOperation')}</Errors></Response>"
        return Response(text, HTTPStatus.FORBIDDEN)(environ, start_response)

    return serve


def replay_retried_calls(app: Any) -> Any:
    """On a busy machine Go's SDK can close its connection halfway through a response that comes
    this fast. It then sends the call again, which moto would refuse as a duplicate."""
    responses: OrderedDict[str, Response] = OrderedDict()

    def serve(environ: dict[str, Any], start_response: Any) -> Any:
        call = environ.get("HTTP_AMZ_SDK_INVOCATION_ID")
        if not call or environ["REQUEST_METHOD"] in ("GET", "HEAD"):
            return app(environ, start_response)
        response = responses.get(call) or Response.from_app(app, environ, buffered=True)
        if response.status_code < HTTPStatus.MULTIPLE_CHOICES:
            responses[call] = response
        if len(responses) > _RESPONSES_KEPT:
            responses.popitem(last=False)
        return response(environ, start_response)

    return serve
