"""An experiment's traces on any grid, in a form in which two grids can be compared."""

import math
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from functools import partial, reduce

import numpy as np
from numpy.typing import NDArray
from scipy.interpolate import make_interp_spline
from scipy.sparse import csr_array

from seisbench.backends.opening import open_backend
from seisbench.case import DEFAULTS, Case
from seisbench.earth.acquisition import ricker
from seisbench.earth.model import Array, Fields
from seisbench.earth.resampled_model import ResampledModel
from seisbench.machine.world import World
from seisbench.measure.room import check_memory
from seisbench.planning.plan import Plan, make_plan
from seisbench.planning.simulation import Simulation
from seisbench.studies.accuracy.experiment import Experiment
from seisbench.text import figure
from seisbench.workloads.solver.propagator import Propagator
from seisbench.workloads.solver.traces import Shot

_ONLY_FOR_TIMING = (
    *("operator", "variant", "block_shape", "schedule", "sample_interval"),
    *("memory", "snapshots", "scratch", "snapshot_every", "compress"),
)
_SPLINE_DEGREE = 5
_WINDOW = 6
_FAINT = 0.2

Grid = Callable[[Case], Simulation]
"""Puts a case on one of an experiment's grids."""


def plain_forward(case: Case) -> Case:
    """The case without the keys that only its timed run needs."""
    return case.replace(**{name: DEFAULTS[name] for name in _ONLY_FOR_TIMING})


def stable_step(experiment: Experiment, case: Case, spacing: float, world: World) -> float:
    alone = plain_forward(case).replace(dt=None, topology=None)
    return 0.999 * world.from_root(lambda: experiment.whole(alone, spacing).dt)  # It is rounded.


def traces_at(
    experiment: Experiment, case: Case, grid: Grid, positions: Array, world: World
) -> Fields:
    """Each kind of trace as a run reads it, shaped (time, position), for a true point source.

    It is collective, and all ranks get the traces. The case must have its `dt`.
    """
    assert case.dt
    steps = math.ceil((experiment.lead_in + experiment.duration) / case.dt) + _SPLINE_DEGREE
    case, nodes = plain_forward(case).replace(autotune="off", steps=steps), world.nodes

    def planned() -> Plan:
        return make_plan(replace(grid(case), receiver_count=len(positions)), world.size, nodes)

    check_memory(plan := world.from_root(planned), world)
    wavelet, recorded = plan.wavelet, dict[str, Array]()
    if experiment.lead_in:
        times = plan.dt * np.arange(plan.time.rows, dtype=float) - experiment.lead_in
        wavelet = ricker(times, 1e3 * plan.setting.f0)
    source = np.array(plan.case.source)
    receivers = positions - _corner(plan)
    with closing(Propagator(plan, open_backend(plan, world), world)) as propagator:
        propagator.set_model(plan.model)
        for firing in plan.firings_of(wavelet):
            propagator.set_shot(Shot(source, receivers, firing, plan.model))
            propagator.forward()
            recorded |= {name: each.copy() for name, each in propagator.traces.whole().items()}
    return world.from_root(
        lambda: {name: _comparable(experiment, plan, name, recorded[name]) for name in recorded}
    )


def finely_read(
    experiment: Experiment, case: Case, spacing: float, positions: Array, world: World
) -> Fields:
    """Free of echoes, and by polynomials through the nodes, whose error falls with the spacing."""
    grid = partial(experiment.echoless, spacing=spacing, through_the_source=True)
    draft = world.from_root(lambda: grid(plain_forward(case)))
    nodes, weights = _interpolation((positions - _corner(draft)) / spacing, draft.model.shape)
    traces = traces_at(experiment, case, grid, _corner(draft) + spacing * nodes, world)
    return {name: (weights @ values.T).T for name, values in traces.items()}


def _corner(simulation: Simulation) -> Array:
    assert isinstance(simulation.model, ResampledModel)
    return np.array(simulation.model.corner)


def worst_error(traces: Fields, truth: Fields, offsets: Array) -> float:
    """The largest L2 error of a trace over its norm.

    A trace that the wave has hardly reached would make any error look large. So with spreading
    undone, each is judged as at least a fifth as strong as the strongest.
    """
    gain = np.linalg.norm(offsets, axis=1) ** ((offsets.shape[1] - 1) / 2)
    worst = 0.0
    for name, exact in truth.items():
        norms = gain * np.linalg.norm(exact, axis=0)
        with np.errstate(all="ignore"):  # a run that blew up has an infinite error
            misfits = gain * np.linalg.norm(traces[name] - exact, axis=0)
            errors = misfits / np.maximum(norms, _FAINT * norms.max())
        worst = max(worst, float(np.nan_to_num(errors, nan=math.inf, posinf=math.inf).max()))
    return worst


def percent(share: float) -> str:
    return f"{figure(100 * share)}%" if math.isfinite(share) else "no answer"


def _comparable(experiment: Experiment, plan: Plan, name: str, samples: Array) -> Array:
    """The samples at the experiment's times, on a scale that does not depend on the grid.

    The physical scheme's are on it already. In Devito's, amplitudes grow with the cell's volume,
    a first-order system takes its source between two steps, and its velocities lag by another half.
    """
    if not np.isfinite(samples).all():
        return np.full((len(experiment.times), samples.shape[1]), math.inf)
    rows, volume = np.arange(plan.time.recorded.stop, dtype=float), 1.0
    if not plan.setting.is_physical:
        rows -= 0 if plan.equation.second_order else 1 if name == "rec2" else 0.5
        volume = math.prod(plan.setting.spacing)
    spline = make_interp_spline(plan.dt * rows, samples[: len(rows)], _SPLINE_DEGREE)
    return np.asarray(spline(experiment.times + experiment.lead_in) / volume)


def _interpolation(places: Array, shape: tuple[int, ...]) -> tuple[NDArray[np.int64], csr_array]:
    """The nodes to record, and Lagrange's weights from them to places given in grid points."""
    rows, columns, weights = [], [], []
    for row, place in enumerate(places):
        windows, factors = zip(*map(_window, place, shape), strict=True)
        columns.append(np.ravel_multi_index(np.ix_(*windows), shape).ravel())
        weights.append(reduce(np.multiply.outer, factors).ravel())
        rows.append(np.full(len(columns[-1]), row))
    used, column = np.unique(np.concatenate(columns), return_inverse=True)
    matrix = csr_array((np.concatenate(weights), (np.concatenate(rows), column)))
    return np.stack(np.unravel_index(used, shape), axis=1), matrix


def _window(place: float, size: int) -> tuple[NDArray[np.int64], Array]:
    if abs(place - round(place)) < 1e-6:
        return np.array([round(place)]), np.ones(1)
    first = max(0, min(math.floor(place) + 1 - _WINDOW // 2, size - _WINDOW))
    nodes = np.arange(first, min(first + _WINDOW, size))
    gaps = nodes[:, None] - nodes + np.eye(len(nodes))
    return nodes, np.prod(place - nodes) / (place - nodes) / gaps.prod(axis=1)
