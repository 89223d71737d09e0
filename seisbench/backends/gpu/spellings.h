/* All that differs between CUDA, HIP and OpenCL. A cell is the VALUES neighbours along z that one
   thread has. ONCE hints that no cache need keep what is loaded or stored. A half is the bits of a
   float16. It is rounded to the nearest, keeps its subnormals, and overflows to infinity.
   A SHARED_ARRAY starts so many bytes into the SHARED_BYTES of its block. */
#if defined(__OPENCL_VERSION__)
#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif
#define KERNEL __kernel __attribute__((reqd_work_group_size(THREADS, 1, 1))) void
#define FUNCTION static inline __attribute__((always_inline))
#define GLOBAL __global
#define SHARED __local
#define SHARED_ARRAY(type, name, count, start) SHARED type name[count]
#define IN_SHARED __local
#define BARRIER() barrier(CLK_LOCAL_MEM_FENCE)
#define THREAD ((int)get_local_id(0))
#define BLOCK(letter, number) ((int)get_group_id(number))
#define RECIPROCAL(x) (1 / (x))
#define VECTOR(name, type, count) typedef type name __attribute__((ext_vector_type(count)))
#define PREFETCH_LINE(address) prefetch((GLOBAL const char *)(address), 1)
#define LOAD_ONCE(address) (*(address))
/* Oclgrind stores, and counts, a cell twice over if it has just been put together from lanes. */
#define STORE_ONCE(address, value) \
  if (sizeof(value) == sizeof((value)[0])) *(GLOBAL __typeof__(+(value)[0]) *)(address) = (value)[0]; \
  else *(address) = (value) + 0
/* PoCL uses the hardware's conversions only for vectors. The compiler drops the other three lanes. */
FUNCTION float from_half(unsigned short bits)
{
  const ushort4 copies = bits;
  return vload_half4(0, (const half *)&copies).x;
}
FUNCTION unsigned short to_half(float value)
{
  ushort4 bits;
  vstore_half4_rte((float4)value, 0, (half *)&bits);
  return bits.x;
}

#elif defined(__HIP__)
#define KERNEL extern "C" __attribute__((global, amdgpu_flat_work_group_size(THREADS, THREADS))) void
#define FUNCTION static inline __attribute__((device, always_inline))
#define GLOBAL
#define SHARED __attribute__((shared))
#define SHARED_ARRAY(type, name, count, start) SHARED type name[count]
#define IN_SHARED
#define BARRIER() (__builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup"), \
  __builtin_amdgcn_s_barrier(), __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup"))
#define THREAD ((int)__builtin_amdgcn_workitem_id_x())
#define BLOCK(letter, number) ((int)__builtin_amdgcn_workgroup_id_##letter())
#define RECIPROCAL(x) (1 / (x))
#define VECTOR(name, type, count) typedef type name __attribute__((ext_vector_type(count)))
#define PREFETCH_LINE(address) __builtin_prefetch(address)
#define LOAD_ONCE(address) __builtin_nontemporal_load(address)
#define STORE_ONCE(address, value) __builtin_nontemporal_store(value, address)
FUNCTION float from_half(unsigned short bits) { return __builtin_bit_cast(_Float16, bits); }
FUNCTION unsigned short to_half(float value) { return __builtin_bit_cast(unsigned short, (_Float16)value); }

#else
#define KERNEL extern "C" __global__ __launch_bounds__(THREADS, 1) void
#define FUNCTION static __device__ __forceinline__
#define GLOBAL
#define SHARED __shared__
extern __shared__ int4 shared_pool[];
#define SHARED_ARRAY(type, name, count, start) \
  static_assert((start) + (count) * sizeof(type) <= SHARED_BYTES, "too little shared memory"); \
  type *const name = (type *)(shared_pool + (start) / sizeof(int4))
