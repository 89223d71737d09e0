"""Which sources and receivers a rank holds, and the tables that join their traces to the grid.

A rank reads only nodes that it owns. A trace that spans ranks is held as partial sums until the
time loop is over. Sources also feed the halos in which a time tile computes.
"""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from seisbench.compiler.graph import Port
from seisbench.earth.damping import Indices
from seisbench.earth.interpolation import Weights, cells
from seisbench.earth.model import Array, Box, Model
from seisbench.physics.equation import Tap, WaveEquation
from seisbench.physics.taps import reach_of, sidedness, weights_along
from seisbench.planning.axes import X, Y, Z, in_3d
from seisbench.planning.firing import Firing
from seisbench.planning.memory import PORT_LANES
from seisbench.planning.plan import Plan
from seisbench.runtime.buffers import Buffer, Memory
from seisbench.runtime.domain import Domain, overlap
from seisbench.runtime.structs import POINT, SPARE_WEIGHTS, CPort, CSpread

AT_THE_SOURCE = ("src", "srca")


def fed_box(domain: Domain) -> Box:
    grid = tuple(map(range, domain.shape))
    return overlap(domain.held, grid) if domain.ghost_depth else domain.box


class Points:
    """The sources or receivers at `positions` that lie on this rank, or touch it through `taps`."""

    def __init__(
        self,
        domain: Domain,
        equation: WaveEquation,
        model: Model,
        positions: Array,
        taps: Sequence[Tap],
    ) -> None:
        self._domain, self._equation, self._total = domain, equation, len(positions)
        setting, box = equation.setting, fed_box(domain)
        cell = cells(positions / setting.spacing) + setting.origin
        low, high = np.array([(span.start, span.stop) for span in box]).T
        before, after = np.max([reach_of(equation, tap) for tap in taps], axis=0).T
        held = ((cell >= low) & (cell < high)).all(axis=1)
        near = np.flatnonzero(((cell >= low - after) & (cell < high + before)).all(axis=1))
        self._positions = positions[near]
        sides, places = (
            {sidedness(equation, tap) for tap in taps},
            self._positions / setting.spacing,
        )
        self._around = {side: side.around(model, places) for side in sides if side}
        # A point on a node needs no neighbours, so only its weights tell whether it reaches here.
        outside = np.flatnonzero(~held[near])
        for tap in taps:
            counts = [along.counts for along in self._weights(tap, outside, box)]
            held[near[outside]] |= np.all(counts, axis=0)
        self.numbers = np.flatnonzero(held)
        self.cells, self._own = cell[held], np.flatnonzero(held[near])

        holders = held.astype(np.int32)
        domain.world.add_up(holders)
        self._holders = holders[self.numbers]
        self._shared = np.flatnonzero(holders > 1)

    def weights(self, tap: Tap, box: Box) -> list[Weights]:
        """Along each axis, for the nodes in a box."""
        return self._weights(tap, self._own, box)

    def complete(self, trace: NDArray[Any]) -> None:
        """Turn partial sums into the whole value, on every rank that holds a part."""
        if len(self._shared):
            mine = self._holders > 1
            places = np.searchsorted(self._shared, self.numbers[mine])
            sums = np.zeros((len(trace), len(self._shared)), trace.dtype)
            sums[:, places] = trace[:, mine]
            self._domain.world.add_up(sums)
            trace[:, mine] = sums[:, places]

    def everywhere(self, trace: NDArray[Any]) -> Array:
        """All the traces in global order, on every rank. It is for a few points."""
        traces = np.zeros((len(trace), self._total))
        traces[:, self.numbers] = trace / self._holders
        self._domain.world.add_up(traces)
        return traces

    def norm(self, trace: NDArray[Any]) -> float:
        with np.errstate(over="ignore", invalid="ignore"):
            own = float((np.einsum("tp,tp->p", trace, trace, dtype=float) / self._holders).sum())
        return float(np.sqrt(sum(self._domain.world.allgather(own))))

    def whole(self, trace: NDArray[Any]) -> NDArray[Any] | None:
        """All the traces in global order, on rank 0."""
        parts = self._domain.world.gather((self.numbers, trace))
        if not parts:
            return None
        traces = np.zeros((len(trace), self._total), trace.dtype)
        for numbers, values in parts:
            traces[:, numbers] = values
        return traces

    def _weights(self, tap: Tap, points: Indices, box: Box) -> list[Weights]:
        """`points` are numbered among those that are near this rank."""
        axes = enumerate(zip(self._positions[points].T, box, strict=True))
        side = sidedness(self._equation, tap)
        around = self._around[side].of(points) if side else None
        return [weights_along(self._equation, tap, axis, *each, around) for axis, each in axes]


