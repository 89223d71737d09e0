"""All that is on the clock: a run's repeats, or a survey's shots and their sum."""

import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from seisbench.machine.world import Groups
from seisbench.planning.plan import Plan
from seisbench.report.progress import Announce
from seisbench.results.layout import Field
from seisbench.runtime.buffers import sum_of_squares
from seisbench.runtime.phases import Phases
from seisbench.runtime.team import Team
from seisbench.studies.outside.inputs import using
from seisbench.studies.outside.outputs import Arrays, read_fields, read_gather
from seisbench.studies.outside.process import Running
from seisbench.studies.survey import products
from seisbench.studies.survey.dealing import Deck
from seisbench.studies.survey.journal import FinishedShot, Journal, Launch, Tally
from seisbench.studies.survey.keeping import Keeper
from seisbench.studies.survey.recording import Ending
from seisbench.studies.survey.stacking import Stacker


@dataclass(frozen=True)
class Handover:
    """Where shots are handed to the program. Until then they wait where it is not told to look."""

    program: Running
    waiting: Path
    job: Path

    @contextmanager
    def shot(self, place: int, phases: Phases) -> Iterator[Path]:
        """Gives the shot's folder when the program is done with it."""
        folder = self.job / f"shot-{place + 1}"
        with phases("program"):
            with using(self.job):
                (self.waiting / str(place)).rename(folder)
            self.program.shoot(folder)
        with phases("writing"):
            yield folder
            shutil.rmtree(folder, ignore_errors=True)


def time_repeat(plan: Plan, handover: Handover, number: int) -> tuple[float, Arrays]:
    phases = Phases()
    with handover.shot(number, phases) as folder:
        return phases.seconds["program"], read_gather(plan, 0, folder, handover.program)


def time_survey(
    plan: Plan,
    handover: Handover | None,
    groups: Groups,
    team: Team,
    journal: Journal,
    launch: Launch,
    announce: Announce,
) -> tuple[list[Tally], Ending, dict[str, Field], dict[str, float]]:
    """Collective over the job. Only a group's first rank has a handover, and is `groups.own`.

    The image or the gradients come with their norms.
    """
    job, tally, phases = groups.job, Tally(launch=launch, group=groups.number), Phases()
    deck = Deck(journal.folder / "deck", range(plan.shots), groups)
    keeper, stacker = Keeper(journal, {}, groups, team), Stacker(plan, journal, groups.own)

    def shoot(handover: Handover, shot: int, following: int | None) -> None:
        announce(f"shot {shot + 1} of {plan.shots}")
        gather: Arrays = {}
        with handover.shot(shot, phases) as folder:
            keeper.wait()
            if journal.stack.names:
                stacker.add(shot, 0, read_fields(plan, folder, handover.program), keeper)
            else:
                keeper.put(shot, gather := read_gather(plan, shot, folder, handover.program))
            squares = {kind: sum_of_squares(traces) for kind, traces in gather.items()}
        seconds = time.perf_counter() - start - tally.elapsed_s
        tally.shots.append(FinishedShot(number=shot, seconds=seconds, squares=squares))
        tally.elapsed_s += seconds
        keeper.note(tally)
        if gather or stacker.moves_on(following):
            keeper.write_behind()

    job.barrier()
    start = time.perf_counter()
    with job.agreeing():
        if handover:
            try:
                for shot, following in deck:
                    shoot(handover, shot, following)
            except BaseException:
                deck.stop()
                raise
            with phases("writing"):
                if job.size > 1:
                    keeper.write_behind()
                keeper.wait()
            tally.elapsed_s, tally.time_s = time.perf_counter() - start, dict(phases.seconds)
    shots_s = time.perf_counter() - start
    with keeper.unwritten() as unwritten:
        fields, norms = products.finish_stack(plan, journal.stack, unwritten, team)
    ranks = job.allgather((handover and tally, shots_s, time.perf_counter() - start))
    tallies, shot_times, walls = zip(*ranks, strict=True)
    ending = Ending(launch, max(shot_times), max(walls) - max(shot_times), watts=None)
    return [*filter(None, tallies)], ending, fields, norms
