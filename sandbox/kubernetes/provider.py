"""A stand-in for pulumi-resource-kubernetes, after the official provider/provider.go (4.32).

It differs in refusing unknown fields, and in waiting for no built-in kind but Deployments.
"""

import json
import os
import secrets
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import Any

import grpc
from google.protobuf import empty_pb2
from pulumi.runtime.proto import provider_pb2, status_pb2

from sandbox import plugin
from sandbox.kubernetes import diff, writing
from sandbox.kubernetes.charts import with_schemas, without_schemas
from sandbox.kubernetes.client import ApiError, Client, NotFoundError, Object, address
from sandbox.kubernetes.construct import SDK_VERSION, construct_chart, template_chart
from sandbox.kubernetes.waiting import annotation, await_gone, await_ready, timeout_seconds
from sandbox.plugin import PluginError, from_struct, has_unknowns, to_struct, unwrap_secrets

_MANAGER, _IDENTIFIER = "__fieldManager", "clusterIdentifier"
_SOME, _NONE = provider_pb2.DiffResponse.DIFF_SOME, provider_pb2.DiffResponse.DIFF_NONE
_READ_ONLY = ("creationTimestamp", "generation", "managedFields", "resourceVersion", "uid")
_REQUEST_ERRORS = (ApiError, OSError, ValueError)


@contextmanager
def _as_plugin_errors() -> Iterator[None]:
    try:
        yield
    except _REQUEST_ERRORS as error:
        raise PluginError(str(error)) from error


