"""One launch of a survey, from start to record."""

import math
import time
from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

from numpy.typing import NDArray

from seisbench.case import flag
from seisbench.gathers.stored import gathers_checksum
from seisbench.machine import ctrl_c
from seisbench.machine.world import Groups, World
from seisbench.measure.energy import metered, total_watts
from seisbench.measure.prepare import Prepared
from seisbench.measure.run import Bench, open_bench
from seisbench.planning.inputs import planned_record
from seisbench.planning.plan import Plan
from seisbench.planning.survey import Observed
from seisbench.record import InputFile, Record, new_id
from seisbench.report.progress import Announce, silent
from seisbench.results.layout import Field
from seisbench.results.store import Output
from seisbench.studies.survey import products
from seisbench.studies.survey.crew import Crew, OwnData
from seisbench.studies.survey.dealing import Deck
from seisbench.studies.survey.journal import Home, Journal, Launch, Tally, own_folder, survey_key
from seisbench.studies.survey.keeping import Keeper
from seisbench.studies.survey.loading import Gather, ShotData
from seisbench.studies.survey.recording import Ending, finished_shots, survey_record, trace_squares
from seisbench.studies.survey.strip_shot import shoot_task
from seisbench.studies.survey.views import views
from seisbench.text import counted, ranks_of_threads

GivenData = Mapping[str, NDArray[Any]]
"""By kind of trace, (shot, sample, receiver) on the case's own geometry and sample interval."""


class _Given:
    """A caller's arrays, as `ShotData`."""

    first_recorded = 0

    def __init__(self, arrays: GivenData, plan: Plan) -> None:
        self._arrays, self._counts = arrays, plan.geometry.receiver_counts()

    def read(self, shot: int) -> Gather:
        return {kind: each[shot][:, : self._counts[shot]] for kind, each in self._arrays.items()}


@dataclass(frozen=True)
class Surveyed:
    """Only rank 0 has the arrays, and it can read them for as long as the journal is open."""

    record: Record
    traces: Mapping[str, Field]
    fields: Mapping[str, Field]

    def store(self, world: World, output: Output | None) -> None:
        """Collective; only rank 0 has an output."""

        def write() -> None:
            if output:
                output.add(self.record, self.traces, self.fields)

        world.from_root(write)


