#!/usr/bin/env python3
"""Oclgrind's count of the bytes that a forward step moves on a GPU, for each point.

The kernels are those of order 8 with the default tiles of sm_90. It needs seisbench[cuda,opencl]
and Oclgrind.

Usage: python scripts/count_traffic.py [PROBLEM ...]
"""

import math
import pickle
import re
import subprocess
import sys
from collections.abc import Mapping, Sequence

from seisbench import Case
from seisbench.backends.gpu.inspection import fitter_for
from seisbench.backends.gpu.processors import processor_of
from seisbench.backends.gpu.tiles import Tile
from seisbench.physics.registry import BUILT_IN
from seisbench.planning.plan import plan_case

TARGET = "sm_90"
OCLGRIND = ("oclgrind", "--local-mem-size", str(processor_of(TARGET).room.shared_bytes))

_LAYER = 2
_MARCHES = (8, 12)
# `seisbench run` would take further steps, to measure the error of mixed precision.
_SOLVE = """
import pickle, sys
from seisbench.machine.world import World
from seisbench.planning.plan import plan_case
from seisbench.workloads.build import solve

solve(plan_case(pickle.loads(bytes.fromhex(sys.argv[1]))), World())
"""


def counted_and_compulsory_bytes(problem: str, dtype: str) -> tuple[float, int]:
    """Two marches that differ only in length are counted, so that their start drops out."""
    case = Case(problem=problem, dtype=dtype, shape=(40, 40, 40), space_order=8, backend="cuda")
    fitter = fitter_for(plan_case(case), TARGET)
    tiles = fitter.default_shapes()
    across = [
        math.lcm(*(t.rows for t in tiles.values())),
        math.lcm(*(t.width for t in tiles.values())),
    ]
    short, long = (_bytes_moved(problem, dtype, tiles, (n, *across)) for n in _MARCHES)
    points = (_MARCHES[1] - _MARCHES[0]) * math.prod(across)
    return (long - short) / points, fitter.code.itemsize * sum(fitter.code.streams.values())


def _bytes_moved(problem: str, dtype: str, tiles: Mapping[str, Tile], shape: Sequence[int]) -> int:
    blocks = {stage: tile._replace(march=shape[0]).as_block(3) for stage, tile in tiles.items()}
    case = Case(
        problem=problem,
        dtype=dtype,
        shape=tuple(size - 2 * _LAYER for size in shape),
        nbl=_LAYER,
        space_order=8,
        steps=1,
        autotune="off",
        device="emulated",
        backend="opencl",
        schedule=blocks,
    )
    words = [*OCLGRIND, "--inst-counts", sys.executable, "-c", _SOLVE, pickle.dumps(case).hex()]
    done = subprocess.run(words, capture_output=True, text=True)
    counts = re.findall(r"for kernel 'forward\w+':\n(.*?)\n\n", done.stdout, re.DOTALL)
    if not counts:
        sys.exit(f"Oclgrind counted nothing: {done.stderr}")
    return sum(map(int, re.findall(r"(?:load|store) global \((\d+) bytes", "".join(counts))))


if __name__ == "__main__":
    print("| Problem | Bytes | Of the model's | Mixed | Of float32's |\n|---|--:|--:|--:|--:|")
    for name in sys.argv[1:] or BUILT_IN:
        wide, least = counted_and_compulsory_bytes(name, "float32")
        narrow, _ = counted_and_compulsory_bytes(name, "mixed")
        print(f"| {name} | {wide:.1f} | {wide / least:.2f} | {narrow:.1f} | {narrow / wide:.0%} |")
