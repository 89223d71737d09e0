"""The model and its changes as an equation sees them, and the filling of a rank's arrays."""

import contextvars
import functools
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from seisbench.earth.model import Array, Box, Each, Fields, Model, window
from seisbench.errors import InputError
from seisbench.physics.equation import Setting, WaveEquation
from seisbench.physics.registry import BUILT_IN
from seisbench.physics.stencils import centred_weights
from seisbench.planning.plan import Plan
from seisbench.runtime.domain import Domain, blocks, grown, slabs
from seisbench.runtime.team import Team

Pattern = Callable[[str, Box], Array]
"""Values by name in a box of the padded grid; they need only broadcast to its shape."""
Change = Pattern | Model
"""A change of each parameter. A `Model` covers the physical grid, and its edges are extended."""

_PLANE_STRENGTH, _PLANE_DEPTH = 0.1, 25


@dataclass(frozen=True)
class Blend:
    """One field that is wanted instead of the gradients. It takes the place of the first."""

    box: Box
    of: Callable[[Fields, Fields], Array]
    """It gets the model's fields and the gradients."""


def on_padded_grid(model: Model, setting: Setting, box: Box) -> Fields:
    pairs = zip(box, setting.origin, strict=True)
    return model.read_extended(tuple(range(span.start - o, span.stop - o) for span, o in pairs))


class Medium:
    """The model's fields and the equation's parameters, in any box of the padded grid.

    Past that grid they keep the values at its edge, and no pattern changes them. Under a free
    surface there is also the field "surface", which is 1 on the surface and 0 elsewhere.
    """

    def __init__(self, equation: WaveEquation, model: Model, shift: Change | None = None) -> None:
        self._equation, self._model, self._shift = equation, model, shift
        self.slowest_axis = model.slowest_axis
        corner = (range(1),) * equation.setting.ndim
        self.parameter_names = list(equation.parameters(model.read(corner)))

    def read(self, box: Box) -> Fields:
        return self.completed(on_padded_grid(self._model, self._equation.setting, box), box)

    def in_blocks(
        self, where: Box, work: Callable[[Box, Fields], None], team: Team, margin: int = 0
    ) -> None:
        """The team's threads do `work` on small blocks, with the model's fields there.

        Those also cover the margin. They are read a slab at a time, which suits any file.
        """

        def on(block: Box, fields: Fields, read: Box) -> None:
            box = grown(block, margin)
            work(block, {name: v[window(v.shape, read, box)].copy() for name, v in fields.items()})

        with team.pool(team.placement.threads, "blocks") as pool:
            for slab in slabs(where, axis=self.slowest_axis) if all(where) else ():
                read = grown(slab, margin)
                fields = on_padded_grid(self._model, self._equation.setting, read)
                # A context carries NumPy's handling of errors to another thread.
                jobs = [
                    pool.submit(contextvars.copy_context().run, on, block, fields, read)
                    for block in blocks(slab)
                ]
                for job in jobs:
                    job.result()

    def completed(self, fields: Fields, box: Box) -> Fields:
        """The model's fields in a box, with all that follows from them."""
        parameters = self._equation.parameters(fields)
        if self._shift:
            shifts = self.changes(self._shift, box)
            parameters = {name: values + shifts[name] for name, values in parameters.items()}
        if self._equation.setting.free_surface:
            fields = {**fields, "surface": 1.0 * (np.ix_(*box)[-1] == 0)}
        return {**fields, **parameters}

    def coefficients(self, box: Box) -> Fields:
        """The equation's, each of which broadcasts to the box. The outermost points are spoilt."""
        margin = self._equation.coefficient_reach() - 1
        arrays = self._equation.coefficients(self.read(grown(box, margin)))
        return {name: without_margin(margin, values) for name, values in arrays.items()}

    def changes(self, change: Change, box: Box) -> Fields:
        if isinstance(change, Model):
            return on_padded_grid(change, self._equation.setting, box)
        return {name: self._inside(change(name, box), box) for name in self.parameter_names}

    def _inside(self, values: Array, box: Box) -> Array:
        for index, size in zip(np.ix_(*box), self._equation.setting.shape, strict=True):
            values = values * ((index >= 0) & (index < size))
        return values


