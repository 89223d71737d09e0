/* Sources, receivers and the packing of halos. This follows ports.h. Every array is given as its
   allocation and the values into it, since OpenCL has no other pointers. */
#define OWN_NUMBER ((long)BLOCK(x, 0) * THREADS + THREAD)

/* A replayed batch of steps has fixed arguments, so it reads its first step from memory. */
KERNEL set_clock(GLOBAL long *clock, long first_step)
{
  if (THREAD == 0)
    *clock = first_step;
}

#define PORT \
  GLOBAL const struct spread *s, GLOBAL const struct point *point, GLOBAL const int *first, \
  GLOBAL const real *weight, long points, int lanes, GLOBAL wave *grid, long grid_start, \
  GLOBAL const medium *scale, long scale_start, GLOBAL real *trace, long trace_start, long a_step, \
  GLOBAL const long *clock, long steps_later
#define SCALE (scale_start < 0 ? 0 : scale + scale_start)
#define SAMPLES (trace + trace_start + (*clock + steps_later) * a_step)

/* Neighbouring threads read neighbouring nodes of one point, and the first adds up their shares. */
KERNEL sample(PORT)
{
  SHARED real share[THREADS];
  const long n = OWN_NUMBER / lanes;
  const int lane = THREAD % lanes;
  if (n < points)
    share[THREAD] = sample_point(s, point + n, weights_of(s, weight, n), grid + grid_start, SCALE, lane, lanes);
  BARRIER();
  if (n >= points || lane)
    return;
  real sum = 0;
  for (int other = 0; other < lanes; other++)
    sum += share[THREAD + other];
  SAMPLES[point[n].column] += sum;
}

KERNEL inject(PORT)
{
  inject_column(s, point, first, weight, grid + grid_start, SCALE, SAMPLES, OWN_NUMBER, lanes);
}

KERNEL move_box(GLOBAL wave *grid, long grid_start, GLOBAL wave *parcel, long parcel_start,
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
