"""A step graph as one text, and what is put before it to compile one kernel for one tile."""

from collections.abc import Mapping
from dataclasses import dataclass

from seisbench.backends.c_text import heading, typedefs
from seisbench.backends.gpu.footprints import Footprint, footprint
from seisbench.backends.gpu.kernels import Division, Kernel, divide
from seisbench.backends.gpu.printer import print_kernel
from seisbench.backends.gpu.tiles import Lookahead, Tile, tile_of
from seisbench.backends.protocol import Code
from seisbench.compiler.faces import with_faces_folded
from seisbench.compiler.graph import StepGraph
from seisbench.compiler.scaling import with_scales
from seisbench.compiler.schedule import Block
from seisbench.machine.toolchain import c_source
from seisbench.planning.layout import bytes_a_value
from seisbench.planning.plan import Plan

THREADS_OF_A_PRIMITIVE = 256
# Short positions save registers. Under 2**32 there is room for another rank's padding.
_MOST_FOR_32_BITS = 4 * 10**9


@dataclass(frozen=True)
class NativeCode(Code):
    divisions: Mapping[str, Division]
    """How each stage is divided into kernels."""
    dtype: str
    ndim: int

    @property
    def itemsize(self) -> int:
        """Of a wavefield's values in memory."""
        return bytes_a_value(self.dtype)

    def tiles(self, blocks: Mapping[str, Block]) -> dict[str, Tile]:
        return {stage: tile_of(block, self.ndim, self.itemsize) for stage, block in blocks.items()}

    def footprint(self, kernel: Kernel, tile: Tile, lookahead: Lookahead) -> Footprint:
        return footprint(kernel.stream, tile, lookahead, self.dtype)

    def text(self, kernel: Kernel, tile: Tile, lookahead: Lookahead) -> str:
        """The text of one kernel for one tile. Sizes are arguments, so it serves every grid."""
        threads, shared_bytes = self.footprint(kernel, tile, lookahead)
        macros = {
            f"WITH_{kernel.name}": 1,
            "TILE_Y": tile.rows,
            "TILE_Z": tile.width,
            "VALUES": tile.values,
            "THREADS": threads,
            "SHARED_BYTES": shared_bytes,
            **{key.upper(): value for key, value in lookahead._asdict().items()},
        }
        return _with_macros(self.source, macros)


def write(plan: Plan, graph: StepGraph) -> NativeCode:
    graph = with_faces_folded(with_scales(graph), has_whole_rows=False)
    divisions = {stage.name: divide(stage, graph) for stage in graph.stages}
    kernels = [k for each in divisions.values() for k in (*each.whole, *each.by_component)]
    arrays = sorted({*graph.arrays, *(a for kernel in kernels for a in kernel.arrays)}, key=str)
    headers = c_source("backends.gpu", "spellings.h", "tile.h", "lookahead.h", "packed.h")
    interface = [headers, *([k.name, *map(str, k.arrays), *k.factors] for k in kernels)]
    position = "unsigned" if plan.layout().size < _MOST_FOR_32_BITS else "long"
    lines = [heading(plan, f"native, {position} positions", interface)]
    lines += [typedefs(graph.dtype), f"typedef {position} position;", headers]
    for kernel in kernels:
        lines += [*print_kernel(kernel, graph.dtype), ""]
    flops = {stage.name: stage.flops for stage in graph.stages}
    streams = {
        stage.name: sum(
            len(k.moved) for k in divisions[stage.name].whole if k.stage not in stage.after
        )
        for stage in graph.stages
    }
    common = "\n".join(lines), tuple(arrays), flops, streams, tuple(flops)
    return NativeCode(*common, divisions, graph.dtype, graph.ndim, graph=graph)


def hand_written(name: str, dtype: str, values: int = 1) -> str:
    """The text of one of this folder's files of kernels."""
    source = typedefs(dtype) + c_source("runtime", "c/port_tables.h")
    source += c_source("backends", "gpu/spellings.h", "ports.h", f"gpu/{name}")
    return _with_macros(source, {"VALUES": values, "THREADS": THREADS_OF_A_PRIMITIVE})


def _with_macros(source: str, macros: Mapping[str, int]) -> str:
    defined = "".join(f"#define {name} {value}\n" for name, value in macros.items())
    return f'{defined}#line 1 "kernel.c"\n{source}'
