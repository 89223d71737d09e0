"""A time tile on one rank, as the table that `c/time_tiles.c` walks."""

import ctypes
from collections.abc import Callable, Iterable, Sequence

from seisbench.compiler.arrays import WHOLE_GRID
from seisbench.compiler.graph import Port, Stage
from seisbench.compiler.patches import Cuts, cuts
from seisbench.compiler.sequence import Action, Compute
from seisbench.compiler.time_tiles import Phase, TimeTile
from seisbench.earth.model import Box
from seisbench.planning.axes import X, Y
from seisbench.runtime.domain import Domain
from seisbench.runtime.structs import CAction, CCuts, CLoop, CPhase, CTile, Holder, c_array


class TileTable:
    """`size` is the most points of a block along x and y, and `arrays` how many a loop binds."""

    def __init__(
        self,
        tile: TimeTile,
        exchange: Iterable[Action],
        rows: Callable[[Action, Box], Iterable[CAction]],
        domain: Domain,
        patches: Sequence[int],
        size: Sequence[int],
        arrays: int,
    ) -> None:
        self._hold = Holder()
        boxes = [box_of(phase, domain) for phase in tile.phases]
        phases = [
            CPhase(row, p.step, p.lag, p.lead, self._hold((ctypes.c_void_p * arrays)()))
            for p, box in zip(tile.phases, boxes, strict=True)
            if all(box)
            for row in rows(Compute(p.item, "whole") if isinstance(p.item, Stage) else p.item, box)
        ]
        first = [row for action in exchange for row in rows(action, ())]
        self.struct = CTile(
            CLoop(self._hold(c_array(CAction, first)), len(first)),
            self._hold(c_array(CPhase, phases)),
            len(phases),
            tile.steps,
        )
        for axis in (X, Y):
            self.struct.overrun[axis] = max(p.lag[axis] + p.lead[axis] for p in tile.phases)
            along = cuts(tile.phases, boxes, axis, patches[axis], size[axis])
            self.struct.cuts[axis] = self._c_cuts(along)

    def _c_cuts(self, along: Cuts) -> CCuts:
        return CCuts(*(self._hold(c_array(ctypes.c_int, values)) for values in along))


def box_of(phase: Phase, domain: Domain) -> Box:
    """Where a rank carries a phase out. One that only rearranges arrays has no axes."""
    if isinstance(phase.item, Stage):
        return domain.own_part_of(phase.item.region, phase.beyond)
    if isinstance(phase.item, Port):
        depth = domain.ghost_depth + domain.layout.halo
        return domain.own_part_of(WHOLE_GRID, ((depth, depth),) * 3)
    return ()