class KubernetesProvider(plugin.Provider):
    version = SDK_VERSION

    def __init__(self, engine: str) -> None:
        self.engine = engine
        self.config: Object = {}

    @cached_property
    def client(self) -> Client:
        # No fallback to ~/.kube/config, which would be somebody's real cluster.
        kubeconfig = self.config.get("kubeconfig") or os.environ["KUBECONFIG"]
        client = Client(kubeconfig, self.config.get("context"))
        client.namespace = self.config.get("namespace") or client.namespace
        return client

    def DiffConfig(self, request: Any, context: Any) -> Any:
        # What is not known yet may turn out to be another cluster.
        news = from_struct(request.news)
        moved = [key for key in ("kubeconfig", "context") if has_unknowns(news.get(key))]
        before, after = (config.get(_IDENTIFIER) for config in (from_struct(request.olds), news))
        if before and after:
            moved = [_IDENTIFIER] if before != after else []
        if moved:
            return provider_pb2.DiffResponse(changes=_SOME, diffs=moved, replaces=moved)
        return super().DiffConfig(request, context)

    def Configure(self, request: Any, context: Any) -> Any:
        self.config = _plain(request.args)
        response = super().Configure(request, context)
        response.acceptResources = True
        return response

    @_as_plugin_errors()
    def Construct(self, request: Any, context: Any) -> Any:
        if request.type != "kubernetes:helm.sh/v4:Chart":
            raise PluginError(f"The sandbox has no stand-in for {request.type}.")
        return construct_chart(request, self.client.namespace, self.engine)

    @_as_plugin_errors()
    def Invoke(self, request: Any, context: Any) -> Any:
        if request.tok != "kubernetes:helm:template":
            raise PluginError(f"The sandbox has no stand-in for {request.tok}.")
        response = provider_pb2.InvokeResponse()
        objects = template_chart(json.loads(_plain(request.args)["jsonOpts"]))
        getattr(response, "return").update({"result": objects})
        return response

    @_as_plugin_errors()
    def Check(self, request: Any, context: Any) -> Any:
        obj, olds = _plain(request.news), _plain(request.olds)
        if "kind" not in obj:
            raise PluginError("The sandbox has a stand-in only for plain objects and helm.v4.")
        if not has_unknowns(obj):
            obj = diff.as_stored(obj)
        metadata = obj.setdefault("metadata", {})
        if metadata != plugin.UNKNOWN:
            for key in _READ_ONLY:
                metadata.pop(key, None)
            if not metadata.get("name"):  # metadata/naming.go
                if _is_patch(request):
                    raise PluginError("patch resources require `.metadata.name` to be set")
                suffix = request.randomSeed.hex()[:8] or secrets.token_hex(4)
                metadata["name"] = f"{request.urn.split('::')[-1]}-{suffix}"
                if annotation(olds, "autonamed"):
                    metadata["name"] = olds["metadata"]["name"]
                metadata.setdefault("annotations", {})["pulumi.com/autonamed"] = "true"
            if self.client.is_namespaced(obj["apiVersion"], obj["kind"]):
                metadata.setdefault("namespace", self.client.namespace)
        return provider_pb2.CheckResponse(inputs=_with_secrets(obj, request.news))

    @_as_plugin_errors()
    def Diff(self, request: Any, context: Any) -> Any:
        old, new = (
            diff.prune(_plain(request.olds), _plain(request.old_inputs)),
            _plain(request.news),
        )
        if isinstance(new["metadata"], dict) and "namespace" not in old["metadata"]:
            new["metadata"].pop("namespace", None)  # Check guessed, before the CRD existed
        kind = None if _is_patch(request) else new["kind"]
        changed = {
            diff.format_path(path): f"{change}_REPLACE" if diff.replaces(path, kind) else change
            for path, change in diff.changes(old, new)
            if not any(diff.contains(pattern, path) for pattern in request.ignoreChanges)
        }
        replaces = [path for path, change in changed.items() if change.endswith("_REPLACE")]
        keeps_name = not {"metadata", "metadata.name", "metadata.namespace"} & changed.keys()
        return provider_pb2.DiffResponse(
            changes=_SOME if changed else _NONE,
            replaces=replaces,
            # Only for its own replacements: those from `replace_on_changes` create first.
            deleteBeforeReplace=bool(replaces) and keeps_name and not annotation(new, "autonamed"),
            detailedDiff={
                path: provider_pb2.PropertyDiff(
                    kind=provider_pb2.PropertyDiff.Kind.Value(change),
                    inputDiff=change.startswith("DELETE"),
                )
                for path, change in changed.items()
            },
            hasDetailedDiff=True,
        )

    @_as_plugin_errors()
    def Create(self, request: Any, context: Any) -> Any:
        obj = _plain(request.properties)
        unvalidated = provider_pb2.CreateResponse(properties=request.properties)
        if request.preview and (has_unknowns(obj) or _is_patch(request)):
            return unvalidated
        manager = (
            annotation(obj, "patchFieldManager") or f"pulumi-kubernetes-{secrets.token_hex(4)}"
        )
        upsert = _is_patch(request) or self.config.get("upsertExistingObjects") in (True, "true")
        try:
            live = writing.create(
                self.client, with_schemas(obj), manager, upsert=upsert, preview=request.preview
            )
        except ApiError as error:
            # Forbidden, no such CRD or namespace yet, or the name is still taken.
            if request.preview and error.status in (403, 404, 409):
                return unvalidated
            raise
        if request.preview:
            live.pop("status", None)
            return provider_pb2.CreateResponse(properties=_state(live, request.properties, manager))
        with self._partial_failure(context, live, request.properties, manager):
            live = self._await_ready(live, obj, request.timeout)
        plugin.journal("create", request.urn)
        state = _state(live, request.properties, manager)
        return provider_pb2.CreateResponse(id=_id(live), properties=state)

    @_as_plugin_errors()
    def Update(self, request: Any, context: Any) -> Any:
        obj, live = _plain(request.news), _plain(request.olds)
        if request.preview and has_unknowns(obj):
            return provider_pb2.UpdateResponse(properties=request.news)
        manager = live.pop(_MANAGER)
        with self._partial_failure(context, live, request.news, manager):
            live = writing.update(
                self.client,
                with_schemas(obj),
                manager,
                request.ignoreChanges,
                take_over=not _is_patch(request),
                preview=request.preview,
            )
            if not request.preview:
                live = self._await_ready(live, obj, request.timeout)
                plugin.journal("update", request.urn)
        return provider_pb2.UpdateResponse(properties=_state(live, request.news, manager))

    @_as_plugin_errors()
    def Read(self, request: Any, context: Any) -> Any:
        _, api_version, kind = plugin.type_of(request.urn).split(":")
        namespace, _, name = request.id.rpartition("/")
        live = self.client.get(
            api_version.removeprefix("core/"),
            kind.removesuffix("Patch"),
            name,
            namespace or "default",
        )
        if live is None:
            return provider_pb2.ReadResponse()
        manager = _plain(request.properties).get(_MANAGER, "pulumi-kubernetes-import")
        inputs = _plain(request.inputs)
        return provider_pb2.ReadResponse(
            id=request.id,
            properties=_state(live, request.inputs, manager),
            inputs=_with_secrets(diff.prune(without_schemas(live, inputs), inputs), request.inputs),
        )

    @_as_plugin_errors()
    def Delete(self, request: Any, context: Any) -> Any:
        live = _plain(request.properties)
        if not _is_patch(request):
            # The official default is the foreground. Only Ray's objects have dependants here.
            policy = annotation(live, "deletionPropagationPolicy").title() or "Foreground"
            is_ray = live["apiVersion"].startswith("ray.io/")
            self.client.delete(*address(live), policy if is_ray else "Background")
            await_gone(self.client, live, timeout_seconds(request.timeout, live))
        else:
            # ssa.Relinquish does not look first, so it brings a missing object back, empty.
            identity = {"apiVersion": "", "kind": "", "metadata": {"name": "", "namespace": ""}}
            with suppress(NotFoundError):
                self.client.apply(diff.prune(live, identity), manager=live[_MANAGER])
        plugin.journal("delete", request.urn)
        return empty_pb2.Empty()

    def _await_ready(self, live: Object, inputs: Object, custom_timeout: float) -> Object:
        writing.assign_load_balancer_address(self.client, live)
        # Unlike waitFor, this counts only in the resource's own inputs (metadata/overrides.go).
        if annotation(inputs, "skipAwait") == "true":
            return live
        return await_ready(self.client, live, timeout_seconds(custom_timeout, inputs))

    @contextmanager
    def _partial_failure(
        self, context: Any, known: Object, inputs: Any, manager: str
    ) -> Iterator[None]:
        """Have the engine keep an object that exists but failed, and update it on the next run."""
        try:
            yield
        except _REQUEST_ERRORS as error:
            if live := self.client.get(*address(known)):
                failure = provider_pb2.ErrorResourceInitFailed(
                    id=_id(live), properties=_state(live, inputs, manager), reasons=[str(error)]
                )
                status = status_pb2.Status(
                    code=grpc.StatusCode.UNKNOWN.value[0], message=str(error)
                )
                status.details.add().Pack(failure)
                trailer = ("grpc-status-details-bin", status.SerializeToString())
                context.set_trailing_metadata([trailer])
            raise


