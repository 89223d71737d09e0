"""The CPML absorbs and stays stable, the free surface reflects, and both have exact transposes."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.optimize import brentq

from seisbench.case import LAYER_KEYS, Case
from seisbench.checks.verify.agreement import check_reference
from seisbench.checks.verify.analytic import lag
from seisbench.checks.verify.check import Finding
from seisbench.checks.verify.christoffel import upright_stiffness
from seisbench.checks.verify.derivatives import dot_tested
from seisbench.checks.verify.difference import ROUNDED_WEIGHTS, between_codes
from seisbench.checks.verify.solver import Solver, small_plan
from seisbench.checks.verify.uniform import USUAL_SHOT, in_uniform, recorded, solved_as
from seisbench.earth.model import Array, Fields
from seisbench.earth.noise import noise
from seisbench.errors import UnsupportedError
from seisbench.measure import seeded
from seisbench.measure.verdict import rounding
from seisbench.physics.equation import LinearisedEquation
from seisbench.physics.registry import find_equation
from seisbench.workloads.workload import Inputs

# With 10 m and 10 Hz, a P wave has 15 points a wavelength.
_SPACING = 10.0
_MEDIUM = {"vp": 1.5, "vs": 0.75, "rho": 1.0, "qp": 100.0, "qs": 70.0}
_MEDIUM |= {"epsilon": 0.22, "delta": 0.18, "gamma": 0.1, "theta": 0.0, "phi": 0.0}
_NBL = 10
_MOST_ECHO = {10: 0.05, 20: 0.01}
_LONG_RUN, _WINDOWS = 20_000, 5
_RAYLEIGH_ERROR = 0.01


def check_boundary(case: Case, solver: Solver) -> Iterator[Finding]:
    """The check sets the case's boundaries itself, to those that the equation has."""
    case, equation = case.replace(nbl=_NBL), find_equation(case.problem)
    if case.problem == "elastic_tti" and case.model == "random":
        case = case.replace(model="layered")  # a free surface takes no tilt
    has_cpml = _takes(case.replace(boundary="cpml", free_surface=False), solver)
    plain = case.replace(boundary="cpml" if has_cpml else "sponge", free_surface=False)
    has_surface = _takes(plain.replace(free_surface=True), solver)
    if not (has_cpml or has_surface):
        raise UnsupportedError("the equation has neither a CPML nor a free surface")
    both, ndim = plain.replace(free_surface=has_surface), solver.plan(case).setting.ndim
    is_linearised = issubclass(equation, LinearisedEquation)
    for operator in ("adjoint", "jacobian_adjoint") if is_linearised else ("adjoint",):
        yield dot_tested(small_plan(both.replace(operator=operator), solver), solver)
    problem = solved_as(case.problem)
    if has_surface:
        yield _image_source(plain, ndim, solver)
    if has_surface and case.problem in ("acoustic", "tti"):
        yield from _against_devito(both, solver)
    if has_surface and "elastic" in problem and ndim == 2:
        yield _rayleigh_speed(both, solver)
    if has_cpml and ndim == 2:
        yield from _grazing(plain, solver)
        yield _long_run(both, solver)


def _takes(case: Case, solver: Solver) -> bool:
    try:
        solver.plan(case)
    except UnsupportedError:
        return False
    return True


def _shot(
    case: Case, solver: Solver, receivers: Array, medium: Mapping[str, float] = {}, **keys: Any
) -> Fields:
    fixed = {"spacing": _SPACING, "f0": 10, "dt": 2, "model": "constant"}
    unset = (
        dict.fromkeys(("field", "wavelet", "sample_interval", "fit_wavelength", *LAYER_KEYS[1:]))
        | USUAL_SHOT
    )
    case = case.replace(**fixed | unset | keys, receivers=solver.receiver_file(receivers))
    plan = in_uniform(case, {**_MEDIUM, **medium}, solver)
    return recorded(plan, solver.solve(plan, Inputs()).traces)


def _worst_trace(traces: Fields, expected: Fields) -> tuple[float, str]:
    """Each trace's largest error, over its own peak."""
    if fault := seeded.fault_in(traces):
        return math.inf, fault
    return max(
        (float(error), f"{name} trace {number}")
        for name, values in expected.items()
        for number, error in enumerate(abs(traces[name] - values).max(0) / abs(values).max(0))
    )


