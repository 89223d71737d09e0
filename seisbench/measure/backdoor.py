"""Timing a user's edit of a kernel's C against the original."""

import dataclasses
import hashlib
import shlex
from pathlib import Path
from typing import Any

from seisbench.backends.lowered import graph_for
from seisbench.backends.opening import working_class
from seisbench.errors import CannotRunError, InputError
from seisbench.identity import EDIT
from seisbench.machine.world import World
from seisbench.measure.pairing import against
from seisbench.measure.prepare import Prepared
from seisbench.measure.run import Measurement, Wanted, open_bench
from seisbench.measure.samples import Samples
from seisbench.planning.plan import Plan
from seisbench.record import InputFile, Record, command_for
from seisbench.report.progress import Announce


def write_source(prepared: Prepared, path: Path) -> None:
    source = _source(prepared.plan)
    try:
        with path.open("x") as file:
            file.write(source)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}; choose another --file") from None


def time_edit(
    prepared: Prepared, path: Path, world: World, announce: Announce, buffer_norms: bool
) -> list[Measurement]:
    """The original's measurement and the edit's. They share their arrays, and take turns."""
    edit = world.from_root(lambda: _read_edit(prepared.plan, path))
    wanted = Wanted(traces=True, sketches=True, buffer_norms=buffer_norms)
    with open_bench(prepared, world, announce) as bench:
        workload, repeats = bench.workload, prepared.plan.case.repeats
        propagator = workload.propagator
        assert propagator
        codes = [propagator.code, dataclasses.replace(propagator.code, source=edit.text or "")]
        try:
            propagator.use(workload.schedule, codes[1])
        except CannotRunError as error:
            raise InputError(error.cause.replace("kernel.c", str(path)), "mend the edit") from None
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


def _source(plan: Plan) -> str:
    return working_class(plan).write(plan, graph_for(plan)).source


def _own_copy(measurement: Measurement) -> Measurement:
    """With copies of its fields, which the next repeat would overwrite."""
    copies = {name: each.copy() for name, each in measurement.fields.items()}
    return dataclasses.replace(measurement, fields=copies)


def _read_edit(plan: Plan, path: Path) -> InputFile:
    try:
        content = path.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    edit = content.decode("utf-8-sig", errors="replace")
    heading = _source(plan).partition("\n")[0]
    if heading not in edit:
        raise InputError(
            f"{path} was written for another case or release, as it lacks the line {heading}; "
            "repeat the flags that wrote it, or choose another --file"
        )
    sha256 = hashlib.sha256(content).hexdigest()
    return InputFile(path=str(path.absolute()), sha256=sha256, fingerprint=sha256, text=edit)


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
