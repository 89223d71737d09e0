"""Getting a shot's window and data ready, in a thread that works while the shot before it runs.

That thread only reads files and computes in NumPy. It calls neither MPI nor a device.
"""

import threading
from collections.abc import Generator, Iterable, Iterator, Mapping
from concurrent.futures import CancelledError, Future, wait
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from seisbench.compiler.arrays import ArrayRole
from seisbench.earth.model import Array, Box, Fields, HeldBox, Model, SmoothedModel
from seisbench.errors import InputError
from seisbench.io.input_file import stamp
from seisbench.planning.memory import SLAB_PLANES, holds_window
from seisbench.planning.plan import Plan
from seisbench.planning.windows import moved
from seisbench.runtime.domain import grown, slabs
from seisbench.runtime.phases import Phases
from seisbench.workloads.solver.propagator import Propagator

Gather = Mapping[str, NDArray[Any]]
"""By kind of trace, (sample, receiver) at the traces' interval. It may end before the run does."""


class ShotData(Protocol):
    first_recorded: int
    """The first of the run's samples that the recording covers."""

    def read(self, shot: int) -> Gather: ...


@dataclass(frozen=True)
class Loaded:
    """A shot whose window the propagator has. Positions are from that window's corner."""

    number: int
    source: Array
    receivers: Array
    observed: dict[str, NDArray[Any]]
    """Only the group's first rank has any, and it takes each kind out as it is shared."""
    following: int | None = None
    """The shot that is likely to come next."""


class Loader:
    """It moves a group's propagator from window to window."""

    def __init__(self, plan: Plan, propagator: Propagator) -> None:
        self._plan, self._propagator, self._group = plan, propagator, propagator.world
        coefficients = propagator.buffers(ArrayRole.COEFFICIENT) if plan.windows.move else {}
        self._spare = {name: np.zeros_like(a, plan.case.real) for name, a in coefficients.items()}
        self._entered: tuple[Box, float] | None = plan.windows.box(0), 0
        """The propagator's window, and by how much its model is smoothed."""
        self._unwanted = threading.Event()
        files = plan.files.files.values() if plan.files else ()
        self._stamps = [stamp(file.path) for file in files if file.path]

    def each(
        self,
        shots: Iterable[tuple[int, int | None]],
        smooth: float,
        data: ShotData | None,
        phases: Phases,
    ) -> Generator[Loaded, None, None]:
        """Each of `shots` comes with the one to get ready meanwhile. Collective; close it."""
        if self._plan.windows.move:  # untimed work must not spare a timed shot its reading
            self._entered = None
        ahead: dict[int, Future[tuple[Model | None, Loaded]]] = {}
        with self._propagator.team.pool(1, "loading") as thread:
            try:
                for shot, following in shots:
                    if shot not in ahead:
                        self._abandon(ahead)
                        ahead[shot] = thread.submit(self._load, shot, smooth, data)
                    loaded = self._enter(ahead[shot], smooth, phases)
                    ahead.clear()
                    if following is not None:
                        ahead[following] = thread.submit(self._load, following, smooth, data)
                    yield replace(loaded, following=following)
            finally:
                self._abandon(ahead)

    def _abandon(self, ahead: dict[int, Future[Any]]) -> None:
        """Stop at the next slab. An error counts only for a shot that is run."""
        self._unwanted.set()
        wait(ahead.values())
        self._unwanted.clear()
        ahead.clear()

    def _load(self, shot: int, smooth: float, data: ShotData | None) -> tuple[Model | None, Loaded]:
        """The window is None if the propagator has it already."""
        plan, box, window = self._plan, self._plan.windows.box(shot), None
        if self._entered != (box, smooth):
            window = self._window(shot, smooth)
            if self._spare:
                self._propagator.work_out(window, self._spare)
            self._check_files()
        corner = np.multiply([span.start for span in box], plan.setting.spacing)
        receivers, observed = np.empty((0, len(box))), {}
        if self._group.is_root:
            receivers = plan.geometry.receivers(shot) - corner
            observed = dict(data.read(shot)) if data else {}
        return window, Loaded(shot, plan.geometry.sources[shot] - corner, receivers, observed)

    def _check_files(self) -> None:
        """Each window is read afresh, and one sum must not mix two models."""
        for before in self._stamps:
            if stamp(str(before.path)) != before:
                raise InputError(
                    f"{before.path} was changed while the survey ran",
                    "repeat the command, which goes on if the values are as they were",
                )

    def _enter(
        self, future: Future[tuple[Model | None, Loaded]], smooth: float, phases: Phases
    ) -> Loaded:
        with phases("reading"):
            receivers = self._group.from_root(lambda: future.result()[1].receivers)
            window, loaded = future.result()
        if window:
            with phases("setup"), self._propagator.memory.unaccounted():
                self._propagator.set_model(window, ready=self._spare)
            self._entered = self._plan.windows.box(loaded.number), smooth
        return replace(loaded, receivers=receivers)

    def _window(self, shot: int, smooth: float) -> Model:
        plan = self._plan
        model = smoothed(plan, _Stoppable(plan.model, self._unwanted), smooth)
        if smooth or holds_window(plan):
            own = self._own_box(shot)
            # Smoothing reads a margin round each slab, which would outweigh a thin one.
            planes = max(SLAB_PLANES, 2 * model.margin)
            pieces = slabs(own, least_planes=planes, axis=model.slowest_axis)
            model = HeldBox(model, own, pieces, plan.setting.dtype, self._propagator.each_slab)
        return plan.windows.view(shot, model)

    def _own_box(self, shot: int) -> Box:
        """What this rank reads of the model. If it lies in the layer alone, that is an edge."""
        plan, windows = self._plan, self._plan.windows
        held = grown(self._propagator.domain.held, plan.equation.coefficient_reach())
        held = moved(held, (windows.corners[shot] - plan.setting.origin).tolist())
        return tuple(
            range(min(max(own.start, s.start), s.stop - 1), max(min(own.stop, s.stop), s.start + 1))
            for own, s in zip(held, windows.covered(shot), strict=True)
        )


def smoothed(plan: Plan, model: Model, length: float | None) -> Model:
    setting = plan.setting
    return SmoothedModel(model, length, setting.spacing, setting.wets_a_solid) if length else model


class _Stoppable(Model):
    def __init__(self, model: Model, unwanted: threading.Event) -> None:
        self.shape, self.slowest_axis = model.shape, model.slowest_axis
        self._model, self._unwanted = model, unwanted

    def read(self, box: Box) -> Fields:
        if self._unwanted.is_set():
            raise CancelledError
        return self._model.read(box)

    def survey(self) -> Iterator[Fields]:
        return self._model.survey()
