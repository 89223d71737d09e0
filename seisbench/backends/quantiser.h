/* Snapshots at BITS bits a value, for every back end. The compiler is given BITS, NDIM and REAL_BYTES.
   A grid holds values of the type `wave`, and all arithmetic is in `real`.

   A block is 8 by 8 values: along x and y in 3-D, and along x and z in 2-D. It goes through a cosine
   transform, and all its coefficients are rounded to multiples of one step. A wavefield is smooth, so
   the coefficient of orders (i, j) shares a field of bits with that of (7 - i, 7 - j), and the lower
   order takes more of it. How much more is the block's tilt, which is chosen for the finest step.

   A block is 2 * BITS words: its step and tilt, the 32 fields, and any bytes that refine them. A strip
   is the blocks along z, whose words are interleaved. So a CPU takes LANES of them at once, as the
   vectors of host/lanes.h, and a GPU's thread takes one. */

#if !MIXED
#define wave_at(p) (*(p))
#define set_wave(p, v) (*(p) = (v))
#endif

#ifndef LANES
#define LANES 1
typedef real reals;
typedef unsigned unsigneds;
typedef int integers;
typedef long long_integers;
#define CONVERTED(type, vector) ((type)(vector))
#define LOADED(type, place) (*(place))
#define STORE(place, count, vector) (*(place) = (vector))
#define LOADED_WAVES(place) wave_at(place)
#define STORE_WAVES(place, count, vector) set_wave(place, vector)
#define FETCH(place) (void)0
#define EACH_LANE(l) for (int l = 0; l < 1; l++)
FUNCTION integers greater(integers a, integers b) { return a > b ? a : b; }
#endif

#ifndef UNROLLED
#define UNROLLED _Pragma("unroll")
#endif
#define EACH_OF(n, count) UNROLLED for (int n = 0; n < (count); n++)

enum {
  /* A field must fit in a word. Further bits are bytes, each of which divides the step by FINER. */
  REFINEMENTS = BITS > 16 ? (BITS - 9) / 8 : 0, FINER = 254,
  MEAN_WIDTH = BITS - 8 * REFINEMENTS, WORDS = 2 * BITS,
  /* The fields of the 21 coefficients of the lowest orders each give up a bit for the step and the tilt. */
  HEAD_BITS = 21, TILT_BITS = 3, DROPPED_BITS = 31 - HEAD_BITS + TILT_BITS,
  LEAST_NORMAL = sizeof(real) == 4 ? 1 << 23 : 1 << 20, INFINITE = 0x7fffffff / LEAST_NORMAL * LEAST_NORMAL,
};

/* The points of a box, and the grid's strides. In 2-D, ny and sy are those of z, and nz is 1. */
struct extent { long nx, ny, nz, sx, sy; };
#define EXTENT long nx, long ny, long nz, long sx, long sy

FUNCTION integers lesser(integers a, integers b) { return -greater(-a, -b); }

/* A number's leading 32 bits. Without the sign they sort as its size does, with NaN above infinity. */
#if REAL_BYTES == 4
union number { reals value; integers bits; };
#define LEADING(bits) (bits)
#define FILLED_UP(leading) (leading)
#define SIGN (~0x7fffffff)
#define JUST_UNDER_HALF 0x3effffff
#else
union number { reals value; long_integers bits; };
#define LEADING(bits) CONVERTED(integers, (bits) >> 32)
#define FILLED_UP(leading) (CONVERTED(long_integers, leading) << 32)
#define SIGN (~0x7fffffffffffffffL)
#define JUST_UNDER_HALF 0x3fdfffffffffffffL
#endif

FUNCTION integers size_of(reals value)
{
  union number n;
  n.value = value;
  return LEADING(n.bits) & 0x7fffffff;
}

FUNCTION reals of_size(integers size)
{
  union number n;
  n.bits = FILLED_UP(size);
  return n.value;
}

/* Halves go away from zero, so rounding has no bias. What is left over stays in `x`. */
FUNCTION integers take_nearest(reals *x)
{
  union number nudge;
  nudge.value = *x;
  nudge.bits = (nudge.bits & SIGN) | JUST_UNDER_HALF;
  const integers whole = CONVERTED(integers, *x + nudge.value);
  *x -= CONVERTED(reals, whole);
  return whole;
}

/* cos(n pi / 16) / 2 */
#define C1 (real)0.49039264020161522456
#define C2 (real)0.46193976625564337806
#define C3 (real)0.41573480615127261854
#define C4 (real)0.35355339059327376220
#define C5 (real)0.27778511650980111237
#define C6 (real)0.19134171618254488586
#define C7 (real)0.09754516100806413392

