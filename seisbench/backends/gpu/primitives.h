/* Sources, receivers and the packing of halos. This follows spellings.h. Every array is given as
   its allocation and the values into it, since OpenCL has no other pointers. */
#define OWN_NUMBER ((long)BLOCK(x, 0) * THREADS + THREAD)

/* A replayed batch of steps has fixed arguments, so it reads its first step from memory. */
KERNEL set_clock(GLOBAL long *clock, long first_step)
{
  if (THREAD == 0)
    *clock = first_step;
}

/* A matrix in compressed rows, between an array and one step's row of a table of traces. */
KERNEL accumulate(GLOBAL real *to, long to_start, long to_a_step,
                  GLOBAL const real *from, long from_start, long from_a_step,
                  GLOBAL const long *row, GLOBAL const long *start, GLOBAL const long *column,
                  GLOBAL const real *weight, long rows, GLOBAL const long *clock, long steps_later)
{
  const long r = OWN_NUMBER, now = *clock + steps_later;
  if (r >= rows)
    return;
  real sum = 0;
  for (long j = start[r]; j < start[r + 1]; j++)
    sum += weight[j] * from[from_start + now * from_a_step + column[j]];
  to[to_start + now * to_a_step + row[r]] += sum;
}

KERNEL move_box(GLOBAL real *grid, long grid_start, GLOBAL real *parcel, long parcel_start,
                long nx, long ny, long nz, long sx, long sy, int packing)
{
  const long n = OWN_NUMBER, row = n / nz, x = row / ny;
  if (x >= nx)
    return;
  const long there = grid_start + x * sx + (row - x * ny) * sy + n - row * nz;
  if (packing)
    parcel[parcel_start + n] = grid[there];
  else
    grid[there] = parcel[parcel_start + n];
}
