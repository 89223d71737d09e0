/* All that differs between CUDA, HIP and OpenCL. A cell is the VALUES neighbours along z that one
   thread has. ONCE hints that no cache need keep what is loaded or stored. */
#if defined(__OPENCL_VERSION__)
#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif
#define KERNEL __kernel __attribute__((reqd_work_group_size(THREADS, 1, 1))) void
#define FUNCTION static inline __attribute__((always_inline))
#define GLOBAL __global
#define SHARED __local
#define IN_SHARED __local
#define BARRIER() barrier(CLK_LOCAL_MEM_FENCE)
#define THREAD ((int)get_local_id(0))
#define BLOCK(letter, number) ((int)get_group_id(number))
#define RECIPROCAL(x) (1 / (x))
typedef real cell __attribute__((ext_vector_type(VALUES)));
#define LOAD_ONCE(address) (*(address))
/* Oclgrind stores, and counts, a cell twice over if it has just been put together from lanes. */
#define STORE_ONCE(address, value) \
  if (VALUES == 1) *(GLOBAL real *)(address) = (value)[0]; else *(address) = (value) + 0

#elif defined(__HIP__)
#define KERNEL extern "C" __attribute__((global, amdgpu_flat_work_group_size(THREADS, THREADS))) void
#define FUNCTION static inline __attribute__((device, always_inline))
#define GLOBAL
#define SHARED __attribute__((shared))
#define IN_SHARED
#define BARRIER() (__builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup"), \
  __builtin_amdgcn_s_barrier(), __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup"))
#define THREAD ((int)__builtin_amdgcn_workitem_id_x())
#define BLOCK(letter, number) ((int)__builtin_amdgcn_workgroup_id_##letter())
#define RECIPROCAL(x) (1 / (x))
typedef real cell __attribute__((ext_vector_type(VALUES)));
#define LOAD_ONCE(address) __builtin_nontemporal_load(address)
#define STORE_ONCE(address, value) __builtin_nontemporal_store(value, address)

#else
#define KERNEL extern "C" __global__ __launch_bounds__(THREADS, 1) void
#define FUNCTION static __device__ __forceinline__
#define GLOBAL
#define SHARED __shared__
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
template <int bytes> struct words;
template <> struct words<4> { typedef int type; };
template <> struct words<8> { typedef int2 type; };
template <> struct words<16> { typedef int4 type; };
typedef words<VALUES * sizeof(real)>::type cell_words;
union cell {
  cell_words whole;
  real lane[VALUES];
  __device__ real &operator[](int n) { return lane[n]; }
  __device__ real operator[](int n) const { return lane[n]; }
};
#define LOAD_ONCE(address) cell{__ldcs(&(address)->whole)}
#define STORE_ONCE(address, value) __stcs(&(address)->whole, (value).whole)
#endif
