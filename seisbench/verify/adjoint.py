"""The adjoint and the gradient are the transposes of the forward operator and the jacobian."""

import math
from collections.abc import Iterator

from seisbench.case import Case
from seisbench.measure import seeded
from seisbench.measure.dot_test import TRANSPOSE_OF, dot_test, random_inputs
from seisbench.planning.snapshot_support import exact_and_without_snapshots
from seisbench.verify import tolerance
from seisbench.verify.check import Finding
from seisbench.verify.small import small_plan
from seisbench.verify.solver import Solver


def check(case: Case, solver: Solver) -> Iterator[Finding]:
    """`case.operator` is adjoint or jacobian_adjoint."""
    plan, direct = small_plan(case, solver), TRANSPOSE_OF[case.operator]
    subject = f"dot test with {direct}"
    if plan.setting.derives_adjoint:
        subject += ", of the derived adjoint as the inherited one does not fit"
    of_direct = exact_and_without_snapshots(plan.case).replace(operator=direct)
    traces = solver.solve(solver.plan(of_direct), random_inputs(plan)).traces
    if fault := seeded.fault_in(traces):
        yield Finding(subject, math.inf, tolerance.rounding(case.dtype, plan.steps), fault)
    else:
        yield Finding(subject, *dot_test(plan, traces, solver.solve, solver.world))
