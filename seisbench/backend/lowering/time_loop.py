"""The C of a time loop: ports, halo exchanges and loop nests in turn, each on its own timer."""

from collections.abc import Iterator, Mapping, Sequence

import cgen

from seisbench.backend import program
from seisbench.backend.lowering.operators import TimeLoop
from seisbench.backend.program import Port

OVERLAPPING_MODES = ("overlap", "overlap2", "full")


class ExchangeCalls:
    def __init__(self, number: int, exchange: program.Exchange, start: str) -> None:
        """The exchange's directions are in the order that Devito expects its messages."""
        self.number, self.exchange, self.start = number, exchange, start
        self.finish: str | None = None


def time_loop(
    loop: TimeLoop,
    ports: Sequence[Port],
    memos: Sequence[str],
    exchanges: Mapping[str, Sequence[ExchangeCalls]],
    mode: str | None,
) -> list[cgen.Generable]:
    """`void name(run, first, last)`, which takes the steps in `range(first, last)`."""
    helpers: list[cgen.Generable] = []
    body: list[cgen.Generable] = []
    if loop.name in ("record", "reverse"):
        body += [
            cgen.Assign(
                f"run->array[ARRAY_{name}]", f"run->history[(step - first)*{len(memos)} + {n}]"
            )
            for n, name in enumerate(memos)
        ]
    for item in loop.body:
        if isinstance(item, Port):
            body.append(_port(item, ports.index(item)))
            continue
        name, stage = item
        if mode == "full" and exchanges[name]:
            helpers += _progress(name, exchanges[name])
        body += map(cgen.Line, _nest(name, exchanges[name], mode))
        body += [
            cgen.Statement(f"SWAP(ARRAY_{now}, ARRAY_{before})") for now, before in stage.swaps
        ]
    steps = ("long step = first", "step < last", "step++")
    if loop.backwards:
        steps = ("long step = last - 1", "step >= first", "step--")
    return [
        *helpers,
        cgen.Line(f"void {loop.name}(struct run *run, int first, int last)"),
        cgen.Block([cgen.Statement("double lap = now()"), cgen.For(*steps, cgen.Block(body))]),
    ]


def _port(port: Port, number: int) -> cgen.Generable:
    arguments = f"&run->port[{number}], run->array[ARRAY_{port.array}], step"
    if port.into_grid:
        return cgen.Line(f"inject({arguments}); LAP(TIMER_sources);")
    return cgen.Line(f"if (run->listening) {{ sample({arguments}); LAP(TIMER_receivers); }}")


def _nest(name: str, exchanges: Sequence[ExchangeCalls], mode: str | None) -> Iterator[str]:
    starts = [f"{calls.start}; LAP(TIMER_halo);" for calls in exchanges]
    finishes = [f"{calls.finish}; LAP(TIMER_halo);" for calls in exchanges if calls.finish]
    yield from starts
    if exchanges and mode in OVERLAPPING_MODES:
        progress = f"{name}_progress" if mode == "full" else "NULL"
        yield f"{name}(run, run->region[1], {progress}); LAP(TIMER_{name});"
        yield from finishes
        yield f"for (int rim = 2; rim < run->regions; rim++) {name}(run, run->region[rim], NULL);"
        yield f"LAP(TIMER_{name});"
    else:
        yield from finishes
        yield f"{name}(run, run->region[0], NULL); LAP(TIMER_{name});"


def _progress(name: str, exchanges: Sequence[ExchangeCalls]) -> list[cgen.Generable]:
    """Many MPI libraries move a message only from inside an MPI call."""
    body: list[cgen.Generable] = [cgen.Statement("int done")]
    for calls in exchanges:
        message = f"((struct msg *)run->message[{calls.number}])[peer]"
        tests = [
            cgen.Statement(f"MPI_Test(&{message}.{request}, &done, MPI_STATUS_IGNORE)")
            for request in ("rsend", "rrecv")
        ]
        peers = len(calls.exchange.directions)
        body.append(cgen.For("int peer = 0", f"peer < {peers}", "peer++", cgen.Block(tests)))
    return [cgen.Line(f"static void {name}_progress(const struct run *run)"), cgen.Block(body)]
