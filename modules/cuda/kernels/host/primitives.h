/* What the bodies need of a GPU, on the host. Blocks run one after another, and the threads of a
 * block one after another from barrier to barrier. */
#ifndef TALLOW_CUDA_KERNELS_HOST_PRIMITIVES_H
#define TALLOW_CUDA_KERNELS_HOST_PRIMITIVES_H

#include <tgmath.h>

#include "kernels/host/emulator.h"

#define GPU_INLINE static inline
#define GPU_NOINLINE static inline /* on a GPU, called and not inlined */
#define GPU_UNROLLED
#define GPU_ROLLED
#define GPU_SHARED /* one copy for the block */

/* Runs a statement for each thread, and then is a barrier. Nothing may leave it by `break` or
 * `return`, and what lies outside it must be the same for every thread of the block. */
#define GPU_EACH_THREAD(thread)                                                                   \
    for (int turn = 0, flip = gpu_emulator.runs_backwards ? GPU_THREADS - 1 : 0, (thread) = flip; \
         turn < GPU_THREADS; (thread) = ++turn ^ flip)

/* What a thread keeps across a barrier is `name[GPU_PRIVATE]`, read as `name[gpu_own(thread)]`. */
enum { GPU_PRIVATE = GPU_THREADS };

GPU_INLINE int gpu_own(int thread)
{
    return thread;
}

/* True for the last of an output tile's blocks to get here, which then sees what the others wrote.
 */
GPU_INLINE bool gpu_arrives_last(int64_t group, int64_t blocks)
{
    static _Thread_local int64_t arrivals[GPU_COUNTERS];
    arrivals[group] = (arrivals[group] + 1) % blocks;
    return arrivals[group] == 0;
}

#define gpu_add_atomically(total, term) (*(total) += (term))

GPU_INLINE double gpu_inverse_root(double value)
{
    return 1 / sqrt(value);
}

#define gpu_f16_to_float tl_f16_to_float

GPU_INLINE uint32_t gpu_two_to_f16(float low, float high)
{
    return tl_float_to_f16(low) | (uint32_t)tl_float_to_f16(high) << 16;
}

GPU_INLINE uint32_t gpu_two_to_bf16(float low, float high)
{
    return tl_float_to_bf16(low) | (uint32_t)tl_float_to_bf16(high) << 16;
}

#endif
