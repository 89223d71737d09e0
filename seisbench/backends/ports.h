/* Sources and receivers, for every back end. This follows port_tables.h.

   Nothing here needs an atomic. A sample is one thread's, and so is a node, to which the points add
   in the order of their table. On a GPU, `lanes` threads share each column of nodes; it is a power
   of two. A CPU has WHOLE_ROWS, and reads a column's nodes as vectors. */

#if !MIXED
#define wave_at(p) (*(p))
#define set_wave(p, v) (*(p) = (v))
#endif
#define ADD_TO_WAVE(p, more) set_wave(p, wave_at(p) + (more))

FUNCTION int least_of(int a, int b) { return a < b ? a : b; }
FUNCTION int most_of(int a, int b) { return a > b ? a : b; }

FUNCTION long corner_of(GLOBAL const struct spread *s, GLOBAL const struct point *p)
{
  return s->origin + p->corner[0] * s->sx + p->corner[1] * s->sy + p->corner[2];
}

FUNCTION GLOBAL const real *weights_of(GLOBAL const struct spread *s, GLOBAL const real *table, long n)
{
  return table + SPARE_WEIGHTS + n * s->stride;
}

/* The first point whose cell is at this x, and at this y or later. */
FUNCTION int first_at(GLOBAL const struct spread *s, GLOBAL const int *first, int x, int y)
{
  const int within = least_of(most_of(y, s->lo[1]), s->hi[1]);
  return first[(long)(x - s->lo[0]) * (s->hi[1] - s->lo[1]) + within - s->lo[1]];
}

/* A lane's share of what a receiver reads. `scale` is a coefficient, or null. */
FUNCTION real sample_point(GLOBAL const struct spread *s, GLOBAL const struct point *p,
                           GLOBAL const real *w, GLOBAL const wave *grid, GLOBAL const medium *scale,
                           int lane, int lanes)
{
  const long corner = corner_of(s, p);
  if (s->stride == 3)
    return w[0] * w[1] * w[2] * wave_at(grid + corner) * (scale ? scale[corner] : 1);
#ifdef WHOLE_ROWS
  if (p->count[2] % WHOLE_ROWS == 0 && !scale)
    return sample_rows(s, p, w, grid + corner);
#endif
  real sum = 0;
  for (int i = 0; i < p->count[0]; i++)
    for (int k = lane; k < p->count[2]; k += lanes) {
      real along_y = 0;
      for (int j = 0; j < p->count[1]; j++) {
        const long at = corner + i * s->sx + j * s->sy + k;
        along_y += w[s->y + j] * wave_at(grid + at) * (scale ? scale[at] : 1);
      }
      sum += w[i] * w[s->z + k] * along_y;
    }
  return sum;
}

/* Adds a source's value to those of its nodes that lie from (x0, y0) up to (x1, y1). */
FUNCTION void inject_point(GLOBAL const struct spread *s, GLOBAL const struct point *p,
                           GLOBAL const real *w, GLOBAL wave *grid, GLOBAL const medium *scale,
                           real value, int x0, int x1, int y0, int y1)
{
  const long corner = corner_of(s, p);
  const int i0 = most_of(x0 - p->corner[0], 0), i1 = least_of(x1 - p->corner[0], p->count[0]);
  const int j0 = most_of(y0 - p->corner[1], 0), j1 = least_of(y1 - p->corner[1], p->count[1]);
  if (i0 >= i1 || j0 >= j1)
    return;
  if (s->stride == 3) {
    ADD_TO_WAVE(grid + corner, value * w[0] * w[1] * w[2] * (scale ? scale[corner] : 1));
    return;
  }
  for (int k = 0; k < p->count[2]; k++)
    for (int i = i0; i < i1; i++)
      for (int j = j0; j < j1; j++) {
        const long at = corner + i * s->sx + j * s->sy + k;
        ADD_TO_WAVE(grid + at, value * w[i] * w[s->z + k] * w[s->y + j] * (scale ? scale[at] : 1));
      }
}

/* What points have given a node, and is not yet stored. */
struct pending { long at; real sum; };

FUNCTION void settle(struct pending node, GLOBAL wave *grid, GLOBAL const medium *scale)
{
  if (node.at >= 0)
    ADD_TO_WAVE(grid + node.at, node.sum * (scale ? scale[node.at] : 1));
}

/* A GPU's thread has one lane of one column of nodes. Threads beyond the last column do nothing.
   It holds the sums of the two nodes that it met last. So where points lie at one depth, each node
   is stored and rounded once, however many feed it. */
FUNCTION void inject_column(GLOBAL const struct spread *s, GLOBAL const struct point *point,
                            GLOBAL const int *first, GLOBAL const real *weight, GLOBAL wave *grid,
                            GLOBAL const medium *scale, GLOBAL const real *trace, long thread, int lanes)
{
  const int ny = s->stop[1] - s->start[1], column = thread / lanes;
  const int x = s->start[0] + column / ny, y = s->start[1] + column % ny;
  const int end = least_of(x + s->before[0] + 1, s->hi[0]);
  struct pending latest = {-1, 0}, other = {-1, 0};
  for (int cell = most_of(x - s->after[0], s->lo[0]); cell < end; cell++) {
    const int last = first_at(s, first, cell, y + s->before[1] + 1);
    for (int n = first_at(s, first, cell, y - s->after[1]); n < last; n++) {
      GLOBAL const struct point *p = point + n;
      GLOBAL const real *w = weights_of(s, weight, n);
      const int i = x - p->corner[0], j = y - p->corner[1];
      if (i < 0 || i >= p->count[0] || j < 0 || j >= p->count[1])
        continue;
      const long top = corner_of(s, p) + i * s->sx + j * s->sy;
      const real value = trace[p->column] * w[i] * w[s->y + j];
      for (int k = (thread - p->corner[2]) & (lanes - 1); k < p->count[2]; k += lanes) {
        if (latest.at != top + k) {
          struct pending next = {top + k, 0};
          if (other.at == next.at)
            next = other;
          else
            settle(other, grid, scale);
          other = latest, latest = next;
        }
        latest.sum += value * w[s->z + k];
      }
    }
  }
  settle(other, grid, scale);
  settle(latest, grid, scale);
}
