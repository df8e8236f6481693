"""Makes previews as `pulumi preview --json` prints them, and runs `diff` on them."""

import json

from tests.support import KNOWN, piped, render

STACK = "urn:pulumi:dev::ray::"
UNKNOWN = "04da6b54-80e4-46f7-96ec-b56ff0331ba9"
OBJECT = "aws:s3/bucketObjectv2:BucketObjectv2"
TRAIN = "ec2.clusters.train"


def step(op, kind, name, old=None, new=None, parent="", **more):
    states = {
        key: {"inputs": inputs, "parent": parent}
        for key, inputs in (("oldState", old), ("newState", new))
        if inputs is not None
    }
    return {"op": op, "urn": f"{STACK}{kind}::{name}", **states, **more}


def diff(*steps, flags=(), **more):
    return piped("diff", json.dumps({"steps": steps, "changeSummary": {}, **more}), flags=flags)


def child(op, component, kind, old=None, new=None, **more):
    parent = f"ray:index:{component}"
    return step(op, f"{parent}${kind}", "a", old, new, f"{STACK}{parent}::a", **more)


def items(*steps):
    summary = diff(*steps).out.partition("<details>")[0]
    return [line[2:] for line in summary.splitlines() if line.startswith("- ")]


def live_file(settings, deployed=KNOWN):
    return {"key": "cluster.yaml", "content": render(settings, deployed)["ec2/train/cluster.yaml"]}


def comment(before, after, op, flags=()):
    """`op` is what Pulumi does to the workload."""
    steps, old = [], {item.urn: item.inputs for item in before}
    for item in (item for item in after if old.get(item.urn, item.inputs) != item.inputs):
        states = {"oldState": old[item.urn], "newState": item.inputs}
        parent = item.options.get("parent", "")
        step = {key: {"inputs": inputs, "parent": parent} for key, inputs in states.items()}
        own = "update" if item.type[:4] == "ray:" else "replace" if item.kind == "ConfigMap" else op
        steps.append(step | {"op": own, "urn": item.urn})
    return diff(*steps, flags=flags)
