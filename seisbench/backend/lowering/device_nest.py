"""A stage as GPU kernels: the statements of Devito's device pipeline, in the loops of offload.h."""

from typing import Any

import cgen
from devito.ir.iet import Expression, FindNodes, FindSymbols, Iteration

from seisbench.backend.lowering.devito_compiler import DevitoCompiler
from seisbench.backend.lowering.devito_nest import ordered_equations
from seisbench.backend.lowering.scheme import Symbols
from seisbench.backend.lowering.stage import Pass, Stage
from seisbench.backend.lowering.time_loop import ExchangeCalls
from seisbench.backend.lowering.vector_row import plus
from seisbench.backend.program import Exchange, Request
from seisbench.values import split_opt

_OPTIONS = {
    "mpi": False,
    "place-transfers": False,
    # Array types of constant size fold a stencil's offsets, and are indexed in 64 bits.
    "linearize": False,
    # What is worth an array is kept by the equation; Devito would allocate its own at every step.
    "cire-mingain": 10**9,
}
_ROW_TYPES = {1: "", 2: "[ROW]", 3: "[ROWS][ROW]"}


class DeviceNest:
    """One kernel for each pass; what is kept goes to whole arrays."""

    has_blocks = True

    def __init__(
        self, name: str, stage: Stage, symbols: Symbols, request: Request, compiler: DevitoCompiler
    ) -> None:
        level, options = split_opt(request.opt)
        self.flops = 0
        code, calls = [], []
        for number, each in enumerate(stage.passes):
            function = f"{name}_pass{number}"
            forms, as_c = compiler.lower_for_device(
                ordered_equations(stage, each), (level, {**options, **_OPTIONS}), symbols.spacing
            )
            self.flops += sum(int(cluster.ops) for cluster in forms.clusters if cluster.is_dense)
            body = [*_bounds(each, stage.ndim), *_kernel(forms.iet, as_c, stage.ndim)]
            code += [cgen.Line(f"static void {function}(const struct run *run)"), cgen.Block(body)]
            calls.append(cgen.Statement(f"{function}(run)"))
        self.code = cgen.Collection(
            [
                *code,
                cgen.Line(f"void {name}_tiled(const struct run *run)"),
                cgen.Block(calls),
                cgen.Line(
                    "/* Each tile shape is compiled apart, so this may be another library's. */"
                ),
                cgen.Line(f"#define {name}(run, box, progress) run->tiled[NEST_{name}](run)"),
            ]
        )


def device_exchange(number: int, exchange: Exchange) -> ExchangeCalls:
    arrays = ", ".join(f"ARRAY_{name}" for name in exchange.arrays)
    faces = f"run->message[{number}], {len(exchange.directions)}"
    call = f"exchange(run, {faces}, (const int[]){{{arrays}}}, {len(exchange.arrays)})"
    return ExchangeCalls(number, exchange, call)


def _bounds(each: Pass, ndim: int) -> list[cgen.Generable]:
    lines = []
    for axis, letter in enumerate("xyz"[:ndim]):
        low, high = each.extent(axis)
        last = f"N{'Z' if axis == ndim - 1 else letter.upper()}{plus(high - 1)}"
        lines.append(cgen.Statement(f"enum {{ {letter}_m = {low}, {letter}_M = {last} }}"))
    return lines


def _kernel(tree: Any, as_c: Any, ndim: int) -> list[cgen.Generable]:
    """No point of a pass reads what another writes, so all of Devito's loops can be one."""
    used = FindSymbols().visit(tree.body)
    arrays = {f.name: f.ndim for f in used if getattr(f, "is_DiscreteFunction", False)}
    scalars = [p.name for p in tree.parameters if p.name in ("dt", "f0")]
    loops = [loop for loop in FindNodes(Iteration).visit(tree) if loop.dim.name == "x"]
    inside = [FindNodes(Expression).visit(loop) for loop in loops]
    before = [e for e in FindNodes(Expression).visit(tree) if not any(e in each for each in inside)]
    blocks = [cgen.Block([as_c(e) for e in each]) for each in inside]
    return [
        *(cgen.Statement(f"const real {name} = run->{name}") for name in scalars),
        *(
            cgen.Statement(
                f"real (*restrict {name}){_ROW_TYPES[n]} = run->array[ARRAY_{name}]->data"
            )
            for name, n in arrays.items()
        ),
        *map(as_c, before),
        cgen.Line(f"EACH_POINT_{ndim}D({', '.join(arrays)})"),
        blocks[0] if len(blocks) == 1 else cgen.Block(blocks),
        cgen.Line("END_POINTS"),
    ]
