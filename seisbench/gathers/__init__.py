"""Shot gathers with their geometry, in SEG-Y, Seismic Unix or result files."""

from seisbench.gathers.gathers import Gathers
from seisbench.gathers.opening import open_gathers, schemes_of

__all__ = ["Gathers", "open_gathers", "schemes_of"]
