/* The platform that runs the kernels: device/ on a GPU, or host/ as an emulator. An int result is a
 * cudaError_t. */
#ifndef TALLOW_CUDA_KERNELS_PLATFORM_H
#define TALLOW_CUDA_KERNELS_PLATFORM_H

#include "kernels/kernel_list.h"

#ifdef __cplusplus
extern "C" {
#endif

enum { GPU_NOT_IN_VARIANT = -1 };

/* One for each variant. `arguments` is copied before it returns. */
typedef int gpu_launcher(void *stream, gpu_kernel kernel, unsigned blocks, const void *arguments);
gpu_launcher gpu_launch_f32, gpu_launch_f32_words, gpu_launch_f32_wide, gpu_launch_f64,
    gpu_launch_i64;

/* Arrays whose element count and largest offset are below this get 32-bit indices. */
int64_t gpu_index32_limit(void);

/* Double buffers for a radix sort. The pairs are in buffer 0, before and after sorting. */
typedef struct {
    uint64_t *keys[2], *numbers[2];
    int64_t count;
} gpu_pairs;

/* A stable sort by the keys' bits from `low` up to `high`. If `space` is NULL, it only sets `bytes`
 * to the space that it needs. */
int gpu_radix_sort(void *stream, void *space, size_t *bytes, gpu_pairs *pairs, int low, int high);

#ifdef __cplusplus
}
#endif

#endif
