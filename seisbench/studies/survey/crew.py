"""One group of ranks, which runs shot after shot on the same kernels and arrays."""

import math
import time
from collections.abc import Callable, Iterable
from contextlib import closing
from functools import partial
from typing import Any

from numpy.typing import NDArray

from seisbench.earth.damping import Indices
from seisbench.machine.world import Groups, World
from seisbench.measure.run import Bench
from seisbench.measure.samples import Samples
from seisbench.measure.verdict import feed_of, judge
from seisbench.planning.firing import Firing
from seisbench.planning.plan import Plan
from seisbench.runtime.phases import Phases, add_to
from seisbench.studies.survey.dealing import Deck
from seisbench.studies.survey.imaging import leave_residual, mute, shot_image, to_stack
from seisbench.studies.survey.journal import FinishedShot, Journal, Launch, Tally
from seisbench.studies.survey.keeping import Keeper
from seisbench.studies.survey.loading import Gather, Loaded, Loader, ShotData
from seisbench.studies.survey.stacking import Stacker
from seisbench.workloads.solver.traces import Shot, Traces
from seisbench.workloads.solver.tuned import TunedGradient, TunedWorkload
from seisbench.workloads.workload import Inputs, Timing


class OwnData:
    """The gathers that the journal holds."""

    first_recorded = 0

    def __init__(self, journal: Journal) -> None:
        self._journal = journal

    def read(self, shot: int) -> Gather:
        return {kind: traces[:] for kind, traces in self._journal.gather(shot).open().items()}


