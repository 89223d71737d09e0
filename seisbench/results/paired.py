"""Finding the launches that ran next to each other, so that they can be judged in pairs."""

from collections.abc import Sequence
from typing import NamedTuple

from seisbench.record import Record
from seisbench.results.drift import lost_share

LEAST_ROUNDS = 3
_UNEQUAL_LOAD = 0.05


class Rounds(NamedTuple):
    fair: list[tuple[Record, Record]]
    """The base's launch and the new one, in each round that counts."""
    disturbed: int
    """The rounds that are left out, as one of the two launches lost more of its cores."""


def shared_rounds(base: Sequence[Record], new: Sequence[Record]) -> Rounds | None:
    """None unless most launches of both sides took turns in a campaign."""
    old, fresh = ({_round(record): record for record in side} for side in (base, new))
    shared = [(old[each], fresh[each]) for each in old if each and each in fresh]
    if len(shared) < LEAST_ROUNDS or 2 * len(shared) <= max(len(base), len(new)):
        return None
    fair = [pair for pair in shared if _are_loaded_alike(*pair)]
    # A set-up may itself keep the system busy, as with snapshots on disk.
    if len(fair) < max(LEAST_ROUNDS, len(shared) // 4):
        fair = shared
    return Rounds(fair, len(shared) - len(fair))


def _round(record: Record) -> tuple[str, int] | None:
    stamp = record.campaign
    return (stamp.invocation, stamp.launch) if stamp and stamp.invocation else None


def _are_loaded_alike(base: Record, new: Record) -> bool:
    before, after = lost_share(base), lost_share(new)
    return before is None or after is None or abs(after - before) <= _UNEQUAL_LOAD
