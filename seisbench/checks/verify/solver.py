"""Planning the cases that a check compares, on small grids, and running them."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from seisbench.case import DEFAULTS, Affects, Case, keys_affecting
from seisbench.earth.model import Array, Model
from seisbench.machine.world import World
from seisbench.measure import seeded
from seisbench.measure.adjoint_choice import deriving, must_derive
from seisbench.measure.autotune import autotune
from seisbench.measure.provenance import machine
from seisbench.planning.offers import offers_on_device
from seisbench.planning.plan import Plan, plan_case
from seisbench.record import Machine
from seisbench.workloads.build import Answer, open_workload, solve
from seisbench.workloads.workload import Inputs


class Solver:
    """It plans and runs the cases of one check. Every method is collective."""

    def __init__(self, world: World, scratch: Path) -> None:
        self.world, self._scratch = world, scratch
        self.machine: Machine | None = None
        """What the first case ran on."""

    def plan(self, case: Case, model: Model | None = None) -> Plan:
        """`model` takes the place of the case's own."""
        nodes = self.world.nodes
        plan = self.world.from_root(lambda: plan_case(case, self.world.size, nodes, model=model))
        # A file of receivers is each rank's own.
        return replace(plan, case=plan.case.replace(receivers=case.receivers))

    def solve(self, plan: Plan, inputs: Inputs) -> Answer:
        """Run on all the ranks. Each gets the traces, and rank 0 gets the fields too."""
        with open_workload(plan, self.world, inputs) as workload:
            autotune(workload, plan.case, self.world)
            workload.execute()
            self.machine = self.machine or machine(workload.device, workload)
            return Answer(self.world.broadcast(workload.traces()), workload.fields())

    def receiver_file(self, positions: Array) -> str:
        """Each rank writes its own, as nodes need not share a temporary folder."""
        path = self._scratch / f"{len(list(self._scratch.iterdir()))}.npy"
        np.save(path, positions)
        return str(path)


@contextmanager
def open_solver(world: World) -> Iterator[Solver]:
    with TemporaryDirectory(prefix="seisbench-") as scratch:
        yield Solver(world, Path(scratch))


def solve_plainly(plan: Plan, inputs: Inputs, **changes: str) -> Answer:
    """Run in this process alone, on one thread of the CPU, in float64, with nothing tuned."""
    case = plan.case
    untuned = {key: DEFAULTS[key] for key in keys_affecting(Affects.SPEED) if key != "variant"}
    if offers_on_device(case)[0].uses_host_compiler:
        untuned["compiler"] = case.compiler
    plain = plan_case(case.replace(**{**untuned, **changes, "threads": 1, "dtype": "float64"}))
    return solve(deriving(plain) if plan.setting.derives_adjoint else plain, World(), inputs)


def uneven_spacing(ndim: int) -> tuple[float, ...]:
    """Each axis has its own spacing, so that mixing up two axes shows."""
    return (20.0, 16.0) if ndim == 2 else (20.0, 18.0, 16.0)


def small_plan(case: Case, solver: Solver) -> Plan:
    """A plan with source and receivers between nodes, and the same steps in both precisions.

    It has the adjoint that a run would use.
    """
    draft = solver.plan(case)
    shape = draft.model.shape
    spacing = draft.setting.spacing if case.spacing or case.field else uneven_spacing(len(shape))
    source, receivers = seeded.between_nodes(shape, spacing)
    case = case.replace(
        spacing=spacing,
        source=case.source or source,
        receivers=case.receivers or solver.receiver_file(receivers),
    )
    timed = solver.plan(case)
    steps = case.steps or timed.steps - timed.time.lead
    plan = solver.plan(case.replace(dt=float(np.float32(timed.dt)), steps=steps))
    derives = solver.world.from_root(lambda: must_derive(plan))
    return deriving(plan) if derives else plan