class _Axis(NamedTuple):
    """A port's points along one axis. Places are counted from the rank's first own point."""

    cell: Indices
    corner: Indices
    length: Indices
    weights: Array


class _Placed(NamedTuple):
    """The points of one kind of trace, and all that their tables were made from."""

    positions: Array
    model: Model
    taps: Mapping[Port, Tap]
    points: Points

    def serves(self, positions: Array, model: Model, taps: Mapping[Port, Tap]) -> bool:
        is_alike = model is self.model and taps == self.taps
        return is_alike and np.array_equal(positions, self.positions)


class PortTables:
    """They are laid out as `runtime/c/port_tables.h` says."""

    def __init__(
        self, plan: Plan, domain: Domain, ports: Mapping[Port, CPort], memory: Memory
    ) -> None:
        self._plan, self._domain, self._ports, self._memory = plan, domain, ports, memory
        self._buffers: dict[object, Buffer] = defaultdict(lambda: Buffer(memory))
        self._placed: dict[str, _Placed] = {}
        self._on_nodes: dict[Port, tuple[Indices, NDArray[Any]]] = {}
        """Where each point is one node: its place in an array, and its weights."""
        self._weights: dict[Port, tuple[NDArray[Any], float]] = {}
        """Each table of weights, with the gain that it has been multiplied by."""
        self._strengths: dict[Port, float] = {}

    def place(
        self, sources: Array, receivers: Array, model: Model, firing: Firing
    ) -> dict[str, Points]:
        """Make a shot's tables. Returns the points of each kind of trace here. Collective.

        Ports that this firing does not use get no points. Those of a fixed spread keep theirs.
        """
        equation, placed = self._plan.equation, self._placed
        for name in dict.fromkeys(port.trace for port in self._ports):
            taps = {port: tap_of(equation, port) for port in self._ports if port.trace == name}
            fired = {port: tap for port, tap in taps.items() if firing.fires(tap)}
            positions = receivers if name in firing.kinds else receivers[:0]
            positions = sources if name in AT_THE_SOURCE else positions
            if name in placed and placed[name].serves(positions, model, fired):
                continue
            placed.pop(name, None)
            points = Points(self._domain, equation, model, positions, [*fired.values()])
            for port in taps.keys() - fired.keys():
                self._ports[port].points = 0
            for port, tap in fired.items():
                self._fill(port, tap, points)
            placed[name] = _Placed(positions.copy(), model, fired, points)
        return {name: each.points for name, each in placed.items()}

    def weigh(
        self, tables: Mapping[str, NDArray[Any]], coefficients: Mapping[str, NDArray[Any]]
    ) -> None:
        """Tell each port where its traces are, and the coefficient that weighs it."""
        for port, struct in self._ports.items():
            table = tables[port.trace]
            struct.step_bytes = table.shape[1] * table.itemsize
            struct.trace = self._memory.address(table) + self._plan.time.first * struct.step_bytes
            struct.scale = port.scale and self._memory.address(coefficients[port.scale.name])
            if port.scale and port in self._on_nodes:
                # The coefficient goes into the weights, which spares each point a line a step.
                nodes, weights = self._on_nodes[port]
                scaled = weights.copy()
                scaled[:, X] *= coefficients[port.scale.name].take(nodes)
                self._hold_weights(port, scaled)
                struct.scale = None

    def strength(self, port: Port) -> float:
        """Roughly the most that its points' weights add up to at a node of this rank."""
        return self._strengths[port] if self._ports[port].points else 0.0

    def amplify(self, port: Port, gain: float) -> None:
        """Multiply its weights by a power of two, in place of any earlier one."""
        struct = self._ports[port]
        if struct.points and gain != (held := self._weights[port])[1]:
            table, earlier = held
            weights = table[SPARE_WEIGHTS:-SPARE_WEIGHTS].reshape(struct.points, -1)
            weights[:, : struct.spread.y] *= np.float64(gain / earlier)
            self._memory.upload({_name(port, "weight"): table})
            self._weights[port] = table, gain

    def _fill(self, port: Port, tap: Tap, points: Points) -> None:
        struct = self._ports[port]
        box = fed_box(self._domain) if port.into_grid else self._domain.box
        columns, axes = self._axes(points.weights(tap, box), points.cells, box)
        struct.points = len(columns)
        self._on_nodes.pop(port, None)
        if not len(columns):
            return
        spread = struct.spread = self._spread(axes, box)
        struct.columns = math.prod(np.subtract(spread.stop, spread.start))
        struct.lanes = PORT_LANES if spread.stride - spread.z >= PORT_LANES else 1

        table = np.zeros(len(columns), POINT)
        weights = np.zeros((len(columns), spread.stride), self._plan.case.real)
        table["column"] = columns
        for number, (axis, start) in enumerate(zip(axes, (0, spread.y, spread.z), strict=True)):
            table["corner"][:, number], table["count"][:, number] = axis.corner, axis.length
            factor = self._factor(port, tap) if number == X else 1
            weights[:, start : start + len(axis.weights)] = factor * axis.weights.T

        nx, ny = np.subtract(spread.hi, spread.lo)
        places = (axes[X].cell - spread.lo[X]) * ny + axes[Y].cell - spread.lo[Y]
        order = np.argsort(places, kind="stable")
        table, weights = table[order], weights[order]
        self._hold(port, "spread_there", np.frombuffer(bytes(spread), np.uint8))
        self._hold(port, "point", table.view(np.uint8))
        counts = np.bincount(places + 1, minlength=nx * ny + 1)
        self._hold(port, "first", counts.cumsum(dtype=np.int32))
        self._hold_weights(port, weights)
        if port.into_grid and self._plan.case.dtype == "mixed":
            cells = places * (axes[Z].cell.max() - axes[Z].cell.min() + 1) + axes[Z].cell
            crowd = np.unique(cells, return_counts=True)[1].max()
            largest = math.prod(abs(axis.weights).max() for axis in axes)
            self._strengths[port] = float(abs(self._factor(port, tap)) * crowd * largest)
        if port.scale and spread.stride == len(axes):
            nodes = spread.origin + table["corner"] @ np.array([spread.sx, spread.sy, 1])
            self._on_nodes[port] = nodes, weights

    def _hold_weights(self, port: Port, weights: NDArray[Any]) -> None:
        self._weights[port] = (
            self._hold(port, "weight", np.pad(weights.ravel(), SPARE_WEIGHTS)),
            1.0,
        )

    def _hold(self, port: Port, part: str, values: NDArray[Any]) -> NDArray[Any]:
        table = self._buffers[port, part].holding(_name(port, part), values)
        setattr(self._ports[port], part, self._memory.address(table))
        return table

    def _spread(self, axes: Sequence[_Axis], box: Box) -> CSpread:
        layout, ends = self._domain.layout, np.cumsum([axis.length.max() for axis in axes])
        spread = CSpread(layout.origin, *layout.kernel_strides[:Z], *ends)
        spread.bottom = box[-1].stop - self._domain.box[-1].start
        down = (axes[Z].corner, axes[Z].length, axes[Z].weights)
        spread.is_level = all((each == each[..., :1]).all() for each in down)
        for number, (cell, corner, length, _) in enumerate(axes[:Z]):
            spread.lo[number], spread.hi[number] = cell.min(), cell.max() + 1
            spread.before[number] = (cell - corner).max(initial=0)
            spread.after[number] = (corner + length - 1 - cell).max(initial=0)
            spread.start[number], spread.stop[number] = corner.min(), (corner + length).max()
        return spread

    def _axes(
        self, weights: list[Weights], cells: Indices, box: Box
    ) -> tuple[Indices, tuple[_Axis, ...]]:
        """The points that have nodes in the box, and those nodes along the kernel's axes."""
        counts = [along.counts for along in weights]
        columns = np.flatnonzero(np.all(counts, axis=0))
        # A sinc gets whole vectors along z, where there are nodes for the zeros that fill them.
        whole = -(-counts[-1] // PORT_LANES) * PORT_LANES
        is_filled = (counts[-1] > 2) & (weights[-1].first + whole <= box[-1].stop)
        counts[-1] = np.where(is_filled, whole, counts[-1])
        axes = [
            _Axis(
                cell[columns].clip(span.start, span.stop - 1) - own.start,
                along.first[columns] - own.start,
                count[columns],
                along.values[: count[columns].max(initial=0), columns],
            )
            for along, count, cell, span, own in zip(
                weights, counts, cells.T, box, self._domain.box, strict=True
            )
        ]
        zeros = np.zeros_like(columns)
        return columns, in_3d(axes, _Axis(zeros, zeros, zeros + 1, np.ones((1, len(columns)))))

    def _factor(self, port: Port, tap: Tap) -> float:
        strength = self._plan.setting.source_strength if port.trace in AT_THE_SOURCE else 1.0
        return strength if isinstance(tap.scale, str) else strength * tap.scale


def _name(port: Port, part: str) -> str:
    """What the record calls the copies of a table."""
    return f"{port.trace} at {port.array}: {part.removesuffix('_there')}s"


def tap_of(equation: WaveEquation, port: Port) -> Tap:
    taps = getattr(equation, port.taps)()
    of_trace: list[Tap] = taps[port.trace] if isinstance(taps, dict) else taps
    return [tap for tap in of_trace if tap.field == port.array.name][port.number]
