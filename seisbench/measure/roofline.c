/* The kernels that find a machine's roofs. The compiler is given `real`. This follows
   vector_width.h on a CPU, and offload.h on a device. */
#ifndef IN_PARALLEL
#include <omp.h>
#include <stddef.h>

typedef real vec __attribute__((vector_size(VECTOR_BYTES)));

/* A thread cuts all its arrays from the one stretch that it touched first, on its NUMA node. */
#define SWEEP(arrays, statement) \
  _Pragma("omp parallel") \
  { \
    const long stretch = bytes / sizeof(vec) / omp_get_num_threads(), n = stretch / (arrays); \
    vec *restrict a = (vec *)buffer + omp_get_thread_num() * stretch; \
    for (long i = 0; i < n; i++) \
      statement; \
  }
#define EACH_TASK _Pragma("omp parallel for schedule(dynamic) reduction(+ : sum)")

#else
typedef real vec;
#define SWEEP(arrays, statement) \
  const long n = bytes / sizeof(vec) / (arrays); \
  vec *a = buffer; \
  IN_PARALLEL(1, a) \
  for (long i = 0; i < n; i++) \
    statement;

#ifdef _OPENACC
#define EACH_TASK PRAGMA(acc parallel loop gang vector reduction(+ : sum))
#else
#define EACH_TASK \
  PRAGMA(omp target teams distribute parallel for ACROSS_A_WARP reduction(+ : sum) \
         map(tofrom : sum))
#endif
#endif

/* Bandwidth. Each kernel goes once through the whole buffer, as one to four arrays. */
#define A a[i]
#define B a[i + n]
#define C a[i + 2 * n]
#define D a[i + 3 * n]
#define HALF ((real)0.5)

void touch(void *buffer, size_t bytes) { SWEEP(1, A = (vec){0} + HALF) }
void triad(void *buffer, size_t bytes) { SWEEP(3, A = B + HALF * C) }
void scale(void *buffer, size_t bytes) { SWEEP(1, A = HALF * A + 1) }
void update(void *buffer, size_t bytes) { SWEEP(2, A = HALF * A + B) }
void gather(void *buffer, size_t bytes) { SWEEP(4, A = B * C + D - A) }

/* Arithmetic. Independent chains of multiply-adds: enough to hide their latency, and few enough
   to stay in registers. */
#define TWELVE(f, k) \
  f(k##0) f(k##1) f(k##2) f(k##3) f(k##4) f(k##5) \
  f(k##6) f(k##7) f(k##8) f(k##9) f(k##a) f(k##b)
#if !defined(IN_PARALLEL) && (defined(__AVX512F__) || defined(__aarch64__))
#define CHAINS(f) TWELVE(f, 0x0) TWELVE(f, 0x1)
#else
#define CHAINS(f) TWELVE(f, 0x0)
#endif
#define COUNT(k) +1
#define START(k) vec x##k = (vec){0} + (real)(k + 1 + task);
#define STEP(k) x##k += x##k * growth;
#define ADD(k) +x##k

enum { WIDTH = sizeof(vec) / sizeof(real) };

long flops_a_round(void) { return 2 * WIDTH * (CHAINS(COUNT)); }

#ifndef IN_PARALLEL
FULL_WIDTH __attribute__((noinline))
#elif defined(_OPENACC)
#pragma acc routine seq
#endif
static real run_task(long task, long rounds, real growth)
{
  CHAINS(START)
  for (long round = 0; round < rounds; round++) {
    CHAINS(STEP)
  }
  const union { vec whole; real lane[WIDTH]; } total = {CHAINS(ADD)};
  real sum = 0;
  for (int l = 0; l < WIDTH; l++)
    sum += total.lane[l];
  return sum;
}

/* The result keeps the compiler from dropping the work. */
double multiply_add(long tasks, long rounds, double growth)
{
  double sum = 0;
  EACH_TASK
  for (long task = 0; task < tasks; task++)
    sum += run_task(task, rounds, growth);
  return sum;
}