class OpenSurvey:
    """A survey with its journal. Every method is collective over the job."""

    def __init__(
        self,
        prepared: Prepared,
        job: World,
        journal: Journal,
        inputs: dict[str, InputFile],
        data: ShotData,
        given: GivenData | None,
        home: Home,
    ) -> None:
        self._prepared, self._plan, self._job = prepared, prepared.plan, job
        self._journal, self._inputs, self._home = journal, inputs, home
        self._given = _Given(given, prepared.plan) if given else None
        self.data, self._shots = data, range(prepared.plan.shots)
        self._earlier, self._stacked = job.from_root(journal.recover)
        self._keeper: Keeper | None = None
        done = {shot.number for shot in finished_shots(self._earlier)}
        self._left = [shot for shot in self._shots if shot not in done]
        self._ungathered = job.from_root(self._check_room)

    def run(self, announce: Announce = silent) -> Surveyed:
        plan, job, began = self._plan, self._job, time.perf_counter()
        if resumed := len(self._shots) - len(self._left):
            announce(f"going on from {counted(resumed, 'finished shot')}")
        recorded = self.data if plan.case.observed else self._given
        shoot = partial(shoot_task, plan, recorded)
        with (
            job.in_groups_of(plan.ranks) as groups,
            open_bench(self._prepared, groups.own, announce, job=job, shoot=shoot) as bench,
        ):
            with bench.memory_meter.counting():
                crew = Crew(plan, bench, groups, self._journal, self.data)
                self._provide_data(crew, groups, bench)
                pictures = self._enter_model(crew, groups, bench)
                tallies, ending, fields, norms = self._timed(crew, groups, bench, announce)
            if plan.case.task == "model":
                norms = {kind: math.sqrt(s) for kind, s in trace_squares(tallies).items()}
            gathers = self._gathers(tallies) if job.is_root else {}
            checksum = job.from_root(lambda: gathers_checksum(gathers) if gathers else None)
            record = survey_record(
                self._prepared, bench, tallies, ending, norms, self._inputs, checksum, began
            )
        if not job.is_root:
            return Surveyed(record, {}, {})
        return Surveyed(record, gathers, {**fields, **pictures})

    def rescue(self) -> None:
        """Write the finished shots that are still in memory. It is not collective."""
        if self._keeper and self._home.outlives_errors:
            self._keeper.rescue()

    def _check_room(self) -> list[int]:
        """Gives the shots whose data must be put in the journal before the task can start."""
        plan, journal = self._plan, self._journal
        missing = [] if plan.case.observed else sorted({*self._left} - journal.gathered_shots())
        stacked = sum(journal.stack.file(tile).nbytes for tile in journal.stack.written())
        needs = [(journal.folder.parent, products.journal_bytes(plan, missing) - stacked)]
        if self._home.results:
            needs.append((self._home.results, products.results_bytes(plan)))
        products.check_room(needs)
        return [] if plan.case.task == "model" else missing

    def _provide_data(self, crew: Crew, groups: Groups, bench: Bench) -> None:
        journal, given = self._journal, self._given

        def copy() -> bool:
            """Write the caller's arrays to the journal. Returns whether there were any."""
            if not given:
                return False
            for shot in self._ungathered:
                journal.gather(shot).write(given.read(shot))
            return True

        if self._ungathered and not self._job.from_root(copy):
            with bench.phases("modelling the data"):
                deck = self._deck(self._ungathered, groups)
                if (faulty := crew.model_data(deck)) is not None:
                    deck.stop()
                self._job.sleeping_barrier()
            if stopped_at := [shot for shot in self._job.allgather(faulty) if shot is not None]:
                self._left = [min(stopped_at)]  # one such shot gives the verdict

    def _enter_model(self, crew: Crew, groups: Groups, bench: Bench) -> Mapping[str, Field]:
        """Gives the pictures of the model that the task runs in."""
        shot = self._plan.geometry.central_shot()
        with bench.phases("setup"):
            crew.go_to(shot)
            return views(self._plan, crew.propagator, shot) if groups.number == 0 else {}

    def _timed(
        self, crew: Crew, groups: Groups, bench: Bench, announce: Announce
    ) -> tuple[list[Tally], Ending, dict[str, Field], dict[str, float]]:
        """All that is on the clock: the shots that are left, and finishing their sum.

        The image or the gradients come with their norms.
        """
        job, device, deck = self._job, bench.device, self._deck(self._left, groups)
        launch = self._launch(bench)
        if self._plan.case.observed:  # the first reading loads libraries, which is no shot's work
            groups.own.from_root(lambda: len(self.data.read(0)))

        starts: list[float] = []
        first_s = bench.expected_s * len(self._plan.firings)

        def tell(shot: int) -> None:
            """The group's own shots so far tell how long the other rounds of shots will take."""
            starts.append(time.perf_counter())
            done = len(starts) - 1
            shot_s = (starts[-1] - starts[0]) / done if done else first_s
            rounds = math.ceil((len(self._left) - bisect_left(self._left, shot)) / groups.count)
            announce(f"shot {shot + 1} of {len(self._shots)}", rounds * shot_s)

        job.sleeping_barrier()
        with (
            ctrl_c.rescuing(self.rescue),
            bench.load_meter.watching(),
            metered(job) as processors,
            device.drawing() as card,
        ):
            job.barrier()
            self._keeper = keeper = Keeper(self._journal, self._stacked, groups, device.team)
            start = time.perf_counter()
            tally = crew.run(deck, keeper, launch, start, tell)
            job.sleeping_barrier()
            shots_s = time.perf_counter() - start
            own = [tally] if groups.own.is_root else []
            with keeper.unwritten() as unwritten:
                stack = self._journal.stack
                fields, norms = products.finish_stack(self._plan, stack, unwritten, device.team)
            wall_s = time.perf_counter() - start
        ranks = job.allgather((own, shots_s, wall_s, card.watts))
        owns, shot_times, walls, cards = zip(*ranks, strict=True)
        watts = processors.watts
        if device.has_own_meter:
            watts = total_watts([*cards, watts or 0])
        ending = Ending(launch, max(shot_times), max(walls) - max(shot_times), watts)
        tallies = [*self._earlier, *(tally for own in owns for tally in own)]
        return tallies, ending, fields, norms

    def _launch(self, bench: Bench) -> Launch:
        plan, job = self._plan, self._job
        team = ranks_of_threads(job.size, plan.case.threads or 1)
        hardware = f"{team} on {counted(job.nodes, 'node')} of {bench.device.name}"
        if plan.ranks > 1:
            hardware += f", in groups of {plan.ranks}"
        chosen = (name for name in ("snapshots", "memory") if getattr(plan.case, name))
        hardware += "".join(f", {flag(name)} {getattr(plan.case, name)}" for name in chosen)
        own = Launch(id=new_id(), groups=plan.groups, nodes=job.nodes, hardware=hardware)
        return job.broadcast(own)

    def _deck(self, shots: Sequence[int], groups: Groups) -> Deck:
        return Deck(self._journal.folder / self._job.broadcast(f"deck-{new_id()}"), shots, groups)

    def _gathers(self, tallies: Sequence[Tally]) -> dict[str, Field]:
        """A survey that a fault cut short has none."""
        if self._plan.case.task != "model" or len(finished_shots(tallies)) < len(self._shots):
            return {}
        return products.all_gathers(self._plan, self._journal)


@contextmanager
def open_survey(
    prepared: Prepared, job: World, home: Home, given: GivenData | None = None
) -> Iterator[OpenSurvey]:
    """Store its result inside the block, as the journal goes when that ends well.

    Only rank 0's `given` is read.
    """
    plan = prepared.plan

    def identify() -> tuple[Observed | None, dict[str, InputFile], str]:
        planned = planned_record(plan, (given or {}).values())
        observed = Observed(plan) if plan.case.observed else None
        return observed, planned.inputs, survey_key(planned, prepared.asked)

    observed, inputs, key = job.from_root(identify)
    with own_folder(home, key, job) as folder:
        journal = Journal(folder, plan)
        data = observed or OwnData(journal)
        survey = OpenSurvey(prepared, job, journal, inputs, data, given, home)
        try:
            yield survey
        except BaseException:
            survey.rescue()
            raise
