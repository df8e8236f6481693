"""Records the resources that a program declares, and declares them again as plain values."""

import importlib
import inspect
import pickle
from pathlib import Path
from typing import Any

import pulumi

RECORD = Path("resources.pickle")
_CRD = "kubernetes:apiextensions.k8s.io/v1:CustomResourceDefinition"


def record() -> None:
    """Call it first in a program, for one `pulumi up`."""
    resources: list[tuple[Any, ...]] = []

    def note(args: pulumi.ResourceTransformationArgs) -> None:
        sdks = ("pulumi_aws", "pulumi_kubernetes")
        kind = next((c for c in type(args.resource).__mro__ if c.__module__.startswith(sdks)), None)
        if kind is None:
            return
        given = args.props if isinstance(args.props, dict) else vars(args.props)
        taken = inspect.signature(vars(kind).get("_internal_init", kind)).parameters
        named = {{"apiVersion": "api_version"}.get(key, key): item for key, item in given.items()}
        props = {key: item for key, item in named.items() if key in taken and item is not None}

        async def urn() -> pulumi.Output[str]:  # once the resource has been made
            return args.resource.urn

        def keep(known: list[Any]) -> None:
            resources.append((kind.__module__, kind.__name__, args.name, *known))
            RECORD.write_bytes(pickle.dumps(resources))

        pulumi.Output.all(urn(), props).apply(keep)

    pulumi.runtime.register_stack_transformation(note)


def declare() -> None:
    """With no components, look-ups or dependencies. Aliases let it run over the same state."""
    providers: dict[str, pulumi.ProviderResource] = {}
    resources = pickle.loads(RECORD.read_bytes())
    for module, kind, name, urn, props in sorted(resources, key=lambda r: r[1] != "Provider"):
        opts = pulumi.ResourceOptions(aliases=[urn])
        if kind == "Chart":
            opts.transforms = [_keeping_crds(providers[f"{name}-crds"])]
        resource = getattr(importlib.import_module(module), kind)(name, opts=opts, **props)
        if kind == "Provider":
            providers[name] = resource


def _keeping_crds(provider: pulumi.ProviderResource) -> pulumi.ResourceTransform:
    def amend(args: pulumi.ResourceTransformArgs) -> pulumi.ResourceTransformResult | None:
        if args.type_ != _CRD:
            return None
        props: Any = args.props
        props["metadata"].setdefault("annotations", {})["pulumi.com/patchForce"] = "true"
        kept = pulumi.ResourceOptions(retain_on_delete=True, provider=provider)
        return pulumi.ResourceTransformResult(props, args.opts.merge(kept))

    return amend
