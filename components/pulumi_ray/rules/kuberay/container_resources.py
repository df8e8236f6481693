"""Requests and limits that Kubernetes refuses in a pod."""

from collections.abc import Iterator

from pulumi_ray.core.problems import Problem
from pulumi_ray.core.quantity import amount
from pulumi_ray.core.rules import error, rule, warning
from pulumi_ray.formats.gang_resources import parse_quantities
from pulumi_ray.formats.located import Located
from pulumi_ray.formats.operator_created import Pod


@rule("pod-resources", Pod)
def pod_resources(pod: Pod) -> Iterator[Problem]:
    """No container requests more than its limit. Of GPUs and other devices it asks for a whole
    number, as a limit, and requests no other. The manifest would be accepted, but no pod.
    Memory in `m` counts thousandths of a byte."""
    for resources in pod.of_type("ResourceRequirements"):
        requests, limits = resources.at("requests"), resources.at("limits")
        for name in map(str, parse_quantities(requests) | parse_quantities(limits)):
            request, limit = requests.at(name), limits.at(name)
            if pod.is_valid(request, limit) and (fault := _fault(name, resources)):
                cause, fix = fault
                yield error((request or limit).path, f"{cause}, so no pod can be created.", fix)
        for memory in (requests.at("memory"), limits.at("memory")):
            if memory.text.endswith("m") and 0 < (size := amount(memory.text) or 0) < 2**20:
                message = f"{memory.text} is {float(size):g} bytes, since m stands for thousandths."
                yield warning(memory.path, message, f"Write {memory.text[:-1]}Mi.")


def _fault(name: str, resources: Located) -> tuple[str, str] | None:
    requests, limits = resources.at("requests"), resources.at("limits")
    least, most = parse_quantities(requests).get(name), parse_quantities(limits).get(name)
    asked = f"{name} has a request of {requests.at(name).text}"
    limit = limits.at(name).text
    is_device, is_pages = "/" in name and "kubernetes.io/" not in name, name.startswith("hugepages")
    if (is_device or is_pages) and least is not None and least != most:
        cause = f"{asked} and {f'a limit of {limit}' if limit else 'no limit'}"
        return cause, "Give it a limit, and an equal request or none."
    if least is not None and most is not None and least > most:
        return f"{asked}, above its limit of {limit}", "Lower the request or raise the limit."
    if is_device and most is not None and most % 1:
        return f"{name} is {limit}, and a device cannot be split", "Ask for a whole number."
    if is_pages and most and (page := amount(name.partition("-")[2])) and most % page:
        return f"{name} is {limit}, which is no whole number of pages", "Round it."
    if is_pages and not {"cpu", "memory"} & {*requests.entries, *limits.entries}:
        return f"{name} stands without cpu or memory", "Add one of the two."
    return None
