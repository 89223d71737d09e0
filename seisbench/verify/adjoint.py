"""Dot tests: ⟨A x, y⟩ = ⟨x, Aᵀ y⟩ for random x and y."""

import math
from collections.abc import Iterator

import numpy as np

from seisbench.case import Case
from seisbench.planning.snapshot_support import exact_and_without_snapshots
from seisbench.solver.workload import Inputs
from seisbench.verify import seeded, tolerance
from seisbench.verify.check import Finding
from seisbench.verify.solver import Solver


def check(case: Case, solver: Solver) -> Iterator[Finding]:
    """`case.operator` is adjoint or jacobian_adjoint."""
    plan = seeded.small_plan(case, solver)
    direct = "forward" if case.operator == "adjoint" else "jacobian"
    subject, allowed = f"dot test with {direct}", tolerance.rounding(case.dtype, plan.steps)
    wavelet = seeded.random_wavelet(plan)
    inputs = Inputs(wavelet=wavelet, perturbation=seeded.random_change(plan))
    of_direct = exact_and_without_snapshots(plan.case).replace(operator=direct)
    traces = solver.solve(solver.plan(of_direct), inputs).traces
    if fault := seeded.fault_in(traces):
        yield Finding(subject, math.inf, allowed, fault)
        return

    data = seeded.balanced_data(plan, traces)
    back = solver.solve(plan, Inputs(wavelet=wavelet, data=data))
    left = sum(seeded.product(traces[name], data[name]) for name in data)
    if direct == "forward":
        right = seeded.product(back.traces["srca"][:, 0], wavelet)
    else:
        right = solver.world.from_root(lambda: seeded.along_change(plan, back))
    # Its terms have random signs, so the product may by chance be far below its usual size.
    usual = float(np.linalg.norm([seeded.norm(traces[name] * data[name]) for name in data]))
    where = f"{direct} gives {left:.15g}, {case.operator} {right:.15g}"
    yield Finding(subject, abs(left - right) / usual, allowed, where)
