"""One sweep of the grid: the passes that keep values, then the update; and how far each reaches."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from seisbench.backend.domain import Direction
from seisbench.backend.lowering.graph import Graph, Offset
from seisbench.errors import InputError
from seisbench.physics.scheme import Expr

Assignments = Mapping[Expr, Expr]
"""New values by Function, all computed before any is stored."""


@dataclass
class Pass:
    assignments: Assignments
    roots: dict[str, int]
    """The same in the graph, by array name."""
    points: set[Offset] = field(default_factory=set)
    """Where it must have been computed, for the update of one point."""

    def extent(self, axis: int) -> tuple[int, int]:
        return min(p[axis] for p in self.points), max(p[axis] for p in self.points)


class Stage:
    def __init__(
        self,
        graph: Graph,
        update: Assignments,
        kept: Sequence[Assignments],
        swaps: Sequence[tuple[str, str]],
        ndim: int,
    ) -> None:
        self.graph, self.swaps, self.ndim = graph, swaps, ndim
        self.update = _pass(graph, update)
        self.update.points = {(0,) * ndim}
        self.kept: list[Pass] = []
        self.reads: dict[str, set[Offset]] = defaultdict(set)
        """Of real arrays, through whatever is kept."""

        self._follow(self.update.roots.values(), self.update.points)
        for assignments in reversed(kept):
            wanted = {f: value for f, value in assignments.items() if f.name in self.reads}
            if wanted:
                earlier = _pass(graph, wanted)
                for name, root in earlier.roots.items():
                    earlier.points |= self.reads[name]
                    self._follow([root], self.reads.pop(name))
                self.kept.insert(0, earlier)
        for name in self.update.roots:
            if any(any(offset) for offset in self.reads.get(name, ())):
                raise InputError(
                    f"one update both changes {name} in place and reads its neighbours; "
                    "split it in two"
                )

    @property
    def passes(self) -> list[Pass]:
        return [*self.kept, self.update]

    @property
    def reach(self) -> int:
        return max(
            abs(end + load.offset[axis])
            for each in self.passes
            for load in self.graph.loads(each.roots.values())
            for axis in range(self.ndim)
            for end in each.extent(axis)
        )

    @property
    def flops(self) -> int:
        return sum(self.graph.flops(each.roots.values()) for each in self.passes)

    @property
    def streams(self) -> int:
        return len(self.reads) + len(self.update.roots)

    def halo_directions(self, name: str, split_axes: Sequence[int]) -> tuple[Direction, ...]:
        """The ways that an array's rim must be sent: opposite to where the stage looks."""
        found: set[Direction] = set()
        for offset in self.reads[name]:
            sides = [{0, -int(np.sign(n)) * (axis in split_axes)} for axis, n in enumerate(offset)]
            found.update(itertools.product(*sides))
        return tuple(sorted(found - {(0,) * self.ndim}))

    def _follow(self, roots: Iterable[int], points: set[Offset]) -> None:
        for load in self.graph.loads(roots):
            self.reads[load.name].update(
                tuple(a + b for a, b in zip(point, load.offset, strict=True)) for point in points
            )


def _pass(graph: Graph, assignments: Assignments) -> Pass:
    return Pass(assignments, {f.name: graph.add(value) for f, value in assignments.items()})