def _image_source(case: Case, ndim: int, solver: Solver) -> Finding:
    """Under a fluid's surface, a trace is that of a whole space less that of its mirror image."""
    half, steps, down = 44, 110, np.eye(ndim)[-1]  # no echo is back in that time
    centre = np.full(ndim, half * _SPACING)
    offsets = 80 * noise("image", (range(12), range(ndim))) - 40 * (1 - down)
    offsets[0, -1], source = 0.4 * _SPACING, 23 * down
    keys: dict[str, Any] = {"medium": {"vs": 0.0}, "steps": steps, "shape": [2 * half + 1] * ndim}
    mirrored = np.concatenate([offsets, offsets * (1 - 2 * down)])
    whole = _shot(case, solver, centre + mirrored, source=[*(centre + source)], **keys)
    expected = {name: np.subtract(*np.hsplit(values, 2)) for name, values in whole.items()}

    keys["shape"][-1], centre[-1] = half + 1, 0
    cut = case.replace(free_surface=True)
    found = _shot(cut, solver, centre + offsets, source=[*(centre + source)], **keys)
    error, where = _worst_trace(found, expected)
    allowed = between_codes(case.dtype, steps) + ROUNDED_WEIGHTS
    return Finding("free surface against an image source", error, allowed, where)


def _against_devito(case: Case, solver: Solver) -> Iterator[Finding]:
    """It uses layers whose top has no tilt, as Devito's mirroring of a tilt has no transpose."""
    subject = "Devito's solver with fs=True"
    if case.scheme == "physical":
        subject += ", in its scheme"
    layers = case.replace(scheme="devito", boundary="sponge", model="layered", field=None)
    try:
        yield from (replace(each, subject=subject) for each in check_reference(layers, solver))
    except UnsupportedError as error:
        yield Finding(subject, detail=error.cause)


def _rayleigh_speed(case: Case, solver: Solver) -> Finding:
    """It comes from the lag between shallow receivers, 7 and 12 wavelengths from the source."""
    vs, offsets, dt = 1.5, np.array([1000.0, 1700.0]), 1.0
    medium = {**_MEDIUM, "vp": 2.6, "vs": vs, "qp": 1e5, "qs": 1e5, "delta": 0.0}
    if solved_as(case.problem) != "elastic_tti":
        medium["epsilon"] = 0.0
    c11, c13, c33, c44 = upright_stiffness(medium)[[0, 0, 2, 3], [0, 2, 2, 3]]
    receivers = np.column_stack([100 + offsets, [20, 20]])
    keys: dict[str, Any] = {"shape": (201, 51), "source": (100, 10), "steps": 1600, "dt": dt}
    traces = _shot(case, solver, receivers, medium, **keys)

    def rayleigh(speed: float) -> float:
        """The secular equation, in the form that allows an upright anisotropy."""
        x = speed**2
        return float((c44 - x) * (c33 * (c11 - x) - c13**2) ** 2 - c33 * c44 * x**2 * (c11 - x))

    exact, speed = brentq(rayleigh, 0.5 * vs, vs), np.ptp(offsets) / (dt * lag(*traces["rec1"].T))
    where = seeded.fault_in(traces) or f"{speed:.5g} km/s, not {exact:.5g}"
    return Finding("Rayleigh wave's speed", float(abs(speed / exact - 1)), _RAYLEIGH_ERROR, where)


def _grazing(case: Case, solver: Solver) -> Iterator[Finding]:
    """The echo of a wave that grazes the CPML, against a grid that is too large to send any.

    The receivers lie 100 m under the top, out to an offset of 1750 m, and listen for 2 s.
    """
    receivers = np.array([(100.0 + offset, 100.0) for offset in range(50, 1751, 50)])

    def traces(nbl: int, margin: int) -> Fields:
        shape, moved = (201 + 2 * margin, 61 + 2 * margin), margin * _SPACING
        keys: dict[str, Any] = {"shape": shape, "source": [100 + moved] * 2, "steps": 1000}
        return _shot(case, solver, receivers + moved, nbl=nbl, **keys)

    expected = traces(_NBL, margin=150)
    for nbl, allowed in _MOST_ECHO.items():
        error, where = _worst_trace(traces(nbl, margin=0), expected)
        yield Finding(f"grazing echo of a CPML of {nbl} points", error, allowed, where)


def _long_run(case: Case, solver: Solver) -> Finding:
    """The energy of a window of time is the sum of the squared changes of traces all over the grid.

    Each window must have less than one of the two before, until only rounding is left. Fading
    modes beat, so the one just before may be the quieter.
    """
    shape = np.array([35, 49])
    receivers = noise("long run", (range(100), range(2))) * (shape - 1) * _SPACING
    keys: dict[str, Any] = {"shape": shape.tolist(), "source": (113, 104), "steps": _LONG_RUN}
    traces = _shot(case, solver, receivers, **keys)
    changes = np.square(np.diff(next(iter(traces.values())), axis=0), dtype=float)
    energies = np.array([window.sum() for window in np.array_split(changes, _WINDOWS)])
    floor = energies[0] * rounding(case.dtype, _LONG_RUN) ** 2
    before = np.maximum(energies[:-1], np.append(0, energies[:-2]))
    rise = float(np.max(energies[1:] / np.maximum(before, floor)))
    where = seeded.fault_in(traces) or ", ".join(f"{each:.2g}" for each in energies / energies[0])
    return Finding(f"energy's largest rise in {_LONG_RUN:,} steps", rise, 1.0, where)
