/* The loads of a march, which start AHEAD planes before they are used. This follows tile.h.

   A `landing` has room for all of one plane's loads. With a RING of so many planes, the landings are
   in shared memory, and are filled by asynchronous copies. Each thread reads only what it copied
   itself, so they need no barrier. With a RING of 0, a thread has one landing in its registers. */
#define LOAD(address) (*(address))
#define NO_LANDINGS enum { RING_BYTES = 0 }

#if RING
#define AHEAD RING
#define ROOM_FOR(type, name, cells) type name[cells]
#define LANDINGS \
  enum { RING_BYTES = (RING * sizeof(landing) + 15) / 16 * 16 }; \
  SHARED_ARRAY(landing, ring, RING, 0); \
  int oldest = 0  /* in bytes, which spares a multiplication for each load */
#define LANDED(name, turn) ((IN_SHARED landing *)((IN_SHARED char *)ring + oldest))->name[THREAD + (turn) * THREADS]
#define FETCH(name, turn, load, address) START_COPY(&LANDED(name, turn), address)
#define SEND_LOADS CLOSE_GROUP(); oldest = oldest == (RING - 1) * sizeof(landing) ? 0 : oldest + sizeof(landing)
#define AWAIT_LOADS AWAIT_GROUPS(RING - 1)
#else
#define AHEAD 1
#define ROOM_FOR(type, name, cells) type name[TURNS(cells)]
#define LANDINGS NO_LANDINGS; landing own = {}
#define LANDED(name, turn) own.name[turn]
#define FETCH(name, turn, load, address) LANDED(name, turn) = load(address)
#define SEND_LOADS
#define AWAIT_LOADS
#endif

/* The second-level cache is asked for a row's lines PREFETCH planes earlier still, once each. */
#define EARLY (AHEAD + PREFETCH)
#define PREFETCH_ROW(address) if (me.z / VALUES * sizeof *(address) % 128 == 0) PREFETCH_LINE(address)
