/* Several steps in one pass over memory; see compiler/time_tiles.py. This follows time_loop.c.

   Each thread has a patch, and takes its blocks column by column. A block's number is its place in
   that order, on a lattice that all threads share. A phase's part of a block needs only blocks that
   are no further on along x or y. Those of a patch belong to its own thread, or to a later one: as
   the borders move on with each phase, a thread finishes the start of the next patches. */
#include <limits.h>
#include <stdatomic.h>

struct phase {
  struct action action;
  int step, trails, lag[2], lead[2];
  void **array;  /* the arrays as they stand when it comes */
};

struct cuts { const int *edge, *first; };

struct tile {
  struct loop exchange;
  const struct phase *phase;
  int phases, steps, backwards;
  int overrun[2];  /* how far past its patch a thread's blocks go */
  struct cuts cuts[2];
};

/* What a tile's threads share. Each patch's progress has cache lines of its own. */
struct pass {
  const struct state *state;
  const struct tile *tile;
  long number, step;
  int listening;
  struct progress { _Alignas(128) atomic_long block; } *progress;
};

enum { SPINS_BEFORE_YIELDING = 2000, PLANES_A_SLICE = 4 };

static int lesser(int a, int b) { return a < b ? a : b; }
static int greater(int a, int b) { return a > b ? a : b; }

/* Returns whether the box is near the port's points. */
static int tap(const struct pass *pass, const struct phase *p, struct box b)
{
  const struct port *m = p->action.port;
  const struct spread *s = &m->spread;
  for (int d = 0; d < 2; d++)
    if (!m->points || b.hi[d] <= lesser(s->lo[d], s->start[d]) || b.lo[d] >= greater(s->hi[d], s->stop[d]))
      return 0;
  const long step = pass->step + (pass->tile->backwards ? -p->step : p->step);
  const struct primitives *do_ = &pass->state->primitives;
  box_function *take = p->action.kind == INJECT ? do_->inject_box : do_->sample_box;
  take(m, p->array[p->action.array], m->trace + step * m->step_bytes, b);
  return 1;
}

/* Cuts a box down to a phase's part of a block in a patch. Returns whether anything is left. */
static int narrow(struct box *b, const struct pass *pass, const struct phase *p, const int patch[2],
                  struct box block)
{
  for (int d = 0; d < 2; d++) {
    const int *edge = pass->tile->cuts[d].edge, *first = pass->tile->cuts[d].first;
    b->lo[d] = greater(b->lo[d], block.lo[d] - p->lag[d]);
    b->hi[d] = lesser(b->hi[d], block.hi[d] - p->lag[d]);
    if (patch[d] > 0)
      b->lo[d] = greater(b->lo[d], edge[first[patch[d]]] + p->lead[d]);
    if (patch[d] + 1 < pass->state->run.patches[d])
      b->hi[d] = lesser(b->hi[d], edge[first[patch[d] + 1]] + p->lead[d]);
  }
  return b->lo[0] < b->hi[0] && b->lo[1] < b->hi[1];
}

/* Returns the timer of what it has done, or -1 if there was nothing to do. */
static int take_phase(const struct pass *pass, const struct phase *p, const int patch[2], struct box block)
{
  const struct action *a = &p->action;
  const int is_port = a->kind == INJECT || (a->kind == SAMPLE && pass->listening);
  struct box b = a->box;
  if (!(a->kind == COMPUTE || is_port) || !narrow(&b, pass, p, patch, block))
    return -1;
  if (is_port)
    return !tap(pass, p, b) ? -1 : a->kind == INJECT ? SOURCES : RECEIVERS;
  struct run run = pass->state->run;
  run.pass = pass->number, run.poll = 0;
  run.array = p->array, run.phase = p - pass->tile->phase, run.block = a->stage->block;
  a->stage->update(&run, b);
  return a->stage->timer;
}

/* A phase that trails takes turns with the one before it, on slices of the block. */
static void take_block(const struct pass *pass, const int patch[2], const int block[2], double *busy)
{
  const int *x = pass->tile->cuts[0].edge + block[0], *y = pass->tile->cuts[1].edge + block[1];
  const struct phase *const end = pass->tile->phase + pass->tile->phases;
  double lap = now();
  for (const struct phase *p = pass->tile->phase, *next; p < end; p = next) {
    next = p + 1 + (p + 1 < end && p[1].trails);
    const int planes = next > p + 1 ? PLANES_A_SLICE : x[1] - x[0];
    for (int from = x[0]; from < x[1]; from += planes)
      for (const struct phase *q = p; q < next; q++) {
        const int timer = take_phase(pass, q, patch, (struct box){{from, y[0]}, {lesser(from + planes, x[1]), y[1]}});
        if (timer < 0)
          continue;
        const double t = now();
        busy[timer] += t - lap, lap = t;
      }
  }
}

