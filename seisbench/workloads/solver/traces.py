"""One shot's traces on one rank."""

import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from seisbench.compiler.graph import Port
from seisbench.earth.band_limited import (
    Chain,
    Cut,
    TimeMap,
    coarsest_interval,
    joined,
    second_difference,
    without_blas_threads,
)
from seisbench.earth.damping import Indices
from seisbench.earth.model import Array, Box, Model
from seisbench.planning.firing import Firing
from seisbench.planning.plan import Plan
from seisbench.runtime.buffers import Buffer, Memory
from seisbench.runtime.domain import Domain
from seisbench.runtime.structs import CPort
from seisbench.runtime.team import Team
from seisbench.workloads.solver.ports import Points, PortTables

_SAMPLES_AT_ONCE, _TRACES_A_TASK = 2**16, 1024


@dataclass(frozen=True)
class Shot:
    """Positions are in metres, depth last."""

    source: Array
    receivers: Array
    """It has a row for each receiver."""
    firing: Firing
    model: Model
    """The rock round the points, from whose corner they are measured."""

    @property
    def wavelet(self) -> Array:
        return self.firing.wavelet

    @classmethod
    def of(cls, plan: Plan) -> Self:
        receivers = plan.receiver_positions()
        return cls(np.array(plan.case.source), receivers, plan.firings[0], plan.model)


