/* A stage's box in blocks, and the blocks on threads. */
#include <stdatomic.h>

/* Blocks are cut along z where vectors start. */
struct lattice { struct box box; int start[3], size[3], count[3]; };

static struct lattice lattice_of(struct box box, const int size[3])
{
  struct lattice l = {box, {box.lo[0], box.lo[1], ROUND_DOWN(box.lo[2], W)},
                      {size[0], size[1], ROUND_UP(size[2], W)}};
  for (int d = 0; d < 3; d++)
    l.count[d] = (box.hi[d] - l.start[d] + l.size[d] - 1) / l.size[d];
  return l;
}

INLINE struct box block_at(const struct lattice *l, const int place[3])
{
  struct box b;
  for (int d = 0; d < 3; d++) {
    b.lo[d] = GREATER(l->start[d] + place[d] * l->size[d], l->box.lo[d]);
    b.hi[d] = LEAST(l->start[d] + (place[d] + 1) * l->size[d], l->box.hi[d]);
  }
  return b;
}

static void update_inner_blocks(const struct run *run, stage_function *update, const struct box b)
{
  const struct lattice inner = lattice_of(b, run->block[1]);
  for (int x = 0; x < inner.count[0]; x++)
    for (int y = 0; y < inner.count[1]; y++)
      for (int z = 0; z < inner.count[2]; z++)
        update(run, block_at(&inner, (int[]){x, y, z}));
}

enum { POINTS_BETWEEN_POLLS = 1 << 17, PLANES_BETWEEN_POLLS = 8 };

/* A long message needs several calls of MPI at each end before it even sets off, and a core may be
   only a few blocks. So a block is taken in slices until the messages have arrived. */
static void update_while_polling(const struct run *run, stage_function *update, const struct box b)
{
  const long plane = (long)(b.hi[1] - b.lo[1]) * (b.hi[2] - b.lo[2]);
  const int planes = PLANES_BETWEEN_POLLS * (1 + POINTS_BETWEEN_POLLS / PLANES_BETWEEN_POLLS / (plane + 1));
  for (struct box slice = b; slice.lo[0] < b.hi[0]; slice.lo[0] = slice.hi[0]) {
    slice.hi[0] = run->poll(run) ? b.hi[0] : LEAST(slice.lo[0] + planes, b.hi[0]);
    update_inner_blocks(run, update, slice);
  }
}

struct queue { _Alignas(128) atomic_long taken; };

/* A thread takes the blocks of its own patch, whose pages it touched first, and then helps the next. */
static struct box next_block(const struct lattice *l, const int patches[2], struct queue *queues)
{
  for (int turn = omp_get_thread_num();; turn++) {
    const int patch = turn % (patches[0] * patches[1]), at[2] = {patch / patches[1], patch % patches[1]};
    int first[2], count[2];
    for (int d = 0; d < 2; d++) {
      first[d] = (2L * at[d] * l->count[d] + patches[d]) / (2 * patches[d]);
      count[d] = (2L * (at[d] + 1) * l->count[d] + patches[d]) / (2 * patches[d]) - first[d];
    }
    const long blocks = (long)count[0] * count[1] * l->count[2];
    long n = atomic_load_explicit(&queues[patch].taken, memory_order_relaxed);
    if (n < blocks && (n = atomic_fetch_add_explicit(&queues[patch].taken, 1, memory_order_relaxed)) < blocks)
      return block_at(l, (int[]){first[0] + n / l->count[2] / count[1],
                                 first[1] + n / l->count[2] % count[1], n % l->count[2]});
  }
}

static void for_each_block(const struct run *run, stage_function *update, const struct box box)
{
  if (run->pass) {
    update_inner_blocks(run, update, box);
    return;
  }
  const struct lattice outer = lattice_of(box, run->block[0]);
  const long blocks = (long)outer.count[0] * outer.count[1] * outer.count[2];
  struct queue queues[run->patches[0] * run->patches[1]];
  for (int patch = 0; patch < run->patches[0] * run->patches[1]; patch++)
    atomic_init(&queues[patch].taken, 0);
#pragma omp parallel for schedule(dynamic) if (blocks > 1)
  for (long n = 0; n < blocks; n++) {
    const struct box block = next_block(&outer, run->patches, queues);
    if (run->poll && omp_get_thread_num() == 0)
      update_while_polling(run, update, block);
    else
      update_inner_blocks(run, update, block);
  }
}