#define IN_SHARED
#define BARRIER() __syncthreads()
#define THREAD ((int)threadIdx.x)
#define BLOCK(letter, number) ((int)blockIdx.letter)
/* The steps of CUDA's own exact reciprocal, less its call for denormals, which are flushed anyway. */
FUNCTION float RECIPROCAL(float x)
{
  float near;
  asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(near) : "f"(x));
  const float error = fmaf(-x, near, 1);
  return error == error ? fmaf(near, error, near) : near;
}
FUNCTION double RECIPROCAL(double x) { return 1 / x; }
template <int bytes> struct words { typedef int4 type; };
template <> struct words<2> { typedef short type; };
template <> struct words<4> { typedef int type; };
template <> struct words<8> { typedef int2 type; };
template <class T, int count> union vector {
  enum { LOADS = (count * sizeof(T) + 15) / 16 };
  typename words<count * sizeof(T)>::type whole[LOADS];
  T lane[count];
  __device__ T &operator[](int n) { return lane[n]; }
  __device__ T operator[](int n) const { return lane[n]; }
};
#define VECTOR(name, type, count) typedef vector<type, count> name
#define PREFETCH_LINE(address) asm volatile("prefetch.global.L2 [%0];" :: "l"(address))
#define LOAD_ONCE(address) (*(address))  /* With __ldcs, a move waits for the load at once. */
template <class V> FUNCTION void STORE_ONCE(V *address, V value)
{
  for (int n = 0; n < V::LOADS; n++)
    __stcs(address->whole + n, value.whole[n]);
}
FUNCTION float from_half(unsigned short bits)
{
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
}
FUNCTION unsigned short to_half(float value)
{
  unsigned short bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
}
#endif

VECTOR(cell, real, VALUES);

/* A copy from global to shared memory. The thread may read it once it has closed the copy's group,
   and awaited all groups but some later ones. Without such an instruction, it is done at once. */
#if __CUDA_ARCH__ >= 800
template <class T> FUNCTION void START_COPY(T *to, const T *from)
{
  const unsigned there = (unsigned)__cvta_generic_to_shared(to);
  if constexpr (sizeof(T) < 4)
    *to = *from;
  else if constexpr (sizeof(T) < 16)
    asm volatile("cp.async.ca.shared.global [%0], [%1], %2;" :: "r"(there), "l"(from), "n"(sizeof(T)) : "memory");
  else
    for (int n = 0; n < sizeof(T); n += 16)
      asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" :: "r"(there + n), "l"((const char *)from + n) : "memory");
}
#define CLOSE_GROUP() asm volatile("cp.async.commit_group;" ::: "memory")
#define AWAIT_GROUPS(but) asm volatile("cp.async.wait_group %0;" :: "n"(but) : "memory")
#else
#define START_COPY(to, from) (*(to) = *(from))
#define CLOSE_GROUP()
#define AWAIT_GROUPS(but)
#endif

/* Two 16-bit values share a word. NVIDIA's cards need no shift for the second, if they are told so. */
#if __CUDA_ARCH__
FUNCTION unsigned short bits_in(unsigned word, int which)
{
  unsigned short bits[2];
  asm("mov.b32 {%0, %1}, %2;" : "=h"(bits[0]), "=h"(bits[1]) : "r"(word));
  return bits[which];
}
#else
FUNCTION unsigned short bits_in(unsigned word, int which) { return word >> 16 * which; }
#endif

/* Rounds a cell of two values or more to halves. */
#if defined(__OPENCL_VERSION__)
#define VSTORE_HALF_(count) vstore_half##count##_rte
#define VSTORE_HALF(count) VSTORE_HALF_(count)
#define TO_HALVES(words, values) VSTORE_HALF(VALUES)(values, 0, (half *)&words)
#elif __CUDA_ARCH__ >= 800
#define TO_HALVES(words, values) EACH(n, VALUES / 2) \
  asm("cvt.rn.f16x2.f32 %0, %2, %1;" : "=r"(words[n]) : "f"(values[2 * n]), "f"(values[2 * n + 1]))
#else
#define TO_HALVES(words, values) EACH(n, VALUES / 2) \
  words[n] = to_half(values[2 * n]) | (unsigned)to_half(values[2 * n + 1]) << 16
#endif

#if MIXED
#define wave_at(p) from_half(*(p))
#define set_wave(p, v) (*(p) = to_half(v))
#endif
