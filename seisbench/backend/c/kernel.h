#include <math.h>
#include <omp.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

/* Points from `lo` up to, but without, `hi`, along x, y and z. A 2-D grid is one point wide in y. */
struct box { int lo[3], hi[3]; };

/* A sparse matrix between an array and a (step, point) table of traces. */
struct sparse {
  long rows, width;
  const long *row, *start, *column;
  const real *weight;
  real *trace;
};

struct run {
  struct dataobj **array;
  struct dataobj **history;  /* the memos of each step of a call, in turn */
  const struct sparse *port;
  const int (*block)[2][3];  /* for each loop nest, the outer and the inner block shape */
  const struct box *region;  /* all points, the core that needs no halo, then the rims */
  double *timer;
  void *comm, *neighbours, **message;
  void (**tiled)(const struct run *);  /* on a device: each nest, compiled for its tile */
  int regions, listening;
  double dt, f0;
};

typedef void progress_function(const struct run *);

static inline double now(void)
{
  struct timespec t;
  clock_gettime(CLOCK_MONOTONIC, &t);
  return t.tv_sec + 1e-9 * t.tv_nsec;
}

/* Adds the time since the last lap to a timer, so that none goes uncounted. */
#define LAP(name) do { const double t_ = now(); run->timer[name] += t_ - lap; lap = t_; } while (0)
#define SWAP(a, b) \
  do { struct dataobj *t_ = run->array[a]; run->array[a] = run->array[b]; run->array[b] = t_; } while (0)

static void accumulate(const struct sparse *m, real *restrict to, const real *restrict from)
{
  const long rows = m->rows, *row = m->row, *start = m->start, *column = m->column;
  const real *weight = m->weight;
  if (!rows)
    return;
#ifdef IN_PARALLEL
  IN_PARALLEL(1, to, from, row, start, column, weight)
#else
#pragma omp parallel for schedule(static) if (rows > 512)
#endif
  for (long r = 0; r < rows; r++) {
    real sum = 0;
    for (long j = start[r]; j < start[r + 1]; j++)
      sum += weight[j] * from[column[j]];
    to[row[r]] += sum;
  }
}

static inline void inject(const struct sparse *m, struct dataobj *array, long step)
{
  accumulate(m, (real *)array->data, m->trace + step * m->width);
}

static inline void sample(const struct sparse *m, const struct dataobj *array, long step)
{
  accumulate(m, m->trace + step * m->width, (const real *)array->data);
}
