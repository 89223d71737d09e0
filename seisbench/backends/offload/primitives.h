/* Sources, receivers and the packing of halos on a device. This follows run.h and offload.h. */
#include <math.h>

#define ORIGIN (HALO * (SX + SY + 1L))
#define GREATER(a, b) ((a) > (b) ? (a) : (b))

void accumulate(const struct sparse *m, void *target, const void *source)
{
  real *to = target;
  const real *from = source, *weight = m->weight;
  const long rows = m->rows, *row = m->row, *start = m->start, *column = m->column;
  IN_PARALLEL(1, to, from, row, start, column, weight)
  for (long r = 0; r < rows; r++) {
    real sum = 0;
    for (long j = start[r]; j < start[r + 1]; j++)
      sum += weight[j] * from[column[j]];
    to[row[r]] += sum;
  }
}

void move_piece(const struct piece *p, void *array, void *message, int packing)
{
  const long nx = p->size[0], ny = p->size[1], nz = p->size[2];
  real *grid = (real *)array + p->start, *packed = (real *)message + p->packed;
  IN_PARALLEL(3, grid, packed)
  for (long x = 0; x < nx; x++)
    for (long y = 0; y < ny; y++)
      for (long z = 0; z < nz; z++) {
        const long there = x * SX + y * SY + z, here = (x * ny + y) * nz + z;
        if (packing)
          packed[here] = grid[there];
        else
          grid[there] = packed[here];
      }
}

void copy_to_host(void *to, void *from, unsigned long bytes) { to_host(to, from, bytes); }
void copy_to_device(void *to, void *from, unsigned long bytes) { to_device(to, from, bytes); }
