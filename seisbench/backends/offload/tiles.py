"""The points that one thread block of a GPU updates, in the order of the grid's axes."""

Tile = tuple[int, ...]

MOST_THREADS = 1024
WARP = 32

# The default first, then the likeliest. Rows are whole warps, so that their reads coalesce.
_TILES: dict[int, list[Tile]] = {
    2: [(4, 64), (8, 32), (1, 256), (2, 128), (4, 32), (8, 64), (16, 32), (4, 128), (1, 128)],
    3: [
        (2, 4, 32),
        (4, 4, 32),
        (1, 4, 64),
        (1, 8, 32),
        (1, 4, 32),
        (2, 8, 32),
        (1, 2, 128),
        (4, 8, 32),
        (2, 4, 64),
    ],
}
_COUNTS = {"off": 1, "basic": 3, "aggressive": 5, "max": 9}  # each costs a compilation


def tiles(ndim: int, level: str = "off") -> list[Tile]:
    """The tiles to try at one level of --autotune."""
    return list(_TILES[ndim][: _COUNTS[level]])


def whole_tile(sizes: tuple[int, ...], ndim: int) -> Tile:
    """Two sizes on a 3-D grid leave the depth open: a warp, or as much of one as fits."""
    if len(sizes) == ndim:
        return tuple(sizes)
    return (*sizes, max(1, min(WARP, MOST_THREADS // (sizes[0] * sizes[1]))))
