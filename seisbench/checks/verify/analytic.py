"""In a uniform medium the waves are those that theory gives."""

import math
from collections.abc import Iterator, Mapping

import numpy as np

from seisbench.case import Case
from seisbench.checks.verify.check import Finding
from seisbench.checks.verify.christoffel import check_speeds
from seisbench.checks.verify.solver import Solver
from seisbench.checks.verify.uniform import (
    DISPERSION_MARGIN,
    MEDIUM,
    USUAL_SHOT,
    UniformShot,
    drowned_traces,
    solved_as,
)
from seisbench.earth.model import Array
from seisbench.measure import seeded
from seisbench.physics.registry import find_equation
from seisbench.planning.variants import has_own_kernels, variant_of

# Points a wavelength at orders 2, 4 and higher, and steps a period; by number of axes.
_POINTS = {2: (64, 24, 16), 3: (20, 14, 10)}
_STEPS = {2: 250, 3: 100}
_SUBJECTS = {
    "tti": "acoustic Green's function at ε = δ = 0",
    "elastic_tti": "Green's function at ε = δ = γ = 0",
    "viscoacoustic": "Green's function with Q",
    "viscoelastic": "Green's function with Q",
}
# δ is near ε, so that the false shear wave of this equation is too slow to arrive.
_THOMSEN = {**MEDIUM, "epsilon": 0.22, "delta": 0.18}
_ELLIPTIC = {**MEDIUM, "epsilon": 0.1, "delta": 0.1}
_THOMSEN_DISTANCES = np.array([1.1, 2.0])  # wavelengths
_MEAN_FREQUENCY = 1.5  # peak frequencies; the mean by which a correlation's lag weighs the spectrum

# Points a wavelength at orders 2, 4, 6 and higher: few enough that the error is that of space.
_FEW_POINTS = (16, 8, 6, 4)
_SHORT_STEPS = {2: 400, 3: 150}
_HIGHEST_ORDER = 16
_FALL_WITH_ORDER = 0.8
_HIGHEST_RATE = 4  # beyond it, the error in time takes over


def check_analytic(case: Case, solver: Solver) -> Iterator[Finding]:
    problem, plan = solved_as(case.problem), solver.plan(case.replace(**USUAL_SHOT))
    ndim = plan.setting.ndim
    points, steps = _POINTS[ndim][min(case.space_order // 2, 3) - 1], _STEPS[ndim]
    subject = _SUBJECTS.get(problem, "Green's function")
    shot = UniformShot(case, ndim, points, steps)
    yield _worst(subject, shot, solver)
    for name in drowned_traces(plan):
        yield Finding(f"{subject}, in {name}", detail="a difference amplifies 16-bit rounding")
    if problem == "tti" and case.scheme == "physical":
        yield _worst("Green's function at ε = δ > 0", shot, solver, _ELLIPTIC)
    if problem == "tti":
        yield from _thomsen_speeds(shot, solver)
    if problem == "elastic_tti" and case.dtype == "mixed":
        yield Finding(
            "Christoffel's speeds", detail="16 bits are too coarse to time so short a wave"
        )
    elif problem == "elastic_tti":
        yield from check_speeds(shot, solver)
    if "elastic" in problem:  # their own source sends out no shear wave
        subject += ", of a force"
        if not has_own_kernels(case):
            yield Finding(subject, detail=f"{variant_of(case).title} start only from rest")
        else:
            yield _worst(subject, UniformShot(case, ndim, points, steps, force=True), solver)


def _worst(
    subject: str, shot: UniformShot, solver: Solver, medium: Mapping[str, float] = MEDIUM
) -> Finding:
    if not (misfits := shot.misfits(solver, medium)):
        return Finding(subject, detail="no trace is left to compare")
    return Finding(subject, *max(misfits, key=lambda each: each.error / each.tolerance))


def _thomsen_speeds(shot: UniformShot, solver: Solver) -> Iterator[Finding]:
    """Speeds along and across the axis, from lags between receivers in line with the source."""
    vp, theta, phi = _THOMSEN["vp"], _THOMSEN["theta"], _THOMSEN["phi"]
    azimuth = np.array([math.cos(phi), math.sin(phi)] if len(shot.spacing) == 3 else [1.0])
    along = np.append(math.sin(theta) * azimuth, math.cos(theta))
    across = np.append(math.cos(theta) * azimuth, -math.sin(theta))
    speeds = {"along": vp, "across": vp * math.sqrt(1 + 2 * _THOMSEN["epsilon"])}
    distances = _THOMSEN_DISTANCES * shot.wavelength
    offsets = np.concatenate([np.outer(distances, way) for way in (along, across)])
    traces = shot.record(solver, offsets, _THOMSEN)[1]
    # Devito's mixed derivatives of a tilted axis are of second order, whatever the space order.
    order = shot.case.space_order if shot.case.scheme == "physical" else 2
    dispersion = float(shot.speed_error(order, np.array(_MEAN_FREQUENCY)))
    # Near the source, Hankel functions of orders 0 and 2 lead by −1/(8kr) and 15/(8kr) radians.
    near_field = (1 + 15 * _THOMSEN["epsilon"]) / (8 * np.prod(2 * np.pi * _THOMSEN_DISTANCES))
    allowed = DISPERSION_MARGIN * dispersion + float(near_field)
    for (way, expected), pair in zip(speeds.items(), np.hsplit(traces["rec"], 2), strict=True):
        speed = float(np.divide(np.ptp(distances), lag(*pair.T) * shot.dt))
        where = seeded.fault_in(traces) or f"{speed:.5g} km/s, not {expected:.5g}"
        yield Finding(f"Thomsen speed {way} the axis", abs(speed / expected - 1), allowed, where)


def lag(near: Array, far: Array) -> float:
    """How many samples `far` lags `near`, by a parabola through the peak of their correlation."""
    correlation = np.correlate(far.astype(float), near.astype(float), "full")
    peak = int(correlation[1:-1].argmax()) + 1
    before, top, after = correlation[peak - 1 : peak + 2]
    return float(peak - (len(near) - 1) + (before - after) / (2 * (before - 2 * top + after)))


def check_convergence(case: Case, solver: Solver) -> Iterator[Finding]:
    """The error against the exact solution falls as the order rises and as the grid is refined."""
    solved_as(case.problem)
    order, ndim = case.space_order, solver.plan(case).setting.ndim
    points = _FEW_POINTS[min(order // 2, len(_FEW_POINTS)) - 1]

    def error(order: int, finer: int = 1) -> float:
        # Between nodes the error would stop falling, at that of the interpolation.
        of_order, steps = case.replace(space_order=order), finer * _SHORT_STEPS[ndim]
        shot = UniformShot(of_order, ndim, points, steps, finer=finer, on_nodes=True)
        return max(shot.misfits(solver)).error

    least = find_equation(case.problem).least_space_order
    other = max(order // 4 * 2, least) if order > least else min(2 * order, _HIGHEST_ORDER)
    errors = {each: error(each) for each in sorted({order, other})}
    low, high = min(errors), max(errors)
    yield _fall(f"order {low} to {high}", errors[low], errors[high], _FALL_WITH_ORDER)
    rate = min(order, _HIGHEST_RATE) - 0.5
    yield _fall("half the spacing", errors[order], error(order, finer=2), 2**-rate)


def _fall(subject: str, before: float, after: float, most: float) -> Finding:
    where = f"the error goes from {before:.3g} to {after:.3g}"
    return Finding(subject, float(np.divide(after, before)), most, where)
