"""Tells the API server whether a token from `aws eks get-token` is an administrator's."""

import base64
import json
import re
from typing import Any
from urllib.parse import unquote

from moto.core.models import DEFAULT_ACCOUNT_ID as ACCOUNT
from moto.sts.models import sts_backends
from werkzeug.wrappers import Request, Response

from sandbox.aws import LOGIN_PATH
from sandbox.aws.eks import CLUSTERS

_PREFIX, _ADMIN = "k8s-aws-v1.", "AmazonEKSClusterAdminPolicy"


def serve_eks_logins(app: Any) -> Any:
    def serve(environ: dict[str, Any], start_response: Any) -> Any:
        if environ["PATH_INFO"] != LOGIN_PATH:
            return app(environ, start_response)
        review = json.loads(Request(environ).get_data())
        review["status"] = _status(review["spec"]["token"])
        response = Response(json.dumps(review), content_type="application/json")
        return response(environ, start_response)

    return serve


def _status(token: str) -> dict[str, object]:
    """Authenticates a token, a presigned STS URL, by its access key. The signature is ignored."""
    address = base64.urlsafe_b64decode(f"{token.removeprefix(_PREFIX)}===").decode(errors="replace")
    if not (key := re.search("X-Amz-Credential=([^/]+)/[^/]+/([^/]+)", unquote(address))):
        return {"authenticated": False}
    sts = sts_backends[ACCOUNT]["aws"]
    session = sts.get_assumed_role_from_access_key(key[1])
    caller = session.role_arn if session else sts.get_caller_identity(key[1], key[2])[1]
    entries = [
        cluster.entries[caller] for cluster in [*CLUSTERS.values()] if caller in cluster.entries
    ]
    is_admin = any(arn.endswith(_ADMIN) for entry in entries for arn in entry["policies"])
    user = {"username": caller, "groups": ["system:masters"] if is_admin else []}
    return {"authenticated": bool(entries), "user": user}
