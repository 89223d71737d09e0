"""Each thread first touches the rows that it goes on to update."""

import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import call_in

from seisbench import Case
from seisbench.backends.opening import open_backend
from seisbench.compiler.arrays import ArrayRole
from seisbench.machine.world import World
from seisbench.planning.plan import plan_case
from seisbench.runtime.phases import Phases
from seisbench.workloads.build import build_workload

pytestmark = pytest.mark.slow

# A first touch leaves its thread's number in every byte. An update leaves its own in every value.
EDITS = {
    "row_bytes, 0, (end - first)": "row_bytes, omp_get_thread_num(), (end - first)",
    "new_w_u_before[j] = ": "new_w_u_before[j] = SPLAT((real)omp_get_thread_num()); (void)",
}


def share_touched_by_its_updater(threads):
    case = Case(problem="acoustic", shape=(256, 256, 12), space_order=8, steps=2, threads=threads)
    case = case.replace(compiler="./cc", schedule={"time_tile": 2}, receivers="none")
    plan = plan_case(case)
    propagator = build_workload(plan, open_backend(plan, World()), World(), Phases()).propagator
    owned = plan.layout().owned
    touchers = propagator.new_grid(propagator.graph.arrays[0]).view(np.uint32)[owned] & 0xFF
    propagator.reset()
    propagator.take_steps("forward", range(2))
    updaters = propagator.buffers(ArrayRole.FORWARD)["u"][owned].round()
    assert len(np.unique(touchers)) == threads
    return (touchers == updaters).mean()


@pytest.mark.parametrize(("threads", "least"), [(2, 0.95), (64, 0.75)])
def test_in_a_time_tile(threads, least):
    """The borders between patches move with the steps, by 4 points of 276 or of 35."""
    Path("cc").write_text(
        f"#!{sys.executable}\nimport os, pathlib, sys\nkernel = pathlib.Path('kernel.c')\n"
        f"for old, new in {EDITS}.items() if kernel.exists() else ():\n"
        "    kernel.write_text(kernel.read_text().replace(old, new))\n"
        "os.execvp('gcc', ['gcc', *sys.argv[1:]])\n"
    )
    Path("cc").chmod(0o755)
    call_in(
        __file__, f"share = share_touched_by_its_updater({threads}); assert share > {least}, share"
    )
