/* The packing and staging of halos on a device. This follows run.h and offload.h. */
#include <math.h>

#define ORIGIN (HALO * (SX + SY + 1L))
#define GREATER(a, b) ((a) > (b) ? (a) : (b))

void move_piece(const struct piece *p, void *array, void *message, int packing)
{
  const long nx = p->size[0], ny = p->size[1], nz = p->size[2];
  const long sx = p->stride[0], sy = p->stride[1];  /* a slab's are not the grid's */
  real *grid = (real *)array + p->start, *packed = (real *)message + p->packed;
  IN_PARALLEL(3, grid, packed)
  for (long x = 0; x < nx; x++)
    for (long y = 0; y < ny; y++)
      for (long z = 0; z < nz; z++) {
        const long there = x * sx + y * sy + z, here = (x * ny + y) * nz + z;
        if (packing)
          packed[here] = grid[there];
        else
          grid[there] = packed[here];
      }
}

void copy_to_host(void *to, void *from, unsigned long bytes) { to_host(to, from, bytes); }
void copy_to_device(void *to, void *from, unsigned long bytes) { to_device(to, from, bytes); }
