"""The least time that a machine's measured roofs leave for a run."""

import statistics
from collections.abc import Iterator, Sequence

from seisbench.analysis.tender.terms import FrozenWorkload
from seisbench.case import real_of
from seisbench.record import Record, Roof
from seisbench.results import keys
from seisbench.text import figure

_LEAST_SHARE = 0.5  # of a step's operations, which an edit or a cheaper form may cut
_FAR_PAST_THE_CACHE = 4
_LARGEST_CARDS_CACHE = 2**28
_BYTES = {"mixed": 2, "float32": 4, "float64": 8}


def roof_for(record: Record, roofs: Sequence[Roof]) -> Roof | None:
    machine = record.machine
    layout = machine.device, machine.ranks, machine.threads, machine.nodes
    return next((r for r in roofs if (r.device, r.ranks, r.threads, r.nodes) == layout), None)


def roof_faults(workload: FrozenWorkload, record: Record, roofs: Sequence[Roof]) -> Iterator[str]:
    """Another program's work is unknown, so it has no roof."""
    metrics, machine, dtype = record.metrics, record.machine, keys.text_of(record, "dtype")
    if record.status != "ok" or keys.text_of(record, "variant") != "tuned":
        return
    roof = roof_for(record, roofs)
    if not (roof and metrics.step_flops and metrics.points and metrics.steps):
        yield "its roofs, or the work to hold against them, are missing"
        return
    passes = workload.shots * workload.firings * (2 if workload.has_snapshots else 1)
    rate = passes * metrics.points * metrics.steps / statistics.median(record.totals_s) / 1e9
    need, peak = rate * _LEAST_SHARE * metrics.step_flops, roof.gflops_per_s.get(real_of(dtype), 0)
    if need > peak:
        yield f"its speed takes {figure(need)} GFLOP/s, and its own roof is {figure(peak)}"

    # Each wavefield is read and written once in a time tile, unless a cache can hold it.
    point_bytes = workload.wavefields * _BYTES.get(dtype, 2)
    cache = _LARGEST_CARDS_CACHE * machine.ranks
    if machine.device != "gpu":
        cache = (machine.cache_bytes or _LARGEST_CARDS_CACHE) * machine.nodes
    tile = record.tuning.schedule.get("time_tile", 1)
    if metrics.points * point_bytes > _FAR_PAST_THE_CACHE * cache and isinstance(tile, int):
        need, peak = rate * 2 * point_bytes / max(tile, 1), roof.gbytes_per_s
        if need > peak:
            yield f"its speed takes {figure(need)} GB/s, and its own roof is {figure(peak)}"
