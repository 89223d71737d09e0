"""Bringing a record up to date, and holding its figures to its times, once, as it is loaded.

The file keeps the record as it was stored. `record.StoredCase` adds the keys that a case lacks.
"""

from typing import Any

from seisbench.record import Metrics, Record
from seisbench.results.contradictions import contradiction
from seisbench.results.keys import speed_of, text_of, tolerance_of


def upgraded(record: Record) -> Record:
    if record.gradient and not record.gradient.totals_s:
        # The rest of the work was kept only for the median repeat.
        rest = record.gradient.forward_s + record.phases_s.get("gradient", 0.0)
        totals = {"totals_s": [sample + rest for sample in record.samples_s]}
        record = record.model_copy(update={"gradient": record.gradient.model_copy(update=totals)})
    if record.status == "ok" and (reason := contradiction(record)):
        reason += "; it was changed after it was measured, so measure it again"
        record = record.model_copy(update={"status": "invalid", "reason": reason})
    machine = record.machine.model_copy(update={"backend": _backend(record)})
    return record.model_copy(update={"metrics": _metrics(record), "machine": machine})


def _metrics(record: Record) -> Metrics:
    metrics = record.metrics
    if metrics.total_s is not None:
        return metrics
    changes: dict[str, Any] = {"total_s": record.total_s, "total_gpts_per_s": speed_of(record)}
    # The first release gave a speed-up even for half of a gradient's work, or for wrong traces.
    if record.gradient or (metrics.trace_error or 0) > tolerance_of(record):
        changes["speedup"] = None
    return metrics.model_copy(update=changes)


def _backend(record: Record) -> str | None:
    """Where the record names none, it follows from `--opt` or the toolchain."""
    machine, case = record.machine, record.case
    if machine.backend or case.get("variant") == "reference":
        return machine.backend
    if case.get("backend"):
        return str(case["backend"])
    if machine.gpu:
        return "openacc" if "OpenACC" in (machine.gpu.toolchain or "") else "openmp"
    if text_of(record, "device") != "cpu":
        return None
    return "vector" if case.get("opt") in (None, "advanced") else "devito"
