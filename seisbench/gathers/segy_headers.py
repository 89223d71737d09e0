"""The words of SEG-Y's headers that describe shot gathers, and where the standard puts them."""

from collections.abc import Mapping

import numpy as np

Words = Mapping[str, tuple[int, str]]
"""Each word's first byte, counted from 1 as in the standard, and its type."""

TEXT_BYTES, FILE_HEADER_BYTES, TRACE_HEADER_BYTES = 3200, 3600, 240

FILE_WORDS: Words = {
    "text": (1, f"S{TEXT_BYTES}"),
    "traces_a_shot": (3213, "u2"),
    "interval_us": (3217, "u2"),
    "samples": (3221, "u2"),
    "sample_format": (3225, "i2"),
    "sorting": (3229, "i2"),
    "measurement_system": (3255, "i2"),
    "extended_traces_a_shot": (3261, "i4"),
    "extended_samples": (3269, "i4"),
    "extended_interval_us": (3273, "f8"),
    "byte_order": (3297, "i4"),
    "revision": (3501, "u1"),
    "fixed_length": (3503, "i2"),
}
TRACE_WORDS: Words = {
    "number_in_line": (1, "i4"),
    "number_in_file": (5, "i4"),
    "field_record": (9, "i4"),
    "channel": (13, "i4"),
    "source_point": (17, "i4"),
    "code": (29, "i2"),
    "offset": (37, "i4"),
    "receiver_elevation": (41, "i4"),
    "source_surface_elevation": (45, "i4"),
    "source_depth": (49, "i4"),
    "elevation_scalar": (69, "i2"),
    "coordinate_scalar": (71, "i2"),
    "source_x": (73, "i4"),
    "source_y": (77, "i4"),
    "receiver_x": (81, "i4"),
    "receiver_y": (85, "i4"),
    "coordinate_units": (89, "i2"),
    "delay_ms": (109, "i2"),
    "samples": (115, "u2"),
    "interval_us": (117, "u2"),
    "time_scalar": (215, "i2"),
}

METRES, FEET = 1, 2
LENGTH = 1
"""The code of the coordinate unit that means metres or feet. The other codes mean angles."""
SEISMIC_DATA = 1
"""The code of an ordinary, live trace."""
TEXT_ENCODING = "cp037"  # EBCDIC
KIND_LINE = "SEISBENCH TRACE CODE {code} IS {kind}"
"""The line of the text header that names one kind of trace."""


def header_type(words: Words, size: int, byte_order: str = ">") -> np.dtype[np.void]:
    return np.dtype(
        {
            "names": list(words),
            "formats": [byte_order + kind for _, kind in words.values()],
            "offsets": [first - 1 for first, _ in words.values()],
            "itemsize": size,
        }
    )
