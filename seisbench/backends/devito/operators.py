"""Each statement as an Operator of Devito's, and each stage as the C function that calls them.

The Operators are built from the equation's own formulas, so these loops share no arithmetic with
the other back ends', and each checks the other. What is kept goes to whole arrays.
"""

import re
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from typing import Any

from devito import Eq, Operator
from devito.types import Symbol

from seisbench.backends.c_text import block, plus
from seisbench.backends.protocol import Code
from seisbench.case.values import split_opt
from seisbench.compiler.devito_settings import devito_settings, private_parts_for, refusing_opt
from seisbench.compiler.graph import Stage, Statement, StepGraph
from seisbench.compiler.lowering import Lowered
from seisbench.errors import InputError
from seisbench.physics.equation import WaveEquation
from seisbench.planning.axes import kernel_axes

_BLOCK_SIZE = re.compile(r"([xyz])\d+_blk(\d)_size")
_BOUND = re.compile(r"([xyz])_(m|M|size)")
_NAMES_OF_ITS_OWN = re.compile(r"^struct (\w+)$|^static \w+ (\w+)\(", re.M)
# A blocked row that fills a temporary has two counters, which `omp simd` does not allow.
_ILLEGAL_SIMD = re.compile(r"^ *#pragma omp simd.*\n(?= *for \(.*; \w+ \+= 1, \w+ \+= 1)", re.M)


def write_stages(
    equation: WaveEquation, operator: str, graph: StepGraph, opt: str, levels: int
) -> Code:
    level, options = split_opt(opt)
    # These loops are inside no time loop of Devito's, so it would see no reason to block them.
    options = {
        "blockrelax": True,
        "blockinner": True,
        **options,
        "blocklevels": levels,
        "mpi": False,
    }
    lowered = Lowered(equation, operator, keeps_derivatives=level == "noop", halo=graph.halo)
    lines: list[str] = []
    flops, streams, blocked = {}, {}, []
    with devito_settings(), private_parts_for("--opt or --backend devito", "drop that flag"):
        for stage in lowered.graph.stages:
            parts = [_Part(lowered, stage, each, (level, options)) for each in stage.statements]
            lines += (line for part in parts for line in part.definition())
            calls = (line for part in parts for line in block("", part.call()))
            lines += block(f"void {stage.name}(const struct run *run, struct box b)", calls)
            flops[stage.name] = sum(part.flops for part in parts)
            # Temporaries that Devito makes inside an Operator are unknown, and left out.
            streams[stage.name] = stage.streams_apart
            if any(part.has_blocks for part in parts):
                blocked.append(stage.name)
    arrays = (*graph.arrays, *lowered.graph.kept)
    return Code("\n".join([*lines, ""]), arrays, flops, streams, tuple(blocked))


class _Part:
    def __init__(self, lowered: Lowered, stage: Stage, statement: Statement, opt: Any) -> None:
        self._symbols, self._statement = lowered.symbols, statement
        self._name = f"{stage.name}_pass{stage.statements.index(statement)}"
        equations = _ordered_equations(lowered, stage, statement)
        with refusing_opt():
            operator = Operator(
                equations, name=self._name, opt=opt, language="openmp", subs=self._symbols.spacing
            )
        self._text = _ILLEGAL_SIMD.sub("", str(operator))
        self._parameters: list[str] = [parameter.name for parameter in operator.parameters]
        self.has_blocks = any(map(_BLOCK_SIZE.fullmatch, self._parameters))
        self.flops = sum(int(section.sops) for section in operator._profiler._sections.values())

    def definition(self) -> Iterator[str]:
        """Each Operator declares its structs anew, so each gets names of its own for them."""
        names = dict.fromkeys(a or b for a, b in _NAMES_OF_ITS_OWN.findall(self._text))
        yield from (f"#define {name} {self._name}_{name}" for name in names)
        yield self._text
        yield from (f"#undef {name}" for name in names)

    def call(self) -> Iterator[str]:
        """The structs are filled in by name, in C, so their layout is Devito's own business."""
        axes = range(len(self._symbols.dimensions))
        struct = f"struct {self._name}_dataobj"
        sizes = ", ".join(f"ALLOCATED_{axis}" for axis in axes)
        yield f"__typeof__(*(({struct} *)0)->size) size[] = {{{sizes}}};"
        yield f"{self._name}({', '.join(self._argument(name) for name in self._parameters)});"

    def _array(self, name: str) -> str:
        struct, data, size = f"struct {self._name}_dataobj", f"run->array[ARRAY_{name}]", "size"
        if self._symbols.arrays[name].is_slab:
            # Devito indexes from the corner of a halo round the rank's points, which a slab lacks.
            slab, is_3d = f"run->slab[ARRAY_{name}]", len(self._symbols.dimensions) == 3
            sizes = f"0, {slab}.sx / {slab}.sy, {slab}.sy" if is_3d else f"0, {slab}.sx"
            data = f"(real *){data} + ({slab}.origin - HALO * ({slab}.sx + {slab}.sy + 1))"
            size = f"(__typeof__(*(({struct} *)0)->size)[]){{{sizes}}}"
        return f"&({struct}){{.data = {data}, .size = {size}}}"

    def _argument(self, name: str) -> str:
        if name in self._symbols.arrays:
            return self._array(name)
        if name in self._symbols.scalars:
            return f"run->{name}"
        if name == "timers":
            return f"&(struct {self._name}_profiler){{0}}"
        if name.startswith("nthreads"):
            return "1" if name == "nthreads_nested" else "omp_get_max_threads()"
        match = _BLOCK_SIZE.fullmatch(name) or _BOUND.fullmatch(name)
        if not match:
            raise InputError(f"this --opt makes Devito ask for {name}, which only its solvers have")
        grid_axis = "xyz".index(match[1])
        axis = kernel_axes(len(self._symbols.dimensions))[grid_axis]
        low, high = self._statement.extent(axis)
        bounds = {
            "m": f"b.lo[{axis}]{plus(low)}",
            "M": f"b.hi[{axis}]{plus(high - 1)}",
            "size": f"OWNED_{grid_axis}{plus(high - low)}",
        }
        return bounds.get(match[2]) or f"run->block[{match[2]}][{axis}]"


def _ordered_equations(lowered: Lowered, stage: Stage, statement: Statement) -> list[Any]:
    """A statement's equations, in which each that reads an old value precedes its update.

    Devito assigns them one after another, while a statement's values are all new at once. Where
    no such order exists, all the values go through scalars.
    """
    reads = {
        array: {load.array for load in stage.expressions.loads([root])}
        for array, root in statement.values.items()
    }
    readers = {array: [r for r in reads if r != array and array in reads[r]] for array in reads}
    formulas, function = lowered.formulas(stage, statement), lowered.symbols.function
    try:
        return [Eq(function(a), formulas[a]) for a in TopologicalSorter(readers).static_order()]
    except CycleError:
        new = {a: Symbol(name=f"new_{a}", dtype=function(a).dtype) for a in reads}
        return [*(Eq(new[a], formulas[a]) for a in new), *(Eq(function(a), new[a]) for a in new)]
