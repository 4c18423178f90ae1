/* The argument of each kernel. The order of an `arrays` field is that of its walk's strides. */
#ifndef TALLOW_CUDA_KERNELS_ARGUMENTS_H
#define TALLOW_CUDA_KERNELS_ARGUMENTS_H

#include "kernel/conv.h"
#include "kernel/elementwise.h"
#include "kernel/grid.h"
#include "kernel/index.h"
#include "kernel/likelihood.h"
#include "kernel/matmul.h"
#include "kernel/optim.h"
#include "kernel/pool.h"
#include "kernel/random.h"
#include "kernel/reduce.h"
#include "kernel/region.h"
#include "kernel/resample.h"
#include "kernel/running.h"
#include "kernels/geometry.h"
#include "launch.h"

enum {
    GPU_ITEMS = 4,      /* loads in flight for each thread */
    GPU_MAX_ITEMS = 8,  /* the same, where they are small or all of one array */
    GPU_MAP_PACKS = 2,  /* the same, for the packs of a map */
    GPU_MAP_ARRAYS = 4, /* the output and three inputs */
    GPU_STEPPED_IN_BLOCK = GPU_THREADS * GPU_PACK,
    GPU_SQUARE_RANGES = 3, /* the sums in a float64 2-norm */
    GPU_TILE_ITEMS = 16,   /* for each thread, in a large tile of a transposition */
    GPU_MAX_BLOCK_SORT = 2048,
    GPU_CONV_SIDE = 64,
    GPU_CONV_DEPTH = 16,
    GPU_STRIP = 4,               /* rows that a thread of a depthwise convolution takes */
    GPU_MASK_BITS = 64,          /* boxes in a word of NMS's masks */
    GPU_ELEMENT_INDEX_BITS = 39, /* enough to index the elements of any GPU's memory */
};

/* The functions that a network spends its time in, which the maps over words inline. */
/* clang-format off */
#define GPU_WORD_MAPS(ROW) \
    ROW(TL_MAP_ADD) ROW(TL_MAP_SUB) ROW(TL_MAP_MUL) ROW(TL_MAP_DIV) ROW(TL_MAP_ADD_SCALED) \
    ROW(TL_MAP_RELU) ROW(TL_MAP_RELU_GRAD) ROW(TL_MAP_LEAKY_RELU) ROW(TL_MAP_LEAKY_RELU_GRAD) \
    ROW(TL_MAP_HARDTANH) ROW(TL_MAP_HARDTANH_GRAD) ROW(TL_MAP_HARDSWISH) ROW(TL_MAP_HARDSWISH_GRAD) \
    ROW(TL_MAP_HARDSIGMOID) ROW(TL_MAP_HARDSIGMOID_GRAD) ROW(TL_MAP_SILU) ROW(TL_MAP_SILU_GRAD) \
    ROW(TL_MAP_GELU) ROW(TL_MAP_GELU_GRAD) ROW(TL_MAP_SIGMOID) ROW(TL_MAP_SIGMOID_GRAD) \
    ROW(TL_MAP_TANH) ROW(TL_MAP_TANH_GRAD)
/* clang-format on */

typedef struct {
    gpu_operand arrays[GPU_MAP_ARRAYS];
    tl_any_element constants[GPU_MAP_ARRAYS]; /* for inputs with no data, in the variant's dtype */
    tl_map_params params;
    bool is_copy;
    gpu_walk walk;
} gpu_map_args;

typedef struct {
    void *to;
    const void *from;
    int bytes; /* of an element, up to 16 */
    gpu_walk walk;
} gpu_move_args;

/* A batch of matrices. `to` is dense along side 0, and `from` along side 1. */
typedef struct {
    gpu_operand to, from;
    gpu_axis sides[2];
    int side_bits[2]; /* of a tile; neither side is longer than a block */
    gpu_divisor tiles[2];
    gpu_walk batch;
} gpu_transpose_args;

