"""Time loops and time tiles as the tables that `c/time_loop.c` and `c/time_tiles.c` walk."""

import ctypes
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from seisbench.compiler.arrays import WHOLE_GRID, GridArray
from seisbench.compiler.calls import BETWEEN_SNAPSHOTS
from seisbench.compiler.exchanges import Action, Compute, Finish, Round, Start, rounds_for, sequence
from seisbench.compiler.graph import Port, Recall, Stage, StepGraph, Swap
from seisbench.compiler.patches import cuts, patch_counts
from seisbench.compiler.schedule import Block, Schedule
from seisbench.compiler.time_tiles import Phase, Tiles
from seisbench.earth.model import Box
from seisbench.planning.axes import Triple, X, Y, in_3d
from seisbench.planning.decomposition import buffer_bytes
from seisbench.planning.layout import CACHE_LINE
from seisbench.planning.plan import Plan
from seisbench.planning.support import block_levels
from seisbench.runtime.buffers import Memory
from seisbench.runtime.domain import Domain
from seisbench.runtime.halos import OpenRound, Traffic
from seisbench.runtime.structs import (
    PRIMITIVES,
    CAction,
    CBox,
    CCuts,
    CLoop,
    CPhase,
    CStage,
    CState,
    CTile,
    Holder,
    c_array,
)
from seisbench.runtime.team import OpenMpTeam
from seisbench.runtime.time_loop import TimeLoops

_Kind = IntEnum("_Kind", "SAMPLE INJECT SWAP RECALL COMPUTE START FINISH", start=0)


