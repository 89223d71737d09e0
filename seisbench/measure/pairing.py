"""Setting a run beside another of the same case: tuned against reference, or an edit's original."""

import math

from seisbench.measure.run import Measurement
from seisbench.measure.verdict import worst_trace
from seisbench.record import TRACE_TOLERANCE, Record


def against(new: Measurement, base: Measurement) -> Record:
    """The new record with its speed-up, and the difference between their traces."""
    record = new.record
    if record.status != "ok" or base.record.status != "ok":
        return record
    assert record.metrics.time_s and base.record.metrics.time_s
    error = worst_trace(new.traces, base.traces)
    figures = {
        "speedup": base.record.metrics.time_s / record.metrics.time_s,
        "trace_error": error if error is None or math.isfinite(error) else None,
    }
    tolerance, warnings = TRACE_TOLERANCE[record.case["dtype"]], list(record.warnings)
    if error is not None and error > tolerance:
        warnings.append(
            f"a trace differs from the reference's by {error:.1e}, which is over {tolerance:g}; "
            "rounding adds up in long runs, so try --dtype float64, then seisbench test"
        )
    return record.model_copy(
        update={"metrics": record.metrics.model_copy(update=figures), "warnings": warnings}
    )
