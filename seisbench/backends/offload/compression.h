/* Compressing a grid on a device, with a thread for each block. This follows quantiser.h. */

#define EACH_BLOCK(work) \
  const long length = blocks_a_strip((struct extent){nx, ny, nz, sx, sy}); \
  const long blocks = length * strips_of((struct extent){nx, ny, nz, sx, sy}); \
  IN_PARALLEL(1, grid, packed, sums) \
  for (long n = 0; n < blocks; n++) { \
    const struct extent e = {nx, ny, nz, sx, sy}; \
    work; \
  }

void compress_grid(real *grid, unsigned *packed, real *sums, EXTENT)
{
  EACH_BLOCK(compress_blocks(grid, packed, sums, e, n / length, n % length))
}

void decompress_grid(real *grid, unsigned *packed, real *sums, EXTENT)
{
  EACH_BLOCK(decompress_blocks(grid, packed, e, n / length, n % length))
}