class Crew:
    """Every method is collective over the group."""

    def __init__(
        self, plan: Plan, bench: Bench, groups: Groups, journal: Journal, data: ShotData
    ) -> None:
        assert isinstance(bench.workload, TunedWorkload)
        self._workload, self.propagator = bench.workload, bench.workload.propagator
        self._plan, self._firings = plan, plan.firings
        self._wrong_kernel = bench.certified.reason if bench.certified else ""
        self._group, self._number = groups.own, groups.number
        self._journal, self._data = journal, data
        self._loader = Loader(plan, self.propagator)
        is_migration = plan.case.task == "rtm"
        self._image = shot_image(plan, self.propagator.domain) if is_migration else None
        self._stacker = Stacker(plan, journal, groups.own)

    def go_to(self, shot: int) -> None:
        """Give the propagator a shot's first firing, in the model that the task runs in."""
        (loaded,) = self._loader.each([(shot, None)], self._plan.case.smooth or 0, None, Phases())
        self._aim(loaded, self._firings[0])

    def model_data(self, shots: Iterable[tuple[int, int | None]]) -> int | None:
        """Put modelled data in the journal, as if recorded. Returns the first wrong shot."""
        traces = self.propagator.traces
        with closing(self._loader.each(shots, 0, None, Phases())) as each:
            for loaded in each:
                gather: dict[str, NDArray[Any]] = {}
                norms: dict[str, float] = {}
                for firing in self._firings:
                    with self.propagator.memory.unaccounted():
                        self._aim(loaded, firing)
                        self.propagator.forward()
                    gather |= traces.whole()
                    norms |= traces.norms()
                self._group.from_root(partial(self._journal.gather(loaded.number).write, gather))
                if self._wrong_kernel or not all(map(math.isfinite, norms.values())):
                    return loaded.number
        return None

    def run(
        self,
        deck: Deck,
        keeper: Keeper,
        launch: Launch,
        start: float,
        announce: Callable[[int], None],
    ) -> Tally:
        """Take shots until none is left. `start` is when the launch's clock began to run.

        In the end they are all on disk, but for those that a lone rank will add up from memory.
        """
        case, tally, phases = self._plan.case, Tally(launch=launch, group=self._number), Phases()
        began, data = time.perf_counter(), None if case.task == "model" else self._data
        with closing(self._loader.each(deck, case.smooth or 0, data, phases)) as each:
            for loaded in each:
                announce(loaded.number)
                # The account of copies lists each one, and so would grow with every shot.
                with self.propagator.memory.unaccounted():
                    norms = self._shoot(loaded, tally, keeper, phases)
                with phases("writing"):
                    now, squares = time.perf_counter(), {k: n * n for k, n in norms.items()}
                    shot = FinishedShot(number=loaded.number, seconds=now - began, squares=squares)
                    tally.shots.append(shot)
                    tally.elapsed_s, tally.time_s, began = now - start, dict(phases.seconds), now
                    if self._group.is_root:
                        keeper.note(tally)
                    if keeper.is_due() or self._stacker.moves_on(loaded.following):
                        keeper.write_behind()
                if tally.fault:
                    deck.stop()
                    break
        with phases("writing"):
            if self._plan.job_ranks > 1:
                keeper.write_behind()
            keeper.wait()
        tally.elapsed_s, tally.time_s = time.perf_counter() - start, dict(phases.seconds)
        return tally

    def _shoot(
        self, loaded: Loaded, tally: Tally, keeper: Keeper, phases: Phases
    ) -> dict[str, float]:
        """Run a shot's firings, and keep what they give. Returns the norms, by kind of trace."""
        gather: dict[str, NDArray[Any]] = {}
        norms: dict[str, float] = {}
        is_modelling = self._plan.case.task == "model"
        for number, firing in enumerate(self._firings):
            with phases("setup"):
                aimed = self._aim(loaded, firing)
            timing, own_norms = self._fire(aimed, loaded.observed, phases)
            norms |= own_norms
            tally.gradient = timing.gradient
            add_to(tally.sections_s, timing.sections_s)
            with phases("checking"):
                tally.fault = tally.fault or self._fault(loaded.number, aimed, own_norms)
            with phases("writing"):
                keeper.wait()
                if is_modelling:
                    gather |= self.propagator.traces.whole()
                elif not tally.fault:  # nothing can be taken out of the stack again
                    self._stacker.add(loaded.number, number, to_stack(self._workload), keeper)
        if is_modelling and self._group.is_root:
            keeper.put(loaded.number, gather)
        return norms

    def _aim(self, loaded: Loaded, firing: Firing) -> Shot:
        """Points find their nodes in the unsmoothed model, as when the data were modelled."""
        rock = self._plan.windows.view(loaded.number, self._plan.model)
        aimed = Shot(loaded.source, loaded.receivers, firing, rock)
        self.propagator.set_shot(aimed)
        return aimed

    def _fire(
        self, aimed: Shot, gather: dict[str, NDArray[Any]], phases: Phases
    ) -> tuple[Timing, dict[str, float]]:
        """Returns the timing, and the norms of the traces or of their residual."""
        workload, traces = self._workload, self.propagator.traces
        if not isinstance(workload, TunedGradient):
            timing = workload.execute()
            add_to(phases.seconds, {"forward": timing.seconds})
            with phases("checking"):
                return timing, traces.norms()
        with phases("reading"):
            observed = _own_columns(gather, traces, self._group)
        norms: dict[str, float] = {}

        def residual(own: Gather) -> None:
            """It is made in each rank's own traces, so that none needs the whole gather."""
            leave_residual(own, observed, self._plan.time.recorded, self._data.first_recorded)
            norms.update(mute(own, self.propagator, aimed))

        timing = workload.execute(residual, self._image)
        assert timing.gradient
        passes = {
            "forward": timing.gradient.forward_s,
            "recompute": timing.gradient.recompute_s,
            "backward": timing.gradient.backward_s,
            "imaging": timing.gradient.finish_s,
        }
        add_to(phases.seconds, passes)
        return timing, norms

    def _fault(self, shot: int, aimed: Shot, trace_norms: dict[str, float]) -> str:
        """Why this shot cannot be right. Its gradient may be zero, as its residual may."""
        if self._wrong_kernel:
            return self._wrong_kernel
        forward = self._workload.forward_norms()
        samples = Samples(
            field_norms=[{**forward, **self._workload.field_norms()}],
            trace_norms=[trace_norms],
            forward_norms=forward,
        )
        plan = self._plan.one_window(shot).changed(source=aimed.source.tolist())
        feed = self._group.from_root(lambda: feed_of(plan, Inputs(), aimed.firing))
        reason = judge(samples, plan, feed)
        return reason and f"in shot {shot + 1}, {reason}"


def _own_columns(gather: dict[str, NDArray[Any]], traces: Traces, group: World) -> Gather:
    """This rank's traces of a firing, which are taken out of the gather that the first rank has."""
    numbers = group.gather({kind: traces.numbers(kind) for kind in traces.recorded})
    whole = {kind: gather.pop(kind) for kind in traces.recorded if kind in gather}

    def columns(kind: str, own: Indices) -> NDArray[Any]:
        return whole[kind] if len(own) == whole[kind].shape[1] else whole[kind].take(own, axis=1)

    return group.scatter([{kind: columns(kind, own[kind]) for kind in whole} for own in numbers])
