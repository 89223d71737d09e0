"""Finding the scaling studies among runs, and their speed-ups."""

from collections.abc import Sequence
from dataclasses import dataclass

from seisbench.analysis.summaries import median_speed
from seisbench.case import LAYER_KEYS
from seisbench.record import Record
from seisbench.results import keys

SCALED = ("ranks", "nodes", "threads", "topology", "block_shape", "padding", "memory")
"""What a scaling study changes with the rank count, or what a run resolves from it."""
EXCHANGE = ("mpi_mode", "mpi_library")
"""These make no difference on one rank. Each value has a curve, and all share one baseline."""
GROWN = ("shape", "source", "receivers", "shots", *LAYER_KEYS)


@dataclass(frozen=True)
class ScalingPoint:
    """The launches of one case on one number of ranks, against the study's baseline."""

    ranks: int
    records: list[Record]
    speedup: float
    efficiency: float


@dataclass(frozen=True)
class Scaling:
    kind: str
    points: list[ScalingPoint]
    base: list[Record]
    """The launches of the baseline, which are on the study's fewest ranks."""

    def speedup_of(self, speed: float) -> float:
        return speed / median_speed(self.base)

    def ideal(self, record: Record) -> float:
        """The speed-up that its share of the hardware would allow."""
        return _hardware(record) / _hardware(self.base[0])


def scalings(records: Sequence[Record], *, undeclared: bool = False) -> list[Scaling]:
    """One curve for each case and halo mode of a scaling campaign.

    With `undeclared`, any other case that ran on more ranks of the same threads is strong scaling
    too. The same cores in another layout are not.
    """
    valid = [run for run in records if keys.speed_of(run) and (undeclared or kind_of(run))]
    curves = []
    for (kind, *_), members in keys.group_by(valid, _study).items():
        for study in _split_by_what_was_swept(members, bool(kind)):
            if kind or len(_by_ranks(study)) > 1:
                curves += _curves(kind or "strong", study)
    return curves


def kind_of(record: Record) -> str:
    """Strong or weak, if its campaign is a scaling study; otherwise empty."""
    return (record.campaign and record.campaign.scaling) or ""


def threads_matter(record: Record) -> bool:
    """A rank that drives a GPU is equally fast with any number of threads."""
    return keys.text_of(record, "device") != "gpu"


def _study(record: Record) -> tuple[str, ...]:
    kind = kind_of(record)
    varies = (*SCALED, *EXCHANGE, "tag", *(GROWN if kind == "weak" else ()))
    same = ["campaign", *(key for key in keys.SETTINGS if key not in varies)]
    return kind, *keys.settings_of(record, same)


def _split_by_what_was_swept(records: list[Record], is_declared: bool) -> list[list[Record]]:
    """Threads shared out among the ranks, a tag for each job or a grown layer stay on one curve."""
    by_ranks = _by_ranks(records).values()
    swept = [
        key
        for key in keys.with_tags(["threads", "tag", "nbl"], records)
        if any(len({keys.text_of(record, key) for record in group}) > 1 for group in by_ranks)
        or (key == "threads" and not is_declared and threads_matter(records[0]))
    ]
    return list(keys.by_settings(records, swept).values())


def _curves(kind: str, study: list[Record]) -> list[Scaling]:
    alone = _by_ranks(study).get(1, [])
    several = (record for record in study if record.machine.ranks > 1)
    by_mode = list(keys.by_settings(several, EXCHANGE).values())
    fewest = min(record.machine.ranks for record in study)
    starts = (_by_ranks(runs).get(fewest) for runs in by_mode)
    # A mode that is slow on the fewest ranks would flatter itself as its own baseline.
    base = alone or max(filter(None, starts), key=median_speed)
    curves = []
    for runs in by_mode or [[]]:
        curve = Scaling(kind, [], base)
        for ranks, launches in sorted(_by_ranks(alone + runs).items()):
            speedup = curve.speedup_of(median_speed(launches))
            efficiency = speedup / curve.ideal(launches[0])
            curve.points.append(ScalingPoint(ranks, launches, speedup, efficiency))
        curves.append(curve)
    return curves


def _by_ranks(records: list[Record]) -> dict[int, list[Record]]:
    return keys.group_by(records, lambda record: record.machine.ranks)


def _hardware(record: Record) -> int:
    """Its cores, or where each rank has a card, its cards."""
    return record.machine.ranks * ((record.machine.threads or 1) if threads_matter(record) else 1)
