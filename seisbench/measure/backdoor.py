"""Timing a user's edit of a kernel's C against the original."""

import dataclasses
from pathlib import Path
from typing import Any

from seisbench.backends.lowered import graph_for
from seisbench.backends.opening import backend_class
from seisbench.errors import CannotRunError, InputError
from seisbench.measure.pairing import against
from seisbench.measure.prepare import Prepared
from seisbench.measure.run import Announce, Measurement, Wanted, open_bench
from seisbench.measure.samples import Samples
from seisbench.measure.verdict import furthest_norm, worst_trace
from seisbench.planning.plan import Plan
from seisbench.record import TRACE_TOLERANCE, Record
from seisbench.runtime.world import World
from seisbench.solver.tuned import TunedWorkload


def write_source(prepared: Prepared, path: Path) -> None:
    source = _source(prepared.plan)
    try:
        with path.open("x") as file:
            file.write(source)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}; choose another --file") from None


def time_edit(
    prepared: Prepared, path: Path, world: World, announce: Announce
) -> list[Measurement]:
    """The original's measurement and the edit's. They share their arrays, and take turns."""
    edit = world.from_root(lambda: _read_edit(prepared.plan, path))
    with open_bench(prepared, world, announce) as bench:
        workload, repeats = bench.workload, prepared.plan.case.repeats
        assert isinstance(workload, TunedWorkload)
        propagator = workload.propagator
        codes = [propagator.code, dataclasses.replace(propagator.code, source=edit)]
        try:
            propagator.use(workload.schedule, codes[1])
        except CannotRunError as error:
            raise InputError(error.cause.replace("kernel.c", str(path)), "mend the edit") from None
        samples, sides = [Samples(), Samples()], []
        for repeat in range(repeats):
            for side, name in enumerate(("the original", "the edit")):
                announce(f"{name}, repeat {repeat + 1}")
                propagator.use(workload.schedule, codes[side])
                samples[side].take(workload, world)
                if repeat == repeats - 1:
                    sides.append(_own_copy(bench.measurement(samples[side], Wanted(traces=True))))
    original, edited = sides
    judged = world.from_root(lambda: _judged(edited, original, path))
    return [original, dataclasses.replace(edited, record=judged)]


def _source(plan: Plan) -> str:
    return backend_class(plan.offers[0]).write(plan, graph_for(plan)).source


def _own_copy(measurement: Measurement) -> Measurement:
    fields = measurement.fields.items()
    copies = {name: dataclasses.replace(each, array=each.array.copy()) for name, each in fields}
    return dataclasses.replace(measurement, fields=copies)


def _read_edit(plan: Plan, path: Path) -> str:
    try:
        edit = path.read_text(encoding="utf-8-sig", errors="replace")
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    heading = _source(plan).partition("\n")[0]
    if heading not in edit:
        raise InputError(
            f"{path} was written for another case or release, as it lacks the line {heading}; "
            "repeat the flags that wrote it, or choose another --file"
        )
    return edit


def _judged(edited: Measurement, original: Measurement, path: Path) -> Record:
    record = against(edited, original)
    changes: dict[str, Any] = {
        "case": {**record.case, "variant": "edited"},
        "checked": [*record.checked, "same answer as the original"],
        "warnings": edited.record.warnings,
    }
    if record.status == original.record.status == "ok":
        name, change = furthest_norm(_finite(record), _finite(original.record))
        error = max(change, worst_trace(edited.traces, original.traces) or 0)
        if error > TRACE_TOLERANCE[record.case["dtype"]]:
            what = f"the norm of {name}" if error == change else "a trace"
            changes |= {"status": "invalid", "reason": f"{path} changes {what} by {error:.1e}"}
    return record.model_copy(update=changes)


def _finite(record: Record) -> dict[str, float]:
    return {name: norm for name, norm in record.norms.items() if norm is not None}
