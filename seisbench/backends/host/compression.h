/* The quantiser's kernels on the CPU. This follows quantiser.h. */

#define ON_EACH_BLOCK(name) \
  FULL_WIDTH void name##_grid(wave *grid, unsigned *packed, real *sums, EXTENT) \
  { \
    const struct extent e = {nx, ny, nz, sx, sy}; \
    const long strips = strips_of(e), length = blocks_a_strip(e); \
    _Pragma("omp parallel for schedule(static) if (strips * length > 256)") \
    for (long strip = 0; strip < strips; strip++) \
      for (long first = 0; first < length; first += LANES) \
        name##_blocks(grid, packed, sums, e, strip, first); \
  }

KERNELS(ON_EACH_BLOCK)
