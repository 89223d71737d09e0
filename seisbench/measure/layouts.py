"""The ways to divide the cores into ranks and threads, and the race between them."""

import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from seisbench.errors import SeisbenchError
from seisbench.measure.tournament import Entrant, Rules, Tournament, play
from seisbench.measure.tune import Timed, wrong_norm
from seisbench.measure.verdict import Norms
from seisbench.record import Trial
from seisbench.text import ranks_of_threads

TUNABLE = "ranks by threads"
"""What the trial of a layout is called in a record."""


@dataclass(frozen=True)
class RanksByThreads:
    ranks: int
    """The ranks of all the nodes together."""
    threads: int
    nodes: int = 1

    def __str__(self) -> str:
        return ranks_of_threads(self.ranks, self.threads)


def layouts_of(cores: int, nodes: int) -> list[RanksByThreads]:
    """All the layouts that fill each node's `cores`, those with the fewest ranks first.

    They include one rank to a socket, a NUMA node or a last-level cache, as each divides the cores.
    """
    counts = [count for count in range(1, cores + 1) if cores % count == 0]
    return [RanksByThreads(count * nodes, cores // count, nodes) for count in counts]


def best_pair_s(launches_s: Sequence[float]) -> float:
    """A steady drift cancels in the mean of a pair, and a disturbed pair is left out."""
    return min(statistics.mean(launches_s[i : i + 2]) for i in range(0, len(launches_s), 2))


def race(
    layouts: Sequence[RanksByThreads], launch: Callable[[RanksByThreads], Timed], dtype: str
) -> tuple[RanksByThreads, list[Trial]]:
    """The fastest layout that gives the same answer as the first, and the trials of all.

    `launch` raises for a layout that cannot run. If none can, the first one's error is raised.
    """
    rules = Rules(rounds=2, there_and_back=True, typical=best_pair_s)
    tournament = Tournament(TUNABLE, map(Entrant, layouts), rules)
    answers: dict[RanksByThreads, Norms] = {}
    kinds: dict[RanksByThreads, type[SeisbenchError]] = {}

    def time(layout: RanksByThreads) -> float:
        try:
            timed = launch(layout)
        except SeisbenchError as error:
            kinds[layout] = type(error)
            raise
        first, expected = next(iter(answers.items()), (layout, timed.norms))
        if wrong := wrong_norm(timed.norms, expected, dtype):
            cause = f"{wrong} from {first}" if answers else "its answer is not finite"
            raise SeisbenchError(cause, "run seisbench test here")
        answers.setdefault(layout, timed.norms)
        return timed.step_s

    play(tournament, time)
    if (best := tournament.winner()).rejected:
        kind = kinds.get(best.value, SeisbenchError)
        raise kind(f"no layout can run this case; with {best.value}: {best.rejected}")
    return best.value, tournament.trials(str)
