/* Sources and receivers on a CPU. This follows ports.h. */

enum { POINTS_FOR_THREADS = 512, POINTS_AHEAD = 16 };

/* Points come in the order of their cells, so a point's last column is what its neighbours have not
   yet brought into the cache. */
FUNCTION void prefetch_point(const struct port *m, long n, const real *grid, const real *trace)
{
  if (n >= m->points)
    return;
  const struct spread *s = &m->spread;
  const struct point *p = m->point + n;
  const long top = corner_of(s, p) + (p->count[0] - 1) * s->sx + (p->count[1] - 1) * s->sy;
  __builtin_prefetch(grid + top), __builtin_prefetch(grid + top + p->count[2] - 1);
  if (m->scale)
    __builtin_prefetch((const real *)m->scale + top), __builtin_prefetch((const real *)m->scale + top + p->count[2] - 1);
  __builtin_prefetch(trace + p->column);
}

void sample_box(const struct port *m, void *grid, void *trace, struct box b)
{
  const struct spread spread = m->spread, *s = &spread;
  const real *weight = m->weight;
  for (int x = most_of(b.lo[0], s->lo[0]); x < least_of(b.hi[0], s->hi[0]); x++)
    for (long n = first_at(s, m->first, x, b.lo[1]), end = first_at(s, m->first, x, b.hi[1]); n < end; n++) {
      prefetch_point(m, n + POINTS_AHEAD, grid, trace);
      const struct point *p = m->point + n;
      ((real *)trace)[p->column] += sample_point(s, p, weight + n * s->stride, grid, m->scale, 0, 1);
    }
}

void inject_box(const struct port *m, void *grid, void *trace, struct box b)
{
  const struct spread spread = m->spread, *s = &spread;
  const real *weight = m->weight;
  const int y0 = b.lo[1] - s->after[1], y1 = b.hi[1] + s->before[1];
  for (int x = most_of(b.lo[0] - s->after[0], s->lo[0]); x < least_of(b.hi[0] + s->before[0], s->hi[0]); x++)
    for (long n = first_at(s, m->first, x, y0), end = first_at(s, m->first, x, y1); n < end; n++) {
      prefetch_point(m, n + POINTS_AHEAD, grid, trace);
      const struct point *p = m->point + n;
      inject_point(s, p, weight + n * s->stride, grid, m->scale, ((real *)trace)[p->column],
                   b.lo[0], b.hi[0], b.lo[1], b.hi[1], 0, 1);
    }
}

/* Each thread takes some planes. */
static void on_threads(box_function *tap, const struct port *m, void *grid, void *trace)
{
  const struct spread *s = &m->spread;
  const long start = s->lo[0] - s->before[0], planes = s->hi[0] + s->after[0] - start;
#pragma omp parallel if (m->points * s->stride > 3 * POINTS_FOR_THREADS)
  {
    const int own = omp_get_thread_num(), all = omp_get_num_threads();
    tap(m, grid, trace, (struct box){{start + planes * own / all, s->lo[1] - s->before[1]},
                                     {start + planes * (own + 1) / all, s->hi[1] + s->after[1]}});
  }
}

void sample(const struct port *m, void *grid, void *trace) { on_threads(sample_box, m, grid, trace); }
void inject(const struct port *m, void *grid, void *trace) { on_threads(inject_box, m, grid, trace); }
