"""The keys by which runs are told apart, grouped and filtered."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar, get_args

from seisbench import case, identity
from seisbench.case import KEYS, Affects, key_spelling, keys_affecting, read_value, values
from seisbench.errors import InputError
from seisbench.identity import EDIT
from seisbench.identity import FILES as FILES
from seisbench.identity import SIMULATION as SIMULATION
from seisbench.record import TRACE_TOLERANCE, Record, Status
from seisbench.text import value_text

T = TypeVar("T")
K = TypeVar("K", bound=Hashable)

# A resolved case spells out much that follows from these, such as the step and the topology.
LEADING = (
    *("problem", "task", "operator", "variant", "program", "scheme", "shots", "shape"),
    *("space_order", "time_order", "weights", "time_correction", "boundary", "free_surface"),
    *("snapshots", "snapshot_every", "compress"),
    *("dtype", "device", "ranks", "ranks_per_shot", "threads", "arch"),
)
_CLERICAL = keys_affecting(Affects.RECORD)
_PACKAGES = ("devito", "seisbench", "python", "numpy", "mpi4py", "sympy")
VERSIONS = ("compiler_version", "mpi_library", *_PACKAGES)
SETTINGS = (
    *LEADING,
    *(key for key in KEYS if key not in (*LEADING, *_CLERICAL, "tag")),
    *("nodes", "cpu", "gpu", *VERSIONS, "tag"),
)
"""Runs that differ in any of these are never taken for launches of one case."""
_TAG = "tag."
"""With a tag's name after it, this is the key of that one tag."""

_BEYOND_THE_CASE: dict[str, Callable[[Record], Any]] = {
    "variant": lambda record: (
        "program" if record.case.get("program") else record.case.get("variant")
    ),
    "ranks": lambda record: record.machine.ranks,
    "threads": lambda record: record.machine.threads or record.case.get("threads"),
    "device": lambda record: record.case.get("device") or record.machine.device,
    "backend": lambda record: record.machine.backend,
    "tn": lambda record: identity.part(record, "tn"),
    "ranks_per_shot": lambda record: (
        record.case.get("task") and (record.case.get("ranks_per_shot") or 1)
    ),
    EDIT: lambda record: (file := record.inputs.get(EDIT)) and identity.content(file),
    "nodes": lambda record: record.machine.nodes,
    "cpu": lambda record: record.machine.cpu,
    "gpu": lambda record: record.machine.gpu and record.machine.gpu.name,
    "compiler_version": lambda record: _compiler_version(record),
    "mpi_library": lambda record: record.machine.mpi_library,
    "job_id": lambda record: record.machine.job_id,
    "status": lambda record: record.status,
    "campaign": lambda record: record.campaign and record.campaign.name,
    "launch": lambda record: record.campaign and record.campaign.launch,
}
_TUNED = ("searched", "remembered")


def key_name(spelling: str, records: Iterable[Record] = ()) -> str:
    """The key that a user means. A tag of `records` hides a key of its name, except as case.KEY."""
    tags = {case.key_spelling(key.removeprefix(_TAG)): key for key in with_tags(["tag"], records)}
    tags |= {_TAG + name: key for name, key in tags.items()}
    own = [*KEYS, *_BEYOND_THE_CASE, *_PACKAGES]
    tags |= {f"case.{name}": name for name in own if name in tags}
    name = case.key_name(spelling, [*own, *tags])
    return tags.get(name, name)


def key_names(spellings: Iterable[str], records: Sequence[Record]) -> list[str]:
    return [key_name(spelling, records) for spelling in spellings]


def with_tags(keys: Iterable[str], records: Iterable[Record]) -> list[str]:
    """`keys`, with a key for each tag of these runs in place of `tag`."""
    tags = sorted({_TAG + name for record in records for name in _tags(record)})
    return list(dict.fromkeys(each for key in keys for each in (tags if key == "tag" else [key])))


def settings_but(left_out: Iterable[str], records: Sequence[Record]) -> list[str]:
    unwanted = with_tags(left_out, records)
    return [key for key in with_tags(SETTINGS, records) if key not in unwanted]


def is_tag(key: str) -> bool:
    return key.startswith(_TAG)


def name_of(key: str) -> str:
    """A tag goes by its own name, unless another key has that too."""
    name = key.removeprefix(_TAG)
    return key if name in KEYS or name in _BEYOND_THE_CASE or name in _PACKAGES else name


def _tags(record: Record) -> dict[str, Any]:
    tags = record.case.get("tag")
    return tags if isinstance(tags, dict) else {}


def value_of(record: Record, key: str) -> Any:
    if is_tag(key):
        return _tags(record).get(key.removeprefix(_TAG))
    if key in _PACKAGES:
        return record.machine.versions.get(key)
    getter = _BEYOND_THE_CASE.get(key)
    return getter(record) if getter else record.case.get(key)


def text_of(record: Record, key: str) -> str:
    return value_text(value_of(record, key))


def is_gradient(record: Record) -> bool:
    """Whether its metrics are those of a gradient's way back. A survey's cover all its work."""
    return bool(record.gradient) and not record.survey


def is_emulated(record: Record) -> bool:
    return text_of(record, "device") == "emulated"


def is_mixed(record: Record) -> bool:
    return text_of(record, "dtype") == "mixed"


