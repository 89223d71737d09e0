"""An equation and a request in; one C file and the order of its tables out."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import TypeVar

import cgen

from seisbench.backend import program
from seisbench.backend.devito_settings import devito_settings
from seisbench.backend.domain import Direction
from seisbench.backend.lowering.device_nest import DeviceNest, device_exchange
from seisbench.backend.lowering.devito_compiler import DevitoCompiler
from seisbench.backend.lowering.devito_nest import DevitoNest
from seisbench.backend.lowering.exchanges import lower_exchanges
from seisbench.backend.lowering.operators import Operators
from seisbench.backend.lowering.scheme import Symbols
from seisbench.backend.lowering.stage import Stage
from seisbench.backend.lowering.time_loop import ExchangeCalls, time_loop
from seisbench.backend.lowering.vector_nest import vector_nest
from seisbench.backend.program import Exchange, Nest, Port, Program, Request
from seisbench.physics.equation import WaveEquation
from seisbench.runtime.toolchain import c_source
from seisbench.values import split_opt

T = TypeVar("T")

_FILLED_WITH_THEIR_HALOS = (program.COEFFICIENT, program.PERTURBATION)


def lower(equation: WaveEquation, request: Request) -> Program:
    compiler, code, nests = DevitoCompiler(), [], []
    with devito_settings():
        symbols = Symbols(equation)
        optimised = split_opt(request.opt)[0] != "noop"
        inline = request.devito_loops and optimised and not request.on_device
        loops = Operators(symbols, inline).time_loops(request.operator)
        placed = [(loop, *item) for loop in loops for item in loop.body if isinstance(item, tuple)]
        for loop, name, stage in placed:
            if request.devito_loops:
                kind = DeviceNest if request.on_device else DevitoNest
                nest = kind(name, stage, symbols, request, compiler)
                text, flops, has_blocks = nest.code, nest.flops, nest.has_blocks
            else:
                text, flops, has_blocks = vector_nest(name, stage, request.dtype), stage.flops, True
            code.append(text)
            facts = {"flops": flops, "streams": stage.streams, "has_blocks": has_blocks}
            nests.append(Nest(name=name, loop=loop.name, **facts))
        compiler.add_struct(symbols.function("any"))

    stages = {name: stage for _, name, stage in placed}
    ports = _distinct(item for loop in loops for item in loop.body if isinstance(item, Port))
    of_ports = {name for port in ports for name in (port.array, *port.scales)}
    arrays = sorted(of_ports | _arrays(stages.values(), request.devito_loops))
    memos = [name for name in arrays if name.startswith(program.MEMO)]
    exchanges = _exchange_calls(stages, equation, request, compiler)
    for loop in loops:
        code += time_loop(loop, ports, memos, exchanges, request.mpi_mode)

    head = [
        f"/* {str(request).replace('*/', '')} */",
        "#define _POSIX_C_SOURCE 200809L",
        *(f"#include <{name}>" for name in compiler.includes),
        *(f"#define {name} {value}" for name, value in compiler.macros.items()),
        f"typedef {'float' if request.dtype == 'float32' else 'double'} real;",
        _enum("ARRAY", arrays),
        _enum("NEST", stages),
        _enum("TIMER", [*program.TIMERS, *stages]),
        *compiler.structs.values(),
        c_source("offload.h") if request.on_device else "",
        c_source("kernel.h"),
        c_source("device_halo.h") if request.on_device and request.split_axes else "",
        "" if request.devito_loops else c_source("vector.h"),
    ]
    lowered = {calls.number: calls.exchange for each in exchanges.values() for calls in each}
    return Program(
        source="\n".join(map(str, [*head, *compiler.functions, *code])) + "\n",
        arrays=tuple(arrays),
        memos=tuple(memos),
        ports=tuple(ports),
        exchanges=tuple(lowered[number] for number in sorted(lowered)),
        nests=tuple(nests),
    )


def _arrays(stages: Iterable[Stage], kept_too: bool) -> set[str]:
    names: set[str] = set()
    for stage in stages:
        names.update(*stage.swaps)
        for each in stage.passes:
            nodes = (stage.graph.nodes[n] for n in stage.graph.needed(each.roots.values()))
            names.update(each.roots, (n.name for n in nodes if n.op in ("load", "profile")))
    return {name for name in names if kept_too or not name.startswith(program.KEPT)}


def _exchange_calls(
    stages: Mapping[str, Stage], equation: WaveEquation, request: Request, compiler: DevitoCompiler
) -> dict[str, list[ExchangeCalls]]:
    wanted = {name: _exchanges(stage, request.split_axes) for name, stage in stages.items()}
    distinct = _distinct(exchange for each in wanted.values() for exchange in each)
    if request.on_device or not distinct:
        calls = [device_exchange(number, exchange) for number, exchange in enumerate(distinct)]
    else:
        calls = lower_exchanges(distinct, equation, request.mpi_mode or "", compiler)
    return {name: [calls[distinct.index(e)] for e in each] for name, each in wanted.items()}


def _exchanges(stage: Stage, split_axes: tuple[int, ...]) -> list[Exchange]:
    """Only the arrays and the directions that the stage reads."""
    groups: dict[tuple[Direction, ...], list[str]] = defaultdict(list)
    for name in sorted(stage.reads):
        if not name.startswith(_FILLED_WITH_THEIR_HALOS):
            groups[stage.halo_directions(name, split_axes)].append(name)
    return [
        Exchange(arrays=tuple(names), directions=ways) for ways, names in groups.items() if ways
    ]


def _distinct(items: Iterable[T]) -> list[T]:
    return list(dict.fromkeys(items))


def _enum(kind: str, names: Iterable[str]) -> cgen.Generable:
    return cgen.Line(f"enum {{ {', '.join(f'{kind}_{name}' for name in names)} }};")
