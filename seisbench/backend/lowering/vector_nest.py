"""A stage as a function that updates one block, a plane at a time.

What the stage keeps is computed just far enough ahead in x, into a ring of planes, so it never
leaves the cache and is computed twice only at the block's edges.
"""

from collections.abc import Iterator

import cgen

from seisbench.backend import program
from seisbench.backend.lowering.stage import Pass, Stage
from seisbench.backend.lowering.vector_row import RowLoop, plus, ring_row

_STREAMS_THAT_HARDWARE_FOLLOWS = 4


def vector_nest(name: str, stage: Stage, dtype: str) -> cgen.Generable:
    """`void name(run, box, progress)`."""
    tile = cgen.Line(f"static void {name}_tile(const struct run *run, const struct box b)")
    driver = cgen.Line(
        f"static void {name}(const struct run *run, struct box b, progress_function *progress)"
    )
    sweep = cgen.Statement(f"sweep(run, {name}_tile, run->block[NEST_{name}], b, progress)")
    return cgen.Collection([tile, _Tile(stage, dtype).body(), driver, cgen.Block([sweep])])


class _Tile:
    def __init__(self, stage: Stage, dtype: str) -> None:
        self._stage, self._graph, self._dtype = stage, stage.graph, dtype
        self._makers = {name: each for each in stage.kept for name in each.roots}

    def body(self) -> cgen.Block:
        warm_up = min(low - high for low, high in (each.extent(0) for each in self._stage.passes))
        planes = cgen.For(
            f"int plane = b.lo[0]{plus(warm_up)}",
            "plane < b.hi[0]",
            "plane++",
            cgen.Block([self._plane(each, warm_up) for each in self._stage.passes]),
        )
        return cgen.Block([*map(cgen.Statement, self._declarations()), planes])

    def _declarations(self) -> Iterator[str]:
        stage, graph = self._stage, self._graph
        roots = [root for each in stage.passes for root in each.roots.values()]
        nodes = [graph.nodes[number] for number in graph.needed(roots)]
        for name in sorted({node.name for node in nodes if node.op == "scalar"}):
            yield f"const real {name} = run->{name}"
        for name in sorted({node.name for node in nodes if node.op == "profile"}):
            yield f"const real *const {name} = PROFILE(ARRAY_{name})"
        for name in sorted({*stage.reads, *stage.update.roots}):
            yield f"real *const {name}_origin = ORIGIN(ARRAY_{name})"
        if not self._makers:
            return
        for name, maker in self._makers.items():
            low, high = self._y_extent(maker)
            yield f"const int {name}_rows = b.hi[1] - b.lo[1]{plus(high - low)}"
        sizes = [f"{self._depth(name)}L*{name}_rows" for name in self._makers]
        start = f"scratch({' + '.join(sizes)})"
        for name, size in zip(self._makers, sizes, strict=True):
            yield f"real *const {name}_ring = {start}"
            start = f"{name}_ring + {size}*PITCH"

    def _plane(self, each: Pass, warm_up: int) -> cgen.Generable:
        (x_low, x_high), (y_low, y_high) = each.extent(0), self._y_extent(each)
        z_low, z_high = each.extent(-1)
        start = f"b.lo[2] - ROUND_UP({-z_low}, W)" if z_low < 0 else "b.lo[2]"
        loop = RowLoop(self._graph, each.roots, self._dtype)
        row = [
            *map(cgen.Statement, self._row_pointers(each)),
            *loop.statements(start, f"b.hi[2]{plus(z_high)}", self._prefetches(each)),
        ]
        if each is self._stage.update:
            row += [cgen.Statement(f"trim({name}, b.hi[2])") for name in each.roots]
        rows = cgen.For(
            f"int y = b.lo[1]{plus(y_low)}", f"y < b.hi[1]{plus(y_high)}", "y++", cgen.Block(row)
        )
        block = cgen.Block([cgen.Statement(f"const int x = plane{plus(x_high)}"), rows])
        if x_low - x_high == warm_up:
            return block
        return cgen.If(f"plane >= b.lo[0]{plus(x_low - x_high)}", block)

    def _row_pointers(self, each: Pass) -> Iterator[str]:
        used = {(load.name, load.offset[0]) for load in self._graph.loads(each.roots.values())}
        used |= {(name, 0) for name in each.roots}
        for name in sorted({name for name, _ in used if not name.startswith(program.KEPT)}):
            yield f"real *restrict const {name} = {name}_origin + x*(long)SX + y*SY"
        for name, dx in sorted(use for use in used if use[0] in self._makers):
            row = f"y - b.lo[1]{plus(-self._y_extent(self._makers[name])[0])}"
            place = f"{name}_ring, {self._depth(name)}, {name}_rows, x{plus(dx)}, {row}"
            yield f"real *restrict const {ring_row(name, dx)} = RING({place})"

    def _prefetches(self, each: Pass) -> Iterator[str]:
        """For each array that this pass is the first to touch, where it first touches it."""
        if self._stage.streams <= _STREAMS_THAT_HARDWARE_FOLLOWS:
            return
        touches = [
            (name, other.extent(0)[1] + offset[0], -order, offset[0], sum(offset[1:-1]))
            for order, other in enumerate(self._stage.passes)
            for name, offset in [
                *((load.name, load.offset) for load in self._graph.loads(other.roots.values())),
                *((name, (0,) * self._stage.ndim) for name in other.roots),
            ]
            if name not in self._makers
        ]
        for name, _, order, dx, dy in {touch[0]: touch for touch in sorted(touches)}.values():
            if self._stage.passes[-order] is each:
                yield f"PREFETCH({name}, z{plus(dx, 'SX')}{plus(dy, 'SY')})"

    def _y_extent(self, each: Pass) -> tuple[int, int]:
        return each.extent(1) if self._stage.ndim == 3 else (0, 0)

    def _depth(self, name: str) -> int:
        """Planes from the newest that is made to the oldest that is still read."""
        oldest = min(
            each.extent(0)[1] + load.offset[0]
            for each in self._stage.passes
            for load in self._graph.loads(each.roots.values())
            if load.name == name
        )
        return self._makers[name].extent(0)[1] - oldest + 1
