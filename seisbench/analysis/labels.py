"""Runs and their keys in words."""

import re
from collections.abc import Iterable, Sequence

from seisbench.record import BEFORE_IT_WAS_A_KEY, Record
from seisbench.results import keys
from seisbench.text import value_text

_UNSET_IN_A_RUN = ("task", "shots", "snapshots", "compress", "ranks_per_shot")
"""A finished run may leave these unset. Other leading keys are unset only if a case never ran."""
_PHRASES = {
    "scheme": "{} scheme",
    "space_order": "order {}",
    "time_order": "time order {}",
    "weights": "{} weights",
    "ranks": "{} ranks",
    "threads": "{} threads",
    "nodes": "{} nodes",
    "steps": "{} steps",
    "shots": "{} shots",
    "ranks_per_shot": "{} ranks a shot",
    "snapshot_every": "a snapshot every {} steps",
    "compress": "{} bits a value",
}
_WHOLE_PHRASES = {
    ("free_surface", "on"): "free surface",
    ("free_surface", "off"): "no free surface",
    ("time_correction", "on"): "time correction",
    ("time_correction", "off"): "no time correction",
    ("snapshots", "memory"): "snapshots in memory",
    ("snapshots", "checkpoints"): "checkpoints",
    ("snapshots", "disk"): "snapshots on disk",
    ("ranks_per_shot", "1"): "1 rank a shot",
    ("snapshot_every", "1"): "a snapshot every step",
    ("compress", ""): "not compressed",
    ("compiler", ""): "the default compiler",
    ("cflags", ""): "no further flags",
}
_SELF_EVIDENT = (
    *("problem", "task", "operator", "variant", "shape", "boundary", "dtype", "device"),
    *("arch", "cpu", "gpu", "compiler", "compiler_version", "mpi_library"),
)
_GOES_WITHOUT_SAYING = {
    *(("time_order", "2"), ("arch", "unknown"), ("device", "cpu")),
    *((key, value_text(value)) for key, value in BEFORE_IT_WAS_A_KEY.items()),
}


def heading(key: str) -> str:
    return {"space_order": "order", "ranks_per_shot": "ranks/shot"}.get(key, keys.name_of(key))


def unit(record: Record) -> str:
    """That of `keys.rate_of`."""
    return "shots an hour" if record.survey else "GPts/s"


def phrase(key: str, text: str) -> str:
    """One key and its value in words: tti, order 8, 1 rank, mpi_mode diag."""
    if whole := _WHOLE_PHRASES.get((key, text)):
        return whole
    if key in _SELF_EVIDENT and text:
        return text
    if key == "shots" and not text.isdigit():
        return f"shots {text or 'unset'}"
    if key not in _PHRASES:
        return f"{keys.name_of(key)} {text or 'unset'}"
    words = _PHRASES[key].format(text or "unset")
    return words.removesuffix("s") if text == "1" and words.startswith("1 ") else words


def label(record: Record, by: Iterable[str], briefly: bool = False) -> str:
    """A run in words, by those of these keys that it has."""
    work = keys.value_of(record, "task") or keys.value_of(record, "operator")
    if work in ("model", "forward"):  # These keep no snapshots.
        by = [key for key in by if key != "snapshot_every"]
    words = _brief if briefly else keys.text_of
    return ", ".join(phrase(key, text) for key in by if (text := words(record, key)))


def _brief(record: Record, key: str) -> str:
    """Files go by their names, without their folders."""
    text = keys.text_of(record, key)
    return re.sub(r"(?<![^ =])/[^:=]*/", "", text) if key in (*keys.FILES, "field") else text


def names(records: Sequence[Record], but: Iterable[str] = ()) -> list[str]:
    """The shortest labels that tell `records` apart."""
    telling = keys.telling_keys(records, keys.settings_but(but, records))
    if any(map(keys.is_emulated, records)):
        telling.append("device")
    shown = [*dict.fromkeys(["problem", "task", *telling])]
    whole, brief = ([label(record, shown, each) for record in records] for each in (False, True))
    return brief if len(set(brief)) == len(set(whole)) else whole


def common_label(records: Sequence[Record], but: Iterable[str] = ()) -> str:
    """What all the runs share, of the keys that a reader wants to know first."""
    left_out = set(but)
    if any(keys.value_of(record, "task") for record in records):
        left_out.add("operator")  # A survey's task says more than the operator that it runs.
    words = []
    for key in keys.with_tags([*keys.LEADING, "tag"], records):
        texts = {keys.text_of(record, key) for record in records}
        if key in left_out or ("" in texts and (key in _UNSET_IN_A_RUN or keys.is_tag(key))):
            continue
        texts.discard("")
        if len(texts) == 1 and (key, *texts) not in _GOES_WITHOUT_SAYING:
            words.append(phrase(key, *texts))
    return ", ".join(words)
