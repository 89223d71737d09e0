"""The ways to divide the cores into ranks and threads, and the race between them."""

import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from seisbench.errors import SeisbenchError
from seisbench.measure.tune import Timed, wrong_norm
from seisbench.record import Trial
from seisbench.text import ranks_of_threads

TUNABLE = "ranks by threads"
"""What the trial of a layout is called in a record."""

_FINALISTS = 3
_CLOSE = 1.2


@dataclass(frozen=True)
class Layout:
    ranks: int
    """The ranks of all the nodes together."""
    threads: int
    nodes: int = 1

    def __str__(self) -> str:
        return ranks_of_threads(self.ranks, self.threads)


@dataclass
class Entrant:
    layout: Layout
    launches_s: list[float] = field(default_factory=list)
    """Seconds a step, in each of its launches."""
    failure: SeisbenchError | None = None
    """Why it is out of the race."""

    @property
    def step_s(self) -> float:
        return best_pair_s(self.launches_s)

    @property
    def trial(self) -> Trial:
        rejected = str(self.failure) if self.failure else None
        choice = str(self.layout)
        return Trial(nest=TUNABLE, choice=choice, samples_s=self.launches_s, rejected=rejected)


def layouts_of(cores: int, nodes: int) -> list[Layout]:
    """All the layouts that fill each node's `cores`, those with the fewest ranks first.

    They include one rank to a socket, a NUMA node or a last-level cache, as each divides the cores.
    """
    counts = [count for count in range(1, cores + 1) if cores % count == 0]
    return [Layout(count * nodes, cores // count, nodes) for count in counts]


def best_pair_s(launches_s: Sequence[float]) -> float:
    """A steady drift cancels in the mean of a pair, and a disturbed pair is left out."""
    return min(statistics.mean(launches_s[i : i + 2]) for i in range(0, len(launches_s), 2))


def race(
    layouts: Sequence[Layout], launch: Callable[[Layout], Timed], dtype: str
) -> tuple[Layout, list[Trial]]:
    """The fastest layout that gives the same answer as the first, and the trials of all.

    `launch` raises for a layout that cannot run. If none can, the first one's error is raised.
    """
    entrants = [Entrant(layout) for layout in layouts]
    answers: list[tuple[Layout, Timed]] = []

    def time(entrant: Entrant) -> None:
        try:
            timed = launch(entrant.layout)
        except SeisbenchError as error:
            entrant.failure = error
            return
        entrant.launches_s.append(timed.step_s)
        first, expected = answers[0] if answers else (entrant.layout, timed)
        if wrong := wrong_norm(timed.norms, expected.norms, dtype):
            cause = f"{wrong} from {first}" if answers else "its answer is not finite"
            entrant.failure = SeisbenchError(cause, "run seisbench test here")
        else:
            answers.append((entrant.layout, timed))

    def there_and_back(field: Sequence[Entrant]) -> list[Entrant]:
        """Launch each layout twice. Returns those that did not fail, the fastest first."""
        for entrant in (*field, *reversed(field)):
            if not entrant.failure:
                time(entrant)
        return sorted((each for each in field if not each.failure), key=lambda each: each.step_s)

    ranked = there_and_back(entrants)
    # A layout is close if either launch was, since one may have been disturbed.
    close = [each for each in ranked if min(each.launches_s) < _CLOSE * ranked[0].step_s]
    if len(close) > 1:
        ranked = there_and_back(close[:_FINALISTS]) or [e for e in ranked if not e.failure]
    if not ranked:
        failure = entrants[0].failure
        assert failure
        raise type(failure)(f"no layout can run this case; with {layouts[0]}: {failure}")
    return ranked[0].layout, [entrant.trial for entrant in entrants]
