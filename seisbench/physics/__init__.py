"""One module a wave equation. These names are the public interface for writing another."""

from seisbench.physics.equation import LinearisedEquation, Setting, Tap, WaveEquation
from seisbench.physics.scheme import Scheme

__all__ = ["LinearisedEquation", "Scheme", "Setting", "Tap", "WaveEquation"]
