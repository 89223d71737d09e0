"""Reading users' files: arrays and traces in each format, tables, and the units that they state."""

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
Box = tuple[range, ...]
"""Grid indices along each axis, depth last."""
