"""Validates what a node installs. The items of `pip` are the arguments of one `pip install`."""

from collections.abc import Iterator
from pathlib import PurePosixPath

from pulumi_ray.core.placeholders import as_preview, holds_pending, placeholders_in
from pulumi_ray.core.problems import Problem
from pulumi_ray.core.rules import rule, warning
from pulumi_ray.ec2.cluster.settings import Ec2ClusterSpec
from pulumi_ray.formats.located import Located
from pulumi_ray.formats.pip import installs_in
from pulumi_ray.formats.requirements import Entry, as_arguments
from pulumi_ray.rules import requirements
from pulumi_ray.settings.files import hashes
from pulumi_ray.upstream.pip import FILE_OPTIONS


@rule("pip")
def pip_problems(spec: Ec2ClusterSpec) -> Iterator[Problem]:
    """Each item of `pip` is one argument that pip takes. No two of a node's contradict each other,
    none asks for another Ray than `ray_version`, and `files` has the files that they name."""
    shared = Located(as_preview(spec.pip), ("pip",))
    problems: list[Problem] = []
    for path, node in spec.nodes().items():
        own = Located(as_preview(node.pip), (*path, "pip"))
        if not (entries := list(as_arguments([*shared.items, *own.items]))):
            continue
        problems += requirements.argument_problems(entries)
        problems += requirements.package_problems(entries, spec.ray_version)
        may_have_index = (
            node.image or node.container or requirements.names_index([*node.env, *node.secret_env])
        )
        if not (may_have_index or holds_pending([shared.value, own.value])):
            problems += requirements.local_build_problems(entries)
        for entry in entries:
            if file := _file_not_copied(entry, spec):
                problems.append(
                    warning(
                        entry.source.path,
                        f"pip reads {file}, which is not among what files copies to that folder.",
                        "Add it to the folder, and make sure that no ignore file names it.",
                    )
                )
    yield from dict.fromkeys(problems)  # the cluster's items are read once for each kind of node


@rule("pip")
def setup_problems(spec: Ec2ClusterSpec) -> Iterator[Problem]:
    """A `pip install` in `setup_commands` gets a warning for the same mistakes in a package."""
    lists = [Located(as_preview(spec.setup_commands), ("setup_commands",))]
    for path, node in spec.nodes().items():
        lists.append(Located(as_preview(node.setup_commands), (*path, "setup_commands")))
    commands = [command for commands in lists for command in commands.items]
    for command in commands:
        for install in installs_in(command.text):
            if placeholders_in(command.value) or any(word.expands for word in install.arguments):
                continue
            words = (Located(word.text, command.path) for word in install.arguments)
            ray = None if "/" in install.program else spec.ray_version  # it may be another Python
            for problem in requirements.package_problems(list(as_arguments(words)), ray):
                yield warning(problem.path, problem.message, problem.fix)  # it may never be run


def _file_not_copied(entry: Entry, spec: Ec2ClusterSpec) -> str | None:
    match entry.options:
        case (option, file) if option in FILE_OPTIONS:
            path = PurePosixPath(file)
        case () if entry.package.endswith(".whl"):
            path = PurePosixPath(entry.package)
        case _:
            return None
    sources = {place: source for place, source in spec.files.items() if path.is_relative_to(place)}
    copied = hashes(sources)
    return str(path) if copied and str(path) not in copied else None
