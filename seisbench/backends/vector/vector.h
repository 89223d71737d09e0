/* Explicit vectors along z. The compiler is given NZ, the strides SX and SY, HALO, VECTOR_BYTES,
   and PREFETCH_BYTES: how far ahead along a row to ask for memory, or 0 to leave it to the hardware.
   Each row's first owned point is aligned to a cache line. */

typedef real vec __attribute__((vector_size(VECTOR_BYTES)));
typedef real loose_vec __attribute__((vector_size(VECTOR_BYTES), aligned(sizeof(real))));
typedef __typeof__((vec){0} < (vec){0}) lanes;

enum { W = VECTOR_BYTES / sizeof(real), LINE = 64 / sizeof(real) };

#define AT(p, i) (*(loose_vec *)((p) + (i)))
#define PREFETCH(p, i) \
  if (PREFETCH_BYTES) __builtin_prefetch((const char *)((p) + (i)) + PREFETCH_BYTES)
#define SPLAT(x) ((x) - (vec){0})
#define EACH(f, x) ({ vec v_ = (x); for (int l_ = 0; l_ < W; l_++) v_[l_] = f(v_[l_]); v_; })
#define ROUND_UP(n, unit) (((n) + (unit) - 1) / (unit) * (unit))
#define LEAST(a, b) ((a) < (b) ? (a) : (b))
#define GREATER(a, b) ((a) > (b) ? (a) : (b))
#define ORIGIN(name) ((real *)run->array[name] + HALO * (SX + SY + 1L))
#define PROFILE(name) ((const real *)run->array[name] + HALO)

static inline vec vec_max(vec a, vec b)
{
  const lanes first = a > b;
  return (vec)(((lanes)a & first) | ((lanes)b & ~first));
}

/* A row's last vector overhangs it. Beyond the grid a wavefield is zero; a halo is filled afresh
   before it is read. So clearing the overhang afterwards spares the loop a mask. */
static inline void trim(real *row, int end)
{
  if (NZ % W && end == NZ) {
    lanes owned;
    for (int l = 0; l < W; l++)
      owned[l] = l < NZ % W ? -1 : 0;
    AT(row, NZ / W * W) = (vec)((lanes)AT(row, NZ / W * W) & owned);
  }
}

/* For a region that begins or ends within a row, whose other points must stay as they are. */
static inline void store_within(real *row, long z, int lo, int hi, vec value)
{
  if (z >= lo && z + W <= hi)
    AT(row, z) = value;
  else
    for (long at = GREATER(z, lo); at < LEAST(z + W, hi); at++)
      row[at] = value[at - z];
}

/* Kept values live in rings of planes, one block wide, which stay in the thread's cache. */
enum { MARGIN = ROUND_UP(HALO, LINE), PITCH = ROUND_UP(NZ + MARGIN, LINE) / LINE * LINE + MARGIN };
#define RING(ring, depth, rows, x, y) \
  ((ring) + (((x) + (depth) * HALO) % (depth) * (long)(rows) + (y)) * PITCH + MARGIN)

static inline real *scratch(size_t rows)
{
  static __thread real *buffer;
  static __thread size_t held;
  if (rows > held) {
    const size_t bytes = (rows + 1) * PITCH * sizeof(real);
    free(buffer);
    if (!(buffer = aligned_alloc(64, bytes)))
      abort();
    memset(buffer, 0, bytes);
    held = rows;
  }
  return buffer;
}

/* Threads take outer blocks as they come free, and walk the inner blocks of each. */
static void for_each_block(const struct run *run, stage_function *update, const struct box box)
{
  int outer[3], inner[3], count[3];
  for (int d = 0; d < 3; d++) {
    outer[d] = ROUND_UP(run->block[0][d], d == 2 ? W : 1);
    inner[d] = ROUND_UP(run->block[1][d], d == 2 ? W : 1);
    count[d] = (box.hi[d] - box.lo[d] + outer[d] - 1) / outer[d];
  }
  const long blocks = (long)count[0] * count[1] * count[2];
#pragma omp parallel for schedule(dynamic) if (blocks > 1)
  for (long n = 0; n < blocks; n++) {
    const int place[3] = {n / count[2] / count[1], n / count[2] % count[1], n % count[2]};
    struct box b;
    for (int d = 0; d < 3; d++) {
      b.lo[d] = box.lo[d] + place[d] * outer[d];
      b.hi[d] = LEAST(b.lo[d] + outer[d], box.hi[d]);
    }
    for (int x = b.lo[0]; x < b.hi[0]; x += inner[0])
      for (int y = b.lo[1]; y < b.hi[1]; y += inner[1])
        for (int z = b.lo[2]; z < b.hi[2]; z += inner[2])
          update(run, (struct box){{x, y, z}, {LEAST(x + inner[0], b.hi[0]),
                  LEAST(y + inner[1], b.hi[1]), LEAST(z + inner[2], b.hi[2])}});
    if (run->poll && omp_get_thread_num() == 0)
      run->poll(run);
  }
}
