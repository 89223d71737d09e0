"""Devito's own halo exchange routines, in the mode asked for."""

from collections.abc import Sequence
from typing import Any

from devito.data import CENTER, LEFT, RIGHT
from devito.ir.iet import Call, List
from devito.mpi.halo_scheme import Halo, HaloScheme, HaloSchemeEntry
from devito.mpi.routines import HaloUpdateCall, HaloWaitCall, MPIMsg
from devito.passes.iet.mpi import OverlappableHaloSpot

from seisbench.backend.devito_settings import devito_settings
from seisbench.backend.domain import Direction
from seisbench.backend.lowering.devito_compiler import DevitoCompiler
from seisbench.backend.lowering.scheme import Symbols
from seisbench.backend.lowering.time_loop import ExchangeCalls
from seisbench.backend.program import Exchange
from seisbench.physics.equation import WaveEquation
from seisbench.runtime.world import mpi

# Devito gives these the same routines; they differ in the time loop, which is ours.
_ROUTINES_OF = {"overlap2": "diag2", "full": "diag2"}
_ARGUMENTS = {
    "comm": "*(MPI_Comm *)run->comm",
    "nb": "run->neighbours",
    "nthreads": "omp_get_max_threads()",
}
_SIDES = {-1: LEFT, 0: CENTER, 1: RIGHT}


def lower_exchanges(
    exchanges: Sequence[Exchange], equation: WaveEquation, mode: str, compiler: DevitoCompiler
) -> list[ExchangeCalls]:
    mode = _ROUTINES_OF.get(mode, mode)
    with devito_settings(mpi=mode):
        symbols = Symbols(equation, comm=mpi().COMM_SELF)
        spots = [_halo_spot(exchange, symbols) for exchange in exchanges]
        # Unoptimised, since Devito's SIMD pragmas promise an alignment that these arrays lack.
        opt = ("noop", {"mpi": mode, "opt-comms": False})
        calls = compiler.lower_calls(List(body=spots), opt, (HaloUpdateCall, HaloWaitCall))

    lowered: list[ExchangeCalls] = []
    for call in calls:
        if isinstance(call, HaloUpdateCall):
            exchange = exchanges[len(lowered)]
            ordered = exchange.model_copy(update={"directions": _message_order(call, exchange)})
            lowered.append(ExchangeCalls(len(lowered), ordered, _call_text(call, len(lowered))))
        else:
            lowered[-1].finish = _call_text(call, len(lowered) - 1)
    return lowered


def _halo_spot(exchange: Exchange, symbols: Symbols) -> Any:
    dimensions = symbols.grid.dimensions
    halos = {Halo(dimensions, tuple(_SIDES[side] for side in way)) for way in exchange.directions}
    for way in exchange.directions:
        halos |= {Halo(d, _SIDES[side]) for d, side in zip(dimensions, way, strict=True) if side}
    entry = HaloSchemeEntry({}, {}, halos, dimensions)
    functions = {symbols.function(name): entry for name in exchange.arrays}
    scheme = HaloScheme.__new__(HaloScheme)
    scheme._alignment = None
    bounds = [bound for d in dimensions for bound in (d.symbolic_min, d.symbolic_max)]
    stand_in = List(body=[Call("stencil", bounds)])
    return OverlappableHaloSpot(stand_in, scheme._rebuild(fmapper=functions, honored={}))


def _message_order(call: Any, exchange: Exchange) -> tuple[Direction, ...]:
    numbers = {side: number for number, side in _SIDES.items()}
    for argument in call.arguments:
        if isinstance(argument, MPIMsg):
            return tuple(tuple(numbers[side] for side in halo.side) for halo in argument.halos)
    return exchange.directions


def _call_text(call: Any, number: int) -> str:
    def text(argument: Any) -> str:
        if isinstance(argument, MPIMsg):
            return f"run->message[{number}]"
        if getattr(argument, "is_DiscreteFunction", False):
            return f"run->array[ARRAY_{argument.name}]"
        return _ARGUMENTS.get(str(argument), str(argument))

    return f"{call.name}({', '.join(map(text, call.arguments))})"
