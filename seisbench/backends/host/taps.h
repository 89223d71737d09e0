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
FUNCTION void each_point(const struct port *m, wave *grid, real *trace, struct box b, int injects, int on_nodes)
{
  struct spread s = m->spread;
  if (on_nodes)
    s.stride = 3;  /* as a constant, which leaves the compiler only that case */
  const struct box cells = injects ? cells_round(&s, b) : b;
  const real *weight = m->weight;
  const medium *scale = m->scale;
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
        inject_point(&s, p, w, grid, scale, trace[p->column], b.lo[0], b.hi[0], b.lo[1], b.hi[1]);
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

FUNCTION void add_to_grid(const column *from, int columns, int depth, wave *grid, const medium *scale, long at, long sy)
{
  for (int y = 0; y < columns; y++, at += sy)
    if (depth < SHEET_DEPTH)
      for (int k = 0; k < depth; k++)
        ADD_TO_WAVE(grid + at + k, from[y][k] * (scale ? scale[at + k] : 1));
    else
#if MIXED
      for (int k = 0; k < SHEET_DEPTH; k += WHOLE_ROWS) {
        const short_row row = SHORT_ROW((const real *)&from[y] + k);
        SET_WAVE_ROW(grid + at + k, WAVE_ROW(grid + at + k) + (scale ? row * MEDIUM_ROW(scale + at + k) : row));
      }
#else
      *(loose_column *)(grid + at) += scale ? from[y] * *(const loose_column *)(scale + at) : from[y];
#endif
}

static void inject_sheet(const struct port *m, wave *grid, const real *trace, struct box b, int top)
{
  const struct spread s = m->spread;
  const struct box cells = cells_round(&s, b);
  const real *weight = m->weight;
  const medium *scale = m->scale;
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
static int inject_by_sheets(const struct port *m, wave *grid, const real *trace, struct box b)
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

/* A level carpet needs the weights along z once for each column, and not for each of a point's
   columns. A map has one value for each. Its rows run along x, so that the points of one plane
   use the very same vectors. */
enum { MAP_PLANES = 64, MAP_COLUMNS = 128 };

/* To vectorise or unroll the last few turns of a loop would only slow the compiler. */
#define SHORT_LOOP(k, end) for (; k < end; k++, ({ __asm__("" : "+r"(k)); }))

FUNCTION real sum_down(const wave *grid, const medium *scale, long at, const real *w, int count)
{
  real sum = 0;
  int k = 0;
  for (; k + WHOLE_ROWS <= count; k += WHOLE_ROWS) {
    short_row row = SHORT_ROW(w + k) * WAVE_ROW(grid + at + k);
    if (scale)
      row *= MEDIUM_ROW(scale + at + k);
    sum += SUM_OF(row);
  }
  SHORT_LOOP(k, count)
    sum += w[k] * wave_at(grid + at + k) * (scale ? scale[at + k] : 1);
  return sum;
}

FUNCTION void add_down(wave *grid, const medium *scale, long at, const real *w, int count, real value)
{
  int k = 0;
  for (; k + WHOLE_ROWS <= count; k += WHOLE_ROWS) {
    const short_row row = value * SHORT_ROW(w + k);
    SET_WAVE_ROW(grid + at + k, WAVE_ROW(grid + at + k) + (scale ? row * MEDIUM_ROW(scale + at + k) : row));
  }
  SHORT_LOOP(k, count)
    ADD_TO_WAVE(grid + at + k, value * w[k] * (scale ? scale[at + k] : 1));
}

/* In these two, `map` is at the point's corner. */
FUNCTION real sample_map(const struct spread *s, const struct point *p, const real *w, const real *map, int width)
{
  const int nx = p->count[0], ny = p->count[1];
  short_row total = {0};
  for (int i = 0; i < nx; i += WHOLE_ROWS) {
    short_row sum = {0};
    if (ny == WHOLE_ROWS)
      UNROLLED(j) sum += w[s->y + j] * SHORT_ROW(map + j * width + i);
    else
      for (int j = 0; j < ny; j++)
        sum += w[s->y + j] * SHORT_ROW(map + j * width + i);
    total += FIRST_LANES(nx - i, sum * SHORT_ROW(w + i));
  }
  return SUM_OF(total);
}

FUNCTION void add_to_map(const struct spread *s, const struct point *p, const real *w, real *map, int width,
                         real value)
{
  const int nx = p->count[0], ny = p->count[1];
  for (int i = 0; i < nx; i += WHOLE_ROWS) {
    const short_row along_x = FIRST_LANES(nx - i, value * SHORT_ROW(w + i));
    if (ny == WHOLE_ROWS)
      UNROLLED(j) SHORT_ROW(map + j * width + i) += w[s->y + j] * along_x;
    else
      for (int j = 0; j < ny; j++)
        SHORT_ROW(map + j * width + i) += w[s->y + j] * along_x;
  }
}

FUNCTION void through_map(const struct port *m, wave *grid, real *trace, struct box b, int injects)
{
  const struct spread s = m->spread;
  const struct box cells = injects ? cells_round(&s, b) : b;
  const real *weight = m->weight, *along_z = weights_of(&s, weight, 0) + s.z;
  const medium *scale = m->scale;
  const int depth = m->point->count[2], x0 = cells.lo[0] - s.before[0], y0 = cells.lo[1] - s.before[1];
  const int width = cells.hi[0] + s.after[0] + WHOLE_ROWS - x0;
  real map[cells.hi[1] + s.after[1] - y0][width];
  memset(map, 0, sizeof map);
  for (int d = 0; d < 2 && !injects; d++)  /* from here on, `b` is the columns */
    b.lo[d] = most_of(b.lo[d] - s.before[d], s.start[d]), b.hi[d] = least_of(b.hi[d] + s.after[d], s.stop[d]);

  /* A plane of columns is read just before the first cells that need it, or written after the last. */
  const int lead = injects ? -s.before[0] - 1 : s.after[0];
  for (int x = least_of(cells.lo[0], b.lo[0] - lead); x < most_of(cells.hi[0], b.hi[0] - lead); x++) {
    const long top = s.origin + (x + lead) * s.sx + m->point->corner[2];
    for (int y = b.lo[1]; y < b.hi[1] && x + lead >= b.lo[0] && x + lead < b.hi[0]; y++)
      if (injects)
        add_down(grid, scale, top + y * s.sy, along_z, depth, map[y - y0][x + lead - x0]);
      else
        map[y - y0][x + lead - x0] = sum_down(grid, scale, top + y * s.sy, along_z, depth);
    if (x < cells.lo[0])
      continue;
    const struct run_of_points now = in_plane(m, cells, x);
    const long ahead = in_plane(m, cells, x + 1).start - now.start;
    for (long n = now.start; n < now.stop; n++) {
      const struct point *p = m->point + n;
      const real *w = weights_of(&s, weight, n);
      const long soon = top + s.sx + (p->corner[1] + s.before[1]) * s.sy;
      /* The next plane's lines arrive while this one's points are worked on. */
      __builtin_prefetch(grid + soon), __builtin_prefetch(grid + soon + depth - 1);
      if (scale)
        __builtin_prefetch(scale + soon), __builtin_prefetch(scale + soon + depth - 1);
      __builtin_prefetch(p + ahead);
      __builtin_prefetch(w + ahead * s.stride), __builtin_prefetch(w + ahead * s.stride + s.z - 1);
      real *corner = &map[p->corner[1] - y0][p->corner[0] - x0];
      if (injects)
        add_to_map(&s, p, w, corner, width, trace[p->column]);
      else
        trace[p->column] += sample_map(&s, p, w, corner, width);
    }
  }
}

/* Whether a level carpet's points would touch each column of a box once or more. */
static int is_worth_a_map(const struct port *m, struct box b)
{
  long points = 0;
  for (int x = b.lo[0]; x < b.hi[0]; x++) {
    const struct run_of_points r = in_plane(m, b, x);
    points += r.stop - r.start;
  }
  return points * m->spread.y * (m->spread.z - m->spread.y) >= (b.hi[0] - b.lo[0]) * (b.hi[1] - b.lo[1]);
}
#else
enum { SHEET_PLANES = 1 << 20, SHEET_COLUMNS = 1 << 20, MAP_PLANES = 1 << 20, MAP_COLUMNS = 1 << 20 };
#define inject_by_sheets(...) 0
#define is_worth_a_map(...) 0
#define through_map(...) (void)0
#endif

/* Cuts a box down to the columns from `lo` up to `hi`, and takes it in parts of the given size. */
static void in_parts(box_function *take, const struct port *m, void *grid, void *trace, struct box b,
                     const int lo[2], const int hi[2], int planes, int columns)
{
  for (int d = 0; d < 2; d++)
    b.lo[d] = most_of(b.lo[d], lo[d]), b.hi[d] = least_of(b.hi[d], hi[d]);
  for (int x = b.lo[0]; x < b.hi[0]; x += planes)
    for (int y = b.lo[1]; y < b.hi[1]; y += columns)
      take(m, grid, trace, (struct box){{x, y}, {least_of(x + planes, b.hi[0]), least_of(y + columns, b.hi[1])}});
}

static void sample_part(const struct port *m, void *grid, void *trace, struct box b)
{
  if (m->spread.is_level && is_worth_a_map(m, b))
    through_map(m, grid, trace, b, 0);
  else
    each_point(m, grid, trace, b, 0, 0);
}

/* Inlined beside the map, it is 8% slower. */
__attribute__((noinline)) static void inject_small_part(const struct port *m, void *grid, void *trace, struct box b)
{
  if (!inject_by_sheets(m, grid, trace, b))
    each_point(m, grid, trace, b, 1, 0);
}

static void inject_part(const struct port *m, void *grid, void *trace, struct box b)
{
  if (m->spread.is_level && is_worth_a_map(m, b))
    through_map(m, grid, trace, b, 1);
  else
    in_parts(inject_small_part, m, grid, trace, b, b.lo, b.hi, SHEET_PLANES, SHEET_COLUMNS);
}

void sample_box(const struct port *m, void *grid, void *trace, struct box b)
{
  if (m->spread.stride == 3)
    each_point(m, grid, trace, b, 0, 1);
  else
    in_parts(sample_part, m, grid, trace, b, m->spread.lo, m->spread.hi, MAP_PLANES, MAP_COLUMNS);
}

void inject_box(const struct port *m, void *grid, void *trace, struct box b)
{
  if (m->spread.stride == 3)
    each_point(m, grid, trace, b, 1, 1);
  else
    in_parts(inject_part, m, grid, trace, b, m->spread.start, m->spread.stop, MAP_PLANES, MAP_COLUMNS);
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
