"""Which zones a new VPC takes, when its settings only say how many."""

from collections.abc import Collection, Sequence
from itertools import permutations

# The zones that offer one instance type.
Offered = Collection[str]


def next_zone(
    names: Collection[str],
    taken: Sequence[str],
    count: int,
    heads: Sequence[Offered],
    workers: Sequence[Offered],
) -> str:
    """Heads need the first zone, and workers any. Among equals, the order is the alphabet's."""

    def merit(rest: Sequence[str]) -> tuple[int, int, int]:
        zones = [*taken, *rest]
        choices = [sum(zone in offered for zone in zones) for offered in workers]
        return sum(zones[0] in offered for offered in heads), sum(map(bool, choices)), sum(choices)

    return max(permutations(sorted({*names} - {*taken}), count - len(taken)), key=merit)[0]
