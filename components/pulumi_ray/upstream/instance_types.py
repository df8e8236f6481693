"""What the name of an EC2 instance type tells of its size. Only AWS knows the rest."""

import re
from contextlib import suppress

from pulumi_ray.upstream.aws import lacks_gpu
from pulumi_ray.upstream.names import GPU

# The families in which a size has 4 CPUs for each xlarge, with their GiB for a CPU.
_GIB_PER_CPU = {
    r"c[5-8](a|ad|d|g|gd|i|id|i-flex)?": 2,
    r"m[5-8](a|ad|d|g|gd|i|id|i-flex)?|g4dn|g5|g6": 4,
    r"r[5-8](a|ad|d|g|gd|i|id|i-flex)?|g6e": 8,
}
# In these families, any other size has one GPU.
_GPUS_BY_SIZE = {
    "g4dn": {"12xlarge": 4, "metal": 8},
    **{family: {"12xlarge": 4, "24xlarge": 4, "48xlarge": 8} for family in ("g5", "g6", "g6e")},
    **{family: {"24xlarge": 8} for family in ("p4d", "p4de")},
    **{family: {"48xlarge": 8} for family in ("p5", "p5e", "p5en")},
}


def known_size(instance_type: str) -> dict[str, int]:
    """Returns those amounts of an instance that are known, by their names in Kubernetes."""
    family, _, size = instance_type.partition(".")
    amounts = {}
    if family in _GPUS_BY_SIZE:
        amounts[GPU] = _GPUS_BY_SIZE[family].get(size, 1)
    elif lacks_gpu(instance_type):
        amounts[GPU] = 0
    for pattern, gib in _GIB_PER_CPU.items():
        if re.fullmatch(pattern, family) and size.endswith("large"):
            with suppress(ValueError):
                cpus = 2 if size == "large" else 4 * int(size.removesuffix("xlarge") or 1)
                amounts |= {"cpu": cpus, "memory": cpus * gib * 2**30}
    return amounts
