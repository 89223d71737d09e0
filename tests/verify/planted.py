"""`python planted.py FAULT ARGUMENTS...` is seisbench with one fault planted in it."""

import re
import sys
from dataclasses import replace

import numpy as np

from seisbench.backends.vector.backend import VectorBackend
from seisbench.cli import main
from seisbench.compiler import exchanges
from seisbench.runtime.time_loop import TimeLoops
from seisbench.workloads.solver import traces, tuned


def coefficient():
    """The outer weight along x at order 4, in the default loops only.

    They hold it as a share of the centre's weight: (1/12)/20² over (5/2)(1/20² + 1/16²).

    Libraries are cached by their source, so an edited one is never taken for the real one.
    """
    real = VectorBackend.write

    def write(plan, graph):
        code = real(plan, graph)
        source, count = re.subn(r"1\.300813\d*e-02", "1.31382114e-2", code.source)
        assert count, "the weight is not in the kernel"
        return replace(code, source=source)

    VectorBackend.write = staticmethod(write)


def halo():
    exchanges.axis_by_axis = lambda _reads, _axes: []


def source():
    real = traces.Shot.of

    def moved(plan):
        shot = real(plan)
        is_ours = plan.case.variant == "tuned"
        return replace(shot, source=np.add(shot.source, [is_ours * plan.setting.spacing[0], 0]))

    traces.Shot.of = moved


def swap(ranks=1):
    real = tuned.TunedWorkload.traces

    def swapped(self):
        found = real(self)
        if self.plan.ranks >= ranks:
            for values in found.values():
                values[:, [1, 3]] = values[:, [3, 1]]
        return found

    tuned.TunedWorkload.traces = swapped


def swap_under_mpi():
    swap(ranks=2)


def nan():
    real = tuned.TunedWorkload.execute

    def execute(self):
        timing = real(self)
        if self.propagator.world.rank == 1:
            self.outputs()["u"].array[self.propagator.domain.layout.owned][3, 20] = np.nan
        return timing

    tuned.TunedWorkload.execute = execute


def zero():
    real = TimeLoops.take_steps
    TimeLoops.take_steps = lambda self, loop, *_: real(self, loop, range(0))


if __name__ == "__main__":
    globals()[sys.argv.pop(1)]()
    main()
