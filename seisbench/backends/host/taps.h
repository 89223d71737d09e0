/* Sources and receivers on a CPU. This follows ports.h. */
#include <omp.h>
#include <string.h>

enum { WEIGHTS_FOR_THREADS = 1536 };

struct run_of_points { long start, stop; };

/* The cells of the points that may touch a box's columns. */
FUNCTION struct box cells_round(const struct spread *s, struct box b)
{
  for (int d = 0; d < 2; d++)
    b.lo[d] -= s->after[d], b.hi[d] += s->before[d];
  return b;
}

FUNCTION struct run_of_points in_plane(const struct port *m, struct box cells, int x)
{
  const struct spread *s = &m->spread;
  if (x < s->lo[0] || x >= least_of(cells.hi[0], s->hi[0]))
    return (struct run_of_points){0, 0};
  return (struct run_of_points){first_at(s, m->first, x, cells.lo[1]), first_at(s, m->first, x, cells.hi[1])};
}

FUNCTION void prefetch_span(const void *from, const void *to)
{
  for (const char *line = from; line < (const char *)to; line += 64)
    __builtin_prefetch(line);
}

/* A block has too short a run of each table for the hardware's prefetcher. */
FUNCTION void prefetch_tables(const struct port *m, struct run_of_points r)
{
  prefetch_span(m->point + r.start, m->point + r.stop);
  prefetch_span(weights_of(&m->spread, m->weight, r.start), weights_of(&m->spread, m->weight, r.stop));
}

/* Takes a box's points one by one, while it fetches what the next two planes will need. */
FUNCTION void each_point(const struct port *m, real *grid, real *trace, struct box b, int injects, int on_nodes)
{
  struct spread s = m->spread;
  if (on_nodes)
    s.stride = 3;  /* as a constant, which leaves the compiler only that case */
  const struct box cells = injects ? cells_round(&s, b) : b;
  const real *weight = m->weight, *scale = m->scale;
  struct run_of_points now = {0, 0}, next = {0, 0};
  for (int x = most_of(cells.lo[0], s.lo[0]); x < least_of(cells.hi[0], s.hi[0]) + 2; x++) {
    const struct run_of_points later = in_plane(m, cells, x);
    prefetch_tables(m, later);
    for (const struct point *p = m->point + next.start; p < m->point + next.stop; p++) {
      /* Of a point's columns, those in its last plane are the ones that no point before has read. */
      const long top = corner_of(&s, p) + (on_nodes ? 0 : (p->count[0] - 1) * s.sx + p->count[1] / 2 * s.sy);
      __builtin_prefetch(trace + p->column);
      __builtin_prefetch(grid + top);
      if (!on_nodes)
        __builtin_prefetch(grid + top + p->count[2] - 1);
      if (scale)
        __builtin_prefetch(scale + top);
    }
    for (long n = now.start; n < now.stop; n++) {
      const struct point *p = m->point + n;
      const real *w = weights_of(&s, weight, n);
      if (injects)
        inject_point(&s, p, w, grid, scale, trace[p->column], b.lo[0], b.hi[0], b.lo[1], b.hi[1], 0, 1);
      else
        trace[p->column] += sample_point(&s, p, w, grid, scale, 0, 1);
    }
    now = next, next = later;
  }
}

#ifdef WHOLE_ROWS
/* In a carpet, dozens of points add to each node. They add to a sheet instead: a ring of planes with
   one aligned vector for each column, which goes to the grid once. A deep carpet takes several. */
#ifdef __AVX512F__
enum { SHEET_DEPTH = 64 / sizeof(real) };
#else
enum { SHEET_DEPTH = 32 / sizeof(real) };
#endif
enum { SHEET_PLANES = 32, SHEET_COLUMNS = 64, NODES_WORTH_A_COLUMN = 12 };
typedef real column __attribute__((vector_size(SHEET_DEPTH * sizeof(real))));
typedef real loose_column __attribute__((vector_size(sizeof(column)), aligned(sizeof(real))));
typedef __typeof__((column){0} < (column){0}) column_mask;

/* The point's corner is at `x` and `y` in the box. Its planes from `i1` on lie beyond the box. */
FUNCTION void add_to_sheet(const struct spread *s, const struct point *p, const real *w, real value,
                           int top, column *const *plane, int x, int y, int i1)
{
  const int skipped = top - p->corner[2], ny = p->count[1], i0 = most_of(-x, 0);
  column_mask k;
  for (int lane = 0; lane < SHEET_DEPTH; lane++)
    k[lane] = lane;
  const column_mask is_node = (k >= -skipped) & (k < p->count[2] - skipped);
  const column along_z = value * (column)(is_node & (column_mask)*(const loose_column *)(w + s->z + skipped));
  int j = 0;
  for (; j + WHOLE_ROWS <= ny; j += WHOLE_ROWS) {
    column across[WHOLE_ROWS];
    UNROLLED(n) across[n] = w[s->y + j + n] * along_z;
    for (int i = i0; i < i1; i++) {
      const real wx = w[i];
      column *to = plane[x + i] + y + j;
      UNROLLED(n) to[n] += wx * across[n];
    }
  }
  for (; j < ny; j++)
    for (int i = i0; i < i1; i++)
      plane[x + i][y + j] += w[i] * w[s->y + j] * along_z;
}

FUNCTION void add_to_grid(const column *from, int columns, int depth, real *grid, const real *scale, long at, long sy)
{
  for (int y = 0; y < columns; y++, at += sy)
    if (depth < SHEET_DEPTH)
      for (int k = 0; k < depth; k++)
        grid[at + k] += from[y][k] * (scale ? scale[at + k] : 1);
    else
      *(loose_column *)(grid + at) += scale ? from[y] * *(const loose_column *)(scale + at) : from[y];
}