/* The products of the transform. Their matrix is symmetric, so they serve the way back too. */
FUNCTION void mix(reals *v)
{
  const reals a = v[0], b = v[4], c = v[2], d = v[6], e = v[1], f = v[3], g = v[5], h = v[7];
  v[0] = C4 * (a + b), v[4] = C4 * (a - b);
  v[2] = C2 * c + C6 * d, v[6] = C6 * c - C2 * d;
  v[1] = C1 * e + C3 * f + C5 * g + C7 * h, v[3] = C3 * e - C7 * f - C1 * g - C5 * h;
  v[5] = C5 * e - C1 * f + C7 * g + C3 * h, v[7] = C7 * e - C5 * f + C3 * g - C1 * h;
}

/* The orthonormal DCT-II of 8 values that lie `apart`. */
FUNCTION void transform(reals *x, int apart)
{
  reals v[8], sum[4];
  EACH_OF(n, 4) sum[n] = x[n * apart] + x[(7 - n) * apart], v[2 * n + 1] = x[n * apart] - x[(7 - n) * apart];
  EACH_OF(n, 2) v[4 * n] = sum[n] + sum[3 - n], v[4 * n + 2] = sum[n] - sum[3 - n];
  mix(v);
  EACH_OF(n, 8) x[n * apart] = v[n];
}

FUNCTION void transform_back(reals *x, int apart)
{
  reals v[8], sum[4];
  EACH_OF(n, 8) v[n] = x[n * apart];
  mix(v);
  EACH_OF(n, 2) sum[n] = v[4 * n] + v[4 * n + 2], sum[3 - n] = v[4 * n] - v[4 * n + 2];
  EACH_OF(n, 4) x[n * apart] = sum[n] + v[2 * n + 1], x[(7 - n) * apart] = sum[n] - v[2 * n + 1];
}

/* The order i + j of a block's nth coefficient, and the width of its field. */
FUNCTION int order_of(int n) { return n / 8 + n % 8; }
FUNCTION int field_width(int order) { return 2 * MEAN_WIDTH - (order < 6 || order > 8); }

/* The bits that a tilt moves within a field, and what a coefficient then has. They take vectors too. */
#define SHIFT(tilt, order) (((tilt) * ((order) < 7 ? 7 - (order) : (order) - 7) + 2) >> 2)
#define WIDTH(order, shift) ((order) < 7 ? field_width(order) - MEAN_WIDTH + (shift) : MEAN_WIDTH - (shift))

FUNCTION void find_widths(unsigneds *width, integers head)
{
  const integers tilt = head & ((1 << TILT_BITS) - 1), none = head & 0;
  EACH_OF(order, 15) width[order] = (unsigneds)WIDTH(order, lesser(SHIFT(tilt, order), none + (int)MEAN_WIDTH));
}

FUNCTION reals step_of(integers head) { return of_size(head >> TILT_BITS << DROPPED_BITS); }

/* The finest step at which every coefficient fits its width, with the tilt that allows it.
   It is rounded up, and so becomes NaN for a block that is not finite. */
FUNCTION integers head_for(const reals *v)
{
  const integers none = size_of(v[0]) & 0;
  integers peak[15], best = none + 0x7fffffff;
  EACH_OF(order, 15) peak[order] = none;
  EACH_OF(n, 64) peak[order_of(n)] = greater(peak[order_of(n)], size_of(v[n]));
  EACH_OF(tilt, 1 << TILT_BITS) {
    integers step = none + (int)LEAST_NORMAL;
    EACH_OF(order, 15) {
      const int shift = SHIFT(tilt, order), width = WIDTH(order, shift < MEAN_WIDTH ? shift : MEAN_WIDTH);
      /* Just under half of the levels, so that no rounding can take a coefficient beyond them. */
      const real steps_a_peak = (width ? (1 << width) - 1 : 1) * (real)0.4999;
      step = greater(step, size_of(of_size(peak[order]) * (1 / steps_a_peak)));
    }
    best = lesser(best, ((lesser(step, none + (int)INFINITE) >> DROPPED_BITS) + 1) << TILT_BITS | tilt);
  }
  return best;
}

/* Fills the words and returns the step. `squares` gets the sums of the squared values and of
   the squared errors, in steps. */