/* Until every later patch that starts at or before a block has got past that block. */
static void wait_for_patches(const struct pass *pass, const int patch[2], const int block[2], long number)
{
  const struct cuts *cuts = pass->tile->cuts;
  const int *count = pass->state->run.patches;
  for (int i = patch[0]; i < count[0] && cuts[0].first[i] <= block[0]; i++)
    for (int j = patch[1] + (i == patch[0]); j < count[1] && cuts[1].first[j] <= block[1]; j++) {
      atomic_long *theirs = &pass->progress[i * count[1] + j].block;
      for (long spins = 0; atomic_load_explicit(theirs, memory_order_acquire) <= number; spins++)
        if (spins > SPINS_BEFORE_YIELDING)
          sched_yield();
    }
}

static void take_patch(const struct pass *pass, int own, double *busy)
{
  const struct cuts *cuts = pass->tile->cuts;
  const int *count = pass->state->run.patches, patch[2] = {own / count[1], own % count[1]};
  int end[2], block[2];
  for (int d = 0; d < 2; d++) {
    end[d] = cuts[d].first[patch[d] + 1];
    const int furthest = cuts[d].edge[end[d]] + pass->tile->overrun[d];
    while (end[d] < cuts[d].first[count[d]] && cuts[d].edge[end[d]] < furthest)
      end[d]++;
  }
  for (block[1] = cuts[1].first[patch[1]]; block[1] < end[1]; block[1]++)
    for (block[0] = cuts[0].first[patch[0]]; block[0] < end[0]; block[0]++) {
      const long number = (long)block[1] * cuts[0].first[count[0]] + block[0];
      atomic_store_explicit(&pass->progress[own].block, number, memory_order_release);
      wait_for_patches(pass, patch, block, number);
      take_block(pass, patch, block, busy);
    }
  atomic_store_explicit(&pass->progress[own].block, LONG_MAX, memory_order_release);
}

/* The timers share the tile's wall time, in the proportions of all the threads' work. */
static void take_tile(struct state *s, const struct tile *tile, long step, long first, int listening)
{
  static atomic_long passes;
  const double start = now();
  for (const struct phase *p = tile->phase; p < tile->phase + tile->phases; p++)
    if (p->action.kind == SWAP || p->action.kind == RECALL)
      rearrange(s, &p->action, step + (tile->backwards ? -p->step : p->step) - first);
    else
      memcpy(p->array, s->run.array, s->arrays * sizeof *p->array);

  const int patches = s->run.patches[0] * s->run.patches[1], timers = s->timers;
  struct progress progress[patches];
  double busy[timers], total = 0;
  memset(busy, 0, sizeof busy);
  for (int n = 0; n < patches; n++)
    atomic_init(&progress[n].block, 0);
  const struct pass pass = {s, tile, ++passes, step, listening, progress};
#pragma omp parallel
  {
    double own[timers];
    memset(own, 0, sizeof own);
    /* The last first, so that too few threads cannot wait for ever. */
    for (int n = patches - 1; n >= 0; n--)
      if (n % omp_get_num_threads() == omp_get_thread_num())
        take_patch(&pass, n, own);
#pragma omp critical
    for (int t = 0; t < timers; t++)
      busy[t] += own[t], total += own[t];
  }
  const double wall = now() - start;
  for (int t = 0; total > 0 && t < timers; t++)
    s->timer[t] += wall * busy[t] / total;
}

/* Takes the steps from `first` up to, but without, `last`, in these tiles. */
void take_tiles(struct state *s, const struct tile *const *tiles, long first, long last, int listening)
{
  for (long done = 0; done < last - first; done += (*tiles++)->steps) {
    const struct tile *tile = *tiles;
    take_steps(s, &tile->exchange, 0, 1, 0);
    take_tile(s, tile, tile->backwards ? last - 1 - done : first + done, first, listening);
  }
}