def without_margin(margin: int, values: Array) -> Array:
    """An axis along which the values do not vary has just one, which stays."""
    inner = (slice(margin, size - margin) if size > 1 else slice(1) for size in np.shape(values))
    return np.asarray(values)[tuple(inner)]


def fill(
    arrays: Mapping[str, NDArray[Any]],
    domain: Domain,
    where: Box,
    compute: Callable[[Box], Fields],
    axis: int = 0,
    each: Each = lambda work, boxes: [*map(work, boxes)],
) -> None:
    """Fill `where`. `compute` gets each slab with a margin of one point, which is not stored.

    Slabs are cut across `axis`. Across any but a model's slowest, each would read all of its file.
    """
    each(lambda slab: store(arrays, domain, slab, compute(grown(slab, 1))), slabs(where, axis=axis))


def store(arrays: Mapping[str, NDArray[Any]], domain: Domain, box: Box, computed: Fields) -> None:
    """`computed` also covers a margin of one point round the box."""
    for name, values in within(box, computed, arrays).items():
        arrays[name][domain.local(box)] = values


def within(box: Box, computed: Fields, names: Iterable[str]) -> Fields:
    """Those of these names, without their margin of one point."""
    found = {}
    for name in names:
        if name not in computed:
            raise InputError(f"the equation reads an array {name!r} that it never computes")
        values = np.broadcast_to(computed[name], tuple(len(span) + 2 for span in box))
        found[name] = values[(slice(1, -1),) * len(box)]
    return found


def strata(flag: NDArray[Any], domain: Domain) -> Array:
    """As a profile: the flag's one value in all that a vector from each depth can read, or ½."""
    own, layout = domain.box[-1], domain.layout
    values, across = flag[domain.local(domain.held)], tuple(range(flag.ndim - 1))
    beyond = layout.halo + domain.ghost_depth
    starts = np.arange(own.start - beyond, own.stop + beyond) - domain.held[-1].start
    read = starts[:, None] + np.arange(-layout.halo, layout.line + layout.halo)
    least = values.min(across).take(read, mode="clip").min(axis=1)
    most = values.max(across).take(read, mode="clip").max(axis=1)
    return np.where(least == most, least, 0.5)


def default_perturbation(plan: Plan) -> Pattern:
    """What `benchmark.py` feeds the jacobian, placed where it really puts it so results compare."""
    pattern, order = _intended_perturbation(plan), plan.setting.space_order
    # Two of Devito's Operators expect no halo round dm, and benchmark.py gives them one. On a tiny
    # grid that would move dm out altogether.
    moved = plan.case.problem in BUILT_IN and plan.equation.displaced_perturbation
    if not (moved and min(plan.setting.shape) > 2 * order):
        return pattern

    def displaced(name: str, box: Box) -> Array:
        source = tuple(range(span.start - order, span.stop - order) for span in box)
        return functools.reduce(
            np.multiply, [i >= 0 for i in np.ix_(*source)], pattern(name, source)
        )

    return displaced


def _intended_perturbation(plan: Plan) -> Pattern:
    """The sum of vp's slopes; or, where vp is uniform, one horizontal plane."""
    if plan.extremes.vp_varies:
        return lambda _name, box: _summed_slopes(plan, box)
    depth = min(_PLANE_DEPTH, plan.setting.shape[-1] // 4)
    return lambda _name, box: np.where(np.array(box[-1]) == depth, _PLANE_STRENGTH, 0.0)


def _summed_slopes(plan: Plan, box: Box) -> Array:
    reach = plan.setting.space_order // 2
    vp = on_padded_grid(plan.model, plan.setting, grown(box, reach))["vp"]
    total = np.zeros_like(vp)
    for axis, spacing in enumerate(plan.setting.spacing):
        for k, weight in enumerate(centred_weights(2 * reach), 1):
            total += weight / spacing * (np.roll(vp, -k, axis) - np.roll(vp, k, axis))
    return without_margin(reach, total)
