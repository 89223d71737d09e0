/* The words of CUDA and HIP, for the host's compiler. compiler.py puts this before a kernel's text.
   It includes no standard header, since NVRTC and hipRTC have none. */
#include "block.h"

/* The linker defines these two, if any kernel has static shared memory. */
extern "C" __attribute__((weak)) char __start_shared_memory[], __stop_shared_memory[];

namespace stand_in {

static const Block *block;

template <class To, class From> inline To bits_as(const From &from)
{
  To to;
  __builtin_memcpy(&to, &from, sizeof to);
  return to;
}

template <class T> constexpr bool is_pointer = false;
template <class T> constexpr bool is_pointer<T *> = true;

/* Arguments are read as the kernel's own parameter types, as on a card. */
template <auto kernel, class Signature = decltype(kernel)> struct Entry;
template <auto kernel, class... T> struct Entry<kernel, void (*)(T...)> {
  static_assert(((sizeof(T) <= sizeof(long)) && ...), "the stand-in takes no argument over 8 bytes");
  static constexpr Parameter parameters[] = {{sizeof(T), is_pointer<T>}..., {}};

  /* Only between braces are the arguments sure to be read in their order. */
  Entry(T... arguments) { kernel(arguments...); }
  static void run(const unsigned long *word) { Entry{bits_as<T>(*word++)...}; }

  static constexpr Kernel of(unsigned most_threads)
  {
    return {run, parameters, sizeof...(T), most_threads, __start_shared_memory, __stop_shared_memory, &block};
  }
};

}

#ifdef __HIP__
#define __builtin_amdgcn_workitem_id_x() stand_in::block->thread.x
#define __builtin_amdgcn_workgroup_id_x() stand_in::block->index.x
#define __builtin_amdgcn_workgroup_id_y() stand_in::block->index.y
#define __builtin_amdgcn_workgroup_id_z() stand_in::block->index.z
#define __builtin_amdgcn_s_barrier() stand_in::block->barrier(__LINE__)
#define __builtin_amdgcn_fence(order, scope) (void)0
#define __builtin_nontemporal_load(address) (*(address))
#define __builtin_nontemporal_store(value, address) (void)(*(address) = (value))

#else
#define __global__ __attribute__((global))
#define __shared__ __attribute__((shared))
#define __launch_bounds__(...) __attribute__((launch_bounds(__VA_ARGS__)))
#define __device__
#define __forceinline__ inline __attribute__((always_inline))
#define threadIdx stand_in::block->thread
#define blockIdx stand_in::block->index
#define __syncthreads() stand_in::block->barrier(__LINE__)
#define __cvta_generic_to_shared(address) (unsigned long)stand_in::block->shared_address(address)
#define fmaf __builtin_fmaf

struct alignas(8) int2 { int x, y; };
struct alignas(16) int4 { int x, y, z, w; };
template <class T> __forceinline__ T __ldcs(const T *address) { return *address; }
template <class T> __forceinline__ void __stcs(T *address, T value) { *address = value; }

/* PTX instructions, with underscores for their dots, and their operands in PTX's order. */
namespace ptx {

using stand_in::bits_as, stand_in::block;
#ifdef __aarch64__
typedef __fp16 half;
#else
typedef _Float16 half;
#endif

/* It may be wrong in its last bit, so here it is. */
inline void rcp_approx_ftz_f32(float &to, float x)
{
  to = bits_as<float>(bits_as<unsigned>(1 / x) ^ (__builtin_isnormal(1 / x) != 0));
}

inline void cvt_f32_f16(float &to, unsigned short bits) { to = bits_as<half>(bits); }
inline void cvt_rn_f16_f32(unsigned short &to, float x) { to = bits_as<unsigned short>((half)x); }
inline void cvt_rn_f16x2_f32(unsigned &to, float high, float low)
{
  to = (unsigned)bits_as<unsigned short>((half)high) << 16 | bits_as<unsigned short>((half)low);
}
inline void mov_b32(unsigned short &low, unsigned short &high, unsigned word) { low = word, high = word >> 16; }

inline void cp_async_ca_shared_global(unsigned to, const void *from, unsigned bytes) { block->start_copy(to, from, bytes); }
inline void cp_async_cg_shared_global(unsigned to, const void *from, unsigned bytes) { block->start_copy(to, from, bytes); }
inline void cp_async_commit_group() { block->commit_copies(); }
inline void cp_async_wait_group(unsigned groups_left) { block->await_copies(groups_left); }
inline void prefetch_global_L2(const void *) {}

}
#endif
