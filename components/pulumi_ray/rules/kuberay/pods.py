"""Rules for a group's pods: their containers, memory and versions."""

from collections.abc import Iterator

from pulumi_ray.core.problems import Problem
from pulumi_ray.core.quantity import amount, show
from pulumi_ray.core.rules import error, rule, warning
from pulumi_ray.formats.located import NOTHING, Located
from pulumi_ray.formats.manifest import Group, Workload, misplaced_ray_container
from pulumi_ray.rules.shared import mismatched_images
from pulumi_ray.upstream import images, versions

# KubeRay's samples gave heads 2G, until users reported them OOMKilled while starting.
_TOO_LITTLE_FOR_HEAD = 2 * 2**30


@rule("ray-container-first", Workload)
def ray_container_first(workload: Workload) -> Iterator[Problem]:
    """KubeRay runs `ray start` in a pod's first container, whatever that is."""
    for group in workload.groups:
        if ray := misplaced_ray_container(group):
            first, meant = (each.at("name").text for each in (group.container, ray))
            message = f"KubeRay would start Ray in {first}, the first container of {group.name}."
            yield warning(group.container.path, message, f"List {meant} first.")


@rule("memory-fits", Workload)
def memory_fits(workload: Workload) -> Iterator[Problem]:
    """The object store fits the container's memory limit and its /dev/shm, and tasks are not
    offered more than the limit."""
    for group in workload.groups:
        limit = amount(group.container.at("resources", "limits", "memory").text)
        store, offered = map(group.parameter, ("object-store-memory", "memory"))
        size, shared = store.number(0), amount(_shared_memory(group).text)
        wanted = f"object-store-memory is {show('memory', size)} on {group.name}, but"
        fix = "Lower it to about 30% of the container's memory, or raise that."
        if limit and size >= limit:
            yield error(store.path, f"{wanted} its memory limit is {show('memory', limit)}.", fix)
        elif shared and size > shared and not group.parameter("plasma-directory"):
            message = f"{wanted} /dev/shm holds {show('memory', shared)}: Ray aborts or uses disk."
            yield warning(store.path, message, fix)
        if limit and offered.number(0) > limit:
            message = f"tasks are offered more than the {show('memory', limit)} that {group.name} "
            yield warning(offered.path, f"{message}may use.", "Lower it, or raise the limit.")


@rule("head-memory", Workload)
def head_memory(workload: Workload) -> Iterator[Problem]:
    """GCS and the dashboard's processes need more than 2Gi before any work has started."""
    head = workload.head
    limit = head.container.at("resources", "limits", "memory")
    has_dashboard = head.parameter("include-dashboard").text.lower() != "false"
    if has_dashboard and 0 < (amount(limit.text) or 0) <= _TOO_LITTLE_FOR_HEAD:
        message = f"the head may use {limit.text} of memory, so it may be OOMKilled as it starts."
        yield warning(limit.path, message, "Give it 4Gi or more.")


def _shared_memory(group: Group) -> Located:
    for mount in group.container.at("volumeMounts").items:
        if mount.at("mountPath").text == "/dev/shm":
            volume = group.pod.at("volumes").by_name.get(mount.at("name").text, NOTHING)
            return volume.at("emptyDir", "sizeLimit")
    return group.amount("memory")


@rule("version-mismatch", Workload)
def version_mismatch(workload: Workload) -> Iterator[Problem]:
    """Every node runs the same Ray and Python, and `rayVersion` says which Ray, as text."""
    stated = workload.cluster.at("rayVersion")
    if isinstance(stated.value, int | float):
        message = f"rayVersion was read as the number {stated.text}, and a version is text."
        yield error(stated.path, message, 'Write it in full and in quotes, like "2.60.1".')
    yield from mismatched_images({group.name: group.image for group in workload.groups})
    found = (images.ray_version(group.image.text) for group in workload.groups)
    running, claimed = next(filter(None, found), None), workload.stated_version
    if running and claimed and not f"{running}.".startswith(f"{claimed}."):
        yield warning(
            stated.path,
            f"rayVersion is {claimed}, but the image has Ray {running}. Probes and features are "
            "chosen by the former.",
            "Make the two agree.",
        )


@rule("token-missing", Workload)
def token_missing(workload: Workload) -> Iterator[Problem]:
    """From Ray 2.61 `ray start` aborts without a token, unless `RAY_AUTH_MODE` is `disabled`."""
    if workload.asks_for_token:
        return
    for group in workload.groups:
        ray = group.ray_version
        if ray and versions.TOKEN_BY_DEFAULT.holds(ray=ray) and not group.sets_auth:
            # The variables may also come from the image, or in bulk.
            certain = images.is_ray(group.image.text) and not group.container.at("envFrom")
            yield (error if certain else warning)(
                group.container.at("env").path,
                f"Ray {ray} wants a token by default and {group.name} has none, so it would abort.",
                "Set authOptions: {mode: token}, or RAY_AUTH_MODE=disabled in every container.",
            )


@rule("image-exists", Workload)
def image_exists(workload: Workload) -> Iterator[Problem]:
    """Ray has published its image for that pair of Ray and Python versions."""
    for group in workload.groups:
        image = group.container.at("image")
        ray, python = images.ray_version(image.text), images.python_version(image.text) or ""
        first = versions.IMAGE_FOR_PYTHON.get(python)
        if not ray or (versions.has_wheel(ray, python) and (not first or first.holds(ray=ray))):
            continue
        fix = f"Use Python {versions.DEFAULT_PYTHON}{f', or {first}' if first else ''}."
        if first and not versions.has_wheel(ray, python):
            yield error(image.path, f"there is no Ray {ray} for Python {python}.", fix)
        elif image.text.startswith("rayproject/"):
            message = f"Ray probably published no image {image.text}, so no pod could start."
            yield warning(image.path, message, fix)
