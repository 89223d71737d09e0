/* The widest vectors that the compiler's flags allow, unless it is told otherwise. */
#ifndef VECTOR_BYTES
#if defined(__AVX512F__) || __ARM_FEATURE_SVE_BITS == 512
#define VECTOR_BYTES 64
#elif defined(__AVX__) || __ARM_FEATURE_SVE_BITS == 256
#define VECTOR_BYTES 32
#else
#define VECTOR_BYTES 16
#endif
#endif

/* When it tunes for Intel, clang splits a 64-byte vector in two unless a function has this. */
#if defined(__clang__) && defined(__x86_64__)
#define FULL_WIDTH __attribute__((min_vector_width(8 * VECTOR_BYTES)))
#else
#define FULL_WIDTH
#endif