class Traces:
    """Its tables are kept from shot to shot, and grow only for a shot that needs more room here."""

    def __init__(
        self, plan: Plan, domain: Domain, ports: Mapping[Port, CPort], memory: Memory, team: Team
    ) -> None:
        self._plan, self._memory, self._team = plan, memory, team
        self.ports = PortTables(plan, domain, ports, memory)
        self._buffers: dict[object, Buffer] = defaultdict(lambda: Buffer(memory))
        self._points: dict[str, Points] = {}
        self.tables: dict[str, NDArray[Any]] = {}
        """Each kind of trace, as the steps use it: (row, point near this rank)."""
        self.fed = {port.trace for port in ports if port.into_grid}
        self.amounts = dict.fromkeys(self.fed, 0.0)
        """In mixed precision: the most that any of this rank's fed traces adds up to over time."""
        self.has_changed = True
        """Whether the tables are new since the scales were chosen."""
        self._heard = list(dict.fromkeys(port.trace for port in ports if not port.into_grid))
        self.firing = plan.firings[0]
        self._time_maps = cache(partial(_time_map, plan))
        self._steps_apart = 1.0
        """The source has only frequencies that samples can hold which lie so many steps apart."""
        self.starts_at_rest = True

    @property
    def recorded(self) -> list[str]:
        """The kinds of trace that the present firing gives."""
        return [name for name in self._heard if name in ("srca", *self.firing.kinds)]

    def place(self, shot: Shot) -> None:
        """Find this rank's sources and receivers, and fill their tables. Collective."""
        self.firing, sources = shot.firing, self._plan.source_array.placed(shot.source)
        self._points = self.ports.place(sources, shot.receivers, shot.model, shot.firing)
        for name, points in self._points.items():
            shape = (self._plan.time.rows, len(points.numbers))
            self.tables[name] = self._buffers[name].shaped(shape, self._plan.case.real)
            self._memory.zero(self.tables[name])
        self.amounts = dict.fromkeys(self.fed, 0.0)
        if "src" in self.fed:
            self.tables["src"][:] = shot.firing.table[:, self.numbers("src")]
            self._feed("src")
            if self._plan.filters_traces:
                self._steps_apart = coarsest_interval(shot.wavelet)

    def weigh(self, coefficients: Mapping[str, NDArray[Any]]) -> None:
        """Join the tables to the grid. A step's row of each is counted from `time.first`."""
        self.ports.weigh(self.tables, coefficients)
        self.has_changed = True

    def set_data(self, data: Mapping[str, Array]) -> None:
        """Send back (sample, receiver) arrays in global order. One column feeds them all."""
        for name, values in data.items():
            if name in self.fed:
                own = values if values.shape[1] == 1 else values[:, self.numbers(name)]
                self.send_back({name: own.astype(self._plan.case.real, copy=False)})

    def send_back(self, traces: Mapping[str, NDArray[Any]]) -> None:
        """Fill tables from this rank's traces, by the transpose of `own`."""
        for name, values in traces.items():
            to_traces = self._to_traces(name)
            if self._plan.images_by_parts:
                difference = second_difference(self.firing.wavelet, self._plan.time.rows)
                to_traces = Chain(difference, self._time_maps(name, 1.0))
            self._map(to_traces.transposed(), values, self.tables[name])
            self._feed(name)

    def clear_recorded(self) -> None:
        for name in self.recorded:
            self._memory.zero(self.tables[name])

    def complete(self) -> None:
        """Bring what was recorded to the host, and add up the traces that span ranks."""
        for name in self.recorded:
            self._memory.download({name: self.tables[name]})
            self._points[name].complete(self.tables[name])

    def own(self) -> dict[str, NDArray[Any]]:
        """This rank's recorded traces, as (sample, point). They may be views of the tables."""
        tables = dict(self.tables)
        if "srca" in self._heard:
            tables["srca"] = self._heard_at_the_source()
        return {name: self._resampled(name, tables[name]) for name in self.recorded}

    def norms(self, own: Mapping[str, NDArray[Any]] | None = None) -> dict[str, float]:
        """Of the recorded traces, or of what was made of `own`."""
        return {name: self._points[name].norm(each) for name, each in (own or self.own()).items()}

    def whole(self, own: Mapping[str, NDArray[Any]] | None = None) -> dict[str, NDArray[Any]]:
        """The recorded traces, or what `own` gave earlier, in global order on rank 0."""
        found = {name: self._points[name].whole(each) for name, each in (own or self.own()).items()}
        return {
            name: traces[:, :1] if name == "srca" else traces
            for name, traces in found.items()
            if traces is not None
        }

    def numbers(self, name: str) -> Indices:
        """Which source or receiver each column of a table belongs to."""
        return self._points[name].numbers

    def _to_traces(self, name: str) -> TimeMap:
        return self._time_maps(name, self._steps_apart if self.starts_at_rest else 1.0)

    def _resampled(self, name: str, table: NDArray[Any]) -> NDArray[Any]:
        if isinstance(time_map := self._to_traces(name), Cut):
            return time_map(table)
        traces = np.empty((self._plan.time.samples, table.shape[1]), table.dtype)
        self._map(time_map, table, traces)
        return traces

    def _map(self, time_map: TimeMap, traces: NDArray[Any], result: NDArray[Any]) -> None:
        """The rank's threads share the traces."""
        count, threads = traces.shape[1], self._team.placement.threads
        width = max(
            min(math.ceil(count / threads), _TRACES_A_TASK), _SAMPLES_AT_ONCE // len(traces), 1
        )
        if count <= width or isinstance(time_map, Cut):
            time_map.into(result, traces)
            return

        def of_some(box: Box) -> None:
            some = slice(box[0].start, box[0].stop)
            time_map.into(result[:, some], traces[:, some])

        with without_blas_threads():
            boxes = [(range(first, first + width),) for first in range(0, count, width)]
            self._team.each(of_some, boxes, most=len(boxes))

    def _feed(self, name: str) -> None:
        table = self.tables[name]
        self._memory.upload({name: table})
        if self._plan.case.dtype == "mixed":
            self.amounts[name], self.has_changed = _amount(table), True

    def _heard_at_the_source(self) -> NDArray[Any]:
        """An array gives one trace, which its first element holds. Collective."""
        table, plan = self._plan.time.to_injected().transposed()(self.tables["srca"]), self._plan
        if not plan.case.source_array:
            return table
        trace = plan.source_array.heard(self._points["srca"].everywhere(table), plan.dt)
        return np.outer(trace, self.numbers("srca") == 0).astype(table.dtype)


def _time_map(plan: Plan, kind: str, coarsest: float) -> TimeMap:
    time_map = plan.time.to_traces(kind, coarsest)
    if kind != "srca" and plan.joins_time_maps:
        return joined(time_map, plan.time.samples, plan.case.real)
    return time_map


def _amount(table: NDArray[Any]) -> float:
    """0 for traces that are not finite, which no scale can mend."""
    total, most = np.zeros(table.shape[1], table.dtype), np.float32(0)
    rows = max(_SAMPLES_AT_ONCE // max(table.shape[1], 1), 1)
    with np.errstate(all="ignore"):
        for start in range(0, len(table), rows):
            sums = total + table[start : start + rows].cumsum(axis=0)
            total, most = sums[-1], np.maximum(most, abs(sums).max(initial=0))
    return float(most) if np.isfinite(most) else 0.0
