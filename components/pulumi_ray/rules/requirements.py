"""Findings about a list of packages. None quotes an address, which may hold a token."""

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from pulumi_ray.core.problems import Problem
from pulumi_ray.core.rules import error, warning
from pulumi_ray.formats.requirements import Entry
from pulumi_ray.upstream import pip

if TYPE_CHECKING:
    from packaging.requirements import Requirement

_FROM, _UP_TO = (">", ">=", "~="), ("<", "<=")


def argument_problems(entries: Iterable[Entry]) -> Iterator[Problem]:
    """Validates the options among pip's arguments."""
    for entry in entries:
        if not entry.options:
            continue
        name, space, _ = entry.options[0].partition(" ")
        if space and "=" not in name:
            # pip keeps the space before a short option's value, and some versions trim an address.
            report = warning if name in ("-i", "-f") else error
            yield report(
                entry.source.path,
                f"{name} and its value are one item, which reaches pip as one word, so the "
                "installation would fail.",
                f"Make them two items, as in [{name}, VALUE].",
            )
        elif name in pip.VALUED and len(entry.options) == 1:
            message = f"{name} has no value after it, so pip aborts."
            yield error(entry.source.path, message, "Add the value as the next item.")


def line_problems(entries: Iterable[Entry]) -> Iterator[Problem]:
    """Validates the options in a requirements file."""
    for source, package, options in entries:
        names = [word.partition("=")[0] for word in options]
        if refused := next((name for name in names if name in pip.COMMAND_LINE_ONLY), None):
            yield error(
                source.path,
                f"Ray writes this list to a requirements file, in which {refused} is refused.",
                "Move the list under packages, and put the option beside it in "
                "pip_install_options or uv_pip_install_options.",
            )
        elif options and options[-1] in pip.VALUED:
            yield error(
                source.path,
                f"{options[-1]} has no value, since each item is a line of a requirements file.",
                f'Write both in one item, as in "{options[-1]} VALUE".',
            )
        elif package and (ignored := [name for name in names if name in pip.SOURCE_OPTIONS]):
            message = f"{ignored[0]} does not take effect on the line of a package."
            yield warning(source.path, message, "Give the option and its value their own item.")


def package_problems(
    entries: Sequence[Entry], ray: str | None, is_ray_certain: bool = True
) -> Iterator[Problem]:
    """Validates the packages that are installed together, beside the cluster's own Ray."""
    # Importing this compiles a grammar, which a file with no packages need not wait for.
    from packaging.requirements import InvalidRequirement, Requirement
    from packaging.utils import canonicalize_name

    earlier: dict[str, list[Requirement]] = {}
    for entry in entries:
        path, text = entry.source.path, entry.package
        if not text or entry.is_location:
            continue
        if text.endswith(".txt"):
            message = f"pip takes {text} for the name of a package, and would not find it."
            yield error(path, message, "Name a requirements file with -r, by its whole path.")
            continue
        try:
            requirement = Requirement(text)
        except InvalidRequirement:
            message = f"{text!r} is not a requirement, so pip refuses the whole list."
            yield error(path, message, "Write one package an item, like torch==2.9.1 or numpy<2.")
            continue
        if requirement.marker:
            continue
        name = canonicalize_name(requirement.name)
        if name == "ray" and ray and not requirement.specifier.contains(ray, prereleases=True):
            yield (error if is_ray_certain else warning)(
                path,
                f"{text} excludes the cluster's Ray {ray}, and every process must have the same.",
                "Remove the version here, or change the cluster's version of Ray.",
            )
        elif other := next((r for r in earlier.get(name, ()) if _conflict(r, requirement)), None):
            message = f"{text} contradicts {other}, which is installed with it, so pip aborts."
            yield error(path, message, "Keep one of the two.")
        earlier.setdefault(name, []).append(requirement)


def _conflict(first: "Requirement", second: "Requirement") -> bool:
    """Whether no pinned version satisfies both, or one's range ends before the other's starts."""
    from packaging.version import Version

    both = first.specifier & second.specifier
    pins = [limit.version for limit in both if limit.operator == "==" and "*" not in limit.version]
    if pins:
        return not any(both.contains(pin, prereleases=True) for pin in pins)
    lower = [(Version(it.version), it.operator == ">") for it in both if it.operator in _FROM]
    upper = [(Version(it.version), it.operator == "<=") for it in both if it.operator in _UP_TO]
    return bool(lower and upper) and max(lower) >= min(upper)


def local_build_problems(entries: Sequence[Entry]) -> Iterator[Problem]:
    """Warns of versions such as 2.9.1+cu128, if no option names an index that could have them."""
    sources = (*pip.SOURCE_OPTIONS, *pip.FILE_OPTIONS)
    if any(word.startswith(sources) for entry in entries for word in entry.options):
        return
    for entry in entries:
        if "+" in entry.package.partition("==")[2] and not entry.is_location:
            yield warning(
                entry.source.path,
                f"PyPI has no version with a +, so pip would not find {entry.package}.",
                "Add an item --extra-index-url=URL, with the index that has this build.",
            )


def names_index(variables: Iterable[object]) -> bool:
    """Whether one of these variables may point pip or uv at another index."""
    return any(str(name).startswith(("PIP_", "UV_")) for name in variables)
