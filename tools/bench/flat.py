"""Records the resources that a program declares, and declares them again as plain values."""

import importlib
import inspect
import json
import pickle
import re
from pathlib import Path
from typing import Any

import pulumi

RECORD = Path("resources.pickle")


def record() -> None:
    """Record every resource's inputs. Call this first in a program, for one `pulumi up`."""
    resources: list[tuple[Any, ...]] = []

    def record_resource(args: pulumi.ResourceTransformationArgs) -> None:
        sdks = ("pulumi_aws", "pulumi_kubernetes")
        kind = next((c for c in type(args.resource).__mro__ if c.__module__.startswith(sdks)), None)
        if kind is None or args.opts.urn:  # with a URN, it is a handle on a chart's object
            return
        inputs = args.props if isinstance(args.props, dict) else vars(args.props)
        taken = inspect.signature(vars(kind).get("_internal_init", kind)).parameters
        named = {{"apiVersion": "api_version"}.get(key, key): item for key, item in inputs.items()}
        props = {key: item for key, item in named.items() if key in taken and item is not None}

        def keep(known: dict[str, Any]) -> None:
            resources.append((kind.__module__, kind.__name__, args.name, known))
            RECORD.write_bytes(pickle.dumps(resources))

        pulumi.Output.from_input(props).apply(keep)

    pulumi.runtime.register_stack_transformation(record_resource)


def declare() -> None:
    """Declare the recorded resources, with no components, look-ups or dependencies."""
    for module, kind, name, props in pickle.loads(RECORD.read_bytes()):
        opts = pulumi.ResourceOptions(transforms=[_as_deployed] if kind == "Chart" else None)
        getattr(importlib.import_module(module), kind)(name, opts=opts, **props)


def flattened(exported: str) -> str:
    """An exported state as `declare` would have left it."""
    state = json.loads(re.sub(r"ray:index:\w+\$", "", exported))
    resources = state["deployment"]["resources"]
    resources[:] = [
        resource for resource in resources if not resource["type"].startswith("ray:index:")
    ]
    for resource in resources:
        resource.update(dependencies=[], propertyDependencies={})
        resource.pop("deletedWith", None)
        if "ray:index:" in resource.get("parent", ""):
            resource["parent"] = resources[0]["urn"]
    return json.dumps(state)


def _as_deployed(args: pulumi.ResourceTransformArgs) -> pulumi.ResourceTransformResult:
    """The components give a chart's objects annotations and probes, which a plain chart lacks."""
    ignoring = pulumi.ResourceOptions(ignore_changes=["metadata", "spec"])
    return pulumi.ResourceTransformResult(args.props, args.opts.merge(ignoring))
