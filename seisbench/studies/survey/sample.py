"""A few of a survey's shots, run as a survey of their own so as to time them."""

import dataclasses
import tempfile
from contextlib import ExitStack
from pathlib import Path

from seisbench.case import Case
from seisbench.earth.geometry import Selection
from seisbench.machine.world import World
from seisbench.measure.prepare import prepare
from seisbench.planning.simulation import Simulation
from seisbench.planning.windows import fair_sample
from seisbench.record import Record
from seisbench.report.progress import Announce
from seisbench.studies.survey.array_files import explained
from seisbench.studies.survey.journal import Home
from seisbench.studies.survey.run import open_survey


def run_sample(
    case: Case, whole: Simulation, count: int, job: World, announce: Announce, folder: Path
) -> Record:
    """Collective. The shots have their journal in `folder` for as long as they run."""
    assert isinstance(whole.geometry, Selection)
    geometry = whole.geometry.part(fair_sample(whole.geometry, count, case))
    few = dataclasses.replace(whole, geometry=geometry, shots=count)
    prepared = prepare(case, job, lambda _: few)

    def own_folder() -> Path:
        """The sample has its survey's case, and must not be taken for a launch of it."""
        with explained(folder):
            folder.mkdir(parents=True, exist_ok=True)
            return Path(stack.enter_context(tempfile.TemporaryDirectory("", ".sample-", folder)))

    with ExitStack() as stack:
        home = Home(job.from_root(own_folder), outlives_errors=False)
        with open_survey(prepared, job, home) as sample:
            return sample.run(announce).record
