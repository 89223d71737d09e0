"""The passes that hold a second-order wavefield as u and its increment u − u⁻, for 16-bit storage.

Two time levels that are rounded apart lose most of their difference, which is the wave's velocity.
Here updates change only the increment, and a stage of its own then adds that to u.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace

from seisbench.compiler.arrays import WHOLE_GRID, GridArray
from seisbench.compiler.expressions import HERE, Expressions, Term
from seisbench.compiler.graph import Item, Port, Stage, StepGraph, Swap, TimeLoop, make_stage
from seisbench.compiler.transpose import adjoint_of, is_leapfrog, transposed

Meanings = Mapping[GridArray, Sequence[tuple[float, GridArray]]]
"""Each array that is no longer held, as a weighted sum of those that are."""


def with_increments(loop: TimeLoop, name: str) -> TimeLoop:
    """What a source adds to a wavefield, it adds to the increment too."""
    body = _on_increments(loop.body, name)
    written = {array for item in body if isinstance(item, Stage) for array in item.written}
    fed: list[Item] = []
    for item in body:
        fed.append(item)
        if isinstance(item, Port) and item.into_grid and item.array.increments() in written:
            fed.append(replace(item, array=item.array.increments()))
    return replace(loop, body=tuple(fed))


def transposed_for_increments(
    step: Sequence[Stage | Swap], name: str, scratch: Collection[str]
) -> list[Stage | Swap]:
    """A transpose that `with_increments` can take.

    Unless it is a leapfrog again, its two levels would be nearly opposite. So the increments come
    first. The adjoint of an increment is then the wavefield, and that of u the small change.
    """
    fields = [adjoint_of(item.array) for item in step if isinstance(item, Swap)]
    if not fields or is_leapfrog(step):
        return transposed(step, name, scratch)
    *updates, last = (item for item in _on_increments(step, name) if isinstance(item, Stage))
    other = {u: u.increments() for u in fields} | {u.increments(): u for u in fields}
    stages: list[Stage | Swap] = []
    for stage in transposed(updates, name, scratch):
        assert isinstance(stage, Stage)
        rewriter = _Rewriter(stage, {array: [(1.0, new)] for array, new in other.items()})
        values = {other.get(a, a): rewriter.node(root) for a, root in stage.update.values.items()}
        stages.append(rewriter.giving(values))
    return [*stages, _adding(last.name, last.expressions, map(adjoint_of, last.written))]


def with_additions_folded(graph: StepGraph) -> StepGraph:
    """For a back end that cannot fuse stages: whatever writes an increment writes the new u too.

    That spares a pass over memory. Neighbours still read the old u, so it takes a third array.
    """
    loops = {}
    for name, loop in graph.loops.items():
        body: list[Item] = []
        for item in loop.body:
            folded = _folded(body, item) if isinstance(item, Stage) and _only_adds(item) else None
            body = folded or [*body, item]
        loops[name] = replace(loop, body=tuple(body))
    return replace(graph, loops=loops)


def _on_increments(body: Sequence[Item], name: str) -> list[Item]:
    fields = {item.array for item in body if isinstance(item, Swap)}
    behind: set[GridArray] = set()  # their arrays still hold the earlier level
    done: list[Item] = []

    def catch_up() -> None:
        stages = [item for item in done if isinstance(item, Stage)]
        number = sum(map(_only_adds, stages))
        done.append(_adding(f"{name}_add{number}", stages[-1].expressions, behind))
        behind.clear()

    for item in body:
        if isinstance(item, Stage):
            advanced = {u for u in fields if u.earlier() in item.update.values}
            if advanced & behind:
                catch_up()
            done.append(_rewritten(item, fields, behind))
            behind |= advanced
        elif not isinstance(item, Swap):
            if isinstance(item, Port) and item.array in behind:
                catch_up()
            done.append(item)
    if behind:
        catch_up()
    return done


def _rewritten(stage: Stage, fields: set[GridArray], behind: set[GridArray]) -> Stage:
    meanings = {u.earlier(): [(1.0, u), (-1.0, u.increments())] for u in fields - behind}
    meanings |= {u.earlier(): [(1.0, u)] for u in behind}
    meanings |= {u: [(1.0, u), (1.0, u.increments())] for u in behind}
    rewriter, load, values = _Rewriter(stage, meanings), stage.expressions.load, {}
    for array, root in stage.update.values.items():
        u = array.latest()
        if u not in fields:
            values[array] = rewriter.node(root)
        elif array.before or u in behind:
            values[u.increments()] = rewriter.node(root, (-1.0, load(u)))
        else:
            values[u] = rewriter.node(root)
            values[u.increments()] = rewriter.node(
                root, (-1.0, load(u)), (1.0, load(u.increments()))
            )
    return rewriter.giving(values)


class _Rewriter:
    """Replaces loads by their meanings. The terms that then cancel are dropped."""

    def __init__(self, stage: Stage, meanings: Meanings) -> None:
        self._stage, self._expressions = stage, stage.expressions
        self._new: dict[int, int] = {}
        self._open: dict[int, list[Term]] = {}
        """The terms of each sum that has a wavefield's own point among them."""
        expressions, held = stage.expressions, {a for each in meanings.values() for _, a in each}
        for number in expressions.needed(stage.roots):
            node = expressions[number]
            if node.array and (node.array in meanings or node.array in held):
                parts = meanings.get(node.array, [(1.0, node.array)])
                terms = [(weight, expressions.load(a, node.offset)) for weight, a in parts]
                self._new[number] = self._sum(terms)
                if node.offset == HERE:
                    self._open[number] = terms
            elif terms := self._opened(node.op, node.operands):
                self._open[number], self._new[number] = terms, self._sum(terms)
            elif node.operands:
                operands = (self._new[each] for each in node.operands)
                self._new[number] = expressions.function(node.op, *operands)
            else:
                self._new[number] = number

    def node(self, root: int, *more: Term) -> int:
        return self._sum([*self._terms(root), *more]) if more else self._new[root]

    def giving(self, values: Mapping[GridArray, int]) -> Stage:
        stage = self._stage
        kept = [{a: self._new[root] for a, root in each.values.items()} for each in stage.kept]
        return make_stage(stage.name, stage.expressions, values, kept, stage.region)

    def _opened(self, op: str, operands: tuple[int, ...]) -> list[Term]:
        if self._open.keys().isdisjoint(operands):
            return []
        if op in ("+", "-"):
            first, second = map(self._terms, operands)
            return first + [(-weight if op == "-" else weight, n) for weight, n in second]
        if op == "*":
            factor, other = sorted(operands, key=self._open.__contains__)
            if (known := self._expressions[factor]).op == "number":
                return [(known.value * weight, n) for weight, n in self._open[other]]
        return []

    def _terms(self, number: int) -> list[Term]:
        return self._open.get(number, [(1.0, self._new[number])])

    def _sum(self, terms: Iterable[Term]) -> int:
        weights: dict[int, float] = defaultdict(float)
        for weight, node in terms:
            weights[node] += weight
        return self._expressions.weighted_sum((w, node) for node, w in weights.items() if w)


def _adding(name: str, expressions: Expressions, fields: Iterable[GridArray]) -> Stage:
    values = {u: _plus(expressions, u, expressions.load(u.increments())) for u in fields}
    return make_stage(name, expressions, {u: values[u] for u in sorted(values, key=str)}, ())


def _plus(expressions: Expressions, array: GridArray, node: int) -> int:
    return expressions.weighted_sum([(1.0, expressions.load(array)), (1.0, node)])


def _only_adds(stage: Stage) -> bool:
    if not all(u.increments() in stage.reads for u in stage.written):
        return False
    return stage == _adding(stage.name, stage.expressions, stage.written)


def _folded(body: list[Item], adding: Stage) -> list[Item] | None:
    """The new u comes from the last stage that gives its increment everywhere, and later faces."""
    body = list(body)
    for u in adding.written:
        for place, stage in reversed(list(enumerate(body))):
            if not isinstance(stage, Stage) or u in stage.written:
                return None
            if (root := stage.update.values.get(u.increments())) is not None:
                new = {u.earlier(): _plus(stage.expressions, u, root)}
                body[place] = stage.giving({**stage.update.values, **new})
                if stage.region == WHOLE_GRID:
                    break
        else:
            return None
    return [*body, *map(Swap, adding.written)]
