"""Rules for a group's pods: their containers, commands, variables, memory and versions."""

import re
from collections.abc import Iterator
from contextlib import suppress

from pulumi_ray.core import templates
from pulumi_ray.core.problems import KeyPath, Problem
from pulumi_ray.core.quantity import amount, show
from pulumi_ray.core.rules import error, rule, warning
from pulumi_ray.formats import shell
from pulumi_ray.formats.located import NOTHING, Located
from pulumi_ray.formats.manifest import Group, Workload, misplaced_ray_container
from pulumi_ray.formats.script import blocking_command
from pulumi_ray.rules.settings import WRITE_IN_FULL
from pulumi_ray.rules.shared import (
    certain_credentials,
    likely_credential,
    mismatched_images,
    unpublished_image,
    unquoted_requirements,
)
from pulumi_ray.upstream import images, versions

# KubeRay's samples gave heads 2G, until users reported them OOMKilled while starting.
_TOO_LITTLE_FOR_HEAD = 2 * 2**30
_OVERWRITE = "ray.io/overwrite-container-cmd"
_GENERATED = "KUBERAY_GEN_RAY_START_CMD"
_APPENDED = "ulimit"  # the first word of what KubeRay appends


@rule("ray-container-first", Workload)
def ray_container_first(workload: Workload) -> Iterator[Problem]:
    """KubeRay runs `ray start` in a pod's first container, whatever that is."""
    for group in workload.groups:
        if ray := misplaced_ray_container(group):
            first = group.container.at("name").text
            message = f"KubeRay would start Ray in {first}, the first container of {group.name}."
            yield warning(group.container.path, message, f"List {ray.at('name').text} first.")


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
            yield warning(
                offered.path,
                f"Tasks are offered more than the {show('memory', limit)} limit of {group.name}.",
                "Lower it, or raise the limit.",
            )


def _shared_memory(group: Group) -> Located:
    for mount in group.container.at("volumeMounts").items:
        if mount.at("mountPath").text == "/dev/shm":
            volume = group.pod.at("volumes").by_name.get(mount.at("name").text, NOTHING)
            return volume.at("emptyDir", "sizeLimit")
    return group.amount("memory")


@rule("head-memory", Workload)
def head_memory(workload: Workload) -> Iterator[Problem]:
    """GCS and the dashboard's processes need more than 2Gi before any work has started."""
    head = workload.head
    limit = head.container.at("resources", "limits", "memory")
    has_dashboard = head.parameter("include-dashboard").text.lower() != "false"
    if has_dashboard and 0 < (amount(limit.text) or 0) <= _TOO_LITTLE_FOR_HEAD:
        message = f"The head may use {limit.text} of memory, so it may be OOMKilled as it starts."
        yield warning(limit.path, message, "Give it 4Gi or more.")


