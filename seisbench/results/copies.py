"""Entries that share an id. True copies count once, and any others are refused."""

import json
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, TypeVar

from seisbench.errors import InputError
from seisbench.identity import linked
from seisbench.record import CheckResult, Part, Prediction, Record
from seisbench.results.layout import Field, runs_of_planes
from seisbench.text import printable

Stored = Record | CheckResult | Prediction
Entry = TypeVar("Entry", bound=Stored)
Place = TypeVar("Place")

_NOUNS = {Record: "run", CheckResult: "check", Prediction: "prediction"}


class CopiesDifferError(InputError):
    """Nothing tells which of the two is true, so neither may be used."""

    def __init__(self, entry: Stored, first: object, second: object, difference: str) -> None:
        cause = f"{_NOUNS[type(entry)]} {entry.id} differs between {first} and {second}"
        super().__init__(
            printable(f"{cause} ({difference})"),
            "one of them was changed after it was stored, so leave that one out",
        )


def each_once(found: Iterable[tuple[Entry, Place]]) -> list[tuple[Entry, Place]]:
    """Each entry with the first place that holds it, oldest first."""
    firsts: dict[tuple[type, str], tuple[Entry, Place]] = {}
    for entry, place in found:
        first, first_place = firsts.setdefault((type(entry), entry.id), (entry, place))
        if entry is not first and (difference := next(_differences(first, entry, ""), None)):
            raise CopiesDifferError(entry, first_place, place, difference)
    return sorted(firsts.values(), key=lambda pair: (pair[0].created, pair[0].id))


def joined(places: Mapping[str, Iterable[Record]]) -> list[Record]:
    """The runs of several named places, oldest first and each once."""
    once = each_once((run, name) for name in places for run in places[name])
    return linked([run for run, _ in once])


def differing_array(first: Mapping[str, Field], second: Mapping[str, Field]) -> str | None:
    """The name of an array that the two do not hold alike. One may have been stripped of some."""
    fewer, more = sorted((first, second), key=len)
    for name, one in fewer.items():
        if name not in more:
            return name
        other = more[name]
        if (one.shape, one.dtype) != (other.shape, other.dtype):
            return name
        # Bytes are compared, since the NaN of an invalid run is not equal to itself.
        if any(one[part].tobytes() != other[part].tobytes() for part in runs_of_planes(one)):
            return name
    return None


def _differences(first: Any, second: Any, name: str) -> Iterator[str]:
    """A merge adds its release's keys with their defaults, so unknown keys need not be in both."""
    if isinstance(first, Part) and isinstance(second, Part):
        unstored = {key for key, field in type(first).model_fields.items() if field.exclude}
        others = {key: value for key, value in second if key not in unstored}
        members = [(key, value, others[key]) for key, value in first if key in others]
    elif isinstance(first, dict) and isinstance(second, dict):
        members = [(key, first.get(key), second.get(key)) for key in first | second]
    elif _is_list(first) and _is_list(second) and len(first) == len(second):
        members = [(str(index), one, second[index]) for index, one in enumerate(first)]
    else:
        if first != second and _text(first) != _text(second):
            yield f"{name}: {_text(first):.40} and {_text(second):.40}"
        return
    for key, one, other in members:
        yield from _differences(one, other, f"{name}.{key}" if name else key)


def _is_list(value: object) -> bool:
    return isinstance(value, list | tuple)


def _text(value: object) -> str:
    return json.dumps(value, default=dict, ensure_ascii=False)
