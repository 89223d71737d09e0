"""What `backends/quantiser.h` does to values, a block at a time, and without its words."""

import itertools

import numpy as np
from scipy.fft import dctn, idctn

ORDER = np.add.outer(range(8), range(8))
TILT = np.arange(8).reshape(-1, 1, 1)


def quantised_block(block, bits, digits):
    """Its coefficients are rounded to the finest step of so many digits that any tilt allows."""
    refinements = (bits - 9) // 8 if bits > 16 else 0
    mean, coefficients = bits - 8 * refinements, dctn(block, norm="ortho")
    shift = np.minimum(np.floor(TILT * abs(7 - ORDER) / 4 + 0.5), mean)
    widths = mean + np.sign(7 - ORDER) * shift - (ORDER < 6)
    steps = np.max(abs(coefficients) / np.maximum(2**widths - 1, 1), axis=(1, 2)) / 0.4999
    fraction, exponent = np.frexp(steps.min())
    step = np.ldexp(np.floor(fraction * 2**digits) + 1, exponent - digits) / 254**refinements
    return idctn(np.rint(coefficients / step) * step, norm="ortho") if block.any() else block


def quantised(values, bits):
    """Returns the values that come back, and the norms of the blocks and of their errors."""
    digits = 11 if values.dtype == np.float32 else 8
    deep = values.reshape(*values.shape[:2], -1).astype(float)
    back, squares = np.zeros_like(deep), np.zeros(2)
    # Backwards, so that the block before has the last word on the points that two share.
    sides = (
        [np.arange(min(start, n - 8), min(start + 8, n)).clip(0) for start in range(0, n, 8)][::-1]
        for n in deep.shape[:2]
    )
    for x, y, z in itertools.product(*sides, range(deep.shape[2])):
        place = (*np.ix_(x, y), z)
        back[place] = block = quantised_block(deep[place], bits, digits)
        squares += np.square([deep[place], block - deep[place]]).sum(axis=(1, 2))
    return back.reshape(values.shape), np.sqrt(squares)
