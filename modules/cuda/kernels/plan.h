/* What the planners share. They run on the host, choose a kernel, and fill in its argument. */
#ifndef TALLOW_CUDA_KERNELS_PLAN_H
#define TALLOW_CUDA_KERNELS_PLAN_H

#include "base/error.h"
#include "kernels/platform.h"
#include "tensor/dtype.h"

/* The planners, each for the kernels of its family. */
tl_cuda_kernel gpu_copy, gpu_map, gpu_sequence, gpu_random, gpu_step, gpu_matmul;
tl_cuda_kernel gpu_reduce, gpu_arg_extreme, gpu_softmax, gpu_cumsum, gpu_nonzero, gpu_sort;
tl_cuda_kernel gpu_add_offsets, gpu_take, gpu_put;
tl_cuda_kernel gpu_norm, gpu_norm_grad, gpu_running_stats, gpu_nll, gpu_conv;
tl_cuda_kernel gpu_pool, gpu_resample, gpu_grid_sample, gpu_roi, gpu_nms;

/* Whether any of the call's arrays needs 64-bit indices. */
bool gpu_needs_index64(const tl_kernel_call *call);

/* Whether windows along an axis have coordinates that need them. */
bool gpu_windows_need_index64(int64_t windows, int64_t stride, int64_t size, int64_t dilation,
                              int64_t padding);

/* `dtype` is TL_I64, TL_F32 or TL_F64. */
gpu_variant gpu_variant_for(tl_dtype dtype, bool is_wide);

static inline gpu_variant gpu_variant_of(const tl_kernel_call *call)
{
    return gpu_variant_for(call->dtype, gpu_needs_index64(call));
}

static inline gpu_variant gpu_moving_variant(const tl_kernel_call *call)
{
    return gpu_needs_index64(call) ? GPU_I64 : GPU_F32;
}

/* The variant whose value type holds every value of `stored` exactly. */
static inline gpu_variant gpu_variant_holding(tl_dtype stored, const tl_kernel_call *call)
{
    return gpu_variant_for(tl_compute_dtype(stored), gpu_needs_index64(call));
}

tl_status gpu_launch_blocks(const tl_cuda_launch *launch, gpu_variant variant, gpu_kernel kernel,
                            int64_t blocks, const void *arguments);

static inline tl_status gpu_launch_threads(const tl_cuda_launch *launch, gpu_variant variant,
                                           gpu_kernel kernel, int64_t threads,
                                           const void *arguments)
{
    return gpu_launch_blocks(launch, variant, kernel, tl_divide_up(threads, GPU_THREADS),
                             arguments);
}

/* Enough blocks to saturate memory bandwidth. */
static inline int64_t gpu_enough_blocks(const tl_cuda_launch *launch)
{
    return 4 * (int64_t)launch->multiprocessors;
}

/* Room for `count` items. NULL, with TL_ERR_MEMORY set, if there is none. */
void *gpu_scratch(const tl_cuda_launch *launch, int64_t count, size_t item_bytes);

gpu_divisor gpu_divisor_of(int64_t value);

/* The smallest b with 2^b >= count. */
static inline int gpu_bits_for(int64_t count)
{
    return count > 1 ? 64 - __builtin_clzll((uint64_t)count - 1) : 0;
}

static inline gpu_operand gpu_operand_of(const tl_array *array)
{
    return (gpu_operand){array->data, array->dtype};
}

/* Of an array with one dimension, or of none. */
static inline gpu_vector gpu_vector_of(const tl_array *array)
{
    return array ? (gpu_vector){array->data, array->dtype, array->numel > 1 ? array->strides[0] : 0}
                 : (gpu_vector){0};
}

/* Walks. One starts with no axes, gets them from the innermost outwards, and is then finished. */

typedef enum { GPU_IN_MEMORY_ORDER, GPU_IN_ROW_MAJOR_ORDER } gpu_order;

void gpu_add_axis(gpu_walk *walk, int64_t size, const int64_t strides[GPU_MAX_OPERANDS]);

/* Dimension `dim` of `like`, to which the arrays broadcast. An absent one has strides of 0. */
void gpu_add_dimension(gpu_walk *walk, const tl_array *like, int dim, const tl_array *arrays,
                       int count);

/* Sorts and coalesces the axes. Memory order follows the first operand whose strides differ. */
void gpu_finish_walk(gpu_walk *walk, gpu_order order);

/* All three steps, over the shape of the first array. */
void gpu_walk_arrays(gpu_walk *walk, const tl_array *arrays, int count, gpu_order order);

