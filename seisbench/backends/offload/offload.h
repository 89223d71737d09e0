/* One spelling for OpenMP offload and OpenACC. A kernel names its arrays, as device addresses:
   nothing is looked up or copied when it starts. The compiler is given the rank's points (NX, NY,
   NZ), the strides SX and SY, HALO, and the tile (TILE_X, _Y, _Z). */
#include <stdlib.h>

#define PRAGMA_(...) _Pragma(#__VA_ARGS__)
#define PRAGMA(...) PRAGMA_(__VA_ARGS__)

#ifdef _OPENACC
#include <openacc.h>

#define IN_PARALLEL(loops, ...) PRAGMA(acc parallel loop collapse(loops) deviceptr(__VA_ARGS__))
#define ON_DEVICE PRAGMA(acc routine seq)
#define SPAN(x) for (int x = x##_m; x <= x##_M; x++)
#define EACH_POINT(...) \
  PRAGMA(acc parallel loop tile(TILE_Z, TILE_Y, TILE_X) deviceptr(__VA_ARGS__)) \
  SPAN(x) SPAN(y) SPAN(z) {

static inline void to_device(void *to, void *from, size_t bytes) { acc_memcpy_to_device(to, from, bytes); }
static inline void to_host(void *to, void *from, size_t bytes) { acc_memcpy_from_device(to, from, bytes); }

#else
#include <omp.h>

#ifndef ACROSS_A_WARP  /* `simd` for gcc, whose OpenMP threads are whole warps */
#define ACROSS_A_WARP
#endif
#ifndef BLOCK_THREADS
#define BLOCK_THREADS (TILE_X * TILE_Y * TILE_Z)
#endif

#define ON_DEVICE  /* OpenMP compiles for the device all that a kernel calls */
#define IN_PARALLEL(loops, ...) \
  PRAGMA(omp target teams distribute parallel for ACROSS_A_WARP collapse(loops) is_device_ptr(__VA_ARGS__))
/* A thread block takes consecutive iterations, as many as it has threads: one tile. */
#define TILED(loops, ...) \
  PRAGMA(omp target teams distribute parallel for ACROSS_A_WARP collapse(loops) \
         thread_limit(BLOCK_THREADS) is_device_ptr(__VA_ARGS__))
#define TILES(x, size) for (int x##_tile = x##_m; x##_tile <= x##_M; x##_tile += size)
#define WITHIN(x, size) for (int x##_lane = 0; x##_lane < size; x##_lane++)
#define POINT(x) x = x##_tile + x##_lane
#define EACH_POINT(...) \
  TILED(6, __VA_ARGS__) TILES(x, TILE_X) TILES(y, TILE_Y) TILES(z, TILE_Z) \
  WITHIN(x, TILE_X) WITHIN(y, TILE_Y) WITHIN(z, TILE_Z) { \
    const int POINT(x), POINT(y), POINT(z); \
    if (x <= x_M && y <= y_M && z <= z_M)

static inline void to_device(void *to, void *from, size_t bytes)
{
  if (omp_target_memcpy(to, from, bytes, 0, 0, omp_get_default_device(), omp_get_initial_device()))
    abort();
}

static inline void to_host(void *to, void *from, size_t bytes)
{
  if (omp_target_memcpy(to, from, bytes, 0, 0, omp_get_initial_device(), omp_get_default_device()))
    abort();
}
#endif

#define END_POINTS }
#define GLOBAL
#define FUNCTION ON_DEVICE static inline
