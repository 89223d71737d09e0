"""The model and one wavefield, which a survey stores for its report.

In 3-D they are a vertical slice through one shot's source. Both span the whole model, and so are
made a slab at a time, as they are stored.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from seisbench.compiler.arrays import ArrayRole
from seisbench.planning.plan import Plan
from seisbench.planning.windows import moved
from seisbench.results.layout import Field
from seisbench.runtime.domain import slabs
from seisbench.studies.survey.loading import smoothed
from seisbench.workloads.solver.fields import LazyField, SpreadField
from seisbench.workloads.solver.propagator import Propagator

_SHARE_OF_THE_DEPTH = 0.6
_POINTS_A_SLAB = 2**14  # in 3-D, smoothing reads many lines for this one


def views(plan: Plan, propagator: Propagator, shot: int) -> Mapping[str, Field]:
    """`vp` and `wavefield` on the group's first rank, for the shot that the propagator has."""
    model, box = smoothed(plan, plan.model, plan.case.smooth), plan.windows.box(shot)
    nearest = np.rint(plan.geometry.sources[shot] / plan.setting.spacing).astype(int).tolist()
    line, dtype = [range(n, n + 1) for n in nearest[1:-1]], np.dtype(plan.case.real)

    def speeds(planes: range) -> NDArray[Any]:
        section = np.empty((len(planes), *map(len, line), len(box[-1])), dtype)
        for slab in slabs((planes, *line, box[-1]), _POINTS_A_SLAB):
            section[slab[0].start - planes.start :][: len(slab[0])] = model.read(slab)["vp"]
        return section.reshape(len(planes), -1)

    def steps_until_well_down() -> int:
        """Or else half the run's."""
        depth = _SHARE_OF_THE_DEPTH * model.shape[-1] * plan.setting.spacing[-1]
        slowness = np.mean(1 / speeds(box[0]), dtype=float)
        steps = int(abs(plan.wavelet).argmax() + depth * slowness / plan.dt)
        return max(1, min(steps, plan.steps // 2))

    field = _wavefield_after(propagator, propagator.world.from_root(steps_until_well_down))
    to_grid = (plan.setting.origin - plan.windows.corners[shot]).tolist()
    across, *_, down = section = moved((box[0], *line, box[-1]), to_grid)
    if (wave := field.part(section, plan.setting.physical)) is None:
        return {}
    wave = wave.copy()  # the shots will overwrite the wavefield

    def waves(planes: range) -> NDArray[Any]:
        values, own = np.zeros((len(planes), len(down)), dtype), np.array(planes) - box[0].start
        is_inside = (own >= 0) & (own < len(across))
        values[is_inside] = wave.reshape(len(across), -1)[own[is_inside]]
        return values

    shape = model.shape[0], model.shape[-1]
    return {"vp": LazyField(shape, dtype, speeds), "wavefield": LazyField(shape, dtype, waves)}


def _wavefield_after(propagator: Propagator, steps: int) -> SpreadField:
    equation = propagator.plan.equation
    fed = equation.fed_fields()[0]
    with propagator.memory.unaccounted():
        propagator.reset()
        propagator.take_steps("forward", range(steps))
        held = propagator.buffers(ArrayRole.FORWARD)
        propagator.memory.download({name: held[name] for name in equation.shown(fed)})
    return propagator.shown(ArrayRole.FORWARD)[fed]
