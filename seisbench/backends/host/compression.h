/* Compressing a grid on the CPU. This follows quantiser.h. */

#define EACH_VECTOR \
  const struct extent e = {nx, ny, nz, sx, sy}; \
  const long strips = strips_of(e), length = blocks_a_strip(e); \
  _Pragma("omp parallel for schedule(static) if (strips * length > 256)") \
  for (long strip = 0; strip < strips; strip++) \
    for (long first = 0; first < length; first += LANES)

FULL_WIDTH void compress_grid(real *grid, unsigned *packed, real *sums, EXTENT)
{
  EACH_VECTOR compress_blocks(grid, packed, sums, e, strip, first);
}

FULL_WIDTH void decompress_grid(real *grid, unsigned *packed, real *sums, EXTENT)
{
  EACH_VECTOR decompress_blocks(grid, packed, e, strip, first);
}
