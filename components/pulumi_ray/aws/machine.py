"""The hardware of an instance type."""

from typing import NamedTuple


class Machine(NamedTuple):
    architecture: str
    cpus: int
    memory_mib: int
    gpus: int = 0
    gpu_model: str | None = None
    efa_interfaces: int = 0

    @property
    def has_gpu_slice(self) -> bool:
        """True if the type has a fraction of a GPU, which EC2 counts as none."""
        return bool(self.gpu_model) and not self.gpus


def architecture_of(*aws_names: str) -> str:
    """Returns arm64 or x86_64, given AWS's names, which include variants such as arm64_mac."""
    return "arm64" if any(name.startswith("arm64") for name in aws_names) else "x86_64"
