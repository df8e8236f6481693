"""`helm.v4.Chart`, whose children are named as in the official provider/yaml/v2/yaml.go."""

import subprocess
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version
from typing import Any

import grpc
import yaml
from pulumi.runtime.proto import (
    engine_pb2,
    engine_pb2_grpc,
    provider_pb2,
    resource_pb2,
    resource_pb2_grpc,
)

from sandbox.kubernetes.charts import Chart, deployments, values_config_map, with_schemas
from sandbox.kubernetes.client import Object
from sandbox.plugin import (
    GRPC_OPTIONS,
    SIGNATURE,
    from_struct,
    has_unknowns,
    secret,
    to_struct,
    unwrap_secrets,
)

SDK_VERSION = version("pulumi-kubernetes")
_RESOURCE_REFERENCE = "5cf8f73096256a8f31e491e813e4eb8e"


def construct_chart(request: Any, default_namespace: str, engine: str) -> Any:
    with grpc.insecure_channel(request.monitorEndpoint, GRPC_OPTIONS) as channel:
        monitor = resource_pb2_grpc.ResourceMonitorStub(channel)

        def register(**fields: Any) -> Any:
            fields |= {"acceptSecrets": True, "acceptResources": True}
            return monitor.RegisterResource(resource_pb2.RegisterResourceRequest(**fields))

        urn = register(
            type=request.type,
            name=request.name,
            parent=request.parent,
            dependencies=request.dependencies,
            providers=request.providers,
            protect=request.protect,
        ).urn
        inputs = from_struct(request.inputs)
        if has_unknowns(inputs):
            _warn(engine, urn, "Input properties have unknown values. Preview is incomplete.")
            return provider_pb2.ConstructResponse(urn=urn)

        args = unwrap_secrets(inputs)
        chart = Chart(args["chart"], args.get("version", ""))
        if chart.folder is None:
            _warn(engine, urn, "Without upstream's files, CRDs and Helm values are not validated.")
        values = args.get("values", {})
        chart.validate(values)
        release = args.get("name", request.name)
        namespace = args.get("namespace", default_namespace)
        record = values_config_map(release, namespace, values)
        if values != inputs.get("values", {}):
            record["data"] = secret(record["data"])

        def register_child(obj: Object) -> Object:
            group_version = obj["apiVersion"] if "/" in obj["apiVersion"] else "core/v1"
            name = "/".join(filter(None, map(obj["metadata"].get, ("namespace", "name"))))
            prefix = args.get("resourcePrefix", request.name)
            child = register(
                type=f"kubernetes:{group_version}:{obj['kind']}",
                name=f"{prefix}:{name}" if prefix else name,
                parent=urn,
                custom=True,
                object=to_struct(obj),
                provider=request.providers.get("kubernetes", ""),
                version=SDK_VERSION,
                protect=request.protect,
            )
            return {SIGNATURE: _RESOURCE_REFERENCE, "urn": child.urn, "id": child.id}

        # The real order is a race. This one is the worst: the Deployments need the last object.
        objects = deployments(args["chart"], args.get("version", ""), namespace, values)
        if args["chart"] == "volcano":
            named = {"name": "volcano-scheduler", "namespace": namespace}  # as a Deployment is
            objects.append({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": named})
            kind = "ValidatingWebhookConfiguration"
            webhook = {"apiVersion": "admissionregistration.k8s.io/v1", "kind": kind}
            objects.append(webhook | {"metadata": {"name": "volcano"}})
        # Volcano's CRDs are templates. KubeRay's are in crds/, which no post-renderer sees.
        is_templated = args["chart"] == "volcano"
        if is_templated:
            objects += chart.all_crds()
        if renderer := args.get("postRenderer"):
            objects = _post_render(objects, [renderer["command"], *renderer.get("args", [])])
        if not is_templated and not args.get("skipCrds"):
            objects += chart.all_crds()
        objects.append(record)
        with ThreadPoolExecutor() as pool:
            children = list(pool.map(register_child, objects))
    response = provider_pb2.ConstructResponse(urn=urn, state=to_struct({"resources": children}))
    response.stateDependencies["resources"].urns.extend(child["urn"] for child in children)
    return response


def template_chart(options: Object) -> list[Object]:
    """The function `helm:template`, but only a chart's CRDs."""
    return [with_schemas(crd) for crd in Chart(options["chart"], options["version"]).all_crds()]


def _post_render(objects: list[Object], command: list[str]) -> list[Object]:
    text = yaml.safe_dump_all(objects, explicit_start=True)
    done = subprocess.run(command, input=text, capture_output=True, text=True, check=True)
    return [obj for obj in yaml.safe_load_all(done.stdout) if obj]


def _warn(engine: str, urn: str, message: str) -> None:
    with grpc.insecure_channel(engine) as channel:
        warning = engine_pb2.LogRequest(severity=engine_pb2.WARNING, urn=urn, message=message)
        engine_pb2_grpc.EngineStub(channel).Log(warning)
