"""The words in the headers of SEG-Y and Seismic Unix, and where the standard puts them."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

HeaderWords = Mapping[str, tuple[int, str]]
"""Each word's first byte, counted from 1 as in the standard, and its type."""

TEXT_BYTES, FILE_HEADER_BYTES, TRACE_HEADER_BYTES = 3200, 3600, 240

FILE_WORDS: HeaderWords = {
    "text": (1, f"S{TEXT_BYTES}"),
    "traces_a_shot": (3213, "u2"),
    "interval_us": (3217, "u2"),
    "samples": (3221, "u2"),
    "sample_format": (3225, "i2"),
    "sorting": (3229, "i2"),
    "measurement_system": (3255, "i2"),
    "polarity": (3257, "i2"),
    "extended_traces_a_shot": (3261, "i4"),
    "extended_samples": (3269, "u4"),
    "extended_interval_us": (3273, "f8"),
    "byte_order": (3297, "i4"),
    "revision": (3501, "u1"),
    "minor_revision": (3502, "u1"),
    "fixed_length": (3503, "i2"),
    "further_texts": (3505, "i2"),
    "further_headers_2_0": (3507, "u4"),
    "further_headers_2_1": (3507, "u2"),
    "first_trace": (3521, "u8"),
    "trailers": (3529, "i4"),
}
TRACE_WORDS: HeaderWords = {
    "number_in_line": (1, "i4"),
    "number_in_file": (5, "i4"),
    "field_record": (9, "i4"),
    "channel": (13, "i4"),
    "source_point": (17, "i4"),
    "cdp": (21, "i4"),
    "code": (29, "i2"),
    "offset": (37, "i4"),
    "receiver_elevation": (41, "i4"),
    "source_surface_elevation": (45, "i4"),
    "source_depth": (49, "i4"),
    "receiver_datum": (53, "i4"),
    "source_datum": (57, "i4"),
    "source_water_depth": (61, "i4"),
    "receiver_water_depth": (65, "i4"),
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
    "weighting": (169, "i2"),
    # Revision 0 leaves the bytes from here on unassigned.
    "cdp_x": (181, "i4"),
    "cdp_y": (185, "i4"),
    "inline": (189, "i4"),
    "crossline": (193, "i4"),
    "time_scalar": (215, "i2"),
    # Seismic Unix has its own words there: the step and the start along a trace, and across.
    "d1": (181, "f4"),
    "f1": (185, "f4"),
    "d2": (189, "f4"),
    "f2": (193, "f4"),
}
EXTENSION_WORDS: HeaderWords = {
    "field_record": (17, "i8"),
    "receiver_elevation": (33, "f8"),
    "receiver_depth": (41, "f8"),
    "source_surface_elevation": (49, "f8"),
    "source_depth": (57, "f8"),
    "receiver_datum": (65, "f8"),
    "source_datum": (73, "f8"),
    "source_water_depth": (81, "f8"),
    "receiver_water_depth": (89, "f8"),
    "source_x": (97, "f8"),
    "source_y": (105, "f8"),
    "receiver_x": (113, "f8"),
    "receiver_y": (121, "f8"),
    "samples": (137, "u4"),
    "interval_us": (145, "f8"),
    "cdp_x": (161, "f8"),
    "cdp_y": (169, "f8"),
    "name": (233, "S8"),
}
"""The second header of a trace in revision 2. A word that is not 0 overrides its namesake."""

METRES, FEET = 1, 2
LENGTH = 1
"""The code of the coordinate unit that means metres or feet. The other codes mean angles."""
SEISMIC_DATA = 1
"""The code of an ordinary, live trace."""
TEXT_ENCODING = "cp037"  # EBCDIC
KIND_LINE = "SEISBENCH TRACE CODE {code} IS {kind}"
"""The line of the text header in which an export names one kind of trace."""
SPACING_LINE = "SEISBENCH SPACING {steps} M"
"""The line in which an exported field states its spacing, which the other headers round."""


def header_type(words: HeaderWords, size: int, byte_order: str = ">") -> np.dtype[np.void]:
    return np.dtype(
        {
            "names": list(words),
            "formats": [byte_order + kind for _, kind in words.values()],
            "offsets": [first - 1 for first, _ in words.values()],
            "itemsize": size,
        }
    )


def scaled(words: ArrayLike, scalars: ArrayLike) -> NDArray[Any]:
    """A positive scalar multiplies, a negative one divides, and 0 stands for 1."""
    factors = np.asarray(scalars, np.float64)
    return np.asarray(np.asarray(words) * np.maximum(factors, 1) / np.maximum(-factors, 1))