FUNCTION reals encode(reals *v, unsigneds *word, reals *squares)
{
  EACH_OF(i, 8) transform(v + 8 * i, 1);
  EACH_OF(j, 8) transform(v + j, 8);
  const integers head = head_for(v);
  const reals step = step_of(head), per_step = 1 / step;
  unsigneds width[15];
  find_widths(width, head);
  EACH_OF(n, WORDS) word[n] = (unsigneds)head & (n ? 0 : ~0u);
  squares[0] = squares[1] = of_size(head & 0);
  int at = HEAD_BITS;
  EACH_OF(pair, 32) {
    unsigneds part[2];
    EACH_OF(second, 2) {
      const int n = second ? 63 - pair : pair;
      reals x = v[n] * per_step;
      squares[0] += x * x;
      part[second] = (unsigneds)take_nearest(&x) + (1 << width[order_of(n)] >> 1);
      EACH_OF(byte, REFINEMENTS) {
        x *= (real)FINER;
        word[2 * MEAN_WIDTH + 16 * byte + n / 4] |= ((unsigneds)take_nearest(&x) + 128) << 8 * (n % 4);
      }
      squares[1] += x * x;
    }
    const unsigneds field = part[0] | part[1] << width[order_of(pair)];
    word[at / 32] |= field << at % 32;
    if (at % 32 + field_width(order_of(pair)) > 32)
      word[at / 32 + 1] |= field >> (32 - at % 32);
    at += field_width(order_of(pair));
  }
  EACH_OF(byte, REFINEMENTS) squares[1] *= (real)1 / (FINER * FINER);
  return step;
}

FUNCTION void decode(const unsigneds *word, reals *v)
{
  const integers head = (integers)(word[0] & ((1 << HEAD_BITS) - 1));
  const reals step = step_of(head);
  unsigneds width[15];
  find_widths(width, head);
  int at = HEAD_BITS;
  EACH_OF(pair, 32) {
    unsigneds field = word[at / 32] >> at % 32;
    if (at % 32 + field_width(order_of(pair)) > 32)
      field |= word[at / 32 + 1] << (32 - at % 32);
    at += field_width(order_of(pair));
    EACH_OF(second, 2) {
      const int n = second ? 63 - pair : pair;
      const unsigneds levels = 1 << width[order_of(n)];
      reals x = CONVERTED(reals, (integers)((field & (levels - 1)) - (levels >> 1)));
      real unit = 1;
      EACH_OF(byte, REFINEMENTS) {
        const unsigneds more = word[2 * MEAN_WIDTH + 16 * byte + n / 4] >> 8 * (n % 4) & 255;
        unit /= FINER;
        x += unit * CONVERTED(reals, (integers)more - 128);
      }
      v[n] = x * step;
      field >>= width[order_of(n)];
    }
  }
  EACH_OF(j, 8) transform_back(v + j, 8);
  EACH_OF(i, 8) transform_back(v + 8 * i, 1);
}

/* The error of compression must not take a value beyond float16. A block that was not finite is NaN
   throughout, and stays so. */
FUNCTION void keep_in_range(reals *v)
{
#if MIXED
  enum { LARGEST = 0x477fe000 };  /* 65504 */
  const integers limit = (((int)INFINITE - size_of(v[0])) >> 31 & 0x7fffffff) | (int)LARGEST;
  EACH_OF(n, 64) {
    union number each;
    each.value = v[n];
    each.bits = (each.bits & SIGN) | lesser(size_of(v[n]), limit);
    v[n] = each.value;
  }
#endif
}

FUNCTION long blocks_along(long points) { return (points + 7) / 8; }
FUNCTION long strips_of(struct extent e) { return blocks_along(e.nx) * (NDIM == 3 ? blocks_along(e.ny) : 1); }
FUNCTION long blocks_a_strip(struct extent e) { return NDIM == 3 ? e.nz : blocks_along(e.ny); }

/* Where a block lies along one axis. The last one is moved back to overlap the one before, whose
   points it does not own. On an axis of under 8 points, it repeats the first. */
struct side { long place[8]; int first_own; };

FUNCTION struct side side_of(long block, long points, long stride)
{
  const long start = 8 * block + 8 < points ? 8 * block : points - 8;
  struct side s;
  EACH_OF(n, 8) s.place[n] = (start + n < 0 ? 0 : start + n) * stride;
  s.first_own = 8 * block - start;
  return s;
}

/* A CPU fetches the next strip while it works on this one. It is much quicker to do so in the order of
   memory, a little with each vector of blocks, than to fetch the same blocks of that strip. */
#define FETCH_WORDS(n) FETCH(packed + WORDS * length + (WORDS - 1) * first + (n) * LANES)
#define FETCH_VALUES(n) FETCH(grid + x.place[(n) / 8] + y.place[0] + 8 * (e.sy + first) + (n) % 8 * LANES)

/* The `count` blocks of a strip from `first` on. */
#define FIND_BLOCKS \
  const long length = blocks_a_strip(e), across = NDIM == 3 ? blocks_along(e.ny) : 1; \
  const int count = length - first < LANES ? length - first : LANES; \
  const struct side x = side_of(strip / across, e.nx, e.sx); \
  reals v[64]; \
  unsigneds word[WORDS]; \
  packed += strip * WORDS * length + first

/* In 2-D, neighbouring blocks lie one after another along a row. They are copied, and then dealt to the lanes. */
#define ROWS_AND_LANES wave rows[8][8 * LANES], lanes[64][LANES]

