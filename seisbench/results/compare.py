"""Matching the cases of two sets of runs, and saying what differs between them."""

import statistics
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from seisbench.errors import InputError
from seisbench.record import TRACE_TOLERANCE, Record
from seisbench.results import keys
from seisbench.results.ratio import CONFIDENCE, MIN_EFFECT, LaunchSpeed, Ratio, speed_ratio
from seisbench.text import figure, value_text

ALWAYS_MATCHED = (*keys.SIMULATION, "variant", "ranks")
_PLACES = ("threads", "device", "arch", "cpu", "nodes")
_OF_SNAPSHOTS = ("snapshots", "snapshot_every", "compress")


@dataclass(frozen=True)
class Rule:
    confidence: float = CONFIDENCE
    min_effect: float = MIN_EFFECT


@dataclass(frozen=True)
class Pair:
    """The valid launches of one case on each side."""

    base: list[Record]
    new: list[Record]
    ratio: Ratio
    differences: list[str]
    moved_norms: list[str]

    @property
    def is_of_surveys(self) -> bool:
        """Its speeds are then shots an hour, and else GPts/s."""
        return _are_surveys(self.base + self.new)

    @property
    def has_speedup(self) -> bool:
        """One variant is faster than another only where they give the same answer."""
        variants = {keys.text_of(side[0], "variant") for side in (self.base, self.new)}
        return len(variants) == 1 or variants_agree(self.base, self.new)

    @property
    def verdict(self) -> str:
        return self.ratio.verdict if self.has_speedup else "answers differ"


@dataclass
class Comparison:
    pairs: list[Pair] = field(default_factory=list)
    only_base: list[list[Record]] = field(default_factory=list)
    only_new: list[list[Record]] = field(default_factory=list)
    uncounted_base: list[Record] = field(default_factory=list)
    uncounted_new: list[Record] = field(default_factory=list)
    by: str | None = None


def compare(
    base: Sequence[Record],
    new: Sequence[Record],
    rule: Rule | None = None,
    ignore: Collection[str] = (),
) -> Comparison:
    """Match runs of the same simulation, variant and ranks, but for the keys in `ignore`.

    Any other setting may differ between the sides; where it varies within one, it must match too.
    """
    result = Comparison(uncounted_base=_uncounted(base), uncounted_new=_uncounted(new))
    fixed = [key for key in ALWAYS_MATCHED if key not in ignore]
    free = [key for key in keys.SETTINGS if key not in ALWAYS_MATCHED and key not in ignore]
    for sides in _matched(_valid(base), _valid(new), fixed):
        varied = [key for side in sides for key in keys.telling_keys(side, free, always=())]
        for old, fresh in _matched(*sides, varied):
            if old and fresh:
                result.pairs.append(_pair(old, fresh, rule or Rule()))
            else:
                (result.only_base if old else result.only_new).append(old or fresh)
    return result


def compare_by(
    records: Sequence[Record], key: str, rule: Rule | None = None, ignore: Collection[str] = ()
) -> Comparison:
    """Within one set, judge each value of `key` against the first, all else being equal."""
    valid = _valid(records)
    first_of = {keys.text_of(record, key): record for record in reversed(valid)}
    order = sorted(first_of, key=lambda text: _precedence(first_of[text], key))
    if len({keys.text_of(record, key) for record in records}) < 2:
        raise InputError(f"--by {key} needs runs with two or more values of {key}")
    result = Comparison(uncounted_new=_uncounted(records), by=key)
    among = [key, *(other for other in keys.SETTINGS if other != key and other not in ignore)]
    same = keys.telling_keys(valid, among, always=_held_equal(key))
    same = [other for other in same if other != key]
    for case in keys.group_by(valid, lambda record: keys.settings_of(record, same)).values():
        by_value = keys.group_by(case, lambda record: keys.text_of(record, key))
        base, *others = (by_value[text] for text in order if text in by_value)
        result.pairs += [_pair(base, other, rule or Rule(), but=key) for other in others]
        if not others:
            result.only_new.append(base)
    return result


def variants_agree(base: list[Record], new: list[Record]) -> bool:
    """By their traces and fields where they ran in one call, and else by their norms."""
    metrics = [record.metrics for record in (*base, *new)]
    errors = [error or 0 for each in metrics for error in (each.trace_error, each.field_error)]
    tuned = [r for r in (*base, *new) if keys.text_of(r, "variant") != "reference"]
    were_compared = all(record.metrics.field_error is not None for record in tuned)
    return max(errors) <= _tolerance(base[0]) and (were_compared or not _moved_norms(base, new))


def _tolerance(record: Record) -> float:
    return TRACE_TOLERANCE.get(keys.text_of(record, "dtype"), TRACE_TOLERANCE["float32"])


