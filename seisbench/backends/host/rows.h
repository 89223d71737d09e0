/* What ports.h needs on a CPU: a receiver's nodes along z as vectors. */
#define GLOBAL
#define FUNCTION static inline __attribute__((always_inline))

#ifndef __NVCOMPILER
#define WHOLE_ROWS 8
typedef real short_row __attribute__((vector_size(WHOLE_ROWS * sizeof(real)), aligned(sizeof(real))));
#define SHORT_ROW(p) (*(short_row *)(p))
#if MIXED
#define WAVE_ROW WAVES_8
#define MEDIUM_ROW MEDIA_8
#define SET_WAVE_ROW SET_WAVES_8
#else
#define WAVE_ROW SHORT_ROW
#define MEDIUM_ROW SHORT_ROW
#define SET_WAVE_ROW(p, v) SHORT_ROW(p) = (v)
#endif
typedef __typeof__((short_row){0} < (short_row){0}) row_mask;
#define FIRST_LANES(count, r) ((short_row)(((short_row){0, 1, 2, 3, 4, 5, 6, 7} < (real)(count)) & (row_mask)(r)))
#define SUM_OF(r) (((r[0] + r[4]) + (r[1] + r[5])) + ((r[2] + r[6]) + (r[3] + r[7])))
#define UNROLLED(n) _Pragma("GCC unroll 8") for (int n = 0; n < WHOLE_ROWS; n++)

FUNCTION real sample_rows(const struct spread *s, const struct point *p, const real *w, const wave *grid)
{
  const long sx = s->sx, sy = s->sy;
  const int nx = p->count[0], ny = p->count[1];
  short_row total = {0};
  for (int k = 0; k < p->count[2]; k += WHOLE_ROWS) {
    short_row sum = {0};
    int j = 0;
    for (; j + WHOLE_ROWS <= ny; j += WHOLE_ROWS) {
      short_row along_x[WHOLE_ROWS] = {{0}};
      const wave *plane = grid + j * sy + k;
      for (int i = 0; i < nx; i++, plane += sx) {
        __asm__("" : "+r"(plane));  /* or the compiler keeps a pointer for each column */
        UNROLLED(n) along_x[n] += w[i] * WAVE_ROW(plane + n * sy);
      }
      UNROLLED(n) sum += w[s->y + j + n] * along_x[n];
    }
    for (; j < ny; j++) {
      short_row along_x = {0};
      for (int i = 0; i < nx; i++)
        along_x += w[i] * WAVE_ROW(grid + i * sx + j * sy + k);
      sum += w[s->y + j] * along_x;
    }
    total += sum * SHORT_ROW(w + s->z + k);
  }
  return SUM_OF(total);
}
#endif
