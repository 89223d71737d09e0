/* Sources and receivers on a device. This follows ports.h. */

void sample(const struct port *m, void *array, void *samples)
{
  const struct spread *s = m->spread_there;
  const struct point *point = m->point;
  const real *weight = m->weight, *scale = m->scale, *grid = array;
  real *trace = samples;
  const long points = m->points;
  IN_PARALLEL(1, s, point, weight, scale, grid, trace)
  for (long n = 0; n < points; n++)
    trace[point[n].column] += sample_point(s, point + n, weights_of(s, weight, n), grid, scale, 0, 1);
}

void inject(const struct port *m, void *array, void *samples)
{
  const struct spread *s = m->spread_there;
  const struct point *point = m->point;
  const real *weight = m->weight, *scale = m->scale, *trace = samples;
  real *grid = array;
  const int *first = m->first, lanes = m->lanes;
  const long threads = m->columns * lanes;
  IN_PARALLEL(1, s, point, first, weight, scale, grid, trace)
  for (long n = 0; n < threads; n++)
    inject_column(s, point, first, weight, grid, scale, trace, n, lanes);
}
