/* The packing of halos on the CPU. This follows run.h. */
#include <math.h>
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void move_piece(const struct piece *p, void *array, void *message, int packing)
{
  const long nx = p->size[0], ny = p->size[1], nz = p->size[2];
#pragma omp parallel for collapse(2) schedule(static) if (nx * ny * nz > 8192)
  for (long x = 0; x < nx; x++)
    for (long y = 0; y < ny; y++) {
      wave *there = (wave *)array + p->start + x * p->stride[0] + y * p->stride[1];
      wave *here = (wave *)message + p->packed + (x * ny + y) * nz;
      memcpy(packing ? here : there, packing ? there : here, nz * sizeof(wave));
    }
}
