"""A program's steps in NumPy, on one box of the padded grid. It knows nothing of ranks or blocks.

It starts from the seeds on all the points that bear on the box, and so needs no halo exchange.
"""

from collections.abc import Mapping, Sequence
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from seisbench.certificate.program import Program, Sized, Slot, Tapping, Update
from seisbench.certificate.state import Seeds
from seisbench.certificate.truth import Truth, inside
from seisbench.compiler.arrays import ArrayRole, GridArray, box_of
from seisbench.compiler.expressions import HERE, Node, Offset
from seisbench.compiler.graph import Stage, Statement
from seisbench.earth.damping import Indices
from seisbench.earth.model import Array, Box, Fields, window
from seisbench.planning.axes import kernel_axes
from seisbench.runtime.domain import grown, overlap

_CELLS_TOGETHER = 16

Heard = dict[tuple[str, int], tuple[Indices, Sized]]
"""By kind of trace and step: some receivers' numbers, and their samples."""


class Patch(NamedTuple):
    """Values on a box. Along an axis on which they do not vary, there may be just one."""

    box: Box
    values: Sized

    def on(self, box: Box, offset: tuple[int, ...] = HERE) -> Sized:
        """A view of the values at that offset from each point of a box."""
        part = window(self.values.value.shape, self.box, box, offset)
        return self.values.each(itemgetter(part))

    def at(self, nodes: Sequence[Indices]) -> Sized:
        """`nodes` has indices for each axis. Those beyond the box get the values at its edge."""
        axes = zip(nodes, self.box, self.values.value.shape, strict=True)
        places = tuple((index - own.start).clip(0, n - 1) for index, own, n in axes)
        return self.values.each(itemgetter(places))