/* Each kernel calls its function for all the strips, and for every LANES-th block of each. */
#define KERNELS(define) define(compress) define(decompress) define(take_out) define(put_back)
#define BLOCKS GLOBAL wave *grid, GLOBAL unsigned *packed, GLOBAL real *sums, struct extent e, long strip, long first

/* For each block, `sums` holds the largest step so far, and the squares of `encode` in units of that
   step, so that no amplitude can overflow them. */
FUNCTION void compress_blocks(BLOCKS)
{
  FIND_BLOCKS;
#if NDIM == 3
  const struct side y = side_of(strip % across, e.ny, e.sy);
  EACH_OF(n, 64) FETCH_VALUES(n), v[n] = LOADED_WAVES(grid + x.place[n / 8] + y.place[n % 8] + first);
#else
  ROWS_AND_LANES;
  for (int l = 0; l < LANES; l++) {
    const struct side y = side_of(first + l, e.ny, 1);
    if (e.ny >= 8)  /* or a compiler would gather them, which is several times as slow */
      EACH_OF(n, 64) rows[n / 8][8 * l + n % 8] = grid[x.place[n / 8] + y.place[0] + n % 8];
    else
      EACH_OF(n, 64) rows[n / 8][8 * l + n % 8] = grid[x.place[n / 8] + y.place[n % 8]];
  }
  for (int i = 0; i < 8; i++)
    EACH_LANE(l)
      EACH_OF(j, 8) lanes[8 * i + j][l] = rows[i][8 * l + j];
  EACH_OF(n, 64) v[n] = LOADED_WAVES(lanes[n]);
#endif
  reals squares[2];
  const reals step = encode(v, word, squares);
  EACH_OF(n, WORDS) {
    FETCH_WORDS(n);
    STORE(packed + n * length, count, word[n]);
  }

  sums += strip * length + first;
  const reals before = LOADED(reals, sums), largest = of_size(greater(size_of(before), size_of(step)));
  const reals older = before / largest, newer = step / largest;
  STORE(sums, count, largest);
  EACH_OF(n, 2) {
    GLOBAL real *sum = sums + (n + 1) * strips_of(e) * length;
    STORE(sum, count, LOADED(reals, sum) * older * older + squares[n] * newer * newer);
  }
}

FUNCTION void decompress_blocks(BLOCKS)
{
  FIND_BLOCKS;
  EACH_OF(n, WORDS) FETCH_WORDS(n), word[n] = LOADED(unsigneds, packed + n * length);
  decode(word, v);
  keep_in_range(v);
#if NDIM == 3
  const struct side y = side_of(strip % across, e.ny, e.sy);
  EACH_OF(n, 64) {
    FETCH_VALUES(n);
    if (n / 8 >= x.first_own && n % 8 >= y.first_own)
      STORE_WAVES(grid + x.place[n / 8] + y.place[n % 8] + first, count, v[n]);
  }
#else
  ROWS_AND_LANES;
  EACH_OF(n, 64) STORE_WAVES(lanes[n], LANES, v[n]);
  for (int i = 0; i < 8; i++)
    EACH_LANE(l)
      EACH_OF(j, 8) rows[i][8 * l + j] = lanes[8 * i + j][l];
  for (int l = 0; l < count; l++) {
    const struct side y = side_of(first + l, e.ny, 1);
    if (!x.first_own && !y.first_own)
      EACH_OF(n, 64) grid[x.place[n / 8] + y.place[0] + n % 8] = rows[n / 8][8 * l + n % 8];
    else
      EACH_OF(n, 64)
        if (n / 8 >= x.first_own && n % 8 >= y.first_own)
          grid[x.place[n / 8] + y.place[n % 8]] = rows[n / 8][8 * l + n % 8];
  }
#endif
}

/* A small box is kept exactly. Its values are shared out 64 to a block, and leave zeros behind. */
FUNCTION void move_blocks(BLOCKS, int taking_out)
{
  GLOBAL wave *exact = (GLOBAL wave *)packed;
  const int length = blocks_a_strip(e), ny = e.ny, nz = e.nz, points = e.nx * ny * nz;
  const int end = 64 * (strip * length + (first + LANES < length ? first + LANES : length));
  for (int n = 64 * (strip * length + first); n < end && n < points; n++) {
    GLOBAL wave *value = grid + n / nz / ny * e.sx + n / nz % ny * e.sy + n % nz;
    if (taking_out)
      exact[n] = *value;
    *value = taking_out ? 0 : exact[n];
  }
}

FUNCTION void take_out_blocks(BLOCKS) { move_blocks(grid, packed, sums, e, strip, first, 1); }
FUNCTION void put_back_blocks(BLOCKS) { move_blocks(grid, packed, sums, e, strip, first, 0); }
