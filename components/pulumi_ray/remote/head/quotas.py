"""Names the quota that has refused a launch, since EC2's own message does not."""

import re

_VCPUS, _SPOT = "VcpuLimitExceeded", "MaxSpotInstanceCountExceeded"
_OTHERS = re.compile(r"(?<!Request)LimitExceeded")
# The name and the codes, on-demand and Spot, by the letters that an instance type begins with.
_STANDARD = ("Standard (A, C, D, H, I, M, R, T, Z)", "L-1216C47A", "L-34B43A08")
_CLASSES = {
    "dl": ("DL", "L-6E869C2A", "L-85EED4F7"),
    "f": ("F", "L-74FC7D96", "L-88CF9481"),
    **dict.fromkeys(["g", "gr", "vt"], ("G and VT", "L-DB2E81BA", "L-3819A6DF")),
    "hpc": ("HPC", "L-F7808C92", None),
    "inf": ("Inf", "L-1945791B", "L-B5D1601B"),
    "p": ("P", "L-417A185B", "L-7212CCBC"),
    "trn": ("Trn", "L-2C3B7624", "L-6B0D517C"),
    "u": ("High Memory", "L-43DA4232", None),
    "x": ("X", "L-7295265B", "L-E3A00192"),
}


def is_quota(code: str) -> bool:
    return code == _SPOT or bool(_OTHERS.search(code))


def advice(code: str, instance_type: str, region: str) -> str:
    """Return which quota an error with this code is about, and how to raise it."""
    family = re.split("[^a-z]", instance_type)[0]
    name, on_demand, spot = _CLASSES.get(family, _STANDARD)
    title, quota = {
        _VCPUS: (f"Running On-Demand {name} instances", on_demand),
        _SPOT: (f"All {name} Spot Instance Requests", spot),
    }.get(code, ("", None))
    if not quota:
        service = "ebs" if "Volume" in code or "IOPS" in code else "ec2"
        service = "vpc" if "NetworkInterface" in code else service
        return (
            f"That quota is used up in {region}. Raise it at https://{region}.console.aws.amazon.com"
            f"/servicequotas/home/services/{service}/quotas, or ask for fewer workers."
        )
    return (
        f'The quota "{title}" in {region} has too few vCPUs left for a {instance_type}. Ask for '
        "fewer or smaller workers, or raise it: aws service-quotas request-service-quota-increase "
        f"--region {region} --service-code ec2 --quota-code {quota} --desired-value VCPUS"
    )
