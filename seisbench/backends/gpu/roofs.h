/* The kernels of measure/roofline.c for a card. This follows spellings.h. A thread has one cell of
   each array, which is as wide a load as the stencils make. */
#define SWEEP(name, formula) \
  KERNEL name(GLOBAL cell *cells, long n) \
  { \
    const long i = (long)BLOCK(x, 0) * THREADS + THREAD; \
    if (i >= n) \
      return; \
    cell result; \
    _Pragma("unroll") for (int lane = 0; lane < VALUES; lane++) result[lane] = formula; \
    cells[i] = result; \
  }
#define IN_ARRAY(array) whole_cell(cells + i + array * n)[lane]
#define A IN_ARRAY(0)
#define B IN_ARRAY(1)
#define C IN_ARRAY(2)
#define D IN_ARRAY(3)
#define HALF ((real)0.5)

FUNCTION cell whole_cell(GLOBAL const cell *address)
{
  const cell c = *address;
  return c;
}

SWEEP(sweep_touch, HALF)
SWEEP(sweep_triad, B + HALF * C)
SWEEP(sweep_scale, HALF * A + 1)
SWEEP(sweep_update, HALF * A + B)
SWEEP(sweep_gather, B * C + D - A)

/* CHAINS independent chains of multiply-adds. The result keeps the compiler from dropping them. */
#define CHAINS 12
KERNEL multiply_add(GLOBAL real *sums, int rounds, real growth)
{
  real x[CHAINS], sum = 0;
  _Pragma("unroll") for (int k = 0; k < CHAINS; k++) x[k] = k + 1 + THREAD;
  _Pragma("unroll 16") for (int round = 0; round < rounds; round++)
    _Pragma("unroll") for (int k = 0; k < CHAINS; k++) x[k] += x[k] * growth;
  _Pragma("unroll") for (int k = 0; k < CHAINS; k++) sum += x[k];
  sums[BLOCK(x, 0) * THREADS + THREAD] = sum;
}