typedef struct {
    gpu_operand out, terms[2];   /* the start and the step */
    tl_any_element constants[2]; /* for those with no data, in the call's dtype */
    int64_t count, stride;
} gpu_sequence_args;

typedef struct {
    gpu_operand out;
    tl_random_params params;
    gpu_walk walk;
} gpu_random_args;

typedef union {
    tl_sgd_params sgd;
    tl_adam_params adam;
} gpu_step_rule;

typedef struct {
    gpu_step_rule rule;
    gpu_operand arrays[GPU_MAX_OPERANDS];
    gpu_walk walk;
} gpu_step_args;

/* A step whose arrays are each `length` adjacent elements of the call's dtype, or NULL. */
typedef struct {
    void *arrays[TL_MAX_STEP_ARRAYS];
    int64_t length;
} gpu_flat_step;

typedef struct {
    gpu_step_rule rule;
    int count;
    int64_t first_blocks[TL_MAX_BATCHED];
    gpu_flat_step steps[TL_MAX_BATCHED];
} gpu_steps_args;

typedef struct {
    gpu_operand out, a, b, addend;
    int64_t depth, a_step, b_step;
    gpu_walk walk;
} gpu_matmul_args;

typedef struct {
    gpu_operand out, in;
    tl_reduce_function function;
    int64_t count; /* of terms in a result */
    gpu_loop_nest nest;
} gpu_reduce_args;

/* Arg-extremes have values, indices and the input. Softmax has its kernel's arrays. */
typedef struct {
    gpu_operand arrays[3];
    bool largest, is_log;
    gpu_loop_nest nest;
} gpu_line_args;

/* Each split takes `chunk` terms in a row. */
typedef struct {
    gpu_operand out, in;
    int64_t chunk;
    bool only_totals; /* leaves each chunk's sum among the partials, for a second launch */
    gpu_loop_nest nest;
} gpu_scan_args;

typedef struct {
    gpu_scan_args scan;
    int ndim;
    int64_t count, strides[2];
    gpu_divisor shape[TL_MAX_DIMS];
} gpu_nonzero_args;

/* Element i of line l has the number l * length + i. */
typedef struct {
    gpu_operand values, indices, in;
    int64_t steps[3]; /* of those along a line */
    gpu_divisor length, wanted;
    bool descends;
    int lines_in_block; /* if they are short */
    uint64_t *keys, *numbers;
    gpu_walk lines;
} gpu_sort_args;

typedef struct {
    int64_t *offsets;
    gpu_operand indices;
    tl_offset_params params;
    tl_cuda_reporter reporter;
    gpu_walk walk;
} gpu_offset_args;

/* `values` is the output of TAKE. */
typedef struct {
    gpu_operand base, values;
    const int64_t *offsets;
    int bytes;
    gpu_walk walk;
} gpu_indexed_args;

/* The walk of `indexed` is over the positions that may collide, and `slice` over the rest. */
typedef struct {
    gpu_indexed_args indexed;
    bool accumulates;
    uint64_t *keys, *numbers;
    gpu_divisor slice_size;
    gpu_walk slice;
} gpu_ordered_put_args;

typedef struct {
    void *data;
    tl_dtype dtype;
    int64_t stride;
} gpu_vector;

typedef struct {
    tl_running_stats_params params;
    int64_t count;
    gpu_vector arrays[4];
} gpu_running_stats_args;

typedef struct {
    gpu_operand classes;
    void *scores, *loss;
    double *total;
    gpu_vector weight;
    int64_t class_count, class_stride, ignored;
    tl_cuda_reporter reporter;
    gpu_thread_groups thread_groups;
    gpu_walk walk;
} gpu_nll_args;

/* The operands of a norm's loop nest. The last is not an array: its offset is the index of the
 * output, which is a set for the statistics and else a plane. A plane is a channel, of one sample
 * in group norm and of the whole batch in batch norm. In layer norm it is a row. */
