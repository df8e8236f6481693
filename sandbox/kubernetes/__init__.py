"""A real Kubernetes API server on loopback, and a stand-in for Pulumi's Kubernetes plugin."""

from sandbox.kubernetes.client import ApiError
from sandbox.kubernetes.server import ApiServer, api_server

__all__ = ["ApiError", "ApiServer", "api_server"]
