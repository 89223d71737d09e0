/* A thread block's tile of TILE_Y rows of TILE_Z points, and the margins round it. A margin is
   five numbers: rows before and after, points before and after, and whether it has corners. */
#define UNROLLED _Pragma("unroll")
#define NOT_UNROLLED _Pragma("unroll 1")
#define EACH(n, count) UNROLLED for (int n = 0; n < (count); n++)
#define EACH_LANE EACH(lane, VALUES)
#define COUNT(array) ((int)(sizeof array / sizeof *array))
#define GREATER(a, b) ((a) > (b) ? (a) : (b))
#define LESSER(a, b) ((a) < (b) ? (a) : (b))
#define CELLS(points) (((points) + VALUES - 1) / VALUES)
#define MARGIN int above, int below, int before, int after, int corners
#define NO_MARGIN 0, 0, 0, 0, 0

/* The box to update; the planes of one march; the strides; and where the rank's first point lies
   in the allocation of a grid and of a profile. */
#define GEOMETRY int x_lo, int x_hi, int y_lo, int y_hi, int z_lo, int z_hi, int march, \
  long plane, int sy, long origin, int profile_origin, real dt, real f0

/* An array that is held only in a thin region has a layout of its own. */
#define SLAB(name) long name##_origin, long name##_sx, int name##_sy
#define SLAB_LIKE(name, other) \
  const long name##_origin = other##_origin, name##_sx = other##_sx; const int name##_sy = other##_sy
#define IN_SLAB(name, x) (name##_origin + (x) * name##_sx + (long)(y0 + me.y) * name##_sy + z0 + me.z)

typedef struct { int y, z; } place;           /* in points from the tile's corner */
typedef struct { int rows, first, end; } part;  /* of the tile, that lies in the box */

/* Tiles start on a whole cell, so that every load is aligned. */
#define FIND_TILE \
  const int x0 = x_lo + BLOCK(z, 2) * march, x1 = LESSER(x0 + march, x_hi); \
  const int y0 = y_lo + BLOCK(y, 1) * TILE_Y, z0 = (z_lo & -VALUES) + BLOCK(x, 0) * TILE_Z; \
  const part inside = {LESSER(y_hi - y0, TILE_Y), GREATER(z_lo - z0, 0), LESSER(z_hi - z0, TILE_Z)}; \
  const position sx = plane; \
  const long corner = origin + (long)y0 * sy + z0

#define CELLS_ROUND(...) CELLS_ROUND_(__VA_ARGS__)
#define CELLS_ROUND_(above, below, before, after, corners) \
  (((above) + (below)) * (CELLS(TILE_Z) + (corners) * (CELLS(before) + CELLS(after))) \
   + TILE_Y * (CELLS(before) + CELLS(after)))

/* The nth cell of a margin: whole rows first, as those load best, and then the ends of rows. */
FUNCTION place round_tile(int n, MARGIN)
{
  const int left = CELLS(before), sides = left + CELLS(after);
  const int row = CELLS(TILE_Z) + corners * sides, in_rows = (above + below) * row;
  place p;
  if (n < in_rows || !sides) {
    p.y = n / row - above;
    p.y += p.y < 0 ? 0 : TILE_Y;
    p.z = (n % row - corners * left) * VALUES;
  } else {
    p.y = (n - in_rows) / GREATER(sides, 1);
    p.z = ((n - in_rows) % GREATER(sides, 1) - left) * VALUES;
    p.z += p.z < 0 ? 0 : TILE_Z;
  }
  return p;
}

/* The first threads have the tile's own cells, and the rest those of the margin. */
FUNCTION place column_of(int thread, MARGIN)
{
  const place own = {thread / CELLS(TILE_Z), thread % CELLS(TILE_Z) * VALUES};
  const int beyond = thread - TILE_Y * CELLS(TILE_Z);
  if (THREADS == TILE_Y * CELLS(TILE_Z) || beyond < 0)
    return own;
  return round_tile(beyond, above, below, before, after, corners);
}

/* Whether a cell has a point in that part of the tile, or in the margin round the part. */
FUNCTION bool is_near(place p, part t, MARGIN)
{
  const bool in_y = p.y >= 0 && p.y < t.rows, near_y = p.y >= -above && p.y < t.rows + below;
  const bool in_z = p.z + VALUES > t.first && p.z < t.end;
  const bool near_z = p.z + VALUES > t.first - before && p.z < t.end + after;
  return near_y && near_z && (corners || in_y || in_z);
}
#define NEAR(...) is_near(me, inside, __VA_ARGS__)

/* A face that is folded into the kernel, by its ends along its axis. What follows ON_FACE is done
   once if the thread's cell meets it, and `on_face` is then the tile's part of it along z. */
