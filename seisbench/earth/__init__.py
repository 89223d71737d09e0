"""Models, damping, source and receivers: NumPy only, one box of the grid at a time."""
