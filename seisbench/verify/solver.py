"""Running the cases that a check compares."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from seisbench.backend.runtime import Runtime
from seisbench.case import Case
from seisbench.earth.model import Array
from seisbench.measure.autotune import autotune
from seisbench.measure.build import Answer, build_runner, solve
from seisbench.measure.phases import Phases
from seisbench.measure.provenance import machine
from seisbench.measure.runner import Inputs
from seisbench.planning.plan import Plan, plan_case
from seisbench.record import Machine
from seisbench.runtime.world import World


class Solver:
    """For one check. Every method is collective."""

    def __init__(self, world: World, scratch: Path) -> None:
        self.world, self._scratch = world, scratch
        self.machine: Machine | None = None
        """What the first case ran on."""

    def plan(self, case: Case) -> Plan:
        nodes = self.world.nodes
        plan = self.world.from_root(lambda: plan_case(case, self.world.size, nodes))
        # A file of receivers is each rank's own.
        return replace(plan, case=plan.case.replace(receivers=case.receivers))

    def solve(self, plan: Plan, inputs: Inputs) -> Answer:
        """On all the ranks. Each gets the traces, and rank 0 the fields too."""
        runtime = Runtime(plan.case, self.world)
        runner = build_runner(plan, runtime, Phases(), inputs)
        try:
            autotune(runner, plan, self.world)
            runner.execute()
            self.machine = self.machine or machine(runtime, runner)
            traces = runner.traces()
            return Answer(self.world.from_root(lambda: traces), runner.fields())
        finally:
            runner.close()

    def receiver_file(self, positions: Array) -> str:
        """Each rank writes its own, as nodes need not share a temporary folder."""
        path = self._scratch / f"{len(list(self._scratch.iterdir()))}.npy"
        np.save(path, positions)
        return str(path)


@contextmanager
def open_solver(world: World) -> Iterator[Solver]:
    with TemporaryDirectory(prefix="seisbench-") as scratch:
        yield Solver(world, Path(scratch))


def solve_plainly(case: Case, inputs: Inputs, **changes: str) -> Answer:
    """In this process alone, on one thread of the CPU, in float64, with nothing tuned."""
    untuned = dict.fromkeys(("topology", "mpi_mode", "block_shape", "padding", "cflags", "memory"))
    compiler = case.compiler if case.device in (None, "cpu") else None
    plain = case.replace(
        **untuned, **changes, compiler=compiler, device="cpu", threads=1, dtype="float64"
    )
    return solve(plan_case(plain), World(), inputs)
