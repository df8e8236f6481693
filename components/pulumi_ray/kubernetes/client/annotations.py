"""The annotations that steer Pulumi's Kubernetes provider."""

import json

# Controllers rewrite whole objects, and so come to own fields that are ours to set.
FORCE = {"pulumi.com/patchForce": "true"}
NO_WAIT = {"pulumi.com/skipAwait": "true"}
# By default the provider deletes an object's dependants first, while their owner is still there.
OWNER_FIRST = {"pulumi.com/deletionPropagationPolicy": "background"}
# Marks a patch that only makes the provider wait for a chart's object.
AWAITED = "pulumi-ray/awaited"


def wait_for(*conditions: str) -> dict[str, str]:
    """Returns the annotation that makes the provider wait until all of these hold."""
    return {"pulumi.com/waitFor": json.dumps(conditions) if conditions[1:] else conditions[0]}
