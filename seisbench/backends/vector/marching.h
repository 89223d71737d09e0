/* What the text of a march needs besides vectors. */
#include <limits.h>

#define ORIGIN(type, name) ((type *)run->array[name] + run->origin)
#define SLAB_PLANE(type, name, x) \
  const long name##_sx = run->slab[ARRAY_##name].sx, name##_sy = run->slab[ARRAY_##name].sy; \
  type *const name##_plane = (type *)run->array[ARRAY_##name] + (run->slab[ARRAY_##name].origin + (x) * name##_sx)
#define PROFILE(name) ((const real *)run->array[name] + HALO + GHOSTS)
/* A flag's value, if it has only one in all that the vector at hand can read, and else a half.
   In short rows and in planes that are left over, further forms would mostly cost time to compile. */
#define STRATUM(name) (NZ < 64 || is_left_over ? (real)0.5 : PROFILE(name)[GREATER(z, -HALO - GHOSTS)])

struct span { long lo, hi; };

/* A statement on the rows of `jam` planes from x on. Those planes share their loads. A plane that
   is left over from a jam is too rare to be worth compiling a form for the interior. */
#define ROWS(name) INLINE void name(const struct run *run, const struct box b, real *rings, \
  struct span inside, const int x, const int jam, const int is_left_over)
#define EACH_PLANE _Pragma("GCC unroll 8") for (int j = 0; j < jam; j++)
#define ON_PLANES(rows, jam, rings, inside, from, to) \
  if (jam > 1 && (to) - (from) == jam) rows(run, b, rings, inside, from, jam, 0); \
  else for (int x = from; x < (to); x++) rows(run, b, rings, inside, x, 1, jam > 1)
/* With only sixteen vector registers, a jam costs a loop with many pointers more than it saves. */
#if defined(__x86_64__) && !defined(__AVX512F__)
#define CROWDED_JAM 1
#else
#define CROWDED_JAM JAM
#endif

INLINE struct span whole_vectors(struct box b)
{
  return (struct span){ROUND_DOWN(b.lo[2] + W - 1, W), ROUND_DOWN(b.hi[2], W)};
}

INLINE int middle(struct box b) { return (b.lo[2] + b.hi[2]) / 2; }

INLINE int is_level(const real *profile, real level)
{
  const lanes differs = AT(profile) != level;
  __typeof__(differs[0] + 0) any = 0;
  for (int l = 0; l < W; l++)
    any |= differs[l];
  return !any;
}

/* Narrows a span of whole vectors to the first run of them in which a profile has this level. */
FULL_WIDTH static inline void keep_to_level(struct span *s, const real *profile, real level)
{
  long z = s->lo;
  while (z < s->hi && !is_level(profile + z, level))
    z += W;
  s->lo = z;
  while (z < s->hi && is_level(profile + z, level))
    z += W;
  s->hi = z;
}

/* A block's part of a face, which is this slice of the padded grid along an axis. */
INLINE struct span face_in(const struct run *run, struct box b, int axis, long start, long stop)
{
  const long size = run->grid[axis], first = run->first[axis];
  const struct span s = {GREATER((start < 0 ? GREATER(start + size, 0) : start) - first, b.lo[axis]),
                         LEAST((stop < 0 ? stop + size : stop) - first, b.hi[axis])};
  return s.lo < s.hi ? s : (struct span){0, 0};
}

INLINE int meets(struct span s, long from, int count) { return from < s.hi && from + count > s.lo; }

/* Narrows a span of whole vectors to its longer part beside a face. */
INLINE void keep_off(struct span *s, struct span face)
{
  if (face.lo == face.hi)
    return;
  if (face.lo - s->lo > s->hi - face.hi)
    s->hi = LEAST(s->hi, ROUND_DOWN(face.lo, W));
  else
    s->lo = GREATER(s->lo, ROUND_DOWN(face.hi + W - 1, W));
}

/* Or gcc works out each address once for a loop and all its faces, and keeps them all on the stack. */
#define PIN(name) __typeof__(name + z) name##_here = name + z; __asm__ volatile("" : "+r"(name##_here))
#define EACH_VECTOR_OF(face) for (long z = ROUND_DOWN(face.lo, W); z < face.hi; z += W)
#define GRID_ROW(type, name) type *const name = ORIGIN(type, ARRAY_##name) + x*(long)SX + y*(long)SY
#define SLAB_ROW(type, name, like) \
  const long name##_sx = run->slab[ARRAY_##like].sx, name##_sy = run->slab[ARRAY_##like].sy; \
  type *const name = (type *)run->array[ARRAY_##name] + (run->slab[ARRAY_##like].origin + x*name##_sx + y*name##_sy)
/* A face that comes before a row must be done once, and for all of it. So the first block takes it all. */
#define WHOLE_ROWS_ONLY if (b.lo[2]) return; else b.hi[2] = NZ

/* Rows that come from memory are asked for some rows early, into the second-level cache, and some
   bytes early, into the first: half as many in a fused loop, which is slower to reach them. After a
   block's last row comes the first of its next planes. */
#define PREFETCH(p) do { \
  if (PREFETCH_ROWS) __builtin_prefetch((p) + ahead, 0, 2); \
  if (PREFETCH_BYTES) __builtin_prefetch((const char *)(p) + PREFETCH_BYTES / (1 + IS_FUSED)); \
} while (0)
#define PREFETCH_NEAR(p) if (PREFETCH_BYTES) __builtin_prefetch((const char *)(p) + PREFETCH_BYTES / 2)
/* Where a stage has only the ends of rows, what comes next is the same place some rows on. */
#define PREFETCH_ACROSS(p, stride) if (PREFETCH_BYTES) __builtin_prefetch((p) + 8 * (stride))
/* A face's own arrays are next needed in the planes that follow. */
#define PREFETCH_PLANES(p, stride) if (PREFETCH_BYTES) __builtin_prefetch((p) + jam * (stride), 0, 2)
/* So are the few lines of a flag that a row reads. A vector that is moved on ends in the next line. */
#define PREFETCH_FLAG(p, dz) PREFETCH_PLANES((p) + ((dz) > 0) * (W - 1), SX)