class CompiledLoops(TimeLoops):
    def __init__(
        self,
        plan: Plan,
        graph: StepGraph,
        arrays: Sequence[GridArray],
        domain: Domain,
        memory: Memory,
        team: OpenMpTeam,
    ) -> None:
        super().__init__(graph, arrays, domain, memory)
        self._runtime, self._hold = team.library, Holder()
        self._timers = np.zeros(len(self._timer_names))
        self._stages = {s.name: CStage(timer=self._timer_names.index(s.name)) for s in graph.stages}
        self._rounds: dict[Round, OpenRound] = {}
        nbytes = buffer_bytes(domain.layout, plan.topology, domain.ghost_depth)
        self._room_for_tiles = np.zeros(nbytes, np.uint8)  # its pages come only when it is used

        self._state = CState(timer=self._timers.ctypes.data, memos=len(self._memos))
        self._state.arrays, self._state.timers = len(arrays), len(self._timers)
        self._state.every = every = plan.case.snapshot_every
        run = self._state.run
        run.array, run.dt, run.f0 = self._addresses.ctypes.data, plan.dt, plan.setting.f0
        run.factor = self._factors.ctypes.data
        storages = (domain.storage(array.region) for array in arrays)
        self._slabs = np.array(
            [(s.origin, *s.layout.kernel_strides[:2]) for s in storages], np.int64
        )
        run.origin, run.slab = domain.layout.origin, self._slabs.ctypes.data
        run.grid[:], run.first[:] = in_3d(domain.shape, 1), in_3d([s.start for s in domain.box], 0)
        run.patches[:] = patch_counts(domain.extent, team.placement.threads)
        self._mpi_mode = plan.case.mpi_mode or "basic"
        self._polling_stages: set[str] = set()
        self._loops: dict[str, CLoop] = {}
        for name, loop in graph.loops.items():
            actions = list(sequence(loop, domain.split_axes, self._mpi_mode))
            if plan.offers[0].polls_mpi:
                computing = (action for action in actions if isinstance(action, Compute))
                self._polling_stages |= {each.stage.name for each in computing if each.polling}
            self._loops[name] = self._loop_table(actions, loop.backwards)
        for name, between in BETWEEN_SNAPSHOTS.items() if every > 1 else ():
            self._loops[name].between = ctypes.addressof(self._loops[between])
        self._run_steps, self._steps_a_tile = plan.steps, 0
        """A tile of 0 steps takes the stages one at a time, each over the whole grid."""
        self._tiles, self._outer_blocks = Tiles(graph, every), dict[str, Triple]()
        self._tables: dict[tuple[object, ...], CTile] = {}
        self._recalling: dict[str, CLoop | None] = {}

    def adopt(self, schedule: Schedule) -> Schedule:
        if "fuse" not in schedule.choices:
            return schedule
        asked, domain = schedule.choices["time_tile"], self._domain
        steps = min(asked, self._run_steps) if asked > 1 or schedule.choices["fuse"] else 0
        self._steps_a_tile = self._tiles.longest(steps, domain.split_axes, domain.usable_ghosts)
        steps = self._steps_a_tile
        return schedule.changed({"time_tile": max(steps, 1), "fuse": int(steps > 0)})

    def streams_a_step(self, loop: str, steps: int) -> float | None:
        if not self._steps_a_tile:
            return None
        counts = Counter(self._tiles.of_call(loop, steps, self._steps_a_tile))
        return sum(self._tiles.of(names).streams * n for names, n in counts.items()) / steps

    def bind_stage(self, name: str, library: ctypes.CDLL, block: Block | None) -> None:
        """An axis that the block shape leaves out, or a stage that has none, is not cut."""
        levels = block_levels(block or ())
        whole = tuple(map(len, self._domain.layout.held))
        whole = (*whole[:-1], whole[-1] + CACHE_LINE)  # a row's first vector may start before it
        outer, inner = (
            in_3d([*map(min, level, whole), *whole[len(level) :]], 1)
            for level in (levels[0], levels[-1])
        )
        self._stages[name].block[:], self._outer_blocks[name] = (*outer, *inner), outer
        self._stages[name].update = _address_of(library, name)

    def bind_primitives(self, library: ctypes.CDLL) -> None:
        for name in PRIMITIVES:
            if hasattr(library, name):
                setattr(self._state.primitives, name, _address_of(library, name))

    def _take_steps(self, loop: str, steps: range, listening: bool, place: int) -> dict[str, float]:
        self._state.history = self._history_addresses[place * len(self._memos) :].ctypes.data
        self._timers[:] = 0
        state, ends = ctypes.byref(self._state), [*map(ctypes.c_long, (steps.start, steps.stop))]
        if self._steps_a_tile and loop in self._tiles.loops:
            tiles = self._tiles.of_call(loop, len(steps), self._steps_a_tile)
            tables = {names: self._tile_table(names) for names in dict.fromkeys(tiles)}
            in_turn = c_array(ctypes.c_void_p, [ctypes.addressof(tables[each]) for each in tiles])
            if recalling := self._recalling_table(loop):
                self._runtime.take_steps(state, ctypes.byref(recalling), *ends, False)
            self._runtime.take_tiles(state, in_turn, *ends, listening)
        else:
            self._runtime.take_steps(state, ctypes.byref(self._loops[loop]), *ends, listening)
        return dict(zip(self._timer_names, self._timers.tolist(), strict=True))

    def _settle_rounds(self) -> Traffic:
        return Traffic({each.envelopes: each.settle() for each in self._rounds.values()})

    def _hiding_stages(self) -> set[str]:
        return set() if self._steps_a_tile else self._polling_stages

    def _loop_table(self, actions: Iterable[Action], backwards: bool = False) -> CLoop:
        rows = [row for action in actions for row in self._rows(action)]
        return CLoop(self._hold(c_array(CAction, rows)), len(rows), backwards)

    def _recalling_table(self, name: str) -> CLoop | None:
        """A loop that only fills the halos of each snapshot, since a tile sends nothing."""
        if name not in self._recalling:
            recalled = self._tiles.of((name,)).recalled
            rounds = rounds_for(recalled, self._domain.split_axes, self._mpi_mode)
            actions: list[Action] = [kind(each) for each in rounds for kind in (Start, Finish)]
            table = self._loop_table([Recall(), *actions])
            table.between = self._hold(CLoop())
            self._recalling[name] = table if actions else None
        return self._recalling[name]

    def _tile_table(self, names: tuple[str, ...]) -> CTile:
        """The table of a time tile. Its blocks are the largest that any stage asks for."""
        loops, domain = [self._tiles.loops[name] for name in set(names)], self._domain
        blocks = [self._outer_blocks[stage.name] for loop in loops for stage in loop.stages]
        size = [max(block[axis] for block in blocks) for axis in (X, Y)]
        if (key := (names, *size)) in self._tables:
            return self._tables[key]
        tile = self._tiles.of(names)
        # An array at a time, so that the buffers of such deep messages stay small.
        rounds = [
            messages
            for array, offsets in tile.fetches.items()
            for messages in rounds_for({array: offsets}, domain.split_axes, self._mpi_mode)
        ]
        for messages in rounds:
            self._round(messages, self._room_for_tiles)
        exchange = self._loop_table(kind(each) for each in rounds for kind in (Start, Finish))
        boxes = [_box_of(phase, domain) for phase in tile.phases]
        phases = []
        for phase, box in zip(tile.phases, boxes, strict=True):
            action = Compute(phase.item, "whole") if isinstance(phase.item, Stage) else phase.item
            for row in self._rows(action, box) if all(box) else ():
                arrays = self._hold((ctypes.c_void_p * self._state.arrays)())
                phases.append(CPhase(row, phase.step, phase.trails, phase.lag, phase.lead, arrays))
        first_phase = self._hold(c_array(CPhase, phases))
        table = CTile(exchange, first_phase, len(phases), tile.steps, loops[0].backwards)
        for axis in (X, Y):
            table.overrun[axis] = max(p.lag[axis] + p.lead[axis] for p in tile.phases)
            along = cuts(tile.phases, boxes, axis, self._state.run.patches[axis], size[axis])
            table.cuts[axis] = CCuts(*(self._hold(c_array(ctypes.c_int, each)) for each in along))
        self._tables[key] = table
        return table

    def close(self) -> None:
        self._tables.clear()
        self._recalling.clear()
        while self._rounds:
            self._rounds.popitem()[1].close()

    def _rows(self, action: Action, box: Box = ()) -> Iterator[CAction]:
        """An action's rows in the table. In a time tile, `box` is where it is carried out."""
        slots = self._slots
        match action:
            case Port():
                kind = _Kind.INJECT if action.into_grid else _Kind.SAMPLE
                port = ctypes.addressof(self.ports[action])
                yield CAction(kind, slots[action.array], box=_corners(box), port=port)
            case Swap():
                yield CAction(_Kind.SWAP, slots[action.array], slots[action.array.earlier()])
            case Recall():
                yield from (CAction(_Kind.RECALL, slots[m], n) for n, m in enumerate(self._memos))
            case Start():
                yield CAction(_Kind.START, round=self._round(action.messages))
            case Finish():
                yield CAction(_Kind.FINISH, round=self._round(action.messages))
            case Compute():
                stage = ctypes.addressof(self._stages[action.stage.name])
                polled = self._round(action.polling) if action.polling else None
                for each in [box] if box else self._domain.boxes(action.stage.region, action.part):
                    yield CAction(_Kind.COMPUTE, box=_corners(each), stage=stage, round=polled)

    def _round(self, messages: Round, room: NDArray[np.uint8] | None = None) -> int:
        if messages not in self._rounds:
            parts = (self._domain, self._slots, self._memory, self._runtime, room)
            self._rounds[messages] = OpenRound(messages, *parts)
        return ctypes.addressof(self._rounds[messages].struct)


def _address_of(library: ctypes.CDLL, name: str) -> int | None:
    return ctypes.cast(library[name], ctypes.c_void_p).value


def _corners(box: Box) -> CBox:
    return CBox(tuple(span.start for span in box), tuple(span.stop for span in box))


def _box_of(phase: Phase, domain: Domain) -> Box:
    """Where a rank carries a phase out. One that only rearranges arrays has no axes."""
    if isinstance(phase.item, Stage):
        return domain.own_part_of(phase.item.region, phase.beyond)
    if isinstance(phase.item, Port):
        depth = domain.ghost_depth + domain.layout.halo
        return domain.own_part_of(WHOLE_GRID, ((depth, depth),) * 3)
    return ()
