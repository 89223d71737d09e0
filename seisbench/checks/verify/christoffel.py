"""Plane waves in a tilted, transversely isotropic solid have the speeds of Christoffel's equation.

The stiffness here stays upright and the wave is turned, so no code is shared with the equation.
"""

import math
from collections.abc import Iterator, Mapping
from functools import partial

import numpy as np

from seisbench.checks.verify.check import Finding
from seisbench.checks.verify.solver import Solver
from seisbench.checks.verify.uniform import MEDIUM, UniformShot
from seisbench.earth.model import Array, Box
from seisbench.measure import seeded
from seisbench.planning.plan import Plan
from seisbench.workloads.workload import Inputs

_ROCK = {**MEDIUM, "epsilon": 0.25, "delta": 0.05, "gamma": 0.15}
_DIRECTIONS = np.array([(1, 1, 5), (4, 2, 5), (5, -2, 3), (-5, 1, 2), (-2, -3, 5)])
_POINTS = (40, 16, 10)  # a wavelength, at orders 2, 4 and higher
_STEPS = 30
_SPEED_ERROR = 0.005
_VOIGT = np.array([[0, 5, 4], [5, 1, 3], [4, 3, 2]])


def upright_stiffness(rock: Mapping[str, float]) -> Array:
    """The 6 × 6 matrix, over the density, from Thomsen's definitions."""
    c33, c44 = rock["vp"] ** 2, rock["vs"] ** 2
    c11, c66 = c33 * (1 + 2 * rock["epsilon"]), c44 * (1 + 2 * rock["gamma"])
    c13 = math.sqrt(2 * rock["delta"] * c33 * (c33 - c44) + (c33 - c44) ** 2) - c44
    matrix = np.diag([c11, c11, c33, c44, c44, c66])
    matrix[0, 1] = matrix[1, 0] = c11 - 2 * c66
    matrix[:2, 2] = matrix[2, :2] = c13
    return matrix


def plane_waves(rock: Mapping[str, float], direction: Array) -> tuple[Array, Array]:
    """The speeds, fastest first, and a row for each one's polarisation."""
    in_space = len(direction) == 3
    theta, phi = rock["theta"], rock["phi"] * in_space
    tilt = [[np.cos(theta), 0, np.sin(theta)], [0, 1, 0], [-np.sin(theta), 0, np.cos(theta)]]
    turn = [[np.cos(phi), -np.sin(phi), 0], [np.sin(phi), np.cos(phi), 0], [0, 0, 1]]
    to_grid = (np.array(turn) @ tilt)[:: 1 if in_space else 2]
    normal = direction @ to_grid / np.linalg.norm(direction)
    tensor = upright_stiffness(rock)[_VOIGT[:, :, None, None], _VOIGT]
    christoffel = to_grid @ np.einsum("ijkl,j,l->ik", tensor, normal, normal) @ to_grid.T
    squares, polarisations = np.linalg.eigh(christoffel)
    return np.sqrt(squares[::-1]), polarisations.T[::-1]


def check_speeds(shot: UniformShot, solver: Solver) -> Iterator[Finding]:
    """A standing wave's frequency gives its speed, before anything from the edges arrives."""
    ndim = len(shot.spacing)
    plan = shot.plan(solver, np.zeros((1, ndim)), _ROCK, _STEPS)
    points = _POINTS[min(plan.setting.space_order // 2, len(_POINTS)) - 1]
    wavenumber = 2 * math.pi / (points * shot.spacing.max())
    names = ("qP", "qS") if ndim == 2 else ("qP", "the faster qS", "the slower qS")
    for mode, name in enumerate(names):
        misfits = []
        for direction in _DIRECTIONS[:, :: 1 if ndim == 3 else 2]:
            speeds, polarisations = plane_waves(_ROCK, direction)
            wave = wavenumber * direction / np.linalg.norm(direction)
            initial = partial(_standing_wave, plan, wave, polarisations[mode])
            inputs = Inputs(wavelet=np.zeros(plan.time.samples), initial=initial)
            stress = solver.solve(plan, inputs).traces["rec1"][:_STEPS]
            speed = _frequency(stress[:, 0].astype(float)) / (plan.dt * wavenumber)
            where = f"{speed:.5g} km/s along {direction.tolist()}, not {speeds[mode]:.5g}"
            error = abs(speed / speeds[mode] - 1)
            fault = seeded.fault_in({"rec1": stress})
            misfits.append((math.inf, fault) if fault else (float(error), where))
        error, where = max(misfits)
        yield Finding(f"Christoffel's speeds of {name}", error, _SPEED_ERROR, where)


def _standing_wave(plan: Plan, wave: Array, polarisation: Array, name: str, box: Box) -> Array:
    """Velocities whose stress is greatest at the source. Each lies half a point ahead."""
    for axis, share in enumerate(polarisation):
        if name.endswith(f"v_{'xyz'[axis]}"):
            origin = np.array(plan.setting.origin) - np.eye(len(box))[axis] / 2
            start = origin * plan.setting.spacing + plan.case.source
            axes = zip(wave, np.ix_(*box), plan.setting.spacing, start, strict=True)
            return np.asarray(share * np.sin(sum(k * (i * h - x) for k, i, h, x in axes)))
    return np.zeros(1)


def _frequency(values: Array) -> float:
    """In radians a step. Samples that lie n apart obey f⁺ + f⁻ = 2 cos(nω) f."""
    apart = len(values) // 3
    middle, ends = values[apart:-apart], values[: -2 * apart] + values[2 * apart :]
    return float(np.arccos(np.clip(middle @ ends / (2 * middle @ middle), -1, 1))) / apart