class Replay:
    def __init__(self, program: Program, truth: Truth, seeds: Seeds, box: Box) -> None:
        self._program, self._truth, self._seeds, self._box = program, truth, seeds, box
        self._storage, self._axes = seeds.storage, kernel_axes(len(box))
        self._cone = overlap(grown(box, program.reach), grown(truth.grid, program.halo))
        # NumPy is quick only along long rows, so the box's longest axis is made contiguous.
        self._order = np.argsort([len(span) for span in box], kind="stable")
        self._from_the_model: dict[GridArray, Patch] = {}
        self._grids: dict[ArrayRole, Fields] = {}
        self._state = {slot: self._seeded(slot) for slot in program.slots}
        self.heard: Heard = {}
        """The samples of the receivers that touch the grid only inside the box."""
        self._listeners = self._listening()

    def take_steps(self) -> None:
        with np.errstate(all="ignore"):
            for operation in self._program.operations:
                if isinstance(operation, Update):
                    self._update(operation)
                elif operation.port.into_grid:
                    self._feed(operation)
                else:
                    self._listen(operation)

    def result(self, slot: Slot, box: Box) -> Sized:
        return self._state[slot].on(box)

    def _update(self, update: Update) -> None:
        stage = update.stage
        region = update.region(self._truth.grid)
        target = overlap(grown(self._box, update.margin), region)
        if not all(target):
            return
        patches = {array: self._state[slot] for array, slot in update.slots.items()}
        for statement in stage.statements:
            pairs = zip(target, map(statement.extent, self._axes), strict=True)
            box = tuple(range(span.start + low, span.stop + high) for span, (low, high) in pairs)
            for array, values in self._evaluate(stage, statement, box, patches).items():
                if array.role == ArrayRole.KEPT:
                    patches[array] = self._zeros()
                patches[array].on(box).put(self._storage.stored(array, values))

    def _evaluate(
        self, stage: Stage, statement: Statement, box: Box, patches: Mapping[GridArray, Patch]
    ) -> dict[GridArray, Sized]:
        def leaf(node: Node) -> Sized:
            if node.array is None:
                return Sized.exact(np.float64(getattr(self._truth.plan.setting, node.name)))
            patch = patches.get(node.array) or self._of_the_model(node.array)
            values = patch.on(box, self._along_own_axes(node.offset))
            # A face that is folded into a stage gets that stage's values before they are rounded.
            if stage.face_axis is not None and node.offset == HERE:
                return self._storage.give_or_take(node.array, values, 1)
            return values

        # A value that is just a load is a view, which storing another value might change.
        results = (result.each(np.array) for result in self._program.formula(statement)(leaf))
        return dict(zip(statement.values, results, strict=True))

    def _feed(self, tapping: Tapping) -> None:
        port, patch = tapping.port, self._state[tapping.slot]
        target = overlap(grown(self._box, tapping.margin), self._cone)
        cells = self._truth.cells(port.trace)
        numbers = np.flatnonzero(inside(cells, grown(target, self._truth.reach(port))))
        # Points that are taken together should lie together, as they are spread on one box.
        numbers = numbers[np.lexsort(cells[numbers, :-1].T // _CELLS_TOGETHER)]
        fed = self._seeds.of_trace(port.trace, tapping.step, numbers)
        storage, shape = self._storage, [len(span) for span in target]
        additions = np.zeros(shape) if len(numbers) and storage.rounds(port.array) else None
        for some, footprints in self._truth.footprints(port, numbers):
            box, added = footprints.spread(fed[some], target)
            if all(box):
                scale = self._of_the_model(port.scale).on(box) if port.scale else Sized(1, 1)
                patch.on(box).add(added.times(scale))
                if additions is not None:
                    additions[window(additions.shape, target, box)] += footprints.touches(box)
        if additions is not None:
            # A kernel may round a node once, or after each point that adds to it.
            sums = storage.give_or_take(port.array, patch.on(target), (additions - 1).clip(0))
            patch.on(target).put(storage.stored(port.array, sums))

    def _listen(self, tapping: Tapping) -> None:
        port, patch = tapping.port, self._state[tapping.slot]
        numbers = self._listeners[port.trace]
        zeros = numbers, Sized(*np.zeros((3, len(numbers))))
        _, sums = self.heard.setdefault((port.trace, tapping.step), zeros)

        def scaled(nodes: Sequence[Indices]) -> Sized:
            scale = self._of_the_model(port.scale).at(nodes) if port.scale else Sized(1, 1)
            return patch.at(nodes).times(scale)

        self._truth.listen(port, numbers, scaled, sums)

    def _listening(self) -> dict[str, Indices]:
        ports = {tapping.port for tapping in self._program.tappings if not tapping.port.into_grid}
        traces = {port.trace for port in ports}
        is_heard = {trace: inside(self._truth.cells(trace), self._box) for trace in traces}
        for port in ports:
            numbers = np.flatnonzero(is_heard[port.trace])
            for some, footprints in self._truth.footprints(port, numbers):
                is_heard[port.trace][numbers[some]] = footprints.lie_in(self._box)
        return {trace: np.flatnonzero(each) for trace, each in is_heard.items()}

    def _of_the_model(self, array: GridArray) -> Patch:
        if array not in self._from_the_model:
            if array.axis is not None:
                values = self._truth.profile(array, self._cone)
            else:
                if array.role not in self._grids:
                    self._grids[array.role] = self._truth.grids(array.role, self._cone)
                exact = self._grids[array.role].pop(array.name)
                values = self._storage.filled(array, exact, self._cone)
            self._from_the_model[array] = Patch(self._cone, Sized.exact(self._laid_out(values)))
        return self._from_the_model[array]

    def _seeded(self, slot: Slot) -> Patch:
        """Beyond the grid, or a slab, the state is zero."""
        patch, lies_in = self._zeros(), box_of(slot.array.region, self._truth.plan.setting.shape)
        if all(within := overlap(self._cone, lies_in)):
            seeded = patch.on(within)
            seeded.value[...] = self._storage.true(slot.array, self._seeds.in_box(slot, within))
            np.abs(seeded.value, out=seeded.size)
        return patch

    def _zeros(self) -> Patch:
        shape = [len(self._cone[axis]) for axis in self._order]
        count = 3 if self._storage.is_mixed else 2
        parts = (np.zeros(shape).transpose(np.argsort(self._order)) for _ in range(count))
        return Patch(self._cone, Sized(*parts))

    def _laid_out(self, values: Array) -> Array:
        turned = np.ascontiguousarray(values.transpose(self._order))
        return turned.transpose(np.argsort(self._order))

    def _along_own_axes(self, offset: Offset) -> tuple[int, ...]:
        return offset if len(self._axes) == len(offset) else tuple(offset[a] for a in self._axes)