#define FACE(name) int name##_lo, int name##_hi
#define ON_FACE(first_, end_, test) \
  for (part on_face = {1, first_, end_}; on_face.rows && (test); on_face.rows = 0)
#define ON_FACE_X(name) ON_FACE(inside.first, inside.end, x >= name##_lo && x < name##_hi)
#define ON_FACE_Y(name) ON_FACE(inside.first, inside.end, y0 + me.y >= name##_lo && y0 + me.y < name##_hi)
#define ON_FACE_Z(name) ON_FACE(GREATER(inside.first, name##_lo - z0), LESSER(inside.end, name##_hi - z0), \
  GREATER(me.z, on_face.first) < LESSER(me.z + VALUES, on_face.end))
#define IS_LANE_OF(t) (me.z + lane >= t.first && me.z + lane < t.end)

FUNCTION cell zero_cell(void)
{
  cell c;
  EACH_LANE c[lane] = 0;
  return c;
}

/* A cell's `type` is `cell`, or `packed` if its values have 16 bits. */
#define CELL_AT(type, array, i) ((GLOBAL type *)(array + (position)(i)))
#define CELL_WITH(z) (((z) - ((z) & (VALUES - 1))) / VALUES)

/* A queue's last entry is the newest. */
#define QUEUE(type, name, length) type name[length]; EACH(n, length) name[n] = zero_##type()
#define ADVANCE(queue) EACH(n, COUNT(queue) - 1) queue[n] = queue[n + 1]
#define NEWEST(queue) queue[COUNT(queue) - 1]

/* A cell that is too wide for one load is shared in pieces. These lie apart, so that neighbouring
   threads still use neighbouring banks. */
enum { IN_A_PIECE = LESSER(VALUES, 4), PIECES = VALUES / IN_A_PIECE };
VECTOR(piece, real, IN_A_PIECE);

/* Planes lie one after another, and `row` is where the tile starts in one of them.
   Lanes that are not needed may read past the end of a row, so there is a spare row at each end.
   With one barrier a step there are two sides, so that one is filled while the other is still read. */
#define PLANES(rows, before, after) \
  enum { LEFT = CELLS(before), PITCH = LEFT + CELLS(TILE_Z) + CELLS(after), APART = ((rows) + 2) * PITCH }; \
  SHARED_ARRAY(piece, sides, (3 - BARRIERS) * PIECES * APART, RING_BYTES); \
  int side = 0
#if BARRIERS == 1
#define LEAVE_PLANES side = PIECES * APART - side
#else
#define LEAVE_PLANES BARRIER()
#endif
#define SPOT(p) ((p.y + 1) * PITCH + p.z / VALUES + LEFT)
#define SHARE(row, spot, value) EACH(k, PIECES) sides[side + k * APART + (row) * PITCH + (spot)] = piece_of(value, k)
#define BESIDE(row, dy, dz) beside(sides + side + (row + dy) * PITCH + spot, APART, lane + dz)

FUNCTION piece piece_of(cell c, int n)
{
  piece p;
  EACH(lane, IN_A_PIECE) p[lane] = c[n * IN_A_PIECE + lane];
  return p;
}

FUNCTION real beside(IN_SHARED const piece *own, int apart, int z)
{
  const piece p = own[(z & (VALUES - 1)) / IN_A_PIECE * apart + CELL_WITH(z)];
  return p[z & (IN_A_PIECE - 1)];
}

/* The cells of a plane that lie beyond every thread's column. The threads load them between them. */
#define FRINGE(name, sy, ...) \
  enum { name##_turns = TURNS(CELLS_ROUND(__VA_ARGS__)) }; \
  int name##_spot[name##_turns], name##_offset[name##_turns]; \
  EACH(n, name##_turns) { \
    const part whole = {TILE_Y, 0, TILE_Z}; \
    const place p = round_tile(THREAD + n * THREADS, __VA_ARGS__); \
    const bool is_mine = THREAD + n * THREADS < CELLS_ROUND(__VA_ARGS__) && \
      is_near(p, inside, __VA_ARGS__) && !is_near(p, whole, THREAD_MARGIN); \
    name##_spot[n] = is_mine ? SPOT(p) : NOWHERE; \
    name##_offset[n] = (p.y - me.y) * sy + p.z - me.z; \
  }
#define TURNS(cells) (((cells) + THREADS - 1) / THREADS)
#define NOWHERE (-1000000)
#define EACH_CELL_OF(fringe) EACH(n, fringe##_turns) if (fringe##_spot[n] != NOWHERE)

FUNCTION void store_real(GLOBAL real *to, cell value, place p, part t)
{
  if (p.z >= t.first && p.z + VALUES <= t.end) {
    STORE_ONCE(CELL_AT(cell, to, 0), value);
  } else {
    EACH_LANE if (p.z + lane >= t.first && p.z + lane < t.end) to[lane] = value[lane];
  }
}
