"""Matching the cases of two sets of runs, and saying what differs between them."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from seisbench.analysis.differences import (
    Drift,
    differences,
    drifts,
    lost_share,
    moved_norms,
    variants_agree,
)
from seisbench.analysis.overall import Overall, Weights, overall_of
from seisbench.analysis.ratio import (
    CONFIDENCE,
    MIN_EFFECT,
    LaunchSpeed,
    Ratio,
    paired_ratio,
    speed_ratio,
)
from seisbench.case import LAYER_KEYS
from seisbench.errors import InputError
from seisbench.identity import linked
from seisbench.record import Record
from seisbench.results import keys

ALWAYS_MATCHED = (*keys.SIMULATION, "variant", "ranks")
_PLACES = ("threads", "device", "arch", "cpu", "gpu", "nodes")
_BROUGHT_BY = {
    **dict.fromkeys(("operator", "task"), ("snapshots", "snapshot_every", "compress")),
    **dict.fromkeys(("problem", "scheme"), ("f0", "boundary", *LAYER_KEYS)),
}
"""These need not match under `--by KEY`, if they follow from that key and all the others."""
_LEAST_PAIRS = 3
_UNEQUAL_LOAD = 0.05


@dataclass(frozen=True)
class Rule:
    confidence: float = CONFIDENCE
    min_effect: float = MIN_EFFECT
    weights: Weights = field(default_factory=dict)


class Pairing(NamedTuple):
    pairs: list[tuple[Record, Record]]
    """Each has a launch of the base and one of the new set-up."""
    rounds: int
    """In how many rounds both ran. A round with unequal loads may give no pair."""


@dataclass(frozen=True)
class Pair:
    """The valid launches of one case on each side."""

    base: list[Record] = field(repr=False)
    new: list[Record] = field(repr=False)
    ratio: Ratio
    pairing: Pairing | None = field(repr=False)
    """Where the sides took turns in a campaign, the ratio is that of these pairs."""
    compared_keys: Collection[str] = ()

    @cached_property
    def differences(self) -> list[str]:
        return differences(self.base, self.new, self.compared_keys)

    @cached_property
    def moved_norms(self) -> list[str]:
        return moved_norms(self.base, self.new)

    @cached_property
    def drifts(self) -> list[Drift]:
        if self.pairing:
            return drifts(*zip(*self.pairing.pairs, strict=True))
        return drifts(self.base, self.new)

    @property
    def machine_may_explain(self) -> bool:
        """Whether the verdict may be the machine's doing rather than the code's."""
        explains = any(drift.may_explain(self.ratio.value) for drift in self.drifts)
        return explains and self.verdict in ("faster", "slower")

    @property
    def error(self) -> float | None:
        """The greatest of its mixed runs' errors against float32."""
        measured = (record.precision for record in (*self.base, *self.new))
        return max((each.error or 0 for each in measured if each), default=None)

    @property
    def is_lone(self) -> bool:
        return len(self.base) == len(self.new) == 1

    @property
    def is_of_surveys(self) -> bool:
        """If so, its speeds are in shots an hour rather than GPts/s."""
        return _are_surveys(self.base + self.new)

    @property
    def has_speedup(self) -> bool:
        return have_speedup(self.base, self.new)

    @property
    def verdict(self) -> str:
        return self.ratio.verdict if self.has_speedup else "answers differ"


@dataclass
class Comparison:
    pairs: list[Pair] = field(default_factory=list)
    only_base: list[list[Record]] = field(default_factory=list, repr=False)
    only_new: list[list[Record]] = field(default_factory=list, repr=False)
    uncounted_base: list[Record] = field(default_factory=list, repr=False)
    uncounted_new: list[Record] = field(default_factory=list, repr=False)
    by: str | None = None
    rule: Rule = field(default_factory=Rule)
    missing: list[list[Record]] = field(default_factory=list, repr=False)
    """The base's launches of each case that has no valid new run, under any version or tag."""

    @property
    def overall(self) -> list[Overall]:
        """One overall ratio, or with `by`, one for each value against its base."""
        judged = (pair for pair in self.pairs if pair.has_speedup)
        found = (
            overall_of([(pair.new[0], pair.ratio) for pair in same], self.rule.weights, values)
            for values, same in keys.group_by(judged, self.values_of).items()
        )
        return list(filter(None, found))

    def values_of(self, pair: Pair) -> tuple[str, ...]:
        """What the key `by` is on each side."""
        if not self.by:
            return ()
        return keys.text_of(pair.base[0], self.by), keys.text_of(pair.new[0], self.by)


