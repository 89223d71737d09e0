"""From a shot's fields on its padded grid to its part of each tile of the stack."""

from collections.abc import Mapping
from typing import Any

from seisbench.machine.world import World
from seisbench.planning.plan import Plan
from seisbench.planning.windows import moved
from seisbench.runtime.domain import overlap
from seisbench.studies.survey.imaging import fade
from seisbench.studies.survey.journal import Journal
from seisbench.studies.survey.keeping import Keeper
from seisbench.studies.survey.stack import Tile
from seisbench.workloads.solver.fields import SpreadField


class Stacker:
    def __init__(self, plan: Plan, journal: Journal, group: World) -> None:
        self._plan, self._journal, self._group = plan, journal, group
        self._tiles: list[Tile] = []
        """Those of the latest shot, which are all that the group has room to hold."""

    def moves_on(self, shot: int | None) -> bool:
        """Whether a shot goes into other tiles than the latest did."""
        return shot is not None and bool(self._tiles) and self._tiles != self._tiles_of(shot)

    def add(
        self, shot: int, firing: int, fields: Mapping[str, SpreadField], keeper: Keeper
    ) -> None:
        """Collective over the group, whose ranks share out the tiles."""
        plan, stack = self._plan, self._journal.stack
        if self.moves_on(shot):  # if that was foreseen, nothing is left to write
            keeper.write_behind()
            keeper.wait()
        self._tiles = self._tiles_of(shot)
        covered, term = plan.windows.covered(shot), self._journal.term(shot, firing)
        to_grid = (plan.setting.origin - plan.windows.corners[shot]).tolist()
        for place, tile in enumerate(self._tiles):
            part, holder = overlap(stack.box(tile), covered), place % self._group.size
            boxes = moved(part, to_grid), moved(covered, to_grid)
            values: dict[str, Any] = {n: each.part(*boxes, holder) for n, each in fields.items()}
            if holder == self._group.rank:
                if plan.case.task == "rtm" and plan.windows.move:
                    values["image"] *= fade(plan.windows, shot, part)
                keeper.add(term, tile, part, values)

    def _tiles_of(self, shot: int) -> list[Tile]:
        return self._journal.stack.touching(self._plan.windows.covered(shot))
