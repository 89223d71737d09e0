#!/usr/bin/env python3
"""Prints the table of docs/reference/gpu-kernels.md: registers, spills and traffic, with no GPU.

Every operator of every problem is compiled for each architecture, at order 8 and with the tile that
it would get there by default. It needs seisbench[cuda,opencl], clang 19 or later, and Oclgrind. The
exit status is 1 if a forward kernel spills, or moves over 1.5 times what it must.
"""

import math
import pickle
import re
import subprocess
import sys
from collections.abc import Mapping, Sequence

import click

from seisbench import Case
from seisbench.backends.gpu.building import Built, compile_all, spills
from seisbench.backends.gpu.code import NativeCode, write
from seisbench.backends.gpu.drivers.cuda import nvrtc_for
from seisbench.backends.gpu.drivers.protocol import Binary, Compiler, complaint
from seisbench.backends.gpu.fitting import Asked, Fit, Fitter
from seisbench.backends.gpu.kernels import USUAL_ROOM
from seisbench.backends.gpu.tiles import Tile
from seisbench.backends.lowered import graph_for
from seisbench.case import OPERATORS
from seisbench.machine.toolchain import Toolchain, find_program, version_of
from seisbench.physics.registry import BUILT_IN
from seisbench.planning.plan import plan_case

ARCHITECTURES = ("sm_80", "sm_90", "sm_100", "gfx90a", "gfx942")
COUNTED_FOR = "sm_90"
MOST_TRAFFIC = 1.5
OCLGRIND = ("oclgrind", "--local-mem-size", str(USUAL_ROOM.shared_bytes))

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


class Clang:
    """A `Compiler` for AMD's cards that needs no ROCm. hipRTC is clang too."""

    def __init__(self, architecture: str) -> None:
        command = find_program("clang-19") or find_program("clang")
        if not command:
            raise click.ClickException("clang was not found; apt install clang-19")
        flags = (
            *("-x", "hip", f"--offload-arch={architecture}", "--offload-device-only", "-O3", "-S"),
            *("-nogpulib", "-nogpuinc", "-Rpass-analysis=kernel-resource-usage"),
            "-fgpu-flush-denormals-to-zero",
        )
        self.toolchain = Toolchain(command, version_of(command), flags)

    def compile(self, source: str) -> Binary:
        words = [self.toolchain.command, *self.toolchain.flags, "-", "-o", "-"]
        done = subprocess.run(words, input=source, capture_output=True, text=True)
        if done.returncode:
            raise complaint("clang", done.stderr)
        return Binary(done.stdout.encode(), done.stderr)


def code_of(problem: str, operator: str, dtype: str = "float32") -> NativeCode:
    keys = {"shape": (40, 40, 40), "space_order": 8, "backend": "cuda"}
    plan = plan_case(Case(problem=problem, operator=operator, dtype=dtype, **keys))
    return write(plan, graph_for(plan))


def default_kernels(code: NativeCode, architecture: str) -> dict[Asked, Fit]:
    compiler: Compiler = (nvrtc_for if architecture.startswith("sm_") else Clang)(architecture)

    def build(texts: Sequence[str]) -> list[Built]:
        binaries = compile_all(compiler, texts, f"kernels for {architecture}")
        return [Built(None, binary, spills(binary)) for binary in binaries]  # none is ever loaded

    fitter = Fitter(code, USUAL_ROOM, build)
    return fitter.fit(fitter.default_shapes().items())


def compulsory_bytes(code: NativeCode) -> int:
    return code.itemsize * sum(code.streams.values())


def counted_bytes(problem: str, dtype: str, fits: Mapping[Asked, Fit]) -> float:
    """Oclgrind's count of a forward step's global bytes a point.

    Two marches that differ only in length are counted, so that their start drops out.
    """
    tiles = dict(fits.keys())
    across = [
        math.lcm(*(t.rows for t in tiles.values())),
        math.lcm(*(t.width for t in tiles.values())),
    ]
    is_split = any(len(fit.kernels) > 1 for fit in fits.values())
    short, long = (_bytes_moved(problem, dtype, tiles, is_split, (n, *across)) for n in _MARCHES)
    points = (_MARCHES[1] - _MARCHES[0]) * math.prod(across)
    return (long - short) / points


def _bytes_moved(
    problem: str, dtype: str, tiles: Mapping[str, Tile], split: bool, shape: Sequence[int]
) -> int:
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
        schedule={**blocks, "split": int(split)},
    )
    words = [*OCLGRIND, "--inst-counts", sys.executable, "-c", _SOLVE, pickle.dumps(case).hex()]
    done = subprocess.run(words, capture_output=True, text=True)
    counts = re.findall(r"for kernel 'forward\w+':\n(.*?)\n\n", done.stdout, re.DOTALL)
    if not counts:
        raise click.ClickException(f"Oclgrind counted nothing: {done.stderr}")
    return sum(map(int, re.findall(r"(?:load|store) global \((\d+) bytes", "".join(counts))))


def _registers(fits: Mapping[Asked, Fit]) -> str:
    kernels = [r for f in fits.values() for k in f.kernels for r in k.built.resources.values()]
    spilling = any(fit.objection for fit in fits.values())
    return f"{max(each['registers'] for each in kernels)}{' spills' * spilling}"


@click.command(help=__doc__)
@click.option("-P", "problems", multiple=True, type=click.Choice(list(BUILT_IN)))
@click.option("-op", "operators", multiple=True, type=click.Choice(OPERATORS))
@click.option("--arch", "architectures", multiple=True, help="Default: the manual's five.")
@click.option("--dtype", default="float32", type=click.Choice(["float32", "mixed"]))
def main(
    problems: Sequence[str], operators: Sequence[str], architectures: Sequence[str], dtype: str
) -> None:
    architectures, faults = architectures or ARCHITECTURES, []
    headings = ["Problem", "Operator", f"Tiles on {COUNTED_FOR}", *architectures]
    headings += ["Bytes", "Traffic"]
    click.echo(f"| {' | '.join(headings)} |\n|---|---|---|{'--:|' * (len(headings) - 3)}")
    for problem in problems or BUILT_IN:
        for operator in operators or OPERATORS:
            code = code_of(problem, operator, dtype)
            fits = {each: default_kernels(code, each) for each in {COUNTED_FOR, *architectures}}
            tiles = dict.fromkeys("×".join(map(str, tile[1:])) for _, tile in fits[COUNTED_FOR])
            cells, moved = [_registers(fits[each]) for each in architectures], ["", ""]
            if operator == "forward":
                counted = counted_bytes(problem, dtype, fits[COUNTED_FOR])
                ratio = counted / compulsory_bytes(code)
                moved = [f"{counted:.1f}", f"{ratio:.2f}"]
                faults += [problem] * (ratio > MOST_TRAFFIC or any("spills" in c for c in cells))
            click.echo(f"| {' | '.join([problem, operator, ', '.join(tiles), *cells, *moved])} |")
    if faults:
        raise click.ClickException(f"{', '.join(faults)}: forward spills, or moves too much")


if __name__ == "__main__":
    main()