def compare_as_asked(
    sides: Sequence[list[Record]],
    by: str | None,
    ignore: Collection[str],
    rule: Rule,
    stored: list[Record],
) -> Comparison:
    """Two sides, or one with `by`. Keys are as users spell them, and may be tags of `stored`."""
    ignored = keys.key_names(ignore, stored)
    if by:
        return compare_by(sides[0], keys.key_name(by, stored), rule, ignored)
    return compare(sides[0], sides[1], rule, ignored)


def compare(
    base: Sequence[Record],
    new: Sequence[Record],
    rule: Rule | None = None,
    ignore: Collection[str] = (),
) -> Comparison:
    """Match runs of the same simulation, variant and ranks, but for the keys in `ignore`.

    Any other setting may differ between the sides; where it varies within one, it must match too.
    """
    both = linked([*base, *new])
    base, new = both[: len(base)], both[len(base) :]
    result = Comparison([], [], [], uncounted(base), uncounted(new), rule=rule or Rule())
    fixed = [key for key in ALWAYS_MATCHED if key not in ignore]
    free = keys.settings_but([*ALWAYS_MATCHED, *ignore], [*base, *new])
    if "dtype" in ignore and (keys.mixes_precisions(base) or keys.mixes_precisions(new)):
        free.append("dtype")
    for sides in _matched(_valid(base), _valid(new), fixed):
        varied = [key for side in sides for key in keys.telling_keys(side, free, always=())]
        groups = list(_matched(*sides, varied))
        bases = [old for old, _ in groups if old]
        used = []
        for old, fresh in groups:
            if fresh and (old := old or _nearest(bases, fresh[0], varied)):
                result.pairs.append(pair_of(old, fresh, rule))
                used.append(old[0].id)
            elif fresh:
                result.only_new.append(fresh)
        result.only_base += [old for old in bases if old[0].id not in used]
        strict = [key for key in varied if not _is_loose(key)]
        result.missing += [old for old, fresh in _matched(*sides, strict) if not fresh]
    return result


def _is_loose(key: str) -> bool:
    """Whether runs that differ in this key are still of one case."""
    return key in (*keys.VERSIONS, "gpu") or keys.is_tag(key)


def _nearest(bases: list[list[Record]], new: Record, varied: Sequence[str]) -> list[Record]:
    """The closest and newest base that differs from `new` only in versions, tags or the GPU."""
    loose = list(filter(_is_loose, varied))

    def agreeing(old: list[Record]) -> list[str]:
        return [k for k in varied if keys.settings_of(old[0], [k]) == keys.settings_of(new, [k])]

    fitting = [old for old in bases if {*agreeing(old), *loose} >= {*varied}]
    return max(fitting, key=lambda old: (len(agreeing(old)), old[-1].created), default=[])


def compare_by(
    records: Sequence[Record], key: str, rule: Rule | None = None, ignore: Collection[str] = ()
) -> Comparison:
    """Within one set, judge each value of `key` against the first, all else being equal."""
    valid = _valid(records)
    first_of = {keys.text_of(record, key): record for record in reversed(valid)}
    order = sorted(first_of, key=lambda text: _precedence(first_of[text], key))
    if len({keys.text_of(record, key) for record in records}) < 2:
        name = keys.name_of(key)
        raise InputError(f"--by {name} needs runs with two or more values of {name}")
    result = Comparison(uncounted_new=uncounted(records), by=key, rule=rule or Rule())
    if keys.mixes_precisions(valid):
        ignore = [other for other in ignore if other != "dtype"]
    others = keys.settings_but([key, *ignore], valid)
    brought = [other for other in _BROUGHT_BY.get(key, ()) if other in others]
    others = [other for other in others if other not in brought] + brought
    same = keys.telling_keys(valid, [key, *others], always=_held_equal(key))
    same = [other for other in same if other in others]
    for case in keys.by_settings(valid, same).values():
        by_value = keys.group_by(case, lambda record: keys.text_of(record, key))
        base, *rivals = (by_value[text] for text in order if text in by_value)
        result.pairs += [pair_of(base, rival, rule, but=[key]) for rival in rivals]
        if not rivals:
            result.only_new.append(base)
        later = order[order.index(keys.text_of(base[0], key)) :]
        if not by_value.keys() >= set(later):
            result.missing.append(base)
    return result


