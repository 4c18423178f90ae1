/* The list of device kernels, from which the planners' ids, the __global__ functions and the
 * emulator's entry points are generated.
 *
 * A row is a name, the type of its argument `a`, and a call. A THREAD row's call does the work of
 * one thread; a BLOCK row's does that of a whole block, and may use shared memory.
 *
 * The kernels are compiled in five variants. Each has one value type and one index type, and holds
 * only some of the lists. Constants in a call specialise it, at a cost in compile time. */
#ifndef TALLOW_CUDA_KERNELS_KERNEL_LIST_H
#define TALLOW_CUDA_KERNELS_KERNEL_LIST_H

#include "kernels/arguments.h"

/* clang-format off */

/* In every variant. */
#define GPU_NUMBER_KERNELS(THREAD, BLOCK) \
    THREAD(GPU_MAP, gpu_map_args, map(a, block, thread, 1, TL_DTYPE_AUTO)) \
    THREAD(GPU_RANDOM, gpu_random_args, draw_singly(a, number)) \
    THREAD(GPU_MATMUL, gpu_matmul_args, multiply(a, number)) \
    BLOCK(GPU_REDUCE, gpu_reduce_args, reduce(a, block, 1, a->in.dtype)) \
    BLOCK(GPU_ARG_EXTREME, gpu_line_args, find_extremes(a, block)) \
    BLOCK(GPU_CUMSUM, gpu_scan_args, scan(a, NULL, block))

/* In the floating-point variants. */
#define GPU_REAL_KERNELS(THREAD, BLOCK) \
    THREAD(GPU_SGD_STEP, gpu_step_args, step(a, number, false)) \
    THREAD(GPU_ADAM_STEP, gpu_step_args, step(a, number, true)) \
    THREAD(GPU_SGD_STEPS_FLAT, gpu_steps_args, flat_steps(a, block, thread, false)) \
    THREAD(GPU_ADAM_STEPS_FLAT, gpu_steps_args, flat_steps(a, block, thread, true)) \
    THREAD(GPU_UNSCALE, gpu_step_args, unscale(a, number)) \
    THREAD(GPU_UNSCALE_FLAT, gpu_steps_args, unscale_flat(a, block, thread)) \
    THREAD(GPU_NLL_OF_EACH, gpu_nll_args, nll_of_each(a, number)) \
    BLOCK(GPU_NLL_OF_ALL, gpu_nll_args, nll_of_all(a, block)) \
    THREAD(GPU_NLL_GRAD, gpu_nll_args, nll_grad(a, number)) \
    THREAD(GPU_PUT_ADDING, gpu_indexed_args, put_adding(a, number)) \
    BLOCK(GPU_SOFTMAX, gpu_line_args, softmax(a, block)) \
    BLOCK(GPU_SOFTMAX_GRAD, gpu_line_args, softmax_grad(a, block)) \
    BLOCK(GPU_NORM, gpu_norm_args, norm(a, block, TL_DTYPE_AUTO)) \
    BLOCK(GPU_NORM_GRAD, gpu_norm_args, norm_grad(a, block, TL_DTYPE_AUTO)) \
    BLOCK(GPU_NORM_COLUMNS, gpu_norm_args, layer_norm_affine_grads(a, block, TL_DTYPE_AUTO)) \
    THREAD(GPU_MAX_POOL, gpu_pool_args, pool(a, number, true)) \
    THREAD(GPU_AVG_POOL, gpu_pool_args, pool(a, number, false)) \
    THREAD(GPU_MAX_POOL_GRAD, gpu_pool_args, max_pool_grad(a, number)) \
    THREAD(GPU_AVG_POOL_GRAD, gpu_pool_args, avg_pool_grad(a, number)) \
    THREAD(GPU_RESAMPLE, gpu_resample_args, resample(a, number, true)) \
    THREAD(GPU_RESAMPLE_GRAD, gpu_resample_args, resample(a, number, false)) \
    THREAD(GPU_GRID_SAMPLE, gpu_grid_args, grid_sample(a, number, grid_form_of(a))) \
    THREAD(GPU_GRID_SAMPLE_GRAD, gpu_grid_args, grid_sample_grad(a, number, grid_form_of(a))) \
    THREAD(GPU_GRID_SAMPLE_GRAD_IN_ORDER, gpu_grid_args, grid_sample_grad_in_order(a, number)) \
    THREAD(GPU_ROI_ALIGN, gpu_roi_args, roi_align(a, number, true)) \
    THREAD(GPU_ROI_ALIGN_GRAD, gpu_roi_args, roi_align(a, number, false)) \
    THREAD(GPU_ROI_ALIGN_GRAD_IN_ORDER, gpu_roi_args, roi_align_grad_in_order(a, number)) \
    THREAD(GPU_ROI_POOL, gpu_roi_args, roi_pool(a, number)) \
    THREAD(GPU_NMS_MASKS, gpu_nms_args, nms_masks(a, number)) \
    BLOCK(GPU_CONV_TILED_FORWARD, gpu_conv_args, conv_tiled(a, block, TL_CONV_FORWARD)) \
    BLOCK(GPU_CONV_TILED_INPUT_GRAD, gpu_conv_args, conv_tiled(a, block, TL_CONV_INPUT_GRAD)) \
    BLOCK(GPU_CONV_TILED_WEIGHT_GRAD, gpu_conv_args, conv_tiled(a, block, TL_CONV_WEIGHT_GRAD)) \
    THREAD(GPU_CONV_DIRECT_FORWARD, gpu_conv_args, conv_direct(a, number, TL_CONV_FORWARD)) \
    THREAD(GPU_CONV_DIRECT_INPUT_GRAD, gpu_conv_args, conv_direct(a, number, TL_CONV_INPUT_GRAD)) \
    BLOCK(GPU_CONV_DIRECT_WEIGHT_GRAD, gpu_conv_args, conv_direct_weight_grad(a, block))

