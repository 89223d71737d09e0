"""Raw binary, which says nothing of itself: its type is the one in which it makes sense."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from seisbench.earth.formats.flat import FlatArray, axis_order
from seisbench.earth.formats.request import Request
from seisbench.earth.formats.stored import PIECE_POINTS, Shape, shape_text, type_name
from seisbench.earth.input_file import Stamp
from seisbench.earth.model import Array
from seisbench.earth.quantities import QUANTITIES
from seisbench.errors import InputError

Type = np.dtype[Any]

_RECOGNISED = ("float32", "float64", "int16", "int32", "int64")
_BYTE_ORDERS = {"little-endian": "<", "big-endian": ">"}
_WORDS = {
    "type": (*_RECOGNISED, "float16", "int8", "uint8", "uint16", "uint32", "uint64"),
    "byte order": tuple(_BYTE_ORDERS),
    "layout": ("depth-fastest", "x-fastest"),
}
_SAMPLE_WORDS = 2**15


def open_raw(request: Request, shape: Shape | None) -> FlatArray:
    said = request.choices(_WORDS)
    types = [
        np.dtype(order + np.dtype(name).str[1:])
        for name in ([said["type"]] if "type" in said else _RECOGNISED)
        for word, order in _BYTE_ORDERS.items()
        if said.get("byte order", word) == word
    ]
    types = list(dict.fromkeys(types))  # a single byte has no order
    sample = _sample(request.file)
    fitting = [t for t in types if shape and t.itemsize * math.prod(shape) == request.file.size]
    likely = _likeliest(request.field, sample, fitting)
    overall = _likeliest(request.field, sample, types)[0]
    if shape is None or not likely or _is_other_size(request.field, sample, likely[0], overall):
        raise InputError(_wrong_size(request, shape, overall))
    if len(likely) > 1 and sample.any():
        raise InputError(_ambiguous(request, sample, likely))
    fortran = said.get("layout") == "x-fastest"
    description = f"raw, {type_name(likely[0])}{', x fastest' if fortran else ''}"
    axes = axis_order(shape, fortran=fortran)
    doubt = "" if "layout" in said else _layout_doubt(request, shape, likely[0])
    return FlatArray(request.file.path, shape, description, axes, likely[0], doubt=doubt)


def _sample(file: Stamp) -> NDArray[np.uint64]:
    """Eight-byte words from all over the file, leaving out zeros, which read alike in any type."""
    block_bytes = 8 * PIECE_POINTS
    share = max(1, _SAMPLE_WORDS // math.ceil(file.size / block_bytes))
    kept = []
    with file.path.open("rb") as stream:
        while block := stream.read(block_bytes):
            words = np.frombuffer(block + bytes(-len(block) % 8), np.uint64)
            words = words[words != 0]
            # Even strides could fall on one depth of every trace.
            picks = np.random.default_rng(0).choice(len(words), min(share, len(words)), False)
            kept.append(words[np.sort(picks)])
    return np.concatenate(kept)


def _decoded(sample: NDArray[Any], dtype: Type) -> Array:
    with np.errstate(invalid="ignore"):
        return sample.view(dtype).astype(np.float64)


def _sense(field: str, sample: NDArray[np.uint64], dtype: Type) -> float:
    """From 0 to 1: how much of the sample looks like this field when read as `dtype`."""
    values = _decoded(sample, dtype)
    if not QUANTITIES[field].positive:
        values = values[values != 0]
    if not values.size:
        return 0.0
    # Bytes in the wrong order or type give sizes that nobody would store.
    ordinary = (np.abs(values) > 1e-8) & (np.abs(values) < 1e7)
    plausible = float((QUANTITIES[field].plausible(values) & ordinary).mean())
    # Ordinary floats count for a little, so that unphysical ones are quoted as they were saved.
    return max(plausible, 0.4 * float(ordinary.mean()) if dtype.kind == "f" else 0.0)


def _likeliest(field: str, sample: NDArray[np.uint64], types: list[Type]) -> list[Type]:
    """The best type and those about as good. A round float, reversed, is a small integer."""
    sense = {dtype: _sense(field, sample, dtype) for dtype in types}
    ranked = sorted(types, key=lambda dtype: -sense[dtype])
    rivals = [dtype for dtype in ranked if sense[dtype] >= 0.9 * sense[ranked[0]]]
    return [dtype for dtype in rivals if dtype.kind == "f"] or rivals


def _is_other_size(field: str, sample: NDArray[np.uint64], fitting: Type, overall: Type) -> bool:
    """Whether -d is out by a factor of two, which another type's width would hide.

    Two float32 velocities can pass for one float64, but the halves of a float64 do not both
    pass for velocities. Zeros would pass, so a field that may be zero tells nothing.
    """
    return (
        QUANTITIES[field].positive
        and fitting.itemsize != overall.itemsize
        and _sense(field, sample, overall) > 0.9
        and (overall.kind == "f" or _sense(field, sample, fitting) < 0.9)
    )


def _wrong_size(request: Request, shape: Shape | None, dtype: Type) -> str:
    file = request.file
    count, spare = divmod(file.size, dtype.itemsize)
    holds = f"{file.size} bytes" if spare else f"{count} {dtype.name} values"
    if shape is None:
        cause = f"{file.path} is raw binary ({holds}), which does not record its shape"
    else:
        needs = math.prod(shape)
        cause = f"{file.path} holds {holds} but a {shape_text(shape)} grid has {needs} points"
    shapes = [] if spare else _shapes(_start(file, dtype), count)
    if not shapes:
        return f"{cause}; no grid fits, so check that it is complete and has no header"
    examples = " or ".join(f"-d {' '.join(map(str, sizes))}" for sizes in shapes)
    return f"{cause}; give sizes whose product is {count}, depth last, such as {examples}"


def _shapes(start: Array, count: int) -> list[Shape]:
    """Shapes of `count` points whose depth makes neighbouring traces most alike."""
    depths = [size for size in _divisors(count) if 2 * size <= len(start)]
    if not depths:
        return []
    depth = min(depths, key=lambda size: _roughness(start, size))
    traces = count // depth
    widths = [size for size in _divisors(traces) if size**2 <= traces]
    return [(traces, depth), *((traces // width, width, depth) for width in widths[-1:])]


def _divisors(count: int) -> list[int]:
    """Those that leave at least three points along both axes."""
    small = [size for size in range(3, math.isqrt(count) + 1) if count % size == 0]
    return sorted({*small, *(count // size for size in small)})


def _start(file: Stamp, dtype: Type) -> Array:
    values = _decoded(np.fromfile(file.path, dtype, PIECE_POINTS), dtype)
    return np.nan_to_num(values).clip(-1e12, 1e12)


def _roughness(values: Array, stride: int) -> float:
    return float(np.abs(values[stride:] - values[:-stride]).mean())


def _layout_doubt(request: Request, shape: Shape, dtype: Type) -> str:
    """A reversed -d fits the file as well as the right one, but scrambles the traces."""
    start = _start(request.file, dtype)
    if 2 * max(shape) > len(start):
        return ""
    # Within a long trace, values only a few samples apart are alike too.
    rows_of_x = _roughness(start, shape[0])
    if 3 * rows_of_x >= min(_roughness(start, shape[-1]), _roughness(start, shape[0] // 2)):
        return ""
    return (
        f"{request.file.path} seems to have rows of {shape[0]} values, not {shape[-1]}; if so, "
        f"use -d {' '.join(map(str, shape[::-1]))} or {request.example('x-fastest')}"
    )


def _ambiguous(request: Request, sample: NDArray[np.uint64], types: list[Type]) -> str:
    readings = " or ".join(
        f"{type_name(dtype)} (values such as {max(_decoded(sample[:1], dtype), key=abs):g})"
        for dtype in types[:2]
    )
    words = type_name(types[0]).replace(" ", ",")
    return f"{request.file.path} could be {readings}; say which, as in {request.example(words)}"
