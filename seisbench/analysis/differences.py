"""What differs between two sets of runs: their circumstances, their answers, and the machine."""

import math
import statistics
from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple

from seisbench.analysis.ratio import LaunchSpeed, speed_ratio
from seisbench.record import Record
from seisbench.results import keys
from seisbench.text import figure, percent, value_text

# `circumstances` gives these keys more fully, under other names.
_SAID_OTHERWISE = ("block_shape", "compiler_version", "mpi_library", "gpu", "tag")
_RATES = {"gbytes_per_s": ("bandwidth", "GB/s"), "gflops_per_s": ("arithmetic", "GFLOP/s")}
_LOSSES = {"load": "other processes took", "stolen": "the hypervisor took"}
# A calibration lasts milliseconds, so it is noisier than a run.
_CONFIDENCE, _LONE_EFFECT, _LEAST_EFFECT = 0.99, 0.3, 0.05
_LEAST_LOSS = 0.05
# Where these keys differ, the rates are expected to differ too, so that is no drift.
_TEAM = ("cpu", "nodes", "ranks", "threads")


def circumstances(record: Record) -> dict[str, str]:
    machine, gradient = record.machine, record.gradient
    named = (key for key in keys.SETTINGS if key not in _SAID_OTHERWISE)
    facts: dict[str, Any] = {key: keys.setting_of(record, key) for key in named}
    path = f" as {facts['compiler']}" if "/" in value_text(facts["compiler"]) else ""
    shapes = list(record.tuning.block_shapes.values())
    facts |= {
        "compiler": (machine.compiler or "") + path,
        "compiler flags": (machine.compiler_flags or "").removesuffix(f" {facts['cflags']}"),
        "MPI library": machine.mpi_library,
        "os": machine.os,
        "cores": machine.cores,
        "affinity": machine.affinity,
        "GPU": machine.gpu and machine.gpu.name,
        "GPU driver": machine.gpu and machine.gpu.driver,
        **machine.versions,
        "block shapes": shapes[:1] if all(each == shapes[0] for each in shapes) else shapes,
        "the tuner's choices": record.tuning.choices,
        "remembered tuning": record.tuning.remembered,
        "shots from killed launches": record.survey and (record.survey.resumed_shots or None),
        "recomputation factor": gradient and f"{gradient.recompute_factor:.2f}",
    }
    tags = {
        key if keys.name_of(key) in facts else keys.name_of(key): keys.value_of(record, key)
        for key in keys.with_tags(["tag"], [record])
    }
    return {name: value_text(value) for name, value in (tags | facts).items()}


def differences(
    base: Sequence[Record], new: Sequence[Record], but: Collection[str] = ()
) -> list[str]:
    old, fresh = ([circumstances(record) for record in side] for side in (base, new))
    lines, left_out = [], {*but, *map(keys.name_of, but)}
    for name in dict.fromkeys(name for facts in old + fresh for name in facts):
        before, after = (
            " or ".join(sorted({facts.get(name) or "none" for facts in side}))
            for side in (old, fresh)
        )
        if before != after and name not in left_out:
            lines.append(f"{name}: {before} -> {after}")
    return lines


def moved_norms(base: Sequence[Record], new: Sequence[Record]) -> list[str]:
    """Only runs of one simulation have an answer in common, so each is judged by itself."""
    old, fresh = (keys.by_settings(side, keys.SIMULATION) for side in (base, new))
    return [line for each in old if each in fresh for line in _moved_norms(old[each], fresh[each])]


def _moved_norms(base: Sequence[Record], new: Sequence[Record]) -> Iterator[str]:
    # An outside program gives only its products, each within its own allowed error.
    programs = [record.program for record in (*base, *new) if record.program]
    tolerance = keys.tolerance_of(base[0]) + sum(each.allowed for each in programs[:2])
    for name in base[0].judged_norms:
        old, fresh = (
            [norm for record in side if (norm := record.norms.get(name)) is not None]
            for side in (base, new)
        )
        if not old or (programs and not fresh):
            continue
        before = statistics.median(old)
        if not fresh:
            yield f"norm of {name} moved: {figure(before, 7)} -> none"
            continue
        after = max(fresh, key=lambda norm: abs(norm - before))
        if abs(after - before) > tolerance * max(abs(before), abs(after)):
            yield f"norm of {name} moved: {figure(before, 7)} -> {figure(after, 7)}"


def variants_agree(base: Sequence[Record], new: Sequence[Record]) -> bool:
    """Judged by traces and fields if the variants ran in one call, and otherwise by norms."""
    metrics = [record.metrics for record in (*base, *new)]
    errors = [error or 0 for each in metrics for error in (each.trace_error, each.field_error)]
    tuned = [r for r in (*base, *new) if keys.text_of(r, "variant") != "reference"]
    were_compared = all(record.metrics.field_error is not None for record in tuned)
    return max(errors) <= keys.tolerance_of(base[0]) and (
        were_compared or not moved_norms(base, new)
    )


class Drift(NamedTuple):
    words: str
    speed: float
    """The machine's new speed over its old, by this one measure."""

    def may_explain(self, ratio: float) -> bool:
        """Whether it goes the way of a change of speed, and at least half as far."""
        return ratio != 1 and math.log(self.speed) / math.log(ratio) >= 0.5


def drifts(base: Sequence[Record], new: Sequence[Record]) -> list[Drift]:
    """How the machine itself moved, by the runs' calibrations."""
    is_one_team = len({keys.settings_of(record, _TEAM) for record in (*base, *new)}) == 1
    return [*(_of_rates(base, new) if is_one_team else ()), *_of_losses(base, new)]


def lost_share(record: Record) -> float | None:
    """What other processes and the hypervisor took of the run's cores."""
    parts = [share for name in _LOSSES for share in _readings([record], name)]
    return sum(parts) if parts else None


def _of_rates(base: Sequence[Record], new: Sequence[Record]) -> Iterator[Drift]:
    for name, (what, unit) in _RATES.items():
        old, fresh = ([LaunchSpeed(r) for r in _readings(s, name) if r > 0] for s in (base, new))
        if not (old and fresh):
            continue
        ratio = speed_ratio(old, fresh, _CONFIDENCE, _LONE_EFFECT)
        change = abs(math.log(ratio.value))
        # Two or three launches give so wide an interval that it would hide even a halving.
        is_plain = change > math.log1p(_LONE_EFFECT) and _lie_apart(old, fresh)
        if is_plain or change > max(ratio.margin, math.log1p(_LEAST_EFFECT)):
            yield Drift(f"{what} {figure(ratio.base)} -> {figure(ratio.new)} {unit}", ratio.value)


def _lie_apart(old: Sequence[LaunchSpeed], fresh: Sequence[LaunchSpeed]) -> bool:
    lower, upper = sorted(sorted(each.speed for each in side) for side in (old, fresh))
    return lower[-1] < upper[0]


def _of_losses(base: Sequence[Record], new: Sequence[Record]) -> Iterator[Drift]:
    for name, who in _LOSSES.items():
        sides = [_readings(side, name) for side in (base, new)]
        if not all(sides):
            continue
        before, after = (statistics.fmean(side) for side in sides)
        if abs(after - before) > _LEAST_LOSS:
            left_before, left_after = (max(0.01, 1 - share) for share in (before, after))
            words = f"{who} {percent(before)} -> {percent(after)} of the cores"
            yield Drift(words, left_after / left_before)


def _readings(records: Sequence[Record], name: str) -> list[float]:
    found = (getattr(record.calibration, name, None) for record in records)
    return [value for value in found if value is not None]