/* Whether operand `k` is `bytes`-aligned at every position of the walk's axes from `first` on. */
bool gpu_is_aligned(const gpu_walk *walk, int first, int k, gpu_operand operand, int64_t bytes);

/* Whether the innermost axis of operand `k` is a whole number of aligned packs. */
bool gpu_lies_in_packs(const gpu_walk *walk, int k, gpu_operand operand);

/* Makes each position of the innermost axis cover `width` elements. */
void gpu_coarsen(gpu_walk *walk, int width);

/* Thread groups. */

typedef enum {
    GPU_WHOLE,       /* a thread group has all the terms of its output */
    GPU_SPLIT,       /* blocks share an output if there are too few to fill the GPU */
    GPU_ELEMENTWISE, /* elementwise: nothing is reduced, so any number of blocks will do */
} gpu_sharing;

gpu_thread_groups gpu_plan_thread_groups(const tl_cuda_launch *launch, int64_t outputs,
                                         int64_t terms, bool is_across, gpu_sharing sharing);

int64_t gpu_blocks_of(const gpu_thread_groups *thread_groups);

/* Allocates `rows` partial results for each thread group, if the reduction is split. */
tl_status gpu_reserve_partials(const tl_cuda_launch *launch, gpu_thread_groups *thread_groups,
                               int rows);

/* Maps finished walks to thread groups, so that loads of operand `k` coalesce. Vectorises if the
 * first `packed_count` operands, which may be absent, allow it. */
void gpu_plan_loop_nest(const tl_cuda_launch *launch, gpu_loop_nest *nest, int k,
                        const gpu_operand *packed, int packed_count, gpu_sharing sharing);

/* Fills a loop nest's walks with the lines along `dim` of `like`, which are the outputs. */
void gpu_walk_lines(gpu_loop_nest *nest, const tl_array *like, int dim, const tl_array *arrays,
                    int count);

/* Words. */

/* The row for `stored` among the three that start at `for_f16`. */
static inline gpu_kernel gpu_word_kernel(gpu_kernel for_f16, tl_dtype stored)
{
    _Static_assert(TL_BF16 == TL_F16 + 1 && TL_F32 == TL_F16 + 2, "the order of the rows");
    return (gpu_kernel)(for_f16 + (stored - TL_F16));
}

static inline int gpu_lanes_in_word(tl_dtype stored)
{
    return GPU_WORD_BYTES / (int)tl_element_bytes(stored);
}

/* Whether the innermost axis of operand `k` is a whole number of aligned words. */
bool gpu_lies_in_words(const gpu_walk *walk, int k, gpu_operand operand);

/* Whether the channels at each position of [N, C, ...] are a whole number of aligned words. */
bool gpu_has_channels_in_words(const tl_array *array, int lanes);

/* The packing in words that a nest's finished walks allow, for operands that may be absent and
 * have the dtype of the first. */
gpu_packing gpu_word_packing(const gpu_loop_nest *nest, const gpu_operand *operands, int count);

/* Maps a nest to thread groups for bodies/sums.h, in one wave of blocks where that can be. */
void gpu_plan_wave(const tl_cuda_launch *launch, gpu_loop_nest *nest, gpu_packing packing,
                   tl_dtype stored, gpu_sharing sharing);

tl_status gpu_reserve_sums(const tl_cuda_launch *launch, gpu_loop_nest *nest, tl_dtype stored);

/* Volumes. */

/* Of five dimensions, or absent. */
gpu_volume gpu_volume_of(const tl_array *array);

gpu_extents gpu_extents_of(const int64_t sizes[3]);

bool gpu_has_channels_last(const tl_array *array);

gpu_voxels gpu_voxels_of(const int64_t shape[5], int run_length, bool is_channels_last);

/* Work that several planners queue. */

/* Sums `in` over the dimensions that have size 1 in `out`, or reduces it otherwise. */
tl_status gpu_reduce_array(const tl_cuda_launch *launch, tl_reduce_function function, tl_array out,
                           tl_array in);

/* A map whose arrays on the host are those of `host_values`, not of the launch. */
tl_status gpu_map_with(const tl_cuda_launch *launch, const tl_kernel_call *call,
                       unsigned host_values);

tl_status gpu_reserve_pairs(const tl_cuda_launch *launch, int64_t count, gpu_pairs *pairs);
tl_status gpu_sort_pairs(const tl_cuda_launch *launch, gpu_pairs *pairs, int low, int high);

#endif
