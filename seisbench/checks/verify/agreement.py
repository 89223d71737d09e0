"""A case gives the answer of another way to run it: the plainest of ours, or Devito's."""

import math
from collections.abc import Iterator
from functools import partial
from importlib.util import find_spec

from seisbench.case import Case
from seisbench.checks.verify.check import Finding
from seisbench.checks.verify.difference import (
    ROUNDED_WEIGHTS,
    Difference,
    between_codes,
    judged,
    largest_difference,
)
from seisbench.checks.verify.solver import Solver, small_plan, solve_plainly
from seisbench.compiler.arrays import ArrayRole
from seisbench.earth.model import Array, Box
from seisbench.errors import UnsupportedError
from seisbench.measure import seeded
from seisbench.planning.plan import plan_case
from seisbench.planning.variants import has_own_kernels, why_the_reference_differs
from seisbench.workloads.workload import Inputs


def check_invariance(case: Case, solver: Solver) -> Iterator[Finding]:
    """However a case is run, it gives what an unoptimised serial float64 run gives."""
    plan = small_plan(case, solver)
    inputs = Inputs(
        wavelet=seeded.random_wavelet(plan),
        data=seeded.random_data(plan),
        perturbation=seeded.random_change(plan),
        initial=partial(_noise, case) if has_own_kernels(case) else None,
    )
    found = solver.solve(plan, inputs)
    # Where the case is itself the baseline, the other code generator is what is independent.
    place = (plan.case.opt, case.dtype, plan.offers[0].uses_host_compiler, plan.ranks)
    opt = "advanced" if place == ("noop", "float64", True, 1) else "noop"
    difference = solver.world.from_root(
        lambda: largest_difference(plan, found, solve_plainly(plan, inputs, opt=opt))
    )
    # From a random state no receiver is silent, even where the baseline agrees that it is.
    silent = [name for name, traces in found.traces.items() if traces.size and not traces.any()]
    if silent and inputs.initial:
        difference = math.inf, f"every trace of {silent[0]} is zero"
    yield judged(f"serial {opt} run", difference, between_codes(case.dtype, plan.steps), case.dtype)


def _noise(case: Case, name: str, box: Box) -> Array:
    """In mixed precision, a gradient's adjoint gets its scales only with its data, so it rests."""
    is_unscaled = (case.dtype, case.operator) == ("mixed", "jacobian_adjoint")
    rests = is_unscaled and name.startswith(f"{ArrayRole.ADJOINT}_")
    return seeded.centred_noise(name, box) * (not rests)


def check_reference(case: Case, solver: Solver) -> Iterator[Finding]:
    """The tuned operators give what Devito's example solvers give."""
    _require_a_solver(case)
    plan = small_plan(case.replace(variant="tuned"), solver)
    # Each variant makes its own inputs, so that those are compared too.
    found = solver.solve(plan, Inputs())

    def difference() -> Difference:
        expected = solve_plainly(plan, Inputs(), variant="reference", opt="advanced")
        return largest_difference(plan, found, expected)

    allowed = between_codes(case.dtype, plan.steps) + ROUNDED_WEIGHTS
    yield judged("Devito's solver", solver.world.from_root(difference), allowed, case.dtype)


def _require_a_solver(case: Case) -> None:
    try:
        plan_case(case.replace(variant="reference", dtype=case.real, topology=None))
    except UnsupportedError as error:
        raise UnsupportedError(error.cause) from None
    if reason := why_the_reference_differs():
        raise UnsupportedError(reason)
    if not find_spec("pytest"):
        raise UnsupportedError("Devito's solvers need pip install 'seisbench[reference]'")
