"""The places in a rendered manifest where a Pulumi Output stands for the value."""

from pulumi_ray.core.placeholders import is_marked
from pulumi_ray.documents.manifest import Workload
from pulumi_ray.documents.part import Part


def is_output(value: object, workload: Workload) -> bool:
    """Whether this stands for a value that is judged later, once it is known."""
    return isinstance(value, str) and is_marked(value) and not workload.surroundings.from_files


def holds_output(part: Part, workload: Workload) -> bool:
    inner = (*part.items, *part.entries.values())
    return is_output(part.value, workload) or any(holds_output(each, workload) for each in inner)
