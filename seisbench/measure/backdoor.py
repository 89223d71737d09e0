"""Timing a user's edit of a kernel's C against the original."""

import dataclasses
import shlex
from pathlib import Path
from typing import Any

from seisbench.backends.lowered import graph_for
from seisbench.backends.opening import working_class
from seisbench.errors import InputError
from seisbench.identity import EDIT
from seisbench.machine.world import World
from seisbench.measure.pairing import against
from seisbench.measure.prepare import Prepared
from seisbench.measure.run import Measurement, Wanted, open_bench
from seisbench.measure.samples import Samples
from seisbench.planning.inputs import read_edit
from seisbench.planning.plan import Plan
from seisbench.record import Record, command_for
from seisbench.report.progress import Announce


def write_source(plan: Plan, path: Path) -> None:
    source = working_class(plan).write(plan, graph_for(plan)).source
    try:
        path.parent.mkdir(exist_ok=True)
        with path.open("x") as file:
            file.write(source)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}; choose another place") from None


def time_edit(
    prepared: Prepared, path: Path, world: World, announce: Announce, buffer_norms: bool
) -> list[Measurement]:
    """The original's measurement and the edit's. They share their arrays, and take turns."""
    edit = world.from_root(lambda: read_edit(str(path)))
    wanted = Wanted(traces=True, sketches=True, buffer_norms=buffer_norms)
    with open_bench(prepared, world, announce) as bench:
        workload, repeats = bench.workload, prepared.plan.case.repeats
        propagator = workload.propagator
        assert propagator
        codes = [propagator.code]
        bench.take_edit(edit)
        codes.append(propagator.code)
        certified = [bench.certified, bench.certify()]
        samples, sides = [Samples(), Samples()], []
        for repeat in range(repeats):
            for side, name in enumerate(("the original", "the edit")):
                propagator.use(workload.schedule, codes[side])
                bench.repeat(samples[side], f"{name}, ", bench.seconds_left(samples[1 - side]))
                if repeat == repeats - 1:
                    bench.certified = certified[side]
                    sides.append(_own_copy(bench.measurement(samples[side], wanted)))
    original, edited = sides
    record = _judged(edited, original, path, world)
    command = command_for(prepared.asked, world.size, "run-jit-backdoor")
    changes = {
        "inputs": {**record.inputs, EDIT: edit},
        "command": f"{command} --file {shlex.quote(str(path))}",
    }
    return [original, dataclasses.replace(edited, record=record.model_copy(update=changes))]


def _own_copy(measurement: Measurement) -> Measurement:
    """With copies of its fields, which the next repeat would overwrite."""
    copies = {name: each.copy() for name, each in measurement.fields.items()}
    return dataclasses.replace(measurement, fields=copies)


def _judged(edited: Measurement, original: Measurement, path: Path, world: World) -> Record:
    record, disagreement = against(edited, original, world, each_norm=True)
    changes: dict[str, Any] = {
        "case": {**record.case, "variant": "edited"},
        "checked": [*record.checked, "same answer as the original"],
    }
    if disagreement:
        reason = f"{path} changes {disagreement.what} by {disagreement.error:.1e}"
        changes |= {"status": "invalid", "reason": reason}
    elif record.reason and original.record.status == "ok":
        changes["reason"] = f"{path} changes the answer: {record.reason}"
    return record.model_copy(update=changes)