/* Pure data movement: in GPU_F32 for 32-bit indices, and in GPU_I64 for 64-bit ones. */
#define GPU_MOVING_KERNELS(THREAD, BLOCK) \
    THREAD(GPU_MOVE, gpu_move_args, move(a, block, thread)) \
    BLOCK(GPU_TRANSPOSE_ANY, gpu_transpose_args, transpose_any(a, block)) \
    THREAD(GPU_TAKE, gpu_indexed_args, take(a, block, thread)) \
    THREAD(GPU_PUT, gpu_indexed_args, put(a, number))

/* Only in GPU_I64, whatever the dtype. */
#define GPU_SINGLE_KERNELS(THREAD, BLOCK) \
    THREAD(GPU_INTEGER_SEQUENCE, gpu_sequence_args, sequence(a, number, true)) \
    THREAD(GPU_REAL_SEQUENCE, gpu_sequence_args, sequence(a, number, false)) \
    BLOCK(GPU_NONZERO, gpu_nonzero_args, scan(&a->scan, a, block)) \
    BLOCK(GPU_SORT_IN_BLOCK, gpu_sort_args, sort_in_block(a, block)) \
    THREAD(GPU_KEY_BY_VALUE, gpu_sort_args, key_by_value(a, number)) \
    THREAD(GPU_KEY_BY_LINE, gpu_sort_args, key_by_line(a, number)) \
    THREAD(GPU_GATHER_SORTED, gpu_sort_args, gather_sorted(a, number)) \
    THREAD(GPU_ADD_OFFSETS, gpu_offset_args, add_offsets(a, number)) \
    THREAD(GPU_KEY_BY_DESTINATION, gpu_ordered_put_args, key_by_destination(a, number)) \
    THREAD(GPU_PUT_IN_ORDER, gpu_ordered_put_args, put_in_order(a, number)) \
    THREAD(GPU_RUNNING_STATS, gpu_running_stats_args, update_running_stats(a, number)) \
    THREAD(GPU_NORM_MERGE_PLANES, gpu_norm_args, merge_planes(a, number)) \
    THREAD(GPU_RESAMPLE_TAPS, gpu_resample_args, tabulate_taps(a, number)) \
    BLOCK(GPU_NMS_SUPPRESS, gpu_nms_args, nms_suppress(a))

