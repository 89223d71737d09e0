"""A propagator's arrays while a certificate has the use of them."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from seisbench.certificate.program import Program, Slot
from seisbench.certificate.seeds import Seeds
from seisbench.earth.model import Box
from seisbench.runtime.domain import overlap, slabs
from seisbench.solver.propagator import Propagator

T = TypeVar("T")

_POINTS_IN_CACHE = 2**18
_SUSPECTS_A_STAGE = 2


class _Suspect(NamedTuple):
    """A point that may have been skipped. The greater is the likelier."""

    unchanged_arrays: int
    unchanged_in_row: int
    point: tuple[int, ...]


class State:
    """No array is copied: whatever is needed of the seeds is worked out again."""

    def __init__(self, propagator: Propagator, program: Program, seeds: Seeds) -> None:
        self._propagator, self._program, self._seeds = propagator, program, seeds
        self._domain, loops = propagator.domain, propagator.loops
        self._buffers = {
            slot: loops.buffer(slot.array)
            if slot.in_history is None
            else loops.memo_in_history(slot.array, slot.in_history)
            for slot in program.slots
        }
        self._named = {str(slot): buffer for slot, buffer in self._buffers.items()}

    def seed(self) -> None:
        """Halos stay zero, so one that is not exchanged shows."""
        self._write(lambda slot, slab: self._seeds.in_box(str(slot), slab))

    def put_to_rest(self) -> None:
        """Written just as the seeds are, so that the caches are left alike for timing."""
        self._write(lambda _slot, _slab: 0)

    def fetch(self) -> None:
        self._propagator.memory.download(self._named)

    def clear(self) -> None:
        """Where kernels run, and in any twin on the host."""
        memory = self._propagator.memory
        with self._propagator.team.threads():
            for buffer in self._buffers.values():
                memory.zero(buffer)
                if memory.address(buffer) != buffer.ctypes.data:
                    buffer.fill(0)

    def values(self, slot: Slot, box: Box) -> NDArray[Any]:
        return self._buffers[slot][self._domain.local(box)]

    def suspects(self) -> list[tuple[int, ...]]:
        """Of all the rank's points, those that most look as if a stage had left them out.

        A value may also stay as it was by chance, or by physics, as a shear stress does in water.
        So they are only where to look.
        """
        grid = tuple(map(range, self._domain.shape))
        written: dict[tuple[str, Box], set[tuple[Slot, ...]]] = {}
        for update in self._program.updates:
            box = overlap(update.region(grid), self._domain.box)
            written.setdefault((update.stage.name, box), set()).add(update.written)
        points = []
        for (_, box), groups in written.items():
            found = [each for slots in groups for each in self._unchanged(slots, box)]
            points += [each.point for each in sorted(found, reverse=True)[:_SUSPECTS_A_STAGE]]
        return points

    @contextmanager
    def seeded_traces(self) -> Iterator[None]:
        """Inside, the program's samples of the tables are seeds, or zero where it records."""
        traces, first = self._propagator.traces, self._propagator.plan.time.first
        fed = {(t.port.trace, t.step): t.port.into_grid for t in self._program.tappings}
        before = {(name, step): traces.tables[name][first + step].copy() for name, step in fed}

        def put(rows: dict[tuple[str, int], Any]) -> None:
            for (name, step), values in rows.items():
                traces.tables[name][first + step] = values
            self._propagator.memory.upload({name: traces.tables[name] for name, _ in rows})

        put({key: self._seeds.of_trace(*key, traces.numbers(key[0])) * fed[key] for key in fed})
        try:
            yield
        finally:
            put(before)

    def _write(self, values: Callable[[Slot, Box], Any]) -> None:
        def fill(slab: Box) -> None:
            for slot in self._buffers:
                self.values(slot, slab)[...] = values(slot, slab)

        self.clear()
        self._for_each_slab(self._domain.box, fill)
        self._propagator.memory.upload(self._named)

    def _unchanged(self, slots: tuple[Slot, ...], box: Box) -> list[_Suspect]:
        def likeliest(slab: Box) -> _Suspect | None:
            same = (self.values(s, slab) == self._seeds.in_box(str(s), slab) for s in slots)
            counts = sum(each.view(np.uint8) for each in same)
            assert isinstance(counts, np.ndarray)
            if not (most := counts.max()):
                return None
            rows = np.argwhere(counts.max(axis=-1) == most)
            totals = counts[tuple(rows.T)].sum(axis=-1)
            row = tuple(rows[totals.argmax()])
            place = (*row, counts[row].argmax())
            point = tuple(span[index] for span, index in zip(slab, place, strict=True))
            return _Suspect(int(most), int(totals.max()), point)

        return list(filter(None, self._for_each_slab(box, likeliest))) if all(box) else []

    def _for_each_slab(self, box: Box, work: Callable[[Box], T]) -> list[T]:
        with ThreadPoolExecutor(self._propagator.team.placement.threads) as pool:
            return list(pool.map(work, slabs(box, _POINTS_IN_CACHE, least_planes=1)))