@rule("version-mismatch", Workload)
def version_mismatch(workload: Workload) -> Iterator[Problem]:
    """Every node runs the same Ray and Python, and `rayVersion` says which Ray, as text."""
    stated = workload.cluster.at("rayVersion")
    if isinstance(stated.value, int | float):
        message = f"rayVersion was read as the number {stated.text}, but a version is text."
        yield error(stated.path, message, 'Write it in full and in quotes, like "2.60.1".')
    yield from mismatched_images({group.name: group.image for group in workload.groups})
    in_images = (images.ray_version(group.image.text) for group in workload.groups)
    running, claimed = next(filter(None, in_images), None), workload.stated_version
    if running and claimed and not f"{running}.".startswith(f"{claimed}."):
        yield warning(
            stated.path,
            f"rayVersion is {claimed}, but the image has Ray {running}. KubeRay chooses probes and "
            "features by rayVersion.",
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
            is_certain = images.is_ray(group.image.text) and not group.container.at("envFrom")
            yield (error if is_certain else warning)(
                group.container.at("env").path,
                f"Ray {ray} wants a token by default and {group.name} has none, so it would abort.",
                "Set authOptions: {mode: token}, or RAY_AUTH_MODE=disabled in every container.",
            )


@rule("image-exists", Workload)
def image_exists(workload: Workload) -> Iterator[Problem]:
    """Ray has published an image with that name and tag, for that Ray, Python and CUDA."""
    for group in workload.groups:
        image = group.image
        yield from unpublished_image(image)
        ray, python = images.ray_version(image.text), images.python_version(image.text) or ""
        first = versions.IMAGE_FOR_PYTHON.get(python)
        if not ray or (versions.has_wheel(ray, python) and (not first or first.holds(ray=ray))):
            continue
        fix = f"Use Python {versions.DEFAULT_PYTHON}{f', or {first}' if first else ''}."
        if first and not versions.has_wheel(ray, python):
            yield error(image.path, f"There is no Ray {ray} for Python {python}.", fix)
        elif image.text.startswith("rayproject/"):
            message = f"Ray probably published no image {image.text}, so no pod could start."
            yield warning(image.path, message, fix)


@rule("env-credential", Workload)
def credential_in_pod(workload: Workload) -> Iterator[Problem]:
    """A credential comes from a Secret. One that is certain is an error in any field, and a value
    of `env` that only looks like one is a warning."""
    fix = "Take it from a Secret: secret_env in a stack, valueFrom in a manifest."
    yield from certain_credentials(workload.root, "the manifest", fix)
    submitter = workload.root.at("spec", "submitterPodTemplate", "spec")
    containers = [
        container
        for pod in (submitter, *(group.pod for group in workload.groups))
        for key in ("initContainers", "containers")
        for container in pod.at(key).items
    ]
    for container in (*containers, workload.cluster.at("autoscalerOptions")):
        for name, variable in container.at("env").by_name.items():
            value, exposed_in = variable.at("value"), "the manifest and in each pod's spec"
            yield from likely_credential(value.path, name, value.text, exposed_in, fix)


def _variables_in_files(workload: Workload) -> Iterator[tuple[str, Located]]:
    """Yields nothing for a rendered manifest, since other rules check a stack's `env`."""
    if workload.context.from_files:
        for group in workload.groups:
            yield from ((name, variable.at("value")) for name, variable in group.env.items())


@rule("env-literal", Workload)
def unexpanded_search_path(workload: Workload) -> Iterator[Problem]:
    """In a manifest, a value such as `/opt/bin:$PATH` keeps its `$PATH`."""
    for name, value in _variables_in_files(workload):
        if ":" in value.text and {f"${name}", f"${{{name}}}"} & set(value.text.split(":")):
            message = f"No shell expands the ${name} in this value, so the image's {name} is lost."
            yield warning(value.path, message, WRITE_IN_FULL)


@rule("template-unfilled", Workload)
def placeholder_in_variable(workload: Workload) -> Iterator[Problem]:
    """A variable whose whole value is `$VAR` or `{{ name }}` gets that very text."""
    for _, value in _variables_in_files(workload):
        placeholder = templates.placeholder_in(value.text)
        if placeholder and placeholder.text == value.text:
            fix = "Render the file first. Kubernetes fills in only $(NAME)."
            yield warning(value.path, placeholder.message, fix)


@rule("start-command", Workload)
def container_command(workload: Workload) -> Iterator[Problem]:
    """KubeRay joins the Ray container's `command` and `args` with spaces, and appends `&&` and
    `ray start`. So they must return, and lose their grouping. A command that starts Ray itself
    must not return."""
    for group in workload.groups:
        fields = [field for field in map(group.container.at, ("command", "args")) if field.items]
        words = [word.text for field in fields for word in field.items]
        if not words:
            continue
        is_overwritten = any(
            owner.at("metadata", "annotations", _OVERWRITE).is_true
            for owner in (workload.root, group.spec.at("template"))
        )
        if is_overwritten or "ray start" in " ".join(words):
            yield from _own_start_problems(group, words, fields[-1].path)
        else:
            yield from _preamble_problems(group, words, fields[-1].path)


def _preamble_problems(group: Group, words: list[str], path: KeyPath) -> Iterator[Problem]:
    script = " ".join(words)
    if blocker := blocking_command(script):
        yield warning(
            path,
            f"KubeRay runs `ray start` on {group.name} only after `{blocker}`, which never ends.",
            "Move it to a sidecar container, or remove it.",
        )
    elif _GENERATED in script:
        yield warning(
            path,
            f"KubeRay adds a `ray start` of its own to this command of {group.name}.",
            f'To run it as it stands, annotate the pod with {_OVERWRITE}: "true".',
        )
    elif ending := re.search(r"(?<!\\)[;&\n][ \t]*\Z", script):
        # Bash runs the lines before the error, and one of them may start Ray and never return.
        yield (warning if "\n" in script else error)(
            path,
            f"KubeRay appends && and `ray start` to this command, which ends in {ending[0]!r}, so "
            "bash aborts with a syntax error.",
            "End it with a word. For a block of lines, write |- in place of |.",
        )
    elif early_end := _why_start_is_unreachable(script):
        cause, fix = early_end
        message = f"KubeRay appends `ray start` to this command of {group.name}, but {cause}."
        yield warning(path, message, fix)
    elif program := _program_split_from_arguments(words):
        yield warning(
            path,
            f"KubeRay joins these words with no quotes, so {words[0]} runs {program!r} alone, "
            "without its arguments.",
            f"Leave out {' '.join(words[:2])}, since bash reads the text anyway.",
        )
    elif python := _python_with_unquoted_code(words):
        message = f"KubeRay joins these words with no quotes, so the code for {python} is split."
        yield warning(path, message, "Put quotes around the code, inside its text.")
    else:
        yield from unquoted_requirements(script, path)


def _why_start_is_unreachable(script: str) -> tuple[str, str] | None:
    """Returns why bash never reaches what is appended to the script, and the fix."""
    if "<<" in script:  # the text of a here-document is not a command
        return None
    try:
        commands = list(shell.commands(f"{script} && {_APPENDED}"))
    except shell.ShellSyntaxError:
        return "a quote in it is never closed", "Close it."
    if not commands or [word.raw for word in commands.pop()] != [_APPENDED]:
        return "its last line has a comment, which swallows that too", "Remove the comment."
    match [word.text for last in commands[-1:] for word in last]:
        case ["exec", program, *_]:
            return f"`exec` replaces the shell with {program} first", "Leave out exec."
        case ["exit"] | ["exit", "0"] if not re.search(r"\|\|\s*exit\b[ 0]*\Z", script):
            return "`exit` ends the shell first", "Leave out exit."
    return None


def _python_with_unquoted_code(words: list[str]) -> str | None:
    """Returns the interpreter whose -c is followed by several words with no quotes of their own."""
    for program, option, code in zip(words, words[1:], words[2:], strict=False):
        is_python = re.fullmatch(r"(\S*/)?python[\d.]*", program)
        if is_python and option == "-c" and re.match(r"""[^'"\s]+[\s(;]""", code):
            return program
    return None


def _program_split_from_arguments(words: list[str]) -> str | None:
    """Returns the first word of a script for `sh -c`, if its arguments are cut from it."""
    if match := re.match(r"(?:\S*/)?(?:ba)?sh +-\w*c +(?:-- +)?(.*)", " ".join(words), re.DOTALL):
        with suppress(shell.ShellSyntaxError):
            command, _ = shell.first_command(match[1])
            return command[0].text if len(command) > 1 else None
    return None


def _own_start_problems(group: Group, words: list[str], path: KeyPath) -> Iterator[Problem]:
    before, start, after = re.split(rf"(ray start|{_GENERATED}|\Z)", words[-1], maxsplit=1)
    if start and (blocker := blocking_command(before)):
        message = f"`ray start` on {group.name} comes after `{blocker}`, which never ends."
        yield warning(path, message, "End that command with &, or move it to a sidecar container.")
    with suppress(shell.ShellSyntaxError):
        flags, rest = shell.first_command(after)
        may_block = rest or any(word.text == "--block" or word.expands for word in flags)
        if start == "ray start" and not may_block:
            message = f"`ray start` has no --block, so the container of {group.name} exits at once."
            yield warning(path, message, "Add --block.")