def _plain(struct: Any) -> Object:
    obj: Object = unwrap_secrets(from_struct(struct))
    return obj


def _is_patch(request: Any) -> bool:
    return plugin.type_of(request.urn).endswith("Patch")


def _id(live: Object) -> str:
    _, _, name, namespace = address(live)
    return f"{namespace}/{name}" if namespace else name


def _state(live: Object, inputs: Any, manager: str) -> Any:
    return _with_secrets(without_schemas(live, _plain(inputs)) | {_MANAGER: manager}, inputs)


def _with_secrets(obj: Object, inputs: Any) -> Any:
    """annotateSecrets: a Secret's data is always secret, and so is a list that holds a secret."""

    def mark(value: Any, like: Any) -> Any:
        if isinstance(value, dict) and isinstance(like, dict) and not plugin.is_secret(like):
            return {key: mark(item, like.get(key)) for key, item in value.items()}
        return value if like == unwrap_secrets(like) else plugin.secret(value)

    marked = mark(obj, from_struct(inputs))
    if obj.get("kind") == "Secret":
        marked |= {key: plugin.secret(obj[key]) for key in ("data", "stringData") if key in obj}
    return to_struct(marked)


if __name__ == "__main__":
    plugin.serve(KubernetesProvider(engine=sys.argv[-1]))