def pair_of(
    base: list[Record], new: list[Record], rule: Rule | None = None, but: Collection[str] = ()
) -> Pair:
    """Judge `new` against `base`. `but` are the keys in which they are meant to differ."""
    rule, pairing = rule or Rule(), _pairing(base, new)
    # A wider layer or a shorter step adds points, so GPts/s would not say who finishes first.
    speed = keys.shots_an_hour if _are_surveys(base + new) else keys.speed_of
    if pairing:
        speeds = [(speed(old) or 0, speed(fresh) or 0) for old, fresh in pairing.pairs]
        return Pair(base, new, paired_ratio(speeds, rule.confidence), pairing, but)
    old, fresh = ([LaunchSpeed(speed(r) or 0, r.totals_s) for r in side] for side in (base, new))
    return Pair(base, new, speed_ratio(old, fresh, rule.confidence, rule.min_effect), None, but)


def have_speedup(base: Sequence[Record], new: Sequence[Record]) -> bool:
    """One variant is faster than another only where they give the same answer."""
    variants = {keys.text_of(side[0], "variant") for side in (base, new)}
    return len(variants) == 1 or variants_agree(base, new)


def _held_equal(key: str) -> Sequence[str]:
    """What must match under `--by key` even where it seems only to follow from that key."""
    if key in keys.SIMULATION:  # an order or a shape brings its own time step and source
        return [other for other in keys.LEADING if other not in _BROUGHT_BY.get(key, ())]
    return (*keys.SIMULATION, "variant") if key in _PLACES else ALWAYS_MATCHED


def _precedence(record: Record, key: str) -> tuple[bool, bool, list[float], str]:
    """The reference first and mixed last, then the smallest number, then the oldest."""
    value = keys.value_of(record, key)
    members = value if isinstance(value, list) else [value]
    numbers = [member for member in members if isinstance(member, int | float)]
    return value != "reference", (key, value) == ("dtype", "mixed"), numbers, record.created


def _valid(records: Sequence[Record]) -> list[Record]:
    return [record for record in records if keys.speed_of(record)]


def uncounted(records: Sequence[Record]) -> list[Record]:
    """The runs with no speed, except failures that a resumed campaign has since run validly."""
    oldest_first = sorted(_valid(records), key=lambda record: record.created)
    done = {(r.campaign.name, r.campaign.key): r.created for r in oldest_first if r.campaign}

    def is_made_good(record: Record) -> bool:
        stamp = record.campaign if record.status == "failed" else None
        return bool(stamp and done.get((stamp.name, stamp.key), "") >= record.created)

    return [r for r in records if not (keys.speed_of(r) or is_made_good(r))]


def _matched(
    base: list[Record], new: list[Record], on: Sequence[str]
) -> Iterator[tuple[list[Record], list[Record]]]:
    old, fresh = (keys.by_settings(side, on) for side in (base, new))
    for identity in old | fresh:
        yield old.get(identity, []), fresh.get(identity, [])


def _are_surveys(records: list[Record]) -> bool:
    return all(map(keys.shots_an_hour, records))


def _pairing(base: Sequence[Record], new: Sequence[Record]) -> Pairing | None:
    """None unless most launches of both sides ran next to each other, round after round."""
    old, fresh = ({_round(record): record for record in side} for side in (base, new))
    rounds = [(old[each], fresh[each]) for each in old if each and each in fresh]
    if len(rounds) < _LEAST_PAIRS or 2 * len(rounds) <= max(len(base), len(new)):
        return None
    pairs = _equally_loaded(rounds)
    # A set-up may itself keep the system busy, as with snapshots on disk.
    is_enough = len(pairs) >= max(_LEAST_PAIRS, len(rounds) / 4)
    return Pairing(pairs if is_enough else rounds, len(rounds))


def _equally_loaded(rounds: list[tuple[Record, Record]]) -> list[tuple[Record, Record]]:
    """Where a round's loads differ, its base pairs with the nearest spare launch of like load."""
    pairs = [pair for pair in rounds if _are_loaded_alike(*pair)]
    unequal = {n: pair for n, pair in enumerate(rounds) if not _are_loaded_alike(*pair)}
    spare = {number: new for number, (_, new) in unequal.items()}
    for number, (base, _) in unequal.items():
        alike = [(abs(n - number), n) for n, new in spare.items() if _are_loaded_alike(base, new)]
        if alike:
            pairs.append((base, spare.pop(min(alike)[1])))
    return pairs


def _round(record: Record) -> tuple[str, int] | None:
    stamp = record.campaign
    return (stamp.invocation, stamp.launch) if stamp and stamp.invocation else None


def _are_loaded_alike(base: Record, new: Record) -> bool:
    before, after = lost_share(base), lost_share(new)
    return before is None or after is None or abs(after - before) <= _UNEQUAL_LOAD