static void inject_sheet(const struct port *m, real *grid, const real *trace, struct box b, int top)
{
  const struct spread s = m->spread;
  const struct box cells = cells_round(&s, b);
  const real *weight = m->weight, *scale = m->scale;
  const int planes = least_of(s.before[0] + 1 + s.after[0], b.hi[0] - b.lo[0]);
  const int margin = s.before[1] + s.after[1], columns = b.hi[1] - b.lo[1];
  column ring[planes][margin + columns + margin], *plane[SHEET_PLANES];
  memset(ring, 0, sizeof ring);
  for (int i = 0; i < b.hi[0] - b.lo[0]; i++)
    plane[i] = ring[i % planes] + margin;
  for (int x = cells.lo[0]; x < cells.hi[0]; x++) {
    const int done = x - s.before[0] - b.lo[0];  /* no later cell reaches this plane of the box */
    const long at = s.origin + (b.lo[0] + done) * s.sx + b.lo[1] * s.sy + top;
    const int is_next_written = done + 1 >= 0 && done + 1 < b.hi[0] - b.lo[0];
    const struct run_of_points r = in_plane(m, cells, x);
    prefetch_tables(m, in_plane(m, cells, x + 1));
    for (long n = r.start; n < r.stop; n++) {
      const struct point *p = m->point + n;
      const int i = p->corner[0] - b.lo[0], y = p->corner[1] - b.lo[1];
      if (is_next_written) {
        const long soon = at + s.sx + (y + s.before[1]) * s.sy;
        __builtin_prefetch(grid + soon), __builtin_prefetch(grid + soon + SHEET_DEPTH - 1);
        if (scale)
          __builtin_prefetch(scale + soon), __builtin_prefetch(scale + soon + SHEET_DEPTH - 1);
      }
      if (p->corner[2] < top + SHEET_DEPTH && p->corner[2] + p->count[2] > top)
        add_to_sheet(&s, p, weights_of(&s, weight, n), trace[p->column], top, plane, i, y,
                     least_of(b.hi[0] - p->corner[0], p->count[0]));
    }
    if (done >= 0) {
      add_to_grid(plane[done], columns, s.bottom - top, grid, scale, at, s.sy);
      if (done + planes < b.hi[0] - b.lo[0])
        memset(plane[done] - margin, 0, sizeof *ring);
    }
  }
}

/* Returns whether the points were dense enough to be worth it. */
static int inject_by_sheets(const struct port *m, real *grid, const real *trace, struct box b)
{
  const struct box cells = cells_round(&m->spread, b);
  int top = m->spread.bottom, bottom = 0;
  long nodes = 0;
  for (int x = cells.lo[0]; x < cells.hi[0]; x++) {
    const struct run_of_points r = in_plane(m, cells, x);
    const struct run_of_points later = in_plane(m, cells, x + 2);
    prefetch_span(m->point + later.start, m->point + later.stop);
    for (const struct point *p = m->point + r.start; p < m->point + r.stop; p++) {
      __builtin_prefetch(trace + p->column);
      top = least_of(top, p->corner[2]), bottom = most_of(bottom, p->corner[2] + p->count[2]);
      nodes += p->count[0] * p->count[1] * p->count[2];
    }
  }
  const long sheets = (bottom - top + SHEET_DEPTH - 1) / SHEET_DEPTH;
  if (nodes < NODES_WORTH_A_COLUMN * sheets * (b.hi[0] - b.lo[0]) * (b.hi[1] - b.lo[1]))
    return 0;
  for (; nodes && top < bottom; top += SHEET_DEPTH)
    inject_sheet(m, grid, trace, b, top);
  return 1;
}
#else
enum { SHEET_PLANES = 1 << 20, SHEET_COLUMNS = 1 << 20 };
#define inject_by_sheets(...) 0
#endif

void sample_box(const struct port *m, void *grid, void *trace, struct box b)
{
  if (m->spread.stride == 3)
    each_point(m, grid, trace, b, 0, 1);
  else
    each_point(m, grid, trace, b, 0, 0);
}

void inject_box(const struct port *m, void *grid, void *trace, struct box b)
{
  const struct spread *s = &m->spread;
  if (s->stride == 3) {
    each_point(m, grid, trace, b, 1, 1);
    return;
  }
  for (int d = 0; d < 2; d++)
    b.lo[d] = most_of(b.lo[d], s->start[d]), b.hi[d] = least_of(b.hi[d], s->stop[d]);
  for (int x = b.lo[0]; x < b.hi[0]; x += SHEET_PLANES)
    for (int y = b.lo[1]; y < b.hi[1]; y += SHEET_COLUMNS) {
      const struct box part = {{x, y}, {least_of(x + SHEET_PLANES, b.hi[0]), least_of(y + SHEET_COLUMNS, b.hi[1])}};
      if (!inject_by_sheets(m, grid, trace, part))
        each_point(m, grid, trace, part, 1, 0);
    }
}

/* Each thread takes some planes. */
static void on_threads(box_function *tap, const struct port *m, void *grid, void *trace)
{
  const struct spread *s = &m->spread;
  const long start = s->lo[0] - s->before[0], planes = s->hi[0] + s->after[0] - start;
#pragma omp parallel if (m->points * s->stride > WEIGHTS_FOR_THREADS)
  {
    const int own = omp_get_thread_num(), all = omp_get_num_threads();
    tap(m, grid, trace, (struct box){{start + planes * own / all, s->lo[1] - s->before[1]},
                                     {start + planes * (own + 1) / all, s->hi[1] + s->after[1]}});
  }
}

void sample(const struct port *m, void *grid, void *trace) { on_threads(sample_box, m, grid, trace); }
void inject(const struct port *m, void *grid, void *trace) { on_threads(inject_box, m, grid, trace); }
