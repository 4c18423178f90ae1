/* All that the bodies need of a GPU. host/primitives.h says what each means. */
#ifndef TALLOW_CUDA_KERNELS_DEVICE_PRIMITIVES_CUH
#define TALLOW_CUDA_KERNELS_DEVICE_PRIMITIVES_CUH

#include <cuda/std/bit>
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_runtime.h>

#include "kernels/geometry.h"

#define GPU_INLINE static __device__ __forceinline__
#define GPU_NOINLINE [[maybe_unused]] static __device__ __noinline__
#define GPU_UNROLLED _Pragma("unroll")
#define GPU_ROLLED _Pragma("unroll 1")
#define GPU_SHARED __shared__

#define GPU_EACH_THREAD(thread) \
    for (int thread = (int)threadIdx.x, once = 1; once; once = 0, __syncthreads())

enum { GPU_PRIVATE = 1 };

GPU_INLINE int gpu_own(int thread)
{
    return 0;
}

static __device__ unsigned gpu_arrivals[GPU_COUNTERS];

GPU_INLINE bool gpu_arrives_last(int64_t group, int64_t blocks)
{
    __shared__ bool is_last;
    __threadfence();
    __syncthreads();
    if (threadIdx.x == 0) {
        unsigned last = (unsigned)blocks - 1;
        is_last = atomicInc(&gpu_arrivals[group], last) == last; /* which wraps to zero */
        __threadfence();
    }
    __syncthreads();
    return is_last;
}

template <typename real> GPU_INLINE void gpu_add_atomically(real *total, real term)
{
    atomicAdd(total, term);
}

GPU_INLINE double gpu_inverse_root(double value)
{
    return rsqrt(value);
}

GPU_INLINE float gpu_f16_to_float(uint16_t bits)
{
    return __half2float(__ushort_as_half(bits));
}

GPU_INLINE uint32_t gpu_two_to_f16(float low, float high)
{
    return cuda::std::bit_cast<uint32_t>(__half2_raw(__floats2half2_rn(low, high)));
}

GPU_INLINE uint32_t gpu_two_to_bf16(float low, float high)
{
    return cuda::std::bit_cast<uint32_t>(__nv_bfloat162_raw(__floats2bfloat162_rn(low, high)));
}

#endif
