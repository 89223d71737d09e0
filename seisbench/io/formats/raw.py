"""Raw binary, which says nothing of itself; and the same between Fortran's record marks."""

import itertools
import math
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from seisbench.errors import InputError
from seisbench.io import Array
from seisbench.io.formats.content import Content, decoded
from seisbench.io.formats.flat import FlatArray
from seisbench.io.formats.request import Request
from seisbench.io.formats.rows import LAYOUTS, first_values, layout_doubt, shapes_that_fit
from seisbench.io.formats.stored import Shape, shape_text, type_name
from seisbench.io.quantities import quantity_of

Type = np.dtype[Any]

_RECOGNISED = ("float32", "float64", "int16", "int32", "int64")
_BYTE_ORDERS = {"little-endian": "<", "big-endian": ">"}
_WORDS = {
    "type": (*_RECOGNISED, "float16", "int8", "uint8", "uint16", "uint32", "uint64"),
    "byte order": tuple(_BYTE_ORDERS),
    "layout": LAYOUTS,
}
_BLOCK_BYTES, _SAMPLED_WORDS = 2**22, 2**15
_TINY, _HUGE = 1e-8, 1e7  # Bytes that are read as the wrong type are seldom between these.
# Records of sizes, spacings or a title may come first.
_MOST_PREAMBLES, _LONGEST_PREAMBLE = 8, 96
_RECORDS_TRIED = 16


def open_raw(
    request: Request, content: Content, shape: Shape | None, kind: str = "raw"
) -> FlatArray:
    said, sample = request.choices(_WORDS), _sample(content)
    names = [said["type"]] if "type" in said else _RECOGNISED
    orders = [_BYTE_ORDERS[said["byte order"]]] if "byte order" in said else "<>"
    types = [np.dtype(order + np.dtype(name).str[1:]) for name in names for order in orders]
    with np.errstate(invalid="ignore"):
        readings = {dtype: sample.view(dtype).astype(float) for dtype in types}
    shape, dtype = _shape_and_type(request, content, shape, readings)
    fortran = said.get("layout") == "x-fastest"
    description = f"{kind}, {type_name(dtype)}{', x fastest' if fortran else ''}"
    doubt = "" if "layout" in said else layout_doubt(request, content, shape, dtype)
    return FlatArray.without_gaps(content, shape, dtype, description, fortran=fortran, doubt=doubt)


