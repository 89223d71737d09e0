/* The quantiser's kernels on a card, with a thread for each block. This follows quantiser.h. */

#define ON_EACH_BLOCK(name) \
  KERNEL name##_grid(GLOBAL wave *grid, long grid_start, GLOBAL unsigned *packed, long packed_start, \
                     GLOBAL real *sums, long sums_start, EXTENT) \
  { \
    const struct extent e = {nx, ny, nz, sx, sy}; \
    const long n = (long)BLOCK(x, 0) * THREADS + THREAD, length = blocks_a_strip(e); \
    if (n / length < strips_of(e)) \
      name##_blocks(grid + grid_start, packed + packed_start, sums + sums_start, e, n / length, n % length); \
  }

KERNELS(ON_EACH_BLOCK)
