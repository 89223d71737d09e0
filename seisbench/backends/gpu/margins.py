"""The points round a tile, along y and z, at which a value is needed."""

from collections.abc import Iterable
from typing import NamedTuple, Self

from seisbench.compiler.expressions import Offset
from seisbench.planning.axes import Y, Z


class Margin(NamedTuple):
    rows_before: int = 0
    rows_after: int = 0
    before: int = 0
    """Points before each row of the tile."""
    after: int = 0
    corners: bool = False
    """Whether it includes the corners. Most stencils are stars, which need none."""

    @classmethod
    def round_all(cls, margins: Iterable["Margin"]) -> Self:
        *sizes, corners = map(max, zip(cls(), *margins, cls(), strict=True))
        return cls._make([*sizes, bool(corners)])

    def reaching(self, offset: Offset) -> "Margin":
        """This margin, widened by what a load at this offset reads from each of its points."""
        dy, dz = offset[Y], offset[Z]
        has_rows, has_sides = self.rows_before or self.rows_after, self.before or self.after
        return Margin(
            self.rows_before + max(-dy, 0),
            self.rows_after + max(dy, 0),
            self.before + max(-dz, 0),
            self.after + max(dz, 0),
            bool(self.corners or (dy and (dz or has_sides)) or (dz and has_rows)),
        )

    def covers(self, other: "Margin") -> bool:
        return self.round_all([self, other]) == self


NO_MARGIN = Margin()
