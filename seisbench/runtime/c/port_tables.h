/* The tables of a port: one tap, between an array and a kind of trace. solver/ports.py makes them.
   Places are counted from the rank's first own point. */

/* A source or a receiver touches a box of nodes. A node's weight is a product of one for each axis. */
struct point {
  int column;  /* in the table of traces */
  int corner[3];
  short count[3];
};

enum { SPARE_WEIGHTS = 16 };  /* at each end of their table, so that a vector may overhang */

struct spread {
  long origin, sx, sy;
  /* A point's weights along x start at 0, those along y and z at `y` and `z`, and the next point's
     at `stride`. */
  int y, z, stride;
  /* Points are sorted by the x and y of their cell, which lie from `lo` up to `hi`. The table of
     first points has an entry for each such place, and one more. */
  int lo[2], hi[2];
  int before[2], after[2];  /* how far from its cell any point's nodes lie */
  int start[2], stop[2];    /* the columns of all those nodes */
  int bottom;               /* the depth from which a column is no longer this rank's to write */
  int is_level;             /* whether all points have the same nodes and weights along z */
};
