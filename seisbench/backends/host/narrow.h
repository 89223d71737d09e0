/* Between 16-bit storage and float32, on a CPU: WAVES_n and MEDIA_n load n values, and SET_WAVES_n
   rounds n to the nearest and stores them. A value that is too large becomes infinite. */
#if MIXED
#include <string.h>
#define VECTOR_OF_(type, n) type __attribute__((vector_size((n) * sizeof(type))))
typedef VECTOR_OF_(float, 4) floats_4;
typedef VECTOR_OF_(float, 8) floats_8;
typedef VECTOR_OF_(float, 16) floats_16;
#define COPY_OF(type, n, p) ({ VECTOR_OF_(type, n) c_; memcpy(&c_, p, sizeof c_); c_; })
typedef union { floats_4 half[2]; floats_8 whole; } halves_8;
typedef union { floats_8 half[2]; floats_16 whole; } halves_16;
#define ANY_MEDIA(n, p) __builtin_convertvector(COPY_OF(short, n, p), floats_##n)

#if defined(__F16C__)
#include <immintrin.h>
#define wave_at(p) _cvtsh_ss(*(p))
#define set_wave(p, v) (*(p) = _cvtss_sh(v, 0))
#define WAVES_4(p) (floats_4)_mm_cvtph_ps(_mm_loadl_epi64((const void *)(p)))
#define SET_WAVES_4(p, v) _mm_storel_epi64((void *)(p), _mm_cvtps_ph(v, 0))
#define MEDIA_4(p) (floats_4)_mm_cvtepi32_ps(_mm_cvtepi16_epi32(_mm_loadl_epi64((const void *)(p))))
#define WAVES_8(p) (floats_8)_mm256_cvtph_ps(_mm_loadu_si128((const void *)(p)))
#define SET_WAVES_8(p, v) _mm_storeu_si128((void *)(p), _mm256_cvtps_ph(v, 0))
#else
#define wave_at(p) ({ _Float16 h_; memcpy(&h_, p, sizeof h_); (float)h_; })
#define set_wave(p, v) memcpy(p, &(_Float16){v}, sizeof(_Float16))
#ifdef __aarch64__
#include <arm_neon.h>
#define WAVES_4(p) (floats_4)vcvt_f32_f16(vreinterpret_f16_u16(vld1_u16(p)))
#define SET_WAVES_4(p, v) vst1_u16(p, vreinterpret_u16_f16(vcvt_f16_f32((float32x4_t)(v))))
#define MEDIA_4(p) (floats_4)vcvtq_f32_s32(vmovl_s16(vld1_s16(p)))
#else
#define WAVES_4(p) __builtin_convertvector(COPY_OF(_Float16, 4, p), floats_4)
#define SET_WAVES_4(p, v) do { const floats_4 f_ = v; for (int l_ = 0; l_ < 4; l_++) set_wave((p) + l_, f_[l_]); } while (0)
#define MEDIA_4(p) ANY_MEDIA(4, p)
#endif
#define WAVES_8(p) ((halves_8){{WAVES_4(p), WAVES_4((p) + 4)}}).whole
#define SET_WAVES_8(p, v) do { const halves_8 h8_ = {.whole = v}; \
  SET_WAVES_4(p, h8_.half[0]); SET_WAVES_4((p) + 4, h8_.half[1]); } while (0)
#endif

#if defined(__AVX2__) && defined(__F16C__)
#define MEDIA_8(p) (floats_8)_mm256_cvtepi32_ps(_mm256_cvtepi16_epi32(_mm_loadu_si128((const void *)(p))))
#else
#define MEDIA_8(p) ANY_MEDIA(8, p)
#endif

#if defined(__AVX512F__) && defined(__F16C__)
#define WAVES_16(p) (floats_16)_mm512_cvtph_ps(_mm256_loadu_si256((const void *)(p)))
#define SET_WAVES_16(p, v) _mm256_storeu_si256((void *)(p), _mm512_cvtps_ph(v, 0))
#define MEDIA_16(p) (floats_16)_mm512_cvtepi32_ps(_mm512_cvtepi16_epi32(_mm256_loadu_si256((const void *)(p))))
#else
#define WAVES_16(p) ((halves_16){{WAVES_8(p), WAVES_8((p) + 8)}}).whole
#define SET_WAVES_16(p, v) do { const halves_16 h16_ = {.whole = v}; \
  SET_WAVES_8(p, h16_.half[0]); SET_WAVES_8((p) + 8, h16_.half[1]); } while (0)
#define MEDIA_16(p) ANY_MEDIA(16, p)
#endif
#endif
