/* Explicit vectors along z. Each row's first owned point is aligned to a cache line.

   The compiler is given the rank's NZ, its strides SX and SY, its HALO, and the GHOSTS that time
   tiles add to that, which are ROW_GHOSTS along z. It also has the schedule's VECTOR_BYTES, JAM,
   SHUFFLE, SPLIT, ONE_LOOP, PREFETCH_BYTES and PREFETCH_ROWS. */

typedef real vec __attribute__((vector_size(VECTOR_BYTES)));
typedef real loose_vec __attribute__((vector_size(VECTOR_BYTES), aligned(sizeof(real))));
typedef __typeof__((vec){0} < (vec){0}) lanes;

enum { W = VECTOR_BYTES / sizeof(real), LINE = 64 / sizeof(real) };

#define INLINE FULL_WIDTH static inline __attribute__((always_inline))
#define AT(p) (*(loose_vec *)(p))
#if MIXED
#if VECTOR_BYTES == 64
#define FOR_VECTORS(name) name##_16
#elif VECTOR_BYTES == 32
#define FOR_VECTORS(name) name##_8
#else
#define FOR_VECTORS(name) name##_4
#endif
#define WAVE_AT FOR_VECTORS(WAVES)
#define MEDIUM_AT FOR_VECTORS(MEDIA)
#define SET_WAVE FOR_VECTORS(SET_WAVES)
#endif
#define SPLAT(x) ((x) - (vec){0})
#define EACH(f, x) ({ vec v_ = (x); for (int l_ = 0; l_ < W; l_++) v_[l_] = f(v_[l_]); v_; })
#define ROUND_DOWN(n, power_of_two) ((n) & -(power_of_two))
#define ROUND_UP(n, unit) (((n) + (unit) - 1) / (unit) * (unit))
#define LEAST(a, b) ((a) < (b) ? (a) : (b))
#define GREATER(a, b) ((a) > (b) ? (a) : (b))

INLINE vec vec_max(vec a, vec b)
{
  const lanes first = a > b;
  return (vec)(((lanes)a & first) | ((lanes)b & ~first));
}

INLINE lanes lane_numbers(void)
{
  lanes number;
  for (int l = 0; l < W; l++)
    number[l] = l;
  return number;
}

/* A row's last vector overhangs it, and beyond the grid a wavefield is zero. */
INLINE vec first_lanes(vec value, long count)
{
  return (vec)((lanes)value & (lane_numbers() < (int)count));
}

/* The lanes from `lo` up to `hi` of one vector, and the others of another. No two threads share a
   vector, so the points beside a region may be written back as they are. */
INLINE vec within(long lo, long hi, vec inner, vec outer)
{
  const lanes is_in = (lane_numbers() >= (int)lo) & (lane_numbers() < (int)hi);
  return (vec)(((lanes)inner & is_in) | ((lanes)outer & ~is_in));
}

/* A store that goes past the caches need not read its line first. Parts of a line would be slower. */
#if defined(__AVX512F__) && VECTOR_BYTES == 64
#define STREAM(p, value) __asm__("vmovntps %1, %0" : "=m"(AT(p)) : "v"((vec)(value)))
#define PREFETCH_STREAMED(p) (void)ahead
#else
#define STREAM(p, value) AT(p) = (value)
#define PREFETCH_STREAMED PREFETCH
#endif

/* The vector that starts `dz` points after an aligned one. Most such loads straddle two cache
   lines, so it may pay to load the whole vectors on either side, once, and shuffle them. */
#if !SHUFFLE
#define BESIDE(load, p, dz) load((p) + (dz))
#else
#define BESIDE(load, p, dz) ((dz) % W ? JOINED(load((p) + ROUND_DOWN(dz, W)), load((p) + ROUND_DOWN(dz, W) + W), \
  (int)((dz) & (W - 1)) * (int)(sizeof(real) / 4)) : load((p) + (dz)))
#if defined(__AVX512F__) && VECTOR_BYTES == 64
/* gcc would hold an index vector in a register for each distance. */
#define JOINED(low, high, n) ({ vec v_; \
  __asm__("valignd %3, %1, %2, %0" : "=v"(v_) : "v"((vec)(low)), "v"((vec)(high)), "n"(n)); v_; })
#else
typedef int words __attribute__((vector_size(VECTOR_BYTES)));
#define FROM_16(n) n, n + 1, n + 2, n + 3
#define FROM_32(n) FROM_16(n), FROM_16(n + 4)
#define FROM_64(n) FROM_32(n), FROM_32(n + 8)
#define FROM_(bytes, n) FROM_##bytes(n)
#define FROM(bytes, n) FROM_(bytes, n)
#ifdef __clang__
#define JOINED(low, high, n) (vec)__builtin_shufflevector((words)(low), (words)(high), FROM(VECTOR_BYTES, n))
#else
#define JOINED(low, high, n) (vec)__builtin_shuffle((words)(low), (words)(high), (words){FROM(VECTOR_BYTES, n)})
#endif
#endif
#endif

/* With 32 registers, a row's converted vectors are carried along it, so that each is converted once.
   They are those before, at and after z, in each plane of the jam. */
#if SHUFFLE && defined(__AVX512F__) && VECTOR_BYTES == 64
#define START_CARRYING(name, load, p) vec name[JAM][3]; EACH_PLANE name[j][1] = load((p) - W), name[j][2] = load(p)
#define CARRY(name, load, p) EACH_PLANE name[j][0] = name[j][1], name[j][1] = name[j][2], name[j][2] = load((p) + W)
#define CARRIED(name, j, dz, otherwise) ((j) < 0 || (j) >= jam || (dz) <= -W || (dz) >= W ? otherwise : \
  (dz) ? JOINED(name[j][(dz) > 0], name[j][1 + ((dz) > 0)], (dz) & (W - 1)) : name[j][1])
#else
#define START_CARRYING(name, load, p)
#define CARRY(name, load, p)
#define CARRIED(name, j, dz, otherwise) otherwise
#endif