/* Only in GPU_F32. Each depthwise kernel is followed by its form for half precision. */
#define GPU_TUNED_KERNELS(THREAD, BLOCK) \
    THREAD(GPU_MAP_F32, gpu_map_args, map(a, block, thread, 1, TL_F32)) \
    THREAD(GPU_MAP_PACKED, gpu_map_args, map(a, block, thread, GPU_PACK, TL_DTYPE_AUTO)) \
    THREAD(GPU_CAST_TO_HALF, gpu_map_args, convert_packs(a, block, thread, true)) \
    THREAD(GPU_CAST_FROM_HALF, gpu_map_args, convert_packs(a, block, thread, false)) \
    BLOCK(GPU_TRANSPOSE_SMALL_TILES, gpu_transpose_args, transpose(a, block, GPU_ITEMS)) \
    BLOCK(GPU_TRANSPOSE_LARGE_TILES, gpu_transpose_args, transpose(a, block, GPU_TILE_ITEMS)) \
    THREAD(GPU_RANDOM_PACKED, gpu_random_args, draw_pack(a, number)) \
    BLOCK(GPU_REDUCE_PACKED_F32, gpu_reduce_args, reduce(a, block, GPU_PACK, TL_F32)) \
    BLOCK(GPU_REDUCE_PACKED_F16, gpu_reduce_args, reduce(a, block, GPU_PACK, TL_F16)) \
    BLOCK(GPU_REDUCE_PACKED_BF16, gpu_reduce_args, reduce(a, block, GPU_PACK, TL_BF16)) \
    THREAD(GPU_BILINEAR_SAMPLE, gpu_grid_args, grid_sample(a, number, bilinear())) \
    THREAD(GPU_BILINEAR_SAMPLE_GRAD, gpu_grid_args, grid_sample_grad(a, number, bilinear())) \
    THREAD(GPU_DEPTHWISE_3, gpu_conv_args, depthwise(a, number, single_strips(a, 3, 1, false), false)) \
    THREAD(GPU_DEPTHWISE_3_HALF, gpu_conv_args, depthwise(a, number, single_strips(a, 3, 1, true), false)) \
    THREAD(GPU_DEPTHWISE_5, gpu_conv_args, depthwise(a, number, single_strips(a, 5, 1, false), false)) \
    THREAD(GPU_DEPTHWISE_5_HALF, gpu_conv_args, depthwise(a, number, single_strips(a, 5, 1, true), false)) \
    THREAD(GPU_DEPTHWISE_7, gpu_conv_args, depthwise(a, number, single_strips(a, 7, 1, false), false)) \
    THREAD(GPU_DEPTHWISE_7_HALF, gpu_conv_args, depthwise(a, number, single_strips(a, 7, 1, true), false)) \
    THREAD(GPU_DEPTHWISE_3_STRIDE_2, gpu_conv_args, depthwise(a, number, single_strips(a, 3, 2, false), false)) \
    THREAD(GPU_DEPTHWISE_3_STRIDE_2_HALF, gpu_conv_args, depthwise(a, number, single_strips(a, 3, 2, true), false)) \
    THREAD(GPU_DEPTHWISE_5_STRIDE_2, gpu_conv_args, depthwise(a, number, single_strips(a, 5, 2, false), false)) \
    THREAD(GPU_DEPTHWISE_5_STRIDE_2_HALF, gpu_conv_args, depthwise(a, number, single_strips(a, 5, 2, true), false)) \
    THREAD(GPU_DEPTHWISE_3_TRANSPOSED, gpu_conv_args, depthwise(a, number, single_strips(a, 3, 2, false), true)) \
    THREAD(GPU_DEPTHWISE_3_TRANSPOSED_HALF, gpu_conv_args, depthwise(a, number, single_strips(a, 3, 2, true), true)) \
    THREAD(GPU_DEPTHWISE_5_TRANSPOSED, gpu_conv_args, depthwise(a, number, single_strips(a, 5, 2, false), true)) \
    THREAD(GPU_DEPTHWISE_5_TRANSPOSED_HALF, gpu_conv_args, depthwise(a, number, single_strips(a, 5, 2, true), true)) \
    BLOCK(GPU_DEPTHWISE_3_WEIGHTS, gpu_conv_args, depthwise_weight_grad(a, block, single_strips(a, 3, 1, false))) \
    BLOCK(GPU_DEPTHWISE_3_WEIGHTS_HALF, gpu_conv_args, depthwise_weight_grad(a, block, single_strips(a, 3, 1, true))) \
    BLOCK(GPU_DEPTHWISE_5_WEIGHTS, gpu_conv_args, depthwise_weight_grad(a, block, single_strips(a, 5, 1, false))) \
    BLOCK(GPU_DEPTHWISE_5_WEIGHTS_HALF, gpu_conv_args, depthwise_weight_grad(a, block, single_strips(a, 5, 1, true))) \
    BLOCK(GPU_DEPTHWISE_7_WEIGHTS, gpu_conv_args, depthwise_weight_grad(a, block, single_strips(a, 7, 1, false))) \
    BLOCK(GPU_DEPTHWISE_7_WEIGHTS_HALF, gpu_conv_args, depthwise_weight_grad(a, block, single_strips(a, 7, 1, true))) \
    BLOCK(GPU_DEPTHWISE_3_STRIDE_2_WEIGHTS, gpu_conv_args, depthwise_weight_grad(a, block, single_strips(a, 3, 2, false))) \
    BLOCK(GPU_DEPTHWISE_3_STRIDE_2_WEIGHTS_HALF, gpu_conv_args, depthwise_weight_grad(a, block, single_strips(a, 3, 2, true))) \
    BLOCK(GPU_DEPTHWISE_5_STRIDE_2_WEIGHTS, gpu_conv_args, depthwise_weight_grad(a, block, single_strips(a, 5, 2, false))) \
    BLOCK(GPU_DEPTHWISE_5_STRIDE_2_WEIGHTS_HALF, gpu_conv_args, depthwise_weight_grad(a, block, single_strips(a, 5, 2, true)))

