/* What the time loop and a back end's kernels agree on. A 2-D grid is one point wide in y.
   This follows port_tables.h. */

/* The points from `lo` up to, but without, `hi`, counted from the rank's first own point. */
struct box { int lo[3], hi[3]; };

/* How an array lies that is held only in a thin region. Its origin may be beyond it. */
struct slab { long origin, sx, sy; };

struct run {
  void **array;                      /* each array's start, as the steps so far have swapped them */
  const int (*block)[3];             /* the current stage's outer and inner block shape */
  int (*poll)(const struct run *);   /* if set, it moves messages, and says if all have arrived */
  void *in_flight;
  double dt, f0;
  const float *factor;               /* in mixed precision, the ratios of scales that stages need */
  long origin;                       /* where the rank's first own point lies in an array */
  const struct slab *slab;           /* by array; only slabs differ from the rest */
  int grid[3], first[3];             /* the padded grid's size, and the rank's first own point in it */
  int patches[2];                    /* along x and y; each thread has one */
  /* In a time tile, a stage leaves its box to the calling thread. `pass` is then a number that no
     other tile has had, and `phase` counts the tile's stages. Outside, both are 0. */
  long pass;
  int phase;
};

/* One tap, between an array and one step's row of a table of traces. Pointers are the kernels'. */
struct port {
  long points, step_bytes;
  long columns, lanes;  /* on a GPU, `lanes` threads share each point or each column of nodes */
  char *trace;
  const struct spread *spread_there;  /* a copy of `spread` */
  const struct point *point;
  const int *first;
  const void *weight, *scale;
  struct spread spread;
};

/* A box of one array, and its place in a message. Sizes and places are counted in a wavefield's values. */
struct piece { long array, size[3], stride[2], start, packed; };

/* A back end's libraries have a stage_function for each stage, `sample`, `inject` and `move_piece`.
   Where MPI may be unable to reach its memory, they also have `copy_to_host` and `copy_to_device`. For
   time tiles they have `sample_box`, which takes the points whose cells are in a box, and `inject_box`,
   which writes only within one. Those start no threads. */
typedef void stage_function(const struct run *, struct box);
typedef void port_function(const struct port *, void *array, void *trace);
typedef void box_function(const struct port *, void *array, void *trace, struct box);
typedef void move_function(const struct piece *, void *array, void *message, int packing);
typedef void copy_function(void *to, void *from, unsigned long bytes);