enum { GPU_NORM_X, GPU_NORM_RESULT, GPU_NORM_DY, GPU_NORM_NUMBER, GPU_NORM_OPERANDS };

typedef struct {
    void *result; /* y or dx */
    const void *x, *dy;
    tl_dtype dtype; /* of those */
    gpu_vector weight, bias, mean, variance;
    gpu_vector term_weight, term_bias; /* layer norm's, in place of `weight` and `bias` */
    gpu_vector dweight, dbias;         /* by plane */
    gpu_vector sum_dy_z, sum_dy;       /* of TL_KERNEL_BN_GRAD_APPLY, which has no `weighted` */
    /* [2][count]. Backward, the sums of dy weight, and of that times the standardised x. Forward,
     * the means and variances of planes that are to be merged. */
    double *weighted;
    int64_t weighted_count;
    gpu_divisor channels, planes_in_set;
    double eps, set_size;
    bool is_rms;
    bool is_frozen, sums, applies; /* the last two: the passes that this launch runs */

    /* Of the fused kernels. The arrays are laid out like dy, or forward like y. */
    bool activates;
    tl_map_params activation;
    const void *addend, *saved; /* forward, the addend is the residual */
    void *g;
    gpu_vector running[2];
    int64_t *batches;
    tl_running_stats_params tracking;

    int64_t first_term[GPU_NORM_NUMBER]; /* its offset from the output, if the walk is reversed */
    gpu_loop_nest nest;
} gpu_norm_args;

/* In these three, a gradient's x is dx and its y is dy. */
typedef struct {
    gpu_volume x, y, indices;
    gpu_voxels voxels;
    tl_pool pool;
    gpu_divisor strides[3];
} gpu_pool_args;

typedef struct {
    tl_span *reads, *readers; /* for each output, and for each input */
    double *weights;          /* `support` for each output */
    int64_t support;
} gpu_taps;

typedef struct {
    gpu_volume x, y;
    gpu_voxels voxels;
    tl_resample resample;
    gpu_taps taps[3];
} gpu_resample_args;

typedef struct {
    gpu_volume x, y, indices;
    gpu_voxels voxels; /* of y */
    const void *boxes;
    int64_t box_strides[2], samples, input[2];
    tl_roi_params params;
    tl_cuda_reporter bad_sample, bad_box;
} gpu_roi_args;

typedef struct {
    gpu_volume x, y, dx, grid, dgrid; /* the last two are [N, d, h, w, rank] */
    gpu_extents points;
    int64_t samples, channels, sample_points, input[3];
    int rank;
    tl_grid_params params;
} gpu_grid_args;

typedef struct {
    uint8_t *kept;
    const void *boxes;
    int64_t kept_stride, box_strides[2], words;
    gpu_divisor count;
    double threshold;
    uint64_t *masks, *removed; /* [words][count], of the later boxes each one suppresses; [words] */
} gpu_nms_args;

/* Each pass is, for each group, a product of [rows, depth] and [depth, columns]:
 *
 *                      rows             columns                 depth
 *     forward          filters          (sample, output pixel)  (channel, tap)
 *     input gradient   channels         (sample, input pixel)   (filter, tap)
 *     weight gradient  filters          (channel, tap)          (sample, output pixel) */
typedef struct {
    gpu_volume x, w, y;
    gpu_vector bias;
    tl_conv conv;
    int64_t columns, depth;
    gpu_divisor rows, strides[TL_CONV_AXES];
    gpu_extents column_extents, depth_extents;
    int64_t split_stride; /* in w, between the partial results of a weight gradient */

    gpu_divisor row_tiles, column_tiles, splits; /* of the tiled kernel */
    int64_t chunk;                               /* of the depth, in a split */
    gpu_voxels voxels;                           /* of the others */
    gpu_thread_groups thread_groups;
    gpu_channel_tiles channel_tiles; /* of depthwise packs, whose `splits` share `depth` strips */
} gpu_conv_args;

#endif