/* Only in GPU_F32_WORDS. They move 16-byte words or packs. Each comes in three rows, in the order
 * of tl_dtype, for gpu_word_kernel(). */
#define GPU_WORD_KERNELS(THREAD, BLOCK) \
    THREAD(GPU_MAP_WORDS_F16, gpu_map_args, map_words(a, block, thread, TL_F16)) \
    THREAD(GPU_MAP_WORDS_BF16, gpu_map_args, map_words(a, block, thread, TL_BF16)) \
    THREAD(GPU_MAP_WORDS_F32, gpu_map_args, map_words(a, block, thread, TL_F32)) \
    BLOCK(GPU_REDUCE_WORDS_F16, gpu_reduce_args, sum_words(a, block, TL_F16)) \
    BLOCK(GPU_REDUCE_WORDS_BF16, gpu_reduce_args, sum_words(a, block, TL_BF16)) \
    BLOCK(GPU_REDUCE_WORDS_F32, gpu_reduce_args, sum_words(a, block, TL_F32)) \
    BLOCK(GPU_NORM_WORDS_F16, gpu_norm_args, norm(a, block, TL_F16)) \
    BLOCK(GPU_NORM_WORDS_BF16, gpu_norm_args, norm(a, block, TL_BF16)) \
    BLOCK(GPU_NORM_WORDS_F32, gpu_norm_args, norm(a, block, TL_F32)) \
    BLOCK(GPU_NORM_GRAD_WORDS_F16, gpu_norm_args, norm_grad(a, block, TL_F16)) \
    BLOCK(GPU_NORM_GRAD_WORDS_BF16, gpu_norm_args, norm_grad(a, block, TL_BF16)) \
    BLOCK(GPU_NORM_GRAD_WORDS_F32, gpu_norm_args, norm_grad(a, block, TL_F32)) \
    BLOCK(GPU_NORM_COLUMNS_WORDS_F16, gpu_norm_args, layer_norm_affine_grads(a, block, TL_F16)) \
    BLOCK(GPU_NORM_COLUMNS_WORDS_BF16, gpu_norm_args, layer_norm_affine_grads(a, block, TL_BF16)) \
    BLOCK(GPU_NORM_COLUMNS_WORDS_F32, gpu_norm_args, layer_norm_affine_grads(a, block, TL_F32)) \
    THREAD(GPU_MAX_POOL_WORDS_F16, gpu_pool_args, max_pool_words(a, number, TL_F16)) \
    THREAD(GPU_MAX_POOL_WORDS_BF16, gpu_pool_args, max_pool_words(a, number, TL_BF16)) \
    THREAD(GPU_MAX_POOL_WORDS_F32, gpu_pool_args, max_pool_words(a, number, TL_F32)) \
    THREAD(GPU_MAX_POOL_GRAD_WORDS_F16, gpu_pool_args, max_pool_grad_words(a, number, TL_F16)) \
    THREAD(GPU_MAX_POOL_GRAD_WORDS_BF16, gpu_pool_args, max_pool_grad_words(a, number, TL_BF16)) \
    THREAD(GPU_MAX_POOL_GRAD_WORDS_F32, gpu_pool_args, max_pool_grad_words(a, number, TL_F32)) \
    THREAD(GPU_AVG_POOL_WORDS_F16, gpu_pool_args, avg_pool_words(a, number, TL_F16)) \
    THREAD(GPU_AVG_POOL_WORDS_BF16, gpu_pool_args, avg_pool_words(a, number, TL_BF16)) \
    THREAD(GPU_AVG_POOL_WORDS_F32, gpu_pool_args, avg_pool_words(a, number, TL_F32)) \
    THREAD(GPU_AVG_POOL_GRAD_WORDS_F16, gpu_pool_args, avg_pool_grad_words(a, number, TL_F16)) \
    THREAD(GPU_AVG_POOL_GRAD_WORDS_BF16, gpu_pool_args, avg_pool_grad_words(a, number, TL_BF16)) \
    THREAD(GPU_AVG_POOL_GRAD_WORDS_F32, gpu_pool_args, avg_pool_grad_words(a, number, TL_F32)) \
    BLOCK(GPU_DEPTHWISE_PACKS_F16, gpu_conv_args, depthwise_packs(a, block, packed_strips(1, TL_F16), false)) \
    BLOCK(GPU_DEPTHWISE_PACKS_BF16, gpu_conv_args, depthwise_packs(a, block, packed_strips(1, TL_BF16), false)) \
    BLOCK(GPU_DEPTHWISE_PACKS_F32, gpu_conv_args, depthwise_packs(a, block, packed_strips(1, TL_F32), false)) \
    BLOCK(GPU_DEPTHWISE_PACKS_STRIDE_2_F16, gpu_conv_args, depthwise_packs(a, block, packed_strips(2, TL_F16), false)) \
    BLOCK(GPU_DEPTHWISE_PACKS_STRIDE_2_BF16, gpu_conv_args, depthwise_packs(a, block, packed_strips(2, TL_BF16), false)) \
    BLOCK(GPU_DEPTHWISE_PACKS_STRIDE_2_F32, gpu_conv_args, depthwise_packs(a, block, packed_strips(2, TL_F32), false)) \
    BLOCK(GPU_DEPTHWISE_PACKS_TRANSPOSED_F16, gpu_conv_args, depthwise_packs(a, block, packed_strips(2, TL_F16), true)) \
    BLOCK(GPU_DEPTHWISE_PACKS_TRANSPOSED_BF16, gpu_conv_args, depthwise_packs(a, block, packed_strips(2, TL_BF16), true)) \
    BLOCK(GPU_DEPTHWISE_PACKS_TRANSPOSED_F32, gpu_conv_args, depthwise_packs(a, block, packed_strips(2, TL_F32), true)) \
    BLOCK(GPU_DEPTHWISE_PACKS_WEIGHTS_F16, gpu_conv_args, depthwise_packs_weight_grad(a, block, packed_strips(1, TL_F16))) \
    BLOCK(GPU_DEPTHWISE_PACKS_WEIGHTS_BF16, gpu_conv_args, depthwise_packs_weight_grad(a, block, packed_strips(1, TL_BF16))) \
    BLOCK(GPU_DEPTHWISE_PACKS_WEIGHTS_F32, gpu_conv_args, depthwise_packs_weight_grad(a, block, packed_strips(1, TL_F32))) \
    BLOCK(GPU_DEPTHWISE_PACKS_STRIDE_2_WEIGHTS_F16, gpu_conv_args, depthwise_packs_weight_grad(a, block, packed_strips(2, TL_F16))) \
    BLOCK(GPU_DEPTHWISE_PACKS_STRIDE_2_WEIGHTS_BF16, gpu_conv_args, depthwise_packs_weight_grad(a, block, packed_strips(2, TL_BF16))) \
    BLOCK(GPU_DEPTHWISE_PACKS_STRIDE_2_WEIGHTS_F32, gpu_conv_args, depthwise_packs_weight_grad(a, block, packed_strips(2, TL_F32)))

#define GPU_ALL_KERNELS(ROW) \
    GPU_NUMBER_KERNELS(ROW, ROW) GPU_REAL_KERNELS(ROW, ROW) GPU_MOVING_KERNELS(ROW, ROW) \
    GPU_SINGLE_KERNELS(ROW, ROW) GPU_TUNED_KERNELS(ROW, ROW) GPU_WORD_KERNELS(ROW, ROW)

#define GPU_KERNEL_ENUMERATOR(name, type, call) name,
typedef enum { GPU_ALL_KERNELS(GPU_KERNEL_ENUMERATOR) GPU_KERNEL_COUNT } gpu_kernel;

/* clang-format on */

typedef enum {
    GPU_F32, /* only this and the next have 32-bit indices */
    GPU_F32_WORDS,
    GPU_F32_WIDE,
    GPU_F64,
    GPU_I64,
    GPU_VARIANT_COUNT,
} gpu_variant;

#endif