def mixes_precisions(records: Iterable[Record]) -> bool:
    """Whether only some are in 16 bits. Those are never pooled, even under `--ignore dtype`."""
    return len(set(map(is_mixed, records))) > 1


def speed_of(record: Record) -> float | None:
    """GPts/s over all of the run's work, if its answer was right."""
    speed, time_s = record.metrics.gpts_per_s, record.metrics.time_s
    if record.status != "ok" or speed is None or speed <= 0:
        return None
    if is_gradient(record) and time_s and record.total_s:
        return speed * time_s / record.total_s
    return speed


def shots_an_hour(record: Record) -> float | None:
    """A survey's shots an hour, if its answer was right."""
    return record.survey.shots_per_hour if record.survey and speed_of(record) else None


def rate_of(record: Record) -> float | None:
    """What a run is judged by against others of its simulation: shots an hour, or else GPts/s."""
    return shots_an_hour(record) or speed_of(record)


def tolerance_of(record: Record) -> float:
    return TRACE_TOLERANCE.get(text_of(record, "dtype"), TRACE_TOLERANCE["float32"])


def short_id(record: Record) -> str:
    return record.id[-6:]


def started(record: Record) -> str:
    """When it ran, to the minute."""
    return record.created[:16].replace("T", " ")


def group_by(items: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    groups: dict[K, list[T]] = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)


def setting_of(record: Record, key: str) -> Any:
    """A key as the user chose it: not what a tuner picked, and a file by its content."""
    tuning = record.tuning
    if key in tuning.remembered or (key == "block_shape" and tuning.origin in _TUNED):
        return None
    if key == "backend" and "opt" in tuning.remembered:
        return value_of(record, key) and (record.case.get(key) or "vector")
    if key in SIMULATION:
        return identity.part(record, key)
    if key == "scratch" and record.machine.job_id and record.case.get(key):
        return record.case[key].replace(record.machine.job_id, "$SLURM_JOB_ID")
    return value_of(record, key)


def settings_of(record: Record, keys: Iterable[str]) -> tuple[str, ...]:
    return tuple(value_text(setting_of(record, key)) for key in keys)


def by_settings(
    records: Iterable[Record], keys: Collection[str]
) -> dict[tuple[str, ...], list[Record]]:
    return group_by(records, lambda record: settings_of(record, keys))


def _compiler_version(record: Record) -> str | None:
    """Such as gcc 12.2.0, without the packager's remarks."""
    words = re.sub(r"\([^()]*\)|\bversion\b", "", record.machine.compiler or "").split()
    return " ".join(words) or None


def telling_keys(
    records: Sequence[Record], among: Iterable[str] = SETTINGS, always: Collection[str] = LEADING
) -> list[str]:
    """The keys that tell `records` apart.

    One that merely follows from the keys before it is left out, unless it is in `always`.
    """
    chosen = []
    rows: list[tuple[str, ...]] = [()] * len(records)
    for key in with_tags(among, records):
        values = [setting_of(record, key) for record in records]
        if all(value == values[0] for value in values):
            continue
        # A case that never ran leaves unset what a run resolves, which is no difference.
        seen = {
            (() if key in always else row, value_text(value))
            for row, value, record in zip(rows, values, records, strict=True)
            if value is not None or record.status in ("ok", "invalid")
        }
        if len(seen) > len({row for row, _ in seen}):
            chosen.append(key)
            rows = [(*row, value_text(value)) for row, value in zip(rows, values, strict=True)]
    return chosen


@dataclass(frozen=True)
class Selection:
    """A run must have one of the wanted values of every key, and one of the ids if any."""

    wanted: dict[str, set[str]]
    ids: Sequence[str] = ()
    last: int | None = None

    def of(self, records: Sequence[Record]) -> list[Record]:
        chosen = [record for record in records if self._holds_for(record)]
        return chosen[-self.last :] if self.last else chosen

    def _holds_for(self, record: Record) -> bool:
        if self.ids and not any(part in record.id for part in self.ids):
            return False
        return all(text_of(record, key) in texts for key, texts in self.wanted.items())


def read_conditions(
    conditions: Iterable[str], records: Sequence[Record] = ()
) -> dict[str, set[str]]:
    wanted: dict[str, set[str]] = {}
    for key, value in (read_condition(condition, records) for condition in conditions):
        wanted.setdefault(key, set()).add(value)
    return wanted


def read_condition(condition: str, records: Iterable[Record] = ()) -> tuple[str, str]:
    """`KEY=VALUE`, with the value as a record holds it. The key may be a tag of `records`."""
    spelling, equals, value = condition.partition("=")
    if not equals:
        raise InputError(f"--where takes KEY=VALUE, such as ranks=4, not {condition!r:.60}")
    if key_spelling(spelling) == "tag" and "=" in value:
        return read_condition(f"tag.{value}", records)
    key = key_name(spelling, records)
    return key, value_text(_read(key, value))


def _read(key: str, value: str) -> object:
    if key in KEYS:
        return read_value(key, value)
    try:
        if key == "status":
            return values.choice(*get_args(Status))(value)
        return values.integer(0)(value) if key in ("ranks", "nodes", "launch") else value
    except ValueError as error:
        raise InputError(f"{key} {error}") from None