def _shape_and_type(
    request: Request, content: Content, shape: Shape | None, readings: dict[Type, Array]
) -> tuple[Shape, Type]:
    """The only type that fits the size and gives values that the field can have."""
    plausible = _plausible(request, readings)
    ranked = sorted(readings, key=lambda t: -_ordinary(readings[t]) - 0.5 * (t.kind == "f"))
    likeliest = (plausible or ranked)[0]
    shape = request.as_batch(shape, content.size // likeliest.itemsize)
    fitting = [t for t in ranked if shape and t.itemsize * math.prod(shape) == content.size]
    chosen = [dtype for dtype in fitting if dtype in plausible]
    if not (shape and fitting) or (plausible and likeliest.kind == "f" and not chosen):
        raise _wrong_size(request, content, shape, likeliest)
    if not chosen:
        # The scan will quote a value that is wrong, in the type that it was likely saved in.
        is_wrong = not readings[fitting[0]].size or not _is_in_range(request, readings[fitting[0]])
        chosen = fitting[:1] if is_wrong else fitting
    elif request.field == "vp" and chosen[0].itemsize > likeliest.itemsize == 4:
        # Two float32 can pass for one float64; but the halves of a true float64 are unalike.
        first, second = readings[likeliest].reshape(-1, 2).T
        if abs(first - second).mean() <= np.ptp(first):
            raise _wrong_size(request, content, shape, likeliest)
    if len(chosen) > 1:
        examples = (f"{type_name(t)} (values such as {readings[t].max():g})" for t in chosen[:2])
        raise InputError(
            f"{content.path} could be {' or '.join(examples)}",
            f"say which, as in {request.example(*type_name(chosen[0]).split()[::-1])}",
        )
    return shape, chosen[0]


def _sample(content: Content) -> NDArray[np.uint64]:
    """Eight-byte words from all over the file, leaving out zeros, which read alike in any type."""
    share, kept = max(1, _SAMPLED_WORDS // math.ceil(content.size / _BLOCK_BYTES)), []
    for start in range(0, content.size, _BLOCK_BYTES):
        block = content.read(start, _BLOCK_BYTES)
        words = np.frombuffer(block, np.uint64, len(block) // 8)
        words = words[words != 0]
        # Even strides could fall on one depth of every trace.
        kept.append(np.random.default_rng(0).choice(words, min(share, len(words)), False))
    return np.concatenate(kept)


def _plausible(request: Request, readings: dict[Type, Array]) -> list[Type]:
    types = [t for t, values in readings.items() if values.size and _is_in_range(request, values)]
    types = [t for t in types if abs(readings[t]).max() > _TINY]
    types = [t for t in types if _ordinary(readings[t]) > 0.9] or types
    # A short float such as 2.5, reversed, is a small integer, but seldom a round one.
    widths = {t.itemsize for t in readings if t.kind == "f" and _ordinary(readings[t]) > 0.9}
    doubted = [t for t in types if t.kind != "f" and t.itemsize in widths]
    return [t for t in types if t not in doubted or _is_round(request, readings[t])]


def _is_round(request: Request, values: Array) -> bool:
    if request.field in ("qp", "qs") and values.max() < 256:  # any such Q is usual
        return True
    return not (values % np.where(abs(values) < 1000, 10, 50)).any()


def _is_in_range(request: Request, values: Array) -> bool:
    quantity, unit = quantity_of(request.field), request.said("unit")
    if quantity.zero_in_a_fluid and values.any():
        values = values[values != 0]
    units = [unit] if unit else quantity.recognised
    return any(quantity.fits(values.min(), values.max(), each) for each in units)


def _ordinary(values: Array) -> float:
    """The share of those other than 0 that are neither tiny nor huge."""
    sizes = abs(values[values != 0])
    return 1 - float(((sizes < _TINY) | (sizes > _HUGE)).mean()) if sizes.size else 0.0


def _wrong_size(request: Request, content: Content, shape: Shape | None, dtype: Type) -> InputError:
    start = first_values(content, dtype)
    if request.field == "vp" and ((start > 1e-9) & (start < _HUGE)).sum() < 0.75 * len(start):
        return InputError(
            f"{content.path} is in no format that is known, and as raw binary it is not all vp",
            "if it is cut short or has headers, copy or convert it again",
        )
    count, spare = divmod(content.size, dtype.itemsize)
    cause = f"{content.path} holds " + (
        f"{content.size} bytes" if spare else f"{count} {dtype.name} values"
    )
    if shape:
        cause += f" but a {shape_text(shape)} grid has {math.prod(shape)} points"
    else:
        cause += ", and does not record their shape"
    return InputError(cause, shapes_that_fit(request, content, dtype))


class _Records(NamedTuple):
    """The length of each stands before and after it."""

    starts: range
    length: int


def has_records(content: Content) -> bool:
    return bool(_records(content))


def open_records(request: Request, content: Content, shape: Shape | None) -> FlatArray:
    values, _ = decoded(content, _join_records, _records(content))
    return open_raw(request, values, shape, "Fortran records")


def _records(content: Content) -> _Records | None:
    """The whole array may be one record, or each trace or plane one, perhaps after short ones."""

    def is_marked(start: int) -> bool:
        """Raw integers that are all alike would pass, so the values must differ from the mark."""
        ends = {content.read(at, width) for at in (start, start + width + length)}
        return length > 0 and ends == {mark} and content.read(start + width, 2 * width) != 2 * mark

    for width, endian in itertools.product((4, 8), ("little", "big")):
        first = 0
        for _ in range(1 + _MOST_PREAMBLES):
            length = int.from_bytes(mark := content.read(first, width), endian)  # type: ignore[arg-type]
            count, spare = divmod(content.size - first, stride := length + 2 * width)
            tried = range(first, content.size, stride)[:: 1 + count // _RECORDS_TRIED]
            if count and not spare and all(map(is_marked, tried)):
                return _Records(range(first + width, content.size, stride), length)
            if length > _LONGEST_PREAMBLE or not is_marked(first):
                break
            first += stride
    return None


def _join_records(source: Content, target: BinaryIO, records: _Records) -> None:
    with source.open() as stream:
        for start in records.starts:
            stream.seek(start)
            for done in range(0, records.length, _BLOCK_BYTES):
                target.write(stream.read(min(_BLOCK_BYTES, records.length - done)))
