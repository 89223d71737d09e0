"""The weights by which a point between nodes is read from the grid, or fed into it."""

SINC_RADIUS = 4
"""The windowed sinc has this many nodes on each side."""
