"""A source of several elements, such as air guns, each with its own place, weight and delay."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from seisbench.earth.band_limited import TimeMap, resampling
from seisbench.earth.model import Array
from seisbench.errors import InputError
from seisbench.io.formats.stored import shape_text, xyz
from seisbench.io.input_file import reading, split_words, stamp
from seisbench.io.quantities import METRES_IN
from seisbench.io.table import Form, Table, Words, read_table

_NAMES = (
    *(("x", "d?x|xoffset|offsetx"), ("y", "d?y|yoffset|offsety"), ("z", "d?z|zoffset|offsetz")),
    *(("weight", "weight|amplitude|strength"), ("delay", "delay")),
    ("number", "name|gun|element|number|id"),
)
_UNITS = {**METRES_IN, "ms": 1.0, "s": 1e3, "us": 1e-3}
_MOST_ELEMENTS = 1000  # Every rank holds a copy of the wavelet for each.


@dataclass(frozen=True)
class SourceArray:
    offsets: Array
    """A row for each element, in metres from the shot's position, depth last."""
    weights: Array
    delays: Array
    """In ms."""

    @classmethod
    def point(cls, ndim: int) -> Self:
        return cls(np.zeros((1, ndim)), np.ones(1), np.zeros(1))

    @property
    def extent(self) -> Array:
        """The least and the greatest offset along each axis."""
        return np.array([self.offsets.min(axis=0), self.offsets.max(axis=0)])

    def placed(self, source: Array) -> Array:
        """Each element's position. None is above the model, even while a survey is being tuned."""
        return np.maximum(source + self.offsets, 0)

    def fired(self, wavelet: Array, step: float) -> Array:
        """Each element's column, from a wavelet whose values are `step` ms apart."""
        columns = [delay(wavelet[:, None]) for delay in self._delays(len(wavelet), step)]
        return np.asarray(np.hstack(columns) * self.weights)

    def heard(self, columns: Array, step: float) -> Array:
        """The transpose of `fired`."""
        pairs = zip(self._delays(len(columns), step), (columns * self.weights).T, strict=True)
        return np.asarray(sum(delay.transposed()(each[:, None])[:, 0] for delay, each in pairs))

    def _delays(self, rows: int, step: float) -> list[TimeMap]:
        maps = {delay: resampling(-delay / step, 1, rows, rows) for delay in set(self.delays)}
        return [maps[delay] for delay in self.delays]


def read_source_array(name: str, ndim: int) -> SourceArray:
    """`name` is `FILE` or `FILE:WORDS`."""
    path, words = split_words(name)
    file, form = stamp(path), Form("element", tuple(xyz(ndim)), _NAMES, _UNITS)
    with reading(file.path, "a source array"):
        table = read_table(file, Words.parse(file, words, form), form)
        if not isinstance(table, Table):
            raise InputError(
                f"{path} holds {shape_text(table.shape)} numbers without names",
                "give a text table with the header " + ",".join((*xyz(ndim), "weight", "delay")),
            )
        columns = _columns(table, form.quantities)
        named = (_UNITS[unit] for heading in table.names for unit in form.units_in(heading))
        quantities = {column: name for name, column in columns.items()}
        if set(named) - {1} or set(table.unit_sizes(quantities)) - {1}:
            raise InputError(f"{path} has other units", "give offsets in m, and delays in ms")
        found = dict(zip(columns, table.numbers(list(columns.values())).T, strict=True))
    count = len(table.rows)
    array = SourceArray(
        np.column_stack([found[axis] for axis in form.quantities]),
        found.get("weight", np.ones(count)),
        found.get("delay", np.zeros(count)),
    )
    if count > _MOST_ELEMENTS:
        raise InputError(f"{path} has {count:,} elements", f"give at most {_MOST_ELEMENTS:,}")
    if not np.isfinite([*found.values()]).all():
        raise InputError(f"{path} holds a number that is not finite", "mend it")
    if ndim == 2 and found.get("y", np.zeros(1)).any():
        raise InputError(f"{path} has offsets along y, but the grid is 2-D", "drop that column")
    if not array.weights.any():
        raise InputError(f"every weight in {path} is 0", "give each element's strength, such as 1")
    if array.delays.min() < 0:
        raise InputError(f"{path} has a negative delay", "count delays from the first element's")
    return array


def _columns(table: Table, axes: tuple[str, ...]) -> dict[str, int]:
    """By quantity. No column goes unread, lest a misspelt weight or delay be lost."""
    if not any(table.names):
        if table.width != len(axes):
            raise table.unnamed(f"has {table.width} columns and no header that fits")
        return dict(zip(axes, range(table.width), strict=True))
    named = {name: table.column_of(name) for name, _ in _NAMES}
    for column, heading in enumerate(table.names):
        if column not in named.values() and heading != "_":
            raise table.unnamed(f"has a column {heading!r:.30}: no offset, weight or delay")
    if missing := [axis for axis in axes if named[axis] is None]:
        raise table.unnamed(f"has no column that is named {missing[0]}")
    return {name: n for name, n in named.items() if n is not None and name != "number"}
