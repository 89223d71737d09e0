"""Shot gathers with their geometry, in SEG-Y or in result files."""

from seisbench.gathers.gathers import Gathers
from seisbench.gathers.opening import open_gathers

__all__ = ["Gathers", "open_gathers"]