def _held_equal(key: str) -> Sequence[str]:
    """What must match under `--by key` even where it seems only to follow from that key."""
    if key in keys.SIMULATION:  # an order or a shape brings its own time step and source
        brought = _OF_SNAPSHOTS if key in ("operator", "task") else ()
        return [other for other in keys.LEADING if other not in brought]
    return (*keys.SIMULATION, "variant") if key in _PLACES else ALWAYS_MATCHED


def _precedence(record: Record, key: str) -> tuple[bool, list[float], str]:
    """The reference first, then the smallest number, then the oldest."""
    value = keys.value_of(record, key)
    members = value if isinstance(value, list) else [value]
    numbers = [member for member in members if isinstance(member, int | float)]
    return value != "reference", numbers, record.created


def _valid(records: Sequence[Record]) -> list[Record]:
    return [record for record in records if keys.speed_of(record)]


def _uncounted(records: Sequence[Record]) -> list[Record]:
    """Runs with no speed, but for failures that a resumed campaign has since made good."""
    done = {(r.campaign.name, r.campaign.key) for r in _valid(records) if r.campaign}
    return [
        r
        for r in records
        if not keys.speed_of(r)
        and not (r.status == "failed" and r.campaign and (r.campaign.name, r.campaign.key) in done)
    ]


def _matched(
    base: list[Record], new: list[Record], on: Sequence[str]
) -> Iterator[tuple[list[Record], list[Record]]]:
    old, fresh = (keys.group_by(side, lambda r: keys.settings_of(r, on)) for side in (base, new))
    for identity in old | fresh:
        yield old.get(identity, []), fresh.get(identity, [])


def _pair(base: list[Record], new: list[Record], rule: Rule, but: str | None = None) -> Pair:
    # A wider layer or a shorter step adds points, so GPts/s would not say who finishes first.
    speed = keys.shots_an_hour if _are_surveys(base + new) else keys.speed_of
    old, fresh = (
        [LaunchSpeed(speed(record) or 0, record.totals_s) for record in side]
        for side in (base, new)
    )
    ratio = speed_ratio(old, fresh, rule.confidence, rule.min_effect)
    return Pair(base, new, ratio, _differences(base, new, but), _moved_norms(base, new))


def _are_surveys(records: list[Record]) -> bool:
    return all(map(keys.shots_an_hour, records))


def _circumstances(record: Record) -> dict[str, str]:
    machine, gradient = record.machine, record.gradient
    facts: dict[str, Any] = {key: keys.setting_of(record, key) for key in keys.SETTINGS}
    facts |= {
        "compiler": machine.compiler,
        "compiler flags": machine.compiler_flags,
        "MPI library": machine.mpi_library,
        "os": machine.os,
        "cores": machine.cores,
        "affinity": machine.affinity,
        "GPU": machine.gpu and machine.gpu.name,
        "GPU driver": machine.gpu and machine.gpu.driver,
        **machine.versions,
        "block shapes": list(record.tuning.block_shapes.values()),
        "the tuner's choices": record.tuning.choices,
        "remembered tuning": record.tuning.remembered,
        "shots from killed launches": record.survey and (record.survey.resumed_shots or None),
        "recomputation factor": gradient and f"{gradient.recompute_factor:.2f}",
    }
    del facts["block_shape"]  # said by "block shapes", whoever chose them
    return {name: value_text(value) for name, value in facts.items()}


def _differences(base: list[Record], new: list[Record], but: str | None) -> list[str]:
    old, fresh = ([_circumstances(record) for record in side] for side in (base, new))
    lines = []
    for name in dict.fromkeys(name for facts in old + fresh for name in facts):
        before, after = (
            " or ".join(sorted({facts.get(name) or "none" for facts in side}))
            for side in (old, fresh)
        )
        if before != after and name != but:
            lines.append(f"{name}: {before} -> {after}")
    return lines


def _moved_norms(base: list[Record], new: list[Record]) -> list[str]:
    if len({keys.settings_of(side[0], keys.SIMULATION) for side in (base, new)}) > 1:
        return []  # two different simulations have no answer in common
    tolerance, lines = _tolerance(base[0]), []
    for name in base[0].norms:
        old, fresh = (
            [norm for record in side if (norm := record.norms.get(name)) is not None]
            for side in (base, new)
        )
        if not (old and fresh):
            continue
        before = statistics.median(old)
        after = max(fresh, key=_distance_from(before))
        if abs(after - before) > tolerance * max(abs(before), abs(after)):
            lines.append(f"norm of {name} moved: {figure(before, 7)} -> {figure(after, 7)}")
    return lines


def _distance_from(origin: float) -> Callable[[float], float]:
    return lambda norm: abs(norm - origin)
