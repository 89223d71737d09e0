"""Trial runs of a study's shots on the rungs of its ladder. None is run twice."""

import math
from collections.abc import Sequence
from functools import partial

from seisbench.case import Case
from seisbench.earth.model import Fields
from seisbench.errors import UnsupportedError
from seisbench.machine.world import World
from seisbench.report.progress import Announce
from seisbench.studies.accuracy.converged import Truth
from seisbench.studies.accuracy.traces import percent, traces_at, worst_error


class Trials:
    """Every method is collective."""

    def __init__(self, truths: Sequence[Truth], world: World, announce: Announce) -> None:
        self._truths, self._world, self._announce = truths, world, announce
        self._found: dict[str, Fields] = {}
        self.refusal = ""
        """Why the last grid that was refused was, such as too few points for these ranks."""

    def error(self, case: Case, rung: int, allowed: float, with_echoes: bool = False) -> float:
        """That of the worst shot, or of the first that is over what is allowed."""
        error = 0.0
        for shot, truth in enumerate(self._truths):
            traces = self._traces(shot, case, rung, with_echoes)
            error = max(error, truth.error_of(traces, rung) if traces else math.inf)
            if error > allowed:
                break
        return error

    def echoes(self, in_its_layer: Case, case: Case, rung: int) -> float:
        worst = 0.0
        for shot, (experiment, _, _) in enumerate(self._truths):
            heard = self._traces(shot, in_its_layer, rung, with_echoes=True)
            clean, offsets = self._traces(shot, case, rung), experiment.probes - experiment.source
            worst = max(worst, worst_error(heard, clean, offsets) if heard else math.inf)
        return worst

    def _traces(self, shot: int, case: Case, rung: int, with_echoes: bool = False) -> Fields:
        """Empty if the grid is refused."""
        if (key := repr((shot, case, rung, with_echoes))) not in self._found:
            truth, traces = self._truths[shot], Fields()
            experiment, spacing = truth.experiment, truth.experiment.ladder[rung]
            grid = experiment.whole if with_echoes else experiment.echoless
            try:
                on_it, probes = partial(grid, spacing=spacing), experiment.probes_at(spacing)
                traces = traces_at(experiment, case, on_it, probes, self._world)
            except UnsupportedError as refusal:
                self.refusal = str(refusal)
            self._found[key] = traces
            error = percent(truth.error_of(traces, rung) if traces else math.inf)
            self._announce(f"{_words(case, spacing, with_echoes)}: {error}")
        return self._found[key]


def _words(case: Case, spacing: float, with_echoes: bool) -> str:
    words = [f"order {case.space_order}", "fitted" * (case.weights == "fitted")]
    words += ["corrected" * case.time_correction, "mixed" * (case.dtype == "mixed")]
    layer = f", in a layer of {case.nbl or 'the usual'} points" * with_echoes
    return f"{', '.join(filter(None, words))} at {spacing:g} m and {case.dt:g} ms{layer}"
