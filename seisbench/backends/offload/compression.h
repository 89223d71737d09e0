/* The quantiser's kernels on a device, with a thread for each block. This follows quantiser.h. */

#define ON_EACH_BLOCK(name) \
  void name##_grid(real *grid, unsigned *packed, real *sums, EXTENT) \
  { \
    const struct extent on_host = {nx, ny, nz, sx, sy}; \
    const long length = blocks_a_strip(on_host), blocks = length * strips_of(on_host); \
    IN_PARALLEL(1, grid, packed, sums) \
    for (long n = 0; n < blocks; n++) \
      name##_blocks(grid, packed, sums, (struct extent){nx, ny, nz, sx, sy}, n / length, n % length); \
  }

KERNELS(ON_EACH_BLOCK)
