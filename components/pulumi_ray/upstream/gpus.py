"""The model of GPU that a node has, by the name that Ray gives it in `accelerator_type`."""

import re
from collections.abc import Callable, Iterable, Mapping

from pulumi_ray.upstream import karpenter

# A node offers one unit of this resource, with the model appended, and has the label.
RESOURCE_PREFIX, RAY_LABEL = "accelerator_type:", "ray.io/accelerator-type"

# By model, the families of machines that have it on EC2 and on Google Cloud.
_FAMILIES = {
    "A10": "",
    "A100": "p4d p4de a2-highgpu a2-megagpu a2-ultragpu",
    "A10G": "g5",
    "B200": "p6-b200 a4-highgpu",
    "B300": "p6-b300",
    "GB200": "p6e-gb200 a4x-highgpu",
    "GB300": "",
    "H100": "p5 a3-highgpu a3-megagpu a3-edgegpu",
    "H20": "",
    "H200": "p5e p5en a3-ultragpu",
    "K80": "p2",
    "L4": "g6 g6f gr6 gr6f g2-standard",
    "L40": "",
    "L40S": "g6e",
    "M60": "g3 g3s",
    "P100": "",
    "P4": "",
    "RTX-PRO-4500": "g7",
    "RTX-PRO-6000": "g7e g4-standard",
    "T4": "g4dn",
    "T4G": "g5g",
    "V100": "p3 p3dn",
}
MODELS = tuple(_FAMILIES)
# The memory of each model's largest variant.
MOST_GIB = {
    "T4": 16,
    "T4G": 16,
    "P100": 16,
    "V100": 32,
    "A10": 24,
    "A10G": 24,
    "L4": 24,
    "L40": 48,
    "L40S": 48,
    "A100": 80,
    "H100": 94,
    "H200": 141,
    "RTX-PRO-6000": 96,
}
WITHOUT_BFLOAT16 = ("K80", "M60", "P4", "P100", "V100", "T4", "T4G")
_BY_FAMILY = {family: model for model, names in _FAMILIES.items() for family in names.split()}


def named_in(text: str) -> str | None:
    """Returns the model in a name such as `nvidia-tesla-t4` or `NVIDIA-A100-SXM4-40GB`."""
    words = [word for word in re.split(r"[\s_-]+", text.upper()) if word != "SERVER"]
    joined = f"-{'-'.join(words)}-"
    return next((model for model in MODELS if f"-{model}-" in joined), None)


def of_instance_type(instance_type: str) -> str | None:
    """Returns the model on a machine of AWS, Google or Azure, or None if it is not known."""
    if instance_type.lower().startswith("standard_n"):  # such as Standard_NC24ads_A100_v4
        return named_in(instance_type)
    separator = "." if "." in instance_type else "-"
    return _BY_FAMILY.get(instance_type.rpartition(separator)[0])


# The labels of a node that tell its model, each with a function from its value to the model.
NODE_LABELS: Mapping[str, Callable[[str], str | None]] = {
    karpenter.INSTANCE_TYPE: of_instance_type,
    "beta.kubernetes.io/instance-type": of_instance_type,
    "eks.amazonaws.com/instance-family": _BY_FAMILY.get,
    "karpenter.k8s.aws/instance-family": _BY_FAMILY.get,
    "eks.amazonaws.com/instance-gpu-name": named_in,
    "karpenter.k8s.aws/instance-gpu-name": named_in,
    "karpenter.azure.com/sku-gpu-name": named_in,
    "k8s.amazonaws.com/accelerator": named_in,
    "cloud.google.com/gke-accelerator": named_in,
    "nvidia.com/gpu.product": named_in,
}


def possible_models(allowed: Iterable[tuple[str, Iterable[str]]]) -> frozenset[str] | None:
    """Returns the models of the nodes that have, for each label, one of the values beside it.

    Returns None if the labels do not tell, as when one of a label's values is not known here.
    """
    possible = None
    for label, values in allowed:
        models = {NODE_LABELS[label](value) for value in values} if label in NODE_LABELS else set()
        if models and None not in models:
            known = frozenset(filter(None, models))
            possible = known if possible is None else possible & known
    return possible
