"""The noise that a certificate starts from, and the arrays that it is written to."""

import zlib
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from seisbench.certificate.program import Program, Slot
from seisbench.certificate.storage import Storage
from seisbench.compiler.arrays import ArrayRole, box_of
from seisbench.earth.damping import Indices
from seisbench.earth.model import Array, Box, window
from seisbench.earth.noise import noise
from seisbench.runtime.domain import overlap, slabs
from seisbench.workloads.solver.propagator import Propagator

# Each row of a grid is a stretch of one table. These steps keep equal values far apart.
_PERIOD = 65521
_STEP_BY_ROW = (49460, 37336)

# Under even noise, a stencil's outermost weights would be lost in the rounding of its largest.
# Next to a lone spike on a faint background, each weight stands alone.
_POINTS_A_SPIKE = 512
_BACKGROUND = 2.0**-20
# The least at which the background is a normal float16. Spikes then have room to grow 500 times.
_SPIKE_IN_16_BITS = 2.0**7

T = TypeVar("T")

_POINTS_IN_CACHE = 2**18


class Seeds:
    """Any rank can work out any of them, at once. None is zero, and each is stored exactly."""

    def __init__(self, storage: Storage, longest_row: int) -> None:
        self.storage = storage
        self.spike = _SPIKE_IN_16_BITS if storage.is_mixed else 1.0
        """No stored seed is larger."""
        even, chance = (noise(name, (range(_PERIOD),)) for name in ("seeds", "spikes"))
        signed = np.where(even < 0.5, even - 1, even).astype("f2" if storage.is_mixed else "f4")
        self._strong: Array = self.spike * signed.astype(float)
        self._spiky: Array = self._strong * np.where(chance < 1 / _POINTS_A_SPIKE, 1.0, _BACKGROUND)
        self._rows_as = cache(np.resize(self._spiky, _PERIOD + longest_row).astype)

    def in_box(self, slot: Slot, box: Box) -> NDArray[Any]:
        """A slot's seeds, as they are stored."""
        *outer, depth = box
        starts = _places(str(slot), [*np.ix_(*outer), np.array(depth.start)])
        rows = self._rows_as(self.storage.type_of(slot.array))
        values: NDArray[Any] = sliding_window_view(rows, len(depth))[starts]
        return values

    def at_nodes(self, slot: Slot, nodes: Sequence[Indices]) -> Array:
        """A slot's seeds, in true units. `nodes` has indices for each axis."""
        return self.storage.true(slot.array, self._spiky.take(_places(str(slot), nodes)))

    def of_trace(self, name: str, step: int, numbers: Indices) -> Array:
        """What these sources feed at one step."""
        unit = self.storage.units_fed.get(name, 1.0)
        return unit * self._strong.take(_places(name, [np.array(step), numbers]))


def _places(name: str, indices: Sequence[Indices]) -> Indices:
    *outer, depth = indices
    across = sum(index * step for index, step in zip(outer, _STEP_BY_ROW, strict=False))
    places: Indices = (across + depth + zlib.crc32(name.encode())) % _PERIOD
    return places


class State:
    """A propagator's arrays while it takes a program's steps from the seeds.

    No array is copied: whatever is needed of the seeds is worked out again.
    """

    def __init__(self, propagator: Propagator, program: Program, seeds: Seeds) -> None:
        self.propagator, self.program, self.seeds = propagator, program, seeds
        self.own = propagator.domain.box
        kept = [Slot(array) for array in propagator.code.arrays if array.role == ArrayRole.KEPT]
        self._slots = [*program.slots, *kept]
        self._find_buffers()

    def seed(self) -> None:
        """Whole arrays of kept values become NaN, so that one that is not computed shows."""
        self._write(
            lambda slot, slab: (
                np.nan if slot.array.role == ArrayRole.KEPT else self.seeds.in_box(slot, slab)
            )
        )

    def put_to_rest(self) -> None:
        """Write zeros just as seeds are written, so that both are timed with like caches."""
        self._write(lambda _slot, _slab: 0)

    def fetch(self) -> None:
        self.propagator.memory.download({str(s): self._buffers[s] for s in self.program.slots})

    def clear(self) -> None:
        """Zero the arrays where the kernels run, and any copies of them on the host."""
        memory = self.propagator.memory
        with self.propagator.team.threads():
            for buffer in self._buffers.values():
                memory.zero(buffer)
                if memory.address(buffer) != buffer.ctypes.data:
                    buffer.fill(0)

    def values(self, slot: Slot, box: Box) -> NDArray[Any]:
        """A slot's stored values. Beyond a slab there are zeros, and then they are a copy."""
        part, held = self._held(slot, box)
        if part == box:
            return held
        values = np.zeros([len(span) for span in box], held.dtype)
        if all(part):
            values[window(values.shape, box, part)] = held
        return values

    def for_each_slab(self, box: Box, work: Callable[[Box], T]) -> list[T]:
        """Do the work on a few planes of the box at a time, on all the rank's threads."""
        with ThreadPoolExecutor(self.propagator.team.placement.threads) as pool:
            return list(pool.map(work, slabs(box, _POINTS_IN_CACHE, least_planes=1)))

    @contextmanager
    def seeded_traces(self) -> Iterator[None]:
        """For a while, the samples that the program feeds are seeds, and those it records are 0."""
        traces = self.propagator.traces
        fed = {(t.port.trace, t.step): t.port.into_grid for t in self.program.tappings}
        before = {key: self.samples(*key).copy() for key in fed}

        def put(rows: dict[tuple[str, int], Any]) -> None:
            for key, values in rows.items():
                self.samples(*key)[:] = values
            self.propagator.memory.upload({name: traces.tables[name] for name, _ in rows})

        put({key: self.seeds.of_trace(*key, traces.numbers(key[0])) * fed[key] for key in fed})
        try:
            yield
        finally:
            put(before)

    def samples(self, trace: str, step: int) -> NDArray[Any]:
        """A view of one step's row in this rank's table."""
        row: NDArray[Any] = self.propagator.traces.tables[trace][
            self.propagator.plan.time.first + step
        ]
        return row

    def _held(self, slot: Slot, box: Box) -> tuple[Box, NDArray[Any]]:
        domain, region = self.propagator.domain, slot.array.region
        part = overlap(box, box_of(region, domain.shape))
        return part, self._buffers[slot][domain.storage(region).local(part)]

    def _write(self, values: Callable[[Slot, Box], Any]) -> None:
        def fill(slab: Box) -> None:
            for slot in self._slots:
                part, held = self._held(slot, slab)
                if all(part):
                    held[...] = values(slot, part)

        self._find_buffers()
        self.for_each_slab(self.own, fill)
        self.propagator.memory.upload({str(slot): self._buffers[slot] for slot in self._slots})

    def _find_buffers(self) -> None:
        """An odd number of steps leaves a wavefield's two levels in each other's places."""
        loops = self.propagator.loops
        self._buffers = {
            slot: loops.buffer(slot.array)
            if slot.in_history is None
            else loops.memo_in_history(slot.array, slot.in_history)
            for slot in self._slots
        }
