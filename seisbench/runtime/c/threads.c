/* What the harness does to the OpenMP threads, and with them, outside a kernel. */
#define _GNU_SOURCE
#include <omp.h>
#include <pthread.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#if defined(__x86_64__)
#include <xmmintrin.h>
static const unsigned long FLUSH_TO_ZERO = 0x8040;
static unsigned long float_mode(void) { return _mm_getcsr(); }
static void set_float_mode(unsigned long mode) { _mm_setcsr(mode); }
#elif defined(__aarch64__)
static const unsigned long FLUSH_TO_ZERO = 1ul << 24;
static unsigned long float_mode(void)
{
  unsigned long mode;
  __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
  return mode;
}
static void set_float_mode(unsigned long mode) { __asm__ volatile("msr fpcr, %0" : : "r"(mode)); }
#else
static const unsigned long FLUSH_TO_ZERO = 0;
static unsigned long float_mode(void) { return 0; }
static void set_float_mode(unsigned long mode) { (void)mode; }
#endif

static unsigned long saved_mode;
static __thread cpu_set_t saved_cpus;

static void *pass_through(void *gate)
{
  pthread_mutex_lock(gate);
  pthread_mutex_unlock(gate);
  return NULL;
}

/* How many of `wanted` more threads can exist at once. OpenMP ends the process to say the same. */
int startable_threads(int wanted, size_t stack_bytes)
{
  pthread_mutex_t gate = PTHREAD_MUTEX_INITIALIZER;
  pthread_t *threads = malloc(wanted * sizeof *threads);
  pthread_attr_t attributes;
  int started = 0;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, stack_bytes);
  pthread_mutex_lock(&gate);
  while (threads && started < wanted &&
         !pthread_create(&threads[started], &attributes, pass_through, &gate))
    started++;
  pthread_mutex_unlock(&gate);
  for (int i = 0; i < started; i++)
    pthread_join(threads[i], NULL);
  pthread_attr_destroy(&attributes);
  free(threads);
  return started;
}

static void keep_to(const int *cpus, int count)
{
  cpu_set_t own;
  CPU_ZERO(&own);
  for (int i = 0; i < count; i++)
    CPU_SET(cpus[i], &own);
  sched_setaffinity(0, sizeof own, &own);
}

/* OpenMP binds the first thread only once, and between kernels it has been set free since. */
static void return_to_place(void)
{
  const int place = omp_get_proc_bind() == omp_proc_bind_false ? -1 : omp_get_place_num();
  const int count = place < 0 ? 0 : omp_get_place_num_procs(place);
  if (count > 0) {
    int cpus[count];
    omp_get_place_proc_ids(place, cpus);
    keep_to(cpus, count);
  }
}

/* Denormals are flushed on every thread: the front of a wave is full of them, and they are slow.
   Thread n keeps to the `cpus` from `starts[n]` up to the next start, if any are given.
   Returns the threads that OpenMP really gave. */
int take_threads(int threads, const int *cpus, const int *starts)
{
  int given = 0;
  saved_mode = float_mode();
  /* Also outside the region: LLVM's OpenMP gives each region the mode that it was entered in. */
  set_float_mode(saved_mode | FLUSH_TO_ZERO);
  omp_set_dynamic(0);
  omp_set_num_threads(threads);
#pragma omp parallel reduction(+ : given)
  {
    given++;
    sched_getaffinity(0, sizeof saved_cpus, &saved_cpus);
#pragma omp barrier
    set_float_mode(saved_mode | FLUSH_TO_ZERO);
    const int n = omp_get_thread_num();
    if (cpus)
      keep_to(cpus + starts[n], starts[n + 1] - starts[n]);
    else if (n == 0)
      return_to_place();
  }
  return given;
}

void release_threads(void)
{
  set_float_mode(saved_mode);
#pragma omp parallel
  {
    set_float_mode(saved_mode);
    sched_setaffinity(0, sizeof saved_cpus, &saved_cpus);
  }
}

/* Each thread zeroes the rows of its own patch, so that their pages lie on its NUMA node. */
void touch_first(char *grid, long planes, long rows, long row_bytes, int along_x, int along_y)
{
#pragma omp parallel for schedule(static, 1)
  for (int patch = 0; patch < along_x * along_y; patch++) {
    const long i = patch / along_y, j = patch % along_y;
    const long first = rows * j / along_y, end = rows * (j + 1) / along_y;
    for (long x = planes * i / along_x; x < planes * (i + 1) / along_x; x++)
      memset(grid + (x * rows + first) * row_bytes, 0, (end - first) * row_bytes);
  }
}

/* Copies, or zeroes where `from` is null. Each thread takes one stretch. */
void fill(char *to, const char *from, size_t bytes)
{
#pragma omp parallel if (bytes > 1 << 18)
  {
    const size_t parts = omp_get_num_threads(), part = omp_get_thread_num();
    const size_t start = bytes * part / parts, length = bytes * (part + 1) / parts - start;
    if (from)
      memcpy(to + start, from + start, length);
    else
      memset(to + start, 0, length);
  }
}

int vector_bytes(void) { return VECTOR_BYTES; }

/* Untouched memory on huge pages, as a run's arrays have them. */
void *obtain(size_t bytes)
{
  void *buffer;
  if (posix_memalign(&buffer, 1 << 21, bytes))
    return NULL;
  madvise(buffer, bytes, MADV_HUGEPAGE);
  return buffer;
}

void release(void *buffer) { free(buffer); }
