/* What quantiser.h needs on a CPU: neighbouring blocks as vectors. This follows vector_width.h.
   In mixed precision, it uses the conversions of narrow.h. */
#define GLOBAL
#define FUNCTION FULL_WIDTH static inline __attribute__((always_inline))

#ifndef __NVCOMPILER
#define LANES (VECTOR_BYTES / REAL_BYTES)
#define VECTOR_OF(type) __attribute__((vector_size(LANES * sizeof(type))))
typedef real reals VECTOR_OF(real);
typedef unsigned unsigneds VECTOR_OF(int);
typedef int integers VECTOR_OF(int);
typedef long long_integers VECTOR_OF(long);

/* Unrolled code is twice as fast. With refinements, it would take many seconds to compile. */
#if BITS <= 16
#define UNROLLED _Pragma("GCC unroll 64")
#else
#define UNROLLED
#endif
#define CONVERTED(type, vector) __builtin_convertvector(vector, type)
/* A load may overhang a strip, since every array has slack. A store may not. */
#define LOADED(type, place) ({ type v_; __builtin_memcpy(&v_, place, sizeof v_); v_; })
#define STORE(place, count, vector) do { const __typeof__(vector) v_ = (vector); \
  if (count == LANES) __builtin_memcpy(place, &v_, sizeof v_); \
  else __builtin_memcpy(place, &v_, count * sizeof v_[0]); } while (0)
#if !MIXED
#define LOADED_WAVES(place) LOADED(reals, place)
#define STORE_WAVES STORE
#else
#if LANES == 16
#define FOR_LANES(name) name##_16
#elif LANES == 8
#define FOR_LANES(name) name##_8
#else
#define FOR_LANES(name) name##_4
#endif
#define LOADED_WAVES(place) FOR_LANES(WAVES)(place)
#define STORE_WAVES(place, count, vector) do { wave w_[LANES]; \
  if (count == LANES) FOR_LANES(SET_WAVES)(place, vector); \
  else { FOR_LANES(SET_WAVES)(w_, vector); __builtin_memcpy(place, w_, count * sizeof(wave)); } } while (0)
#endif
#define EACH_LANE(l) _Pragma("omp simd") for (int l = 0; l < LANES; l++)
#define FETCH(place) __builtin_prefetch(place, 0, 2)

FUNCTION integers greater(integers a, integers b)
{
#ifdef __AVX2__  /* gcc does not find this instruction by itself */
  __asm__("vpmaxsd %2, %1, %0" : "=v"(a) : "v"(a), "v"(b));
  return a;
#else
  return b ^ ((a ^ b) & (a > b));
#endif
}
#endif
