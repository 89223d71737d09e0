"""Raw binary, which says nothing of itself: its type is the one in which it makes sense."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from seisbench.earth.formats.content import Content
from seisbench.earth.formats.flat import FlatArray
from seisbench.earth.formats.request import Request
from seisbench.earth.formats.stored import PIECE_POINTS, Shape, shape_text, type_name
from seisbench.earth.model import Array
from seisbench.earth.quantities import SLOWNESSES, in_own_unit, quantity_of
from seisbench.errors import InputError

Type = np.dtype[Any]

_RECOGNISED = ("float32", "float64", "int16", "int32", "int64")
_BYTE_ORDERS = {"little-endian": "<", "big-endian": ">"}
LAYOUTS = ("depth-fastest", "x-fastest")
_WORDS = {
    "type": (*_RECOGNISED, "float16", "int8", "uint8", "uint16", "uint32", "uint64"),
    "byte order": tuple(_BYTE_ORDERS),
    "layout": LAYOUTS,
}
_SAMPLE_WORDS = 2**15
_MOST_STRAYS = 0.25
_TREND_DOWN_A_TRACE = 0.2  # of its mean; rows along x seldom change so much on average


class _Sense(NamedTuple):
    """How a sample looks when read as one type."""

    plausible: float
    """The share of values that the field could have."""
    ordinary: float
    """The share of a size that anyone would store; bytes read wrongly are seldom so."""
    is_round: bool


def open_raw(request: Request, content: Content, shape: Shape | None, kind: str) -> FlatArray:
    said = request.choices(_WORDS)
    types = [
        np.dtype(order + np.dtype(name).str[1:])
        for name in ([said["type"]] if "type" in said else _RECOGNISED)
        for word, order in _BYTE_ORDERS.items()
        if said.get("byte order", word) == word
    ]
    types = list(dict.fromkeys(types))  # a single byte has no order
    sample = _sample(content)
    overall = _likeliest(request, sample, types)[0]
    shape = request.as_batch(shape, content.size // overall.itemsize)
    fitting = [t for t in types if shape and t.itemsize * math.prod(shape) == content.size]
    likely = _likeliest(request, sample, fitting)
    if shape is None or not likely or _is_other_size(request, content, sample, likely[0], overall):
        raise InputError(_wrong_size(request, content, shape, overall))
    if len(likely) > 1:
        raise InputError(_ambiguous(request, sample, likely))
    fortran = said.get("layout") == "x-fastest"
    description = f"{kind}, {type_name(likely[0])}{', x fastest' if fortran else ''}"
    doubt = "" if "layout" in said else layout_doubt(request, content, shape, likely[0])
    return FlatArray.without_gaps(
        content, shape, likely[0], description, fortran=fortran, doubt=doubt
    )


def _sample(content: Content) -> NDArray[np.uint64]:
    """Eight-byte words from all over the file, leaving out zeros, which read alike in any type."""
    block_bytes = 8 * PIECE_POINTS
    share = max(1, _SAMPLE_WORDS // math.ceil(content.size / block_bytes))
    kept = []
    with content.opened() as read:
        for start in range(0, content.size, block_bytes):
            block = read(start, block_bytes)
            words = np.frombuffer(block + bytes(-len(block) % 8), np.uint64)
            words = words[words != 0]
            # Even strides could fall on one depth of every trace.
            picks = np.random.default_rng(0).choice(len(words), min(share, len(words)), False)
            kept.append(words[np.sort(picks)])
    return np.concatenate(kept)


def _decoded(sample: NDArray[Any], dtype: Type) -> Array:
    with np.errstate(invalid="ignore"):
        return sample.view(dtype).astype(np.float64)


def _sense(request: Request, sample: NDArray[Any], dtype: Type) -> _Sense:
    quantity, values = quantity_of(request.field), _decoded(sample, dtype)
    if not quantity.positive:
        values = values[values != 0]
    if (unit := request.said("unit")) in SLOWNESSES:
        values = np.nan_to_num(in_own_unit(values, unit))
    if not values.size:
        return _Sense(0, 0, is_round=False)
    huge = np.abs(values) >= 1e7
    ordinary = (np.abs(values) > 1e-8) & ~huge
    # A field that fades to zero is mostly tiny, so there huge values say more than ordinary ones.
    trust = 1.0 if quantity.positive else float(1 - huge.mean()) ** 16
    kept = values[ordinary]
    return _Sense(
        plausible=trust * float((quantity.plausible(values) & ordinary).mean()),
        ordinary=trust * float(ordinary.mean()),
        is_round=not (kept % np.where(np.abs(kept) < 1000, 10, 50)).any(),
    )


def _likeliest(request: Request, sample: NDArray[np.uint64], types: list[Type]) -> list[Type]:
    """The best type, and those about as good."""
    senses = {dtype: _sense(request, sample, dtype) for dtype in types}
    floats = {dtype: sense for dtype, sense in senses.items() if dtype.kind == "f"}
    if any(sense.ordinary > 0.9 for sense in floats.values()):
        # A short float such as 2.5, reversed, is a small integer, but seldom a round one.
        senses = {t: sense for t, sense in senses.items() if t in floats or sense.is_round}
    scores = {dtype: sense.plausible for dtype, sense in senses.items()}
    for dtype, sense in floats.items():  # so that unphysical floats are quoted as they were saved
        scores[dtype] = max(sense.plausible, 0.4 * sense.ordinary)
    ranked = sorted(scores, key=lambda dtype: -scores[dtype])
    # With no sense in any type there is nothing to choose between, and the scan will say why.
    return [t for t in ranked if scores[t] > 0.9 * scores[ranked[0]]] or ranked[:1]


def _is_other_size(
    request: Request, content: Content, sample: NDArray[np.uint64], fitting: Type, overall: Type
) -> bool:
    """Whether -d is out by a factor of two, which another type's width would hide."""
    # Halves of values are often zero, so only a field that is never zero can tell; vp is one.
    if fitting.itemsize == overall.itemsize or not quantity_of(request.field).positive:
        return False
    if _sense(request, sample, overall).plausible < 0.9:
        return False
    if overall.kind != "f" or overall.itemsize > fitting.itemsize:
        return _sense(request, sample, fitting).plausible < 0.9
    # Two float32 can pass for one float64; but the halves of a true float64 are unlike each other.
    start = _start(content, overall)
    return _roughness(start, 1) <= 1.1 * _roughness(start, 2)


