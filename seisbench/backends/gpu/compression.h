/* Compressing a grid on a card, with a thread for each block. This follows quantiser.h. */

#define ARRAYS \
  GLOBAL real *grid, long grid_start, GLOBAL unsigned *packed, long packed_start, \
  GLOBAL real *sums, long sums_start
#define WITH_OWN_BLOCK \
  const struct extent e = {nx, ny, nz, sx, sy}; \
  const long n = (long)BLOCK(x, 0) * THREADS + THREAD, strip = n / blocks_a_strip(e); \
  const long first = n - strip * blocks_a_strip(e); \
  if (strip < strips_of(e))

KERNEL compress_grid(ARRAYS, EXTENT)
{
  WITH_OWN_BLOCK compress_blocks(grid + grid_start, packed + packed_start, sums + sums_start, e, strip, first);
}

KERNEL decompress_grid(ARRAYS, EXTENT)
{
  WITH_OWN_BLOCK decompress_blocks(grid + grid_start, packed + packed_start, e, strip, first);
}
