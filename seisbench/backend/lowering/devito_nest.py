"""A stage as loops written by Devito's compiler: for every `--opt` but the default."""

import re
from graphlib import CycleError, TopologicalSorter
from typing import Any

import cgen
from devito import Eq

from seisbench.backend.lowering.devito_compiler import DevitoCompiler
from seisbench.backend.lowering.scheme import Symbols
from seisbench.backend.lowering.stage import Pass, Stage
from seisbench.backend.lowering.vector_row import plus
from seisbench.backend.program import Request
from seisbench.errors import InputError
from seisbench.values import split_opt

_BLOCK_SIZE = re.compile(r"([xyz])\d+_blk(\d)_size")
_BOUND = re.compile(r"([xyz])_(m|M|size)")


class DevitoNest:
    """One Devito operator for each pass; what is kept goes to whole arrays."""

    def __init__(
        self, name: str, stage: Stage, symbols: Symbols, request: Request, compiler: DevitoCompiler
    ) -> None:
        self._name, self._stage = name, stage
        self.flops, self.has_blocks = 0, False
        calls = []
        for number, each in enumerate(stage.passes):
            function = f"{name}_pass{number}"
            forms = compiler.lower_equations(
                function, ordered_equations(stage, each), _opt(request), subs=symbols.spacing
            )
            self.flops += sum(int(cluster.ops) for cluster in forms.clusters if cluster.is_dense)
            arguments = [self._argument(each, parameter) for parameter in forms.iet.parameters]
            calls.append(cgen.Statement(f"{function}({', '.join(arguments)})"))
        signature = f"static void {name}(const struct run *run, struct box b, progress_function *p)"
        empty = " || ".join(f"b.lo[{axis}] == b.hi[{axis}]" for axis in range(3))
        body = [cgen.If(empty, cgen.Statement("return")), *calls]
        self.code = cgen.Collection([cgen.Line(signature), cgen.Block(body)])

    def _argument(self, each: Pass, parameter: Any) -> str:
        name = parameter.name
        if getattr(parameter, "is_DiscreteFunction", False):
            return f"run->array[ARRAY_{name}]"
        if name in ("dt", "f0"):
            return f"run->{name}"
        if name.startswith("nthreads"):
            return "1" if name == "nthreads_nested" else "omp_get_max_threads()"
        if match := _BLOCK_SIZE.fullmatch(name):
            self.has_blocks = True
            return f"run->block[NEST_{self._name}][{match[2]}][{self._axes(match[1])[1]}]"
        if match := _BOUND.fullmatch(name):
            axis, slot = self._axes(match[1])
            low, high = each.extent(axis)
            return {
                "m": f"b.lo[{slot}]{plus(low)}",
                "M": f"b.hi[{slot}]{plus(high - 1)}",
                "size": f"run->region[0].hi[{slot}]{plus(high - low)}",
            }[match[2]]
        raise InputError(f"this --opt makes Devito ask for {name}, which only its own solvers have")

    def _axes(self, letter: str) -> tuple[int, int]:
        """The axis, and its place in a box, where the last axis is always third."""
        axis = "xyz".index(letter)
        return axis, 2 if axis == self._stage.ndim - 1 else axis


def ordered_equations(stage: Stage, each: Pass) -> list[Any]:
    """Devito assigns in turn, so whatever reads an old value goes before its new one."""
    reads = {
        name: {load.name for load in stage.graph.loads([root])} for name, root in each.roots.items()
    }
    readers = {name: [r for r in reads if r != name and name in reads[r]] for name in reads}
    equations = {f.name: Eq(f, value) for f, value in each.assignments.items()}
    try:
        return [equations[name] for name in TopologicalSorter(readers).static_order()]
    except CycleError:
        raise InputError(
            "Devito's loops cannot update two wavefields from each other at once; split the "
            "update, or use the default --opt"
        ) from None


def _opt(request: Request) -> tuple[str, dict[str, Any]]:
    level, options = split_opt(request.opt)
    # These loops are inside no time loop of Devito's, so it would see no reason to block them.
    blocking = {"blockrelax": True, "blockinner": True}
    return level, {**blocking, **options, "blocklevels": request.block_levels, "mpi": False}