def _wrong_size(request: Request, content: Content, shape: Shape | None, dtype: Type) -> str:
    path, (count, spare) = content.path, divmod(content.size, dtype.itemsize)
    start = _start(content, dtype)
    if quantity_of(request.field).positive and _share_that_no_field_has(start) > _MOST_STRAYS:
        return (
            f"{path} is in no format that is known, and as raw binary it is not all "
            f"{request.field} values; if it is cut short or has headers, copy or convert it again"
        )
    holds = f"{content.size} bytes" if spare else f"{count} {dtype.name} values"
    if shape is None:
        cause = f"{path} holds {holds}, and does not record their shape"
    else:
        needs = math.prod(shape)
        cause = f"{path} holds {holds} but a {shape_text(shape)} grid has {needs} points"
    return f"{cause}; {shapes_that_fit(request, content, dtype)}"


def _share_that_no_field_has(values: Array) -> float:
    """Headers and text, read as numbers, are zero, negative, tiny or huge."""
    return float(np.mean((values < 1e-9) | (values > 1e7))) if values.size else 1.0


def shapes_that_fit(request: Request, content: Content, dtype: Type) -> str:
    """The mend for a shape that is wrong or missing."""
    count, spare = divmod(content.size, dtype.itemsize)
    if not (shapes := [] if spare else _shapes(_start(content, dtype), count)):
        return "no grid fits, so check that it is complete and has no header"
    is_x_fastest = request.said("axes") == "depth-first" or "x-fastest" in request.words
    examples = (f"-d {' '.join(map(str, sizes[:: -1 if is_x_fastest else 1]))}" for sizes in shapes)
    return f"give sizes whose product is {count}, depth last, such as {' or '.join(examples)}"


def _shapes(start: Array, count: int) -> list[Shape]:
    """Shapes of `count` points whose depth makes neighbouring traces most alike."""
    depths = [size for size in _divisors(count) if 2 * size <= len(start)]
    if not depths:
        return []
    depth = min(depths, key=lambda size: _roughness(start, size))
    if depth == depths[0]:
        # Rows along x are too smooth for that, but the values jump where each one ends.
        jumps = {size: _jump(start, size) for size in depths}
        depth = next(size for size in depths if jumps[size] >= 0.8 * max(jumps.values()))
    traces = count // depth
    widths = [size for size in _divisors(traces) if size**2 <= traces]
    return [(traces, depth), *((traces // width, width, depth) for width in widths[-1:])]


def _divisors(count: int) -> list[int]:
    """Those that leave at least three points along both axes."""
    small = [size for size in range(3, math.isqrt(count) + 1) if count % size == 0]
    return sorted({*small, *(count // size for size in small)})


def _start(content: Content, dtype: Type) -> Array:
    data = content.read(0, PIECE_POINTS * dtype.itemsize)
    values = _decoded(np.frombuffer(data, dtype, len(data) // dtype.itemsize), dtype)
    return np.nan_to_num(values).clip(-1e12, 1e12)


def _roughness(values: Array, stride: int) -> float:
    return float(np.abs(values[stride:] - values[:-stride]).mean())


def layout_doubt(request: Request, content: Content, shape: Shape, dtype: Type) -> str:
    """A reversed -d fits the file as well as the right one, but scrambles the traces."""
    start, other, own = _start(content, dtype), shape[0], shape[-1]
    if request.said("index") or len(request.said("axes")) in (2, 3) or 2 * max(shape) > len(start):
        return ""
    # Rows show as a likeness of values a row apart, or as a jump where each one ends. Within a
    # long trace, values only a few samples apart are alike too.
    are_alike = 3 * _roughness(start, other) < min(
        _roughness(start, own), _roughness(start, other // 2 or 1)
    )
    if not (are_alike or _jump(start, other) > max(1.5 * _jump(start, own), 3 * _jump(start, 1))):
        return ""
    means = start[: len(start) // other * other].reshape(-1, other).mean(axis=0)
    are_traces = np.ptp(means) > _TREND_DOWN_A_TRACE * abs(means.mean())
    is_depth_first = request.said("axes") == "depth-first"
    if are_traces == is_depth_first:  # -d is right
        mend = request.changed(dropping=["axes"]).example(*["depth-first"] * (not are_traces))
    else:
        mend = f"-d {' '.join(map(str, shape if is_depth_first else shape[::-1]))}"
    return f"{content.path} seems to have rows of {other} values, not {own}; if so, give {mend}"


def _jump(values: Array, row: int) -> float:
    """The mean change from the end of one row to the start of the next."""
    return float(abs(values[row::row] - values[row - 1 : -1 : row]).mean())


def _ambiguous(request: Request, sample: NDArray[np.uint64], types: list[Type]) -> str:
    readings = " or ".join(
        f"{type_name(dtype)} (values such as {max(_decoded(sample[:1], dtype), key=abs):g})"
        for dtype in types[:2]
    )
    words = type_name(types[0]).replace(" ", ",")
    return f"{request.file.path} could be {readings}; say which, as in {request.example(words)}"
