"""What became of each fault that `check` finds in the original."""

from typing import Literal

from pulumi_ray import rules
from pulumi_ray.core.data import Json, dig
from pulumi_ray.core.problems import KeyPath, Problem
from pulumi_ray.formats.launcher import is_launcher
from pulumi_ray.formats.located import is_within
from pulumi_ray.formats.manifest import ClusterContext
from pulumi_ray.importer.notes import Notes
from pulumi_ray.upstream.flags import FLAGS

# The conversion cannot read a value that these refuse, so a stack file without the fault lacks it.
SHAPE_RULES = ("field-invalid", "field-unknown", "launcher-key", "node-config")
# A stack file is rid of these by leaving the value out, or by taking the user's word for something.
NEVER_MENDED = ("no-effect", "queue-parent", "queue-unknown")

# A fault that is `told` needs no line of its own. One that is `gone` is mended, unless the stack
# file turns out to have it too.
Outcome = Literal["left", "told", "gone"]


def misshapen(document: Json, surroundings: ClusterContext) -> list[KeyPath]:
    found = rules.check_document(document, surroundings)
    return [each.path for each in found if each.rule in SHAPE_RULES]


def outcome(problem: Problem, notes: Notes, unread: list[KeyPath]) -> Outcome:
    """`unread` are the places that are still misshapen after `retype`."""
    path = problem.path
    if any((each.rule, each.path) == (problem.rule, path) for each in notes.problems):
        return "told"
    if any(is_within(path, place) for place in notes.left_out):
        return "left"
    is_lost = problem.rule in SHAPE_RULES and path in unread
    if is_lost and dig(notes.document, *path) is None:
        return "told"  # nothing was there, and the stack file is judged for what it needs
    if is_lost and problem.severity == "error":
        return "left"
    reported = (each.path for each in notes.problems)
    dropped = (note.path for note in notes.notes if note.verb == "dropped")
    if path in reported or any(_covers(place, path) for place in dropped):
        return "told"
    if any((note.verb, note.path) == ("changed", path) for note in notes.notes):
        is_replaced = problem.rule == "name" and isinstance(dig(notes.document, *path), dict | list)
        return "left" if is_replaced else "gone"
    stays = is_lost or problem.rule in NEVER_MENDED or _is_a_refused_value(problem, notes)
    return "left" if stays else "gone"


def _is_a_refused_value(problem: Problem, notes: Notes) -> bool:
    """A launcher's flag is read as the shell leaves it, so only a switch can be mended."""
    if problem.rule != "start-flag-value" or not is_launcher(notes.document):
        return False
    return FLAGS.get(str(problem.path[-1]).removeprefix("--")) != "switch"


def _covers(place: KeyPath, path: KeyPath) -> bool:
    """A note on a command is about a part of it, and not about the flags that are read from it."""
    inside = path[len(place) :]
    return is_within(path, place) and not any(str(step).startswith("--") for step in inside)
