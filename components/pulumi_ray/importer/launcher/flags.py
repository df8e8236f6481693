"""Settles which flags of a launcher's `ray start` a new node can be given."""

import re
from dataclasses import replace

from pulumi_ray import rules
from pulumi_ray.core.problems import errors, listed
from pulumi_ray.formats.node_ports import ports_claimed_by
from pulumi_ray.formats.ray_start import Flag, Start
from pulumi_ray.importer.notes import Notes
from pulumi_ray.upstream.flags import PRIVATE_FLAGS

_OWN_ADDRESS_FLAGS = ("dashboard-host", "node-ip-address")
_ON_ANY_NODE = re.compile(r"0\.0\.0\.0|127\.0\.0\.1|localhost|::1?")


def settled(start: Start, notes: Notes) -> Start:
    """With each flag once, and none that holds the address of an old node."""
    kept = []
    for name in dict.fromkeys(flag.name for flag in start.flags):
        given = [flag for flag in start.flags if flag.name == name]
        # Ray takes the last.
        flag = next((each for each in reversed(given) if _can_work(each, start)), given[-1])
        if not name:
            message = "has a word that belongs to no flag, and the stack file lacks it."
            fix = "Quote a value that holds a space, and import again."
            notes.fault(flag.path, message, fix, "start-flag-value")
        elif _is_foreign_address(flag):
            notes.dropped(flag.path, f"{flag.value} is no address that a new node has.")
        else:
            kept.append(flag)
        if name and any(each.value != flag.value for each in given):
            values = "" if name in PRIVATE_FLAGS else f" as {listed(e.value for e in given)},"
            which = "the last" if flag is given[-1] else "the last that can work"
            message = f"is given more than once,{values} and {which} is taken."
            fix = "Another may have been meant for another flag. If so, add that by hand."
            notes.warning(flag.path, message, fix, "start-flag-repeated")
    return replace(start, flags=kept)


def _can_work(flag: Flag, start: Start) -> bool:
    alone = replace(start, flags=[*(each for each in start.flags if each.name != flag.name), flag])
    found = errors(rules.run_rules([alone, ports_claimed_by(alone)], ()))
    return not (_is_foreign_address(flag) or any(each.path == flag.path for each in found))


def _is_foreign_address(flag: Flag) -> bool:
    is_address = flag.name in _OWN_ADDRESS_FLAGS and flag.known and flag.value
    return bool(is_address) and not _ON_ANY_NODE.fullmatch(flag.value or "")
