"""The gathers in a result file: a survey's, or the one of a run that saved its traces."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from seisbench import identity
from seisbench.earth.acquisition import receiver_positions, source_position
from seisbench.earth.band_limited import SAME_INTERVAL
from seisbench.earth.geometry import FixedSpread, Outline
from seisbench.earth.map_frame import MapFrame
from seisbench.earth.model import Array
from seisbench.earth.stations import Scattered
from seisbench.errors import InputError
from seisbench.gathers.gathers import Gathers
from seisbench.gathers.shot_arrays import receivers_in
from seisbench.io.input_file import checksum, stamp
from seisbench.record import InputFile, Record
from seisbench.results import keys
from seisbench.results.layout import (
    GEOMETRY,
    RECEIVER_POSITIONS,
    SOURCE_POSITIONS,
    Field,
    runs_of_planes,
)
from seisbench.results.store import open_run

_MOST_IDS_LISTED = 5


def stored_gathers(runs: Sequence[tuple[Record, Path]], place: str, choose: str) -> "StoredGathers":
    """The newest of `runs` that has gathers, provided that they are all of one simulation.

    `choose` tells the user how to pick one where they are not.
    """
    having = [(record, file) for record, file in runs if _has_gathers(record, file)]
    if not having:
        raise InputError(
            f"no run in {place} has stored gathers",
            "make them with seisbench survey --task model, or with run --save-traces",
        )
    records = identity.linked([record for record, _ in having])
    newest = {identity.simulation(record): record for record in records}
    if len(newest) > 1:
        ids = [keys.short_id(record) for record in newest.values()]
        listed = ", ".join(ids[:_MOST_IDS_LISTED])
        if len(ids) > _MOST_IDS_LISTED:
            listed += ", ..."
        raise InputError(f"{place} holds the gathers of {len(ids)} simulations ({listed})", choose)
    return StoredGathers(*having[-1])


def gathers_checksum(traces: Mapping[str, Field]) -> str:
    """Of a run's traces with their positions, which are read a few at a time."""
    arrays = (traces[name] for name in sorted(traces))
    return identity.fingerprint(array[part] for array in arrays for part in runs_of_planes(array))


class StoredGathers(Gathers):
    def __init__(self, record: Record, file: Path) -> None:
        self.record, self._file, self.path = record, file, f"{file}:{record.id}"
        with open_run(file, record) as run:
            shapes = {name: data.shape for name, data in run.traces.items() if name not in GEOMETRY}
            self._is_survey = run.traces.keys() >= {*GEOMETRY}
            if self._is_survey:
                self.sources = run.traces[SOURCE_POSITIONS][:].astype(np.float64)
                listed = run.traces[RECEIVER_POSITIONS]
                spreads = listed.shape
                self._shared = receivers_in(listed, 0) if len(spreads) == 2 else None
        if not self._is_survey:
            self.sources, self._shared = _geometry_of_one_shot(record)
            spreads, shapes = self._shared.shape, {n: (1, *shape) for n, shape in shapes.items()}
        self.kinds, self.shares_receivers = tuple(shapes), self._shared is not None
        self.is_reciprocal = record.case.get("spread") == "nodes"
        self.frame = MapFrame.of(record.case)
        self.interval_ms = record.sample_interval_ms or 0.0
        self.scheme: str = record.case.get("scheme") or "devito"
        is_at_the_step = math.isclose(
            self.interval_ms, record.metrics.dt_ms or 0.0, rel_tol=SAME_INTERVAL
        )
        self.ends_unrecorded = self.scheme == "devito" and is_at_the_step
        """Whether the last sample is a zero that no step wrote."""
        self.samples = max((shape[1] for shape in shapes.values() if len(shape) > 1), default=0)
        shots, axes = len(self.sources), self.sources.shape[1:]
        fits = axes in ((2,), (3,)) and spreads[-1:] == axes and spreads[:-2] in ((), (shots,))
        fits &= {*shapes.values()} == {(shots, self.samples, *spreads[-2:-1])}
        if not (fits and len(spreads) > 1 and self.interval_ms):
            raise self._misfit()

    def receivers(self, shot: int) -> Array:
        if self._shared is not None:
            return self._shared
        with open_run(self._file, self.record) as run:
            return receivers_in(run.traces[RECEIVER_POSITIONS], shot)

    def read(self, shot: int) -> dict[str, NDArray[Any]]:
        count = len(self.receivers(shot))
        with open_run(self._file, self.record) as run:
            part = shot if self._is_survey else slice(None)
            return {kind: run.traces[kind][part][:, :count] for kind in self.kinds}

    def _outline(self) -> Outline:
        if self._shared is not None:
            return FixedSpread(self.sources, Scattered(self._shared)).outline
        with open_run(self._file, self.record) as run:
            listed = run.traces[RECEIVER_POSITIONS]
            outline = Outline.of(receivers_in(listed, shot) for shot in range(len(self)))
        if not np.isfinite(outline.boxes).all():
            raise self._misfit()
        return outline

    def _misfit(self) -> InputError:
        return InputError(
            f"the traces of run {self.record.id} in {self._file} do not fit its geometry",
            "copy the file again, or repeat the run",
        )

    def input_file(self) -> InputFile:
        with open_run(self._file, self.record) as run:
            sha256 = gathers_checksum(run.traces)
        # Machines round differently, so gathers that are as their survey left them go by its
        # simulation. Any others go by their numbers.
        fingerprint = identity.simulation(self.record)
        if not (self.record.survey and self.record.survey.gathers_sha256 == sha256):
            geometry = identity.fingerprint([self.sources, self.receivers(0)])
            fingerprint = identity.digest([sha256, geometry, self.interval_ms])
        return InputFile(
            path=self.path, sha256=sha256, read_as=identity.OWN_RESULTS, fingerprint=fingerprint
        )


def _has_gathers(record: Record, file: Path) -> bool:
    case = record.case
    if not (case.get("save_traces") or case.get("task")):
        return False
    if case.get("operator") == "adjoint":  # Its one trace is at the source.
        return False
    with open_run(file, record) as run:
        return bool(run.traces) and all(all(data.shape) for data in run.traces.values())


def _geometry_of_one_shot(record: Record) -> tuple[Array, Array]:
    """A run stores no positions, but its case gives them."""
    case = record.case
    grid = [case.get(f"model_{key}") or case.get(key) for key in ("shape", "spacing")]
    if not (grid[0] and grid[1] and len(grid[0]) == len(grid[1])):
        raise InputError(f"run {record.id} does not say what its grid was", "repeat the run")
    receivers = receiver_positions(case.get("receivers"), grid[0], grid[1])
    if listed := record.inputs.get("receivers"):
        found = {
            "sha256": checksum(stamp(listed.path)),
            "fingerprint": identity.fingerprint([receivers]),
        }
        now = record.model_copy(update={"inputs": {"receivers": listed.model_copy(update=found)}})
        if identity.changed_inputs(record, now):
            raise InputError(
                f"{listed.path}, which placed the receivers of run {record.id}, has changed since",
                "put the old file back, or repeat the run",
            )
    return source_position(case.get("source"), grid[0], grid[1])[None], receivers
