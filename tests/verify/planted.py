"""`python planted.py FAULT ARGUMENTS...` is seisbench with one fault planted in it."""

import re
import sys

import numpy as np

from seisbench.backend.kernel import Kernel
from seisbench.cli import main
from seisbench.measure import traces, tuned


def edit_kernels(pattern, replacement, where):
    """Libraries are cached by their source, so an edited one is never taken for the real one."""
    real = tuned.program_for

    def program_for(plan):
        program = real(plan)
        if not where(plan):
            return program
        source, count = re.subn(pattern, replacement, program.source)
        assert count, f"nothing in the kernel matches {pattern}"
        return program.model_copy(update={"source": source})

    tuned.program_for = program_for


def coefficient():
    """The outer weight along x at order 4, 1/(12 × 20²), in the default loops only."""
    pattern = r"0\.000208333\d*|2\.08333\d*e-0?4"
    edit_kernels(pattern, "2.10416667e-4", lambda plan: not plan.devito_loops)


def halo():
    edit_kernels(r"haloupdate\d+\(run->[^;]*;", ";", lambda plan: plan.ranks > 1)


def source():
    real = traces.Points

    def points(domain, setting, positions, *rest):
        moved = np.add(positions, [setting.spacing[0], 0]) if len(positions) == 1 else positions
        return real(domain, setting, moved, *rest)

    traces.Points = points


def swap(ranks=1):
    real = tuned.TunedRunner.traces

    def swapped(self):
        found = real(self)
        if self.plan.ranks >= ranks:
            for values in found.values():
                values[:, [1, 3]] = values[:, [3, 1]]
        return found

    tuned.TunedRunner.traces = swapped


def swap_under_mpi():
    swap(ranks=2)


def nan():
    real = tuned.TunedRunner.execute

    def execute(self):
        timing = real(self)
        if self.runtime.world.rank == 1:
            self.outputs()["u"][self.domain.layout.owned][3, 20] = np.nan
        return timing

    tuned.TunedRunner.execute = execute


def zero():
    real = Kernel.call
    Kernel.call = lambda self, loop, first, _last, **more: real(self, loop, first, first, **more)


if __name__ == "__main__":
    globals()[sys.argv.pop(1)]()
    main()
