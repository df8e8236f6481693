"""`make bench`. Every figure is a ratio of two things measured in the same run."""

from typing import NamedTuple


class Ratio(NamedTuple):
    what: str
    ours: float
    theirs: float
    aim: float | None
    unit: str = "s"

    def __str__(self) -> str:
        ratio = self.ours / self.theirs
        figures = f"{self.ours:.3g} {self.unit} / {self.theirs:.3g} {self.unit} = {ratio:.2f}"
        verdict = (
            f" (aim {self.aim:g}: {'met' if ratio <= self.aim else 'MISSED'})" if self.aim else ""
        )
        return f"{self.what}: {figures}{verdict}"