INLINE long rows_ahead(int y, int lo, int hi, int jam)
{
  return PREFETCH_ROWS * SY + (y + PREFETCH_ROWS < hi ? 0 : jam * (long)SX - (hi - lo) * (long)SY);
}

/* Kept values live in rings of planes, one block wide, which stay in the thread's cache. A row is an
   odd number of lines, so that the rows of a stencil fall in different cache sets. */
enum {
  MARGIN = ROUND_UP(HALO, LINE) + ROUND_UP(ROW_GHOSTS, LINE),
  DRIFT = ROUND_UP(HALO, LINE),
  PITCH = (ROUND_UP(NZ + MARGIN, LINE) + MARGIN + DRIFT) | LINE
};
/* A ring that drifts starts that much earlier with each plane. So a new vector overwrites an old one
   that has just been read for the last time, and whose line is still in the first-level cache. */
#define PLANES_BEYOND (2 * (HALO + GHOSTS))
#define DRIFTED ((run->grid[0] + PLANES_BEYOND - x) * (long)DRIFT)
#define ROWS_TO_DRIFT ((run->grid[0] + 2L * PLANES_BEYOND) * DRIFT / PITCH + 1)
#define RING_ROW(row) (rings + MARGIN + PITCH * (long)(row))
/* An odd number of rows keeps a ring's planes out of one another's cache sets. */
#define RING_ROWS(values, planes, above, below) \
  ((planes) * ((long)(values) * (b.hi[1] - b.lo[1] + (below) - (above)) | 1))
#define RING_PLANES(name, first, count, start, values, planes, above, below) \
  real *name[count + JAM - 1]; \
  _Pragma("GCC unroll 64") for (int n = 0; n < count + jam - 1; n++) \
    name[n] = RING_ROW((start) - (values) * (b.lo[1] + (above)) + \
      RING_ROWS(values, (x + (first) + n + (planes) * PLANES_BEYOND) % (planes), above, below))

/* The vectors of a kept value's row that the update leaves, as it takes only its own, if any. */
#define EACH_VECTOR_LEFT(updates, before, after) \
  for (long z = ROUND_DOWN(b.lo[2] + (before), W); (z = past(b, updates, z)) < b.hi[2] + (after); z += W)

INLINE int takes_vector(struct box b, long z, int before, int after)
{
  return z + W > b.lo[2] + before && z < b.hi[2] + after;
}

INLINE long past(struct box b, int updates, long z)
{
  return updates && z == ROUND_DOWN(b.lo[2], W) ? ROUND_DOWN(b.hi[2] + W - 1, W) : z;
}

struct rings { real *buffer; long rows, pass; struct box last; };

/* Each phase of a time tile has rings of its own. A block that follows on from the last one finds
   them filled, and need not start some planes early. */
#define HOLD_RINGS(rows) \
  static __thread struct rings *held_; \
  static __thread int phases_; \
  struct rings *const own = rings_of_phase(&held_, &phases_, run->phase, rows); \
  real *const rings = own->buffer + PITCH; \
  const int starts = !follows_on(own, run->pass, b)

/* A thread in the middle of a stage has no way to return an error. The status is EXIT_CANNOT_RUN. */
__attribute__((cold, noreturn)) static void no_room_for_rings(void)
{
  flockfile(stderr); /* It is never unlocked, so only one thread speaks. */
  fputs("error: out of memory for a kernel's ring buffers; use smaller blocks or fewer threads\n", stderr);
  _Exit(3);
}

static struct rings *rings_of_phase(struct rings **held, int *phases, int phase, long rows)
{
  if (phase >= *phases) {
    if (!(*held = realloc(*held, (phase + 1) * sizeof **held)))
      no_room_for_rings();
    memset(*held + *phases, 0, (phase + 1 - *phases) * sizeof **held);
    *phases = phase + 1;
  }
  struct rings *own = *held + phase;
  if (rows > own->rows) {
    const size_t bytes = (rows + 2) * PITCH * sizeof(real);
    free(own->buffer);
    *own = (struct rings){aligned_alloc(64, bytes), rows};
    if (!own->buffer)
      no_room_for_rings();
    memset(own->buffer, 0, bytes);
  }
  return own;
}

static inline int follows_on(struct rings *own, long pass, struct box b)
{
  int follows = pass && pass == own->pass && b.lo[0] == own->last.hi[0];
  for (int d = 1; d < 3; d++)
    follows &= b.lo[d] == own->last.lo[d] && b.hi[d] == own->last.hi[d];
  own->pass = pass, own->last = b;
  return follows;
}
