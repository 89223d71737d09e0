"""seisbench's own answer to a case that names a program, and the judging of that program's."""

import dataclasses
import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from seisbench.analysis.answers import Answer, answers_of, errors_of, products
from seisbench.errors import CannotRunError, InputError
from seisbench.machine.world import World
from seisbench.measure.prepare import Prepared
from seisbench.measure.run import Wanted, open_bench
from seisbench.measure.samples import Samples
from seisbench.record import Record
from seisbench.results.layout import Field
from seisbench.studies.survey.journal import Home
from seisbench.studies.survey.loading import ShotData
from seisbench.studies.survey.run import open_survey

_UNTIMED = {
    "program": None,
    "program_error": None,
    "autotune": "off",
    "repeats": 1,
    "warmup": False,
}


@dataclasses.dataclass(frozen=True)
class Expected:
    """It is held in memory, and in no file that a program could read."""

    record: Record
    answers: dict[str, Answer]

    def errors(self, traces: Mapping[str, Field], fields: Mapping[str, Field]) -> dict[str, float]:
        return errors_of(products(traces, fields, is_survey=True), self.answers)


@contextmanager
def own_answer(
    prepared: Prepared, job: World, folder: Path
) -> Iterator[tuple[Expected, ShotData | None]]:
    """Collective. With it come the observed data of rtm or fwi, which last as long as the block."""
    asked, plan = prepared.asked.replace(**_UNTIMED), prepared.plan.changed(**_UNTIMED)
    own = dataclasses.replace(prepared, asked=asked, plan=plan)
    if plan.case.task:
        with open_survey(own, job, Home(folder, outlives_errors=False)) as survey:
            done, data = survey.run(), None if plan.case.task == "model" else survey.data
            yield job.from_root(lambda: _expected(done.record, done.traces, done.fields)), data
        return
    with open_bench(own, job) as bench:
        bench.repeat(samples := Samples())
        shot = bench.measurement(samples, Wanted(traces=True))
    yield job.from_root(lambda: _expected(shot.record, shot.traces, {})), None


def _expected(record: Record, traces: Mapping[str, Field], fields: Mapping[str, Field]) -> Expected:
    if record.status != "ok":
        raise CannotRunError(f"seisbench's own answer cannot check the program: {record.reason}")
    answers = answers_of(products(traces, fields, is_survey=True))
    if not answers:
        raise InputError(
            "the right answer is all zero, so it cannot check the program",
            "run for longer, and for rtm or fwi in a model with contrasts",
        )
    return Expected(record, answers)


def fault_of(errors: Mapping[str, float], norms: Mapping[str, float], allowed: float) -> str:
    """Why the program's answer is wrong. A product that should be zero has only its norm."""
    for name, figure in (*errors.items(), *norms.items()):
        if not math.isfinite(figure):
            return f"the program's {name} is not finite; mend the program"
    name, error = max(errors.items(), key=lambda each: each[1])
    if error > allowed:
        return (
            f"the program's {name} differs from seisbench's by {100 * error:.3g}%, which is over "
            f"{100 * allowed:g}%; mend the program, or make its method finer"
        )
    return ""
