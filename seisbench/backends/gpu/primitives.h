/* Sources, receivers, norms and the packing of halos. This follows ports.h. Every array is given as
   its allocation and the values into it, since OpenCL has no other pointers. */
#define OWN_NUMBER ((long)BLOCK(x, 0) * THREADS + THREAD)

/* A replayed batch of steps has fixed arguments, so it reads its first step from memory. */
KERNEL set_clock(GLOBAL long *clock, long first_step)
{
  if (THREAD == 0)
    *clock = first_step;
}

/* So that it serves the next shot too, it also reads these from memory, and has threads to spare. */
struct sizes { long points, lanes, trace_start, a_step; };

#define PORT \
  GLOBAL const struct spread *s, GLOBAL const struct point *point, GLOBAL const int *first, \
  GLOBAL const real *weight, GLOBAL const struct sizes *sizes, GLOBAL wave *grid, long grid_start, \
  GLOBAL const medium *scale, long scale_start, GLOBAL real *trace, \
  GLOBAL const long *clock, long steps_later
#define SCALE (scale_start < 0 ? 0 : scale + scale_start)
#define SAMPLES (trace + sizes->trace_start + (*clock + steps_later) * sizes->a_step)

/* Neighbouring threads read neighbouring nodes of one point, and the first adds up their shares. */
KERNEL sample(PORT)
{
  SHARED real share[THREADS];
  const int lanes = sizes->lanes, lane = THREAD % lanes;
  const long points = sizes->points, n = OWN_NUMBER / lanes;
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
  inject_column(s, point, first, weight, grid + grid_start, SCALE, SAMPLES, OWN_NUMBER, sizes->lanes);
}

/* A sum of squares in units of its largest term, so that no amplitude can overflow it. */
struct squares { real largest, sum; };

FUNCTION struct squares joined(struct squares a, struct squares b)
{
  const struct squares large = b.largest > a.largest ? b : a, small = b.largest > a.largest ? a : b;
  const real ratio = small.largest == large.largest ? 1 : small.largest / large.largest;
  const struct squares both = {large.largest, large.sum + small.sum * ratio * ratio};
  return both;
}

/* Each thread block adds up every so manyth row of a box. */
KERNEL add_squares(GLOBAL const wave *grid, long grid_start, GLOBAL struct squares *sums, int blocks,
                   long nx, long ny, long nz, long sx, long sy)
{
  SHARED struct squares share[THREADS];
  struct squares own = {0, 0};
  for (long row = BLOCK(x, 0); row < nx * ny; row += blocks)
    for (long z = THREAD; z < nz; z += THREADS) {
      const real value = wave_at(grid + grid_start + row / ny * sx + row % ny * sy + z);
      const struct squares term = {value < 0 ? -value : value, 1};
      own = joined(own, term);
    }
  share[THREAD] = own;
  BARRIER();
  if (THREAD)
    return;
  for (int other = 1; other < THREADS; other++)
    own = joined(own, share[other]);
  sums[BLOCK(x, 0)] = own;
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
