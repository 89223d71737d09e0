"""Timing a user's edit of a kernel's C against the original."""

from pathlib import Path
from typing import Any

from seisbench.backend.build import program_for
from seisbench.errors import CannotRunError, InputError
from seisbench.measure.pairing import against
from seisbench.measure.prepare import Prepared
from seisbench.measure.run import Announce, Measurement, open_bench
from seisbench.measure.samples import Samples
from seisbench.measure.tuned import TunedRunner
from seisbench.measure.verdict import TRACE_TOLERANCE, furthest_norm, worst_trace
from seisbench.record import Record
from seisbench.runtime.world import World


def write_source(prepared: Prepared, path: Path) -> None:
    source = program_for(prepared.plan).source
    try:
        with path.open("x") as file:
            file.write(source)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}; choose another --file") from None


def time_edit(prepared: Prepared, path: Path, world: World, announce: Announce) -> list[Record]:
    """The original's record and the edit's. They share their arrays, and take turns."""
    edit = world.from_root(lambda: _read_edit(prepared, path))
    with open_bench(prepared, world, announce) as bench:
        runner = bench.runner
        assert isinstance(runner, TunedRunner)
        try:
            libraries = [runner.kernel.library, runner.compile(edit)]
        except CannotRunError as error:
            cause = str(error).partition("; check")[0].replace("kernel.c", str(path))
            raise InputError(f"{cause}; mend the edit") from None
        samples = [Samples(), Samples()]
        traces: list[dict[str, Any]] = [{}, {}]
        for repeat in range(prepared.plan.case.repeats):
            for side, name in enumerate(("the original", "the edit")):
                announce(f"{name}, repeat {repeat + 1}")
                runner.kernel.library = libraries[side]
                samples[side].take(runner, world)
                if repeat == 0:
                    traces[side] = runner.traces()
        original, edited = (
            Measurement(bench.record(s), t, {}) for s, t in zip(samples, traces, strict=True)
        )
    return world.from_root(lambda: [original.record, _judged(edited, original, path)])


def _read_edit(prepared: Prepared, path: Path) -> str:
    try:
        edit = path.read_text(encoding="utf-8-sig", errors="replace")
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    heading = program_for(prepared.plan).source.partition("\n")[0]
    if heading not in edit:
        raise InputError(
            f"{path} was written for another case, as it lacks the line {heading}; "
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
