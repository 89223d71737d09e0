/* What ports.h needs on a CPU: a point's nodes along z as vectors. */
#define GLOBAL
#define FUNCTION static inline __attribute__((always_inline))

#ifndef __NVCOMPILER
#define WHOLE_ROWS 8
typedef real short_row __attribute__((vector_size(WHOLE_ROWS * sizeof(real)), aligned(sizeof(real))));
#define SHORT_ROW(p) (*(short_row *)(p))

/* A sinc's usual count gets a loop of its own, which the compiler unrolls. */
#define EACH_J(j0, j1, statement) \
  if ((j1) - (j0) == WHOLE_ROWS) \
    _Pragma("GCC unroll 8") for (int n = 0; n < WHOLE_ROWS; n++) { const long j = (j0) + n; statement; } \
  else \
    for (long j = (j0); j < (j1); j++) { statement; }

FUNCTION real sample_rows(const struct spread *s, const struct point *p, const real *w,
                          const real *grid, const real *scale)
{
  const long sx = s->sx, sy = s->sy;
  const real *wy = w + s->y;
  short_row total = {0};
  for (int k = 0; k < p->count[2]; k += WHOLE_ROWS) {
    short_row along_x = {0};
    for (long i = 0, at = k; i < p->count[0]; i++, at += sx) {
      short_row along_y = {0};
      if (scale) {
        EACH_J(0, p->count[1], along_y += wy[j] * SHORT_ROW(scale + at + j * sy) * SHORT_ROW(grid + at + j * sy))
      } else {
        EACH_J(0, p->count[1], along_y += wy[j] * SHORT_ROW(grid + at + j * sy))
      }
      along_x += w[i] * along_y;
    }
    total += along_x * SHORT_ROW(w + s->z + k);
  }
  return ((total[0] + total[4]) + (total[1] + total[5])) + ((total[2] + total[6]) + (total[3] + total[7]));
}

FUNCTION void inject_rows(const struct spread *s, const struct point *p, const real *restrict w,
                          real *restrict grid, const real *restrict scale, real value,
                          int i0, int i1, int j0, int j1)
{
  const long sx = s->sx, sy = s->sy;
  const real *wy = w + s->y;
  for (int k = 0; k < p->count[2]; k += WHOLE_ROWS) {
    const short_row along_z = value * SHORT_ROW(w + s->z + k);
    for (long i = i0, at = i0 * sx + k; i < i1; i++, at += sx) {
      const short_row row = w[i] * along_z;
      if (scale) {
        EACH_J(j0, j1, SHORT_ROW(grid + at + j * sy) += wy[j] * row * SHORT_ROW(scale + at + j * sy))
      } else {
        EACH_J(j0, j1, SHORT_ROW(grid + at + j * sy) += wy[j] * row)
      }
    }
  }
}
#endif
