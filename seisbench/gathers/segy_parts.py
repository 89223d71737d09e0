"""What all the SEG-Y that seisbench writes has in common: big-endian IEEE floats, in metres."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from seisbench.errors import InputError
from seisbench.io.formats import trace_headers as segy
from seisbench.record import Record
from seisbench.text import value_text

LARGEST_SIGNED, _LARGEST_UNSIGNED, _LARGEST_LONG = 2**15 - 1, 2**16 - 1, 2**31 - 1
_IEEE_FLOAT, _BYTE_ORDER_MARK = 5, 0x01020304
_TEXT_LINES, _TEXT_COLUMNS = 40, 80


def start_of(title: str) -> bytes:
    """The first bytes of a file whose text begins with this."""
    return f"C 1 {title}".encode(segy.TEXT_ENCODING)


def case_line(record: Record) -> str:
    shape, spacing = (value_text(record.case.get(key)) for key in ("shape", "spacing"))
    line = f"PROBLEM {record.case.get('problem')}, GRID {shape}, SPACING {spacing} M"
    return line.replace("×", " X ")


def file_header(
    lines: Sequence[str], samples: int, interval: int, ensemble: int, sorting: int
) -> bytes:
    """`ensemble` counts the traces of a shot, or of a CDP."""
    # Revision 1, which every program reads, counts in signed words of two bytes.
    revision = 1 if max(samples, ensemble) <= LARGEST_SIGNED else 2
    words = {
        "text": _text(lines, revision),
        "traces_a_shot": _short(ensemble),
        "interval_us": interval,
        "samples": _short(samples),
        "sample_format": _IEEE_FLOAT,
        "sorting": sorting,
        "measurement_system": segy.METRES,
        "revision": revision,
        "fixed_length": 1,
    }
    if revision == 2:
        words["extended_traces_a_shot"] = ensemble
        words["extended_samples"] = samples
        words["byte_order"] = _BYTE_ORDER_MARK
    header = np.zeros(1, segy.header_type(segy.FILE_WORDS, segy.FILE_HEADER_BYTES))
    for name, value in words.items():
        header[name] = value
    return header.tobytes()


def trace_bytes(
    data: NDArray[Any],
    interval: int,
    written: int,
    metres: Mapping[str, Any],
    steps_a_metre: int,
    words: Mapping[str, Any],
) -> bytes:
    """`data` are (trace, sample), and follow `written` traces. `metres` are the scaled words."""
    count, samples = data.shape
    header_type = segy.header_type(segy.TRACE_WORDS, segy.TRACE_HEADER_BYTES)
    traces = np.zeros(count, [("header", header_type), ("data", ">f4", (samples,))])
    traces["data"] = data
    numbers, scalar = written + 1 + np.arange(count), -steps_a_metre if steps_a_metre > 1 else 1
    words = {
        **{name: np.rint(steps_a_metre * length) for name, length in metres.items()},
        "number_in_line": numbers,
        "number_in_file": numbers,
        "elevation_scalar": scalar,
        "coordinate_scalar": scalar,
        "coordinate_units": segy.LENGTH,
        "samples": _short(samples),
        "interval_us": interval,
        **words,
    }
    for name, value in words.items():
        traces["header"][name] = value
    return traces.tobytes()


def finest_unit(farthest: float) -> int:
    """The most steps a metre, of those that the standard allows, at which a position fits."""
    for steps in (10_000, 1000, 100, 10, 1):
        if farthest * steps <= _LARGEST_LONG:
            return steps
    raise InputError(f"SEG-Y cannot hold a position of {farthest:g} m", "use a smaller model")


def _text(lines: Sequence[str], revision: int) -> bytes:
    ending = ["SEG Y REV1" if revision == 1 else "SEG-Y_REV2.0", "END TEXTUAL HEADER"]
    lines = [*lines, *[""] * (_TEXT_LINES - len(lines) - len(ending)), *ending]
    cards = (f"C{number:2} {line}" for number, line in enumerate(lines, 1))
    text = "".join(card[:_TEXT_COLUMNS].ljust(_TEXT_COLUMNS) for card in cards)
    return text.encode(segy.TEXT_ENCODING, errors="replace")


def _short(count: int) -> int:
    """A count for a word of two bytes, where 0 leaves it to revision 2's longer word."""
    return count if count <= _LARGEST_UNSIGNED else 0
