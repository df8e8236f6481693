"""Routes and validates calls to EKS with botocore's model of its API."""

import json
import re
from collections.abc import Callable
from typing import Any
from urllib.parse import unquote

import botocore.session
from botocore.validate import ParamValidator
from werkzeug.wrappers import Request, Response

Json = dict[str, Any]
MODEL = botocore.session.Session().get_service_model("eks")

_SIGNED = re.compile(r"Credential=[^/]+/\d+/([^/]+)/eks/")


class EksError(Exception):
    """One of the model's errors, such as ResourceInUseException."""

    def __init__(self, kind: str, message: str) -> None:
        super().__init__(message)
        self.kind = f"{kind}Exception"


def serve_eks(app: Any, handle: Callable[[str, str, Json], Json]) -> Any:
    """`handle` takes the region, the operation's name and its parameters."""

    def serve(environ: dict[str, Any], start_response: Any) -> Any:
        if not (signed := _SIGNED.search(environ.get("HTTP_AUTHORIZATION", ""))):
            return app(environ, start_response)
        try:
            operation, params = _parse_request(Request(environ))
            report = ParamValidator().validate(params, operation.input_shape)
            if report.has_errors():
                raise EksError("InvalidParameter", report.generate_report())
            body = _filter_by_shape(
                handle(signed[1], operation.name, params), operation.output_shape
            )
            response = Response(json.dumps(body), content_type="application/json")
        except EksError as error:
            status = MODEL.shape_for(error.kind).metadata["error"]["httpStatusCode"]
            headers = {"X-Amzn-ErrorType": error.kind}
            response = Response(json.dumps({"message": str(error)}), status, headers)
        return response(environ, start_response)

    return serve


def _parse_request(request: Request) -> tuple[Any, Json]:
    path = request.environ["RAW_URI"].partition("?")[0]  # an ARN's slashes are still escaped
    for operation in map(MODEL.operation_model, MODEL.operation_names):
        route = re.sub(r"\{(\w+)\}", r"(?P<\1>[^/]+)", operation.http["requestUri"])
        if operation.http["method"] == request.method and (match := re.fullmatch(route, path)):
            break
    else:
        raise EksError("InvalidRequest", f"EKS has no {request.method} {path}")
    params = json.loads(request.get_data() or "{}")
    for key, member in operation.input_shape.members.items():
        place, name = (member.serialization.get(field) for field in ("location", "name"))
        if place == "uri":
            params[key] = unquote(match[name])
        elif place == "querystring" and (values := request.args.getlist(name)):
            as_text = {"string": values[0], "list": values}
            params[key] = as_text.get(member.type_name) or json.loads(values[0])
    return operation, params


def _filter_by_shape(value: Any, shape: Any) -> Any:
    """Returns the value without the fields that AWS's model of the response lacks."""
    if shape.type_name == "structure":
        members = {
            key: member for key, member in shape.members.items() if value.get(key) is not None
        }
        return {key: _filter_by_shape(value[key], member) for key, member in members.items()}
    return (
        [_filter_by_shape(item, shape.member) for item in value]
        if shape.type_name == "list"
        else value
    )
