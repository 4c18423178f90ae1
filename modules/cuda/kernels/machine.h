/* What runs the grids: device/ on a GPU, or host/ in its place. An int is a cudaError_t. */
#ifndef TALLOW_CUDA_KERNELS_MACHINE_H
#define TALLOW_CUDA_KERNELS_MACHINE_H

#include "kernels/grids.h"

#ifdef __cplusplus
extern "C" {
#endif

enum { GPU_NOT_IN_UNIT = -1 };

/* One for each unit. `arguments` is copied before it returns. */
typedef int gpu_starter(void *stream, gpu_grid grid, unsigned blocks, const void *arguments);
gpu_starter gpu_start_f32, gpu_start_f32_wide, gpu_start_f64, gpu_start_i64;

/* Arrays with fewer elements than this, and a smaller reach, get 32-bit indices. */
int64_t gpu_narrow_limit(void);

/* Pairs to sort are in the first halves, and the second are spare. Sorting may swap the halves. */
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
