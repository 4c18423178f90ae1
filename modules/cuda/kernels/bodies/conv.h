/* Any convolution as an implicit GEMM, with the matrices that gpu_conv_args describes. Their
 * elements are read from the arrays in place, so no layout needs a copy. */
#ifndef TALLOW_CUDA_KERNELS_BODIES_CONV_H
#define TALLOW_CUDA_KERNELS_BODIES_CONV_H

#include "kernels/bodies/thread_groups.h"
#include "kernels/bodies/words.h"

/* The element of x under a tap of an output's window, or zero in the padding. */
GPU_INLINE gpu_number input_under(const gpu_conv_args *a, gpu_index group, const gpu_coords *output,
                                  const gpu_coords *tap)
{
    const tl_conv *conv = &a->conv;
    gpu_index at[TL_CONV_AXES];
    bool is_inside = true;
    GPU_UNROLLED
    for (int axis = 0; axis < TL_CONV_AXES; axis++) {
        at[axis] = output->at[axis] * (gpu_index)conv->stride[axis] -
                   (gpu_index)conv->padding[axis] + tap->at[axis] * (gpu_index)conv->dilation[axis];
        is_inside &= gpu_is_within(at[axis], conv->input[axis]);
    }
    gpu_index channel = group * (gpu_index)conv->in_channels + tap->lead;
    return is_inside ? gpu_volume_at(&a->x, gpu_offset_in(&a->x, output->lead, channel, at)) : 0;
}

/* The element of y whose window has an input under a tap, or zero if none has. */
GPU_INLINE gpu_number output_over(const gpu_conv_args *a, gpu_index group, const gpu_coords *input,
                                  const gpu_coords *tap)
{
    const tl_conv *conv = &a->conv;
    gpu_index at[TL_CONV_AXES];
    bool exists = true;
    GPU_UNROLLED
    for (int axis = 0; axis < TL_CONV_AXES; axis++) {
        gpu_index start = input->at[axis] + (gpu_index)conv->padding[axis] -
                          tap->at[axis] * (gpu_index)conv->dilation[axis];
        at[axis] = start < 0 ? 0 : start;
        gpu_index rest = gpu_divmod(&at[axis], &a->strides[axis]);
        exists &= start >= 0 && rest == 0 && at[axis] < (gpu_index)conv->output[axis];
    }
    gpu_index filter = group * (gpu_index)conv->out_channels + tap->lead;
    return exists ? gpu_volume_at(&a->y, gpu_offset_in(&a->y, input->lead, filter, at)) : 0;
}

GPU_INLINE gpu_number left_factor(const gpu_conv_args *a, tl_conv_pass pass, gpu_index group,
                                  gpu_index row, const gpu_coords *depth)
{
    gpu_index filters = group * (gpu_index)a->conv.out_channels;
    if (pass == TL_CONV_FORWARD)
        return gpu_volume_at(&a->w, gpu_offset_in(&a->w, filters + row, depth->lead, depth->at));
    if (pass == TL_CONV_INPUT_GRAD)
        return gpu_volume_at(&a->w, gpu_offset_in(&a->w, filters + depth->lead, row, depth->at));
    return gpu_volume_at(&a->y, gpu_offset_in(&a->y, depth->lead, filters + row, depth->at));
}

GPU_INLINE gpu_number right_factor(const gpu_conv_args *a, tl_conv_pass pass, gpu_index group,
                                   const gpu_coords *column, const gpu_coords *depth)
{
    if (pass == TL_CONV_FORWARD)
        return input_under(a, group, column, depth);
    return pass == TL_CONV_INPUT_GRAD ? output_over(a, group, column, depth)
                                      : input_under(a, group, depth, column);
}

GPU_INLINE gpu_number bias_of(const gpu_conv_args *a, gpu_index channel)
{
    return a->bias.data ? (gpu_number)gpu_vector_at(&a->bias, channel) : 0;
}

/* `row` counts through all the groups. */
GPU_INLINE void store_product(const gpu_conv_args *a, tl_conv_pass pass, gpu_index split,
                              gpu_index row, const gpu_coords *column, gpu_number sum)
{
    if (pass == TL_CONV_WEIGHT_GRAD) {
        gpu_set_volume_at(
            &a->w, split * a->split_stride + gpu_offset_in(&a->w, row, column->lead, column->at),
            sum);
        return;
    }
    const gpu_volume *out = pass == TL_CONV_FORWARD ? &a->y : &a->x;
    gpu_set_volume_at(out, gpu_offset_in(out, column->lead, row, column->at),
                      sum + bias_of(a, row));
}

enum { CONV_THREADS_ACROSS = GPU_CONV_SIDE / GPU_PACK };

/* Each line is padded by a pack, against bank conflicts. */
typedef gpu_pack conv_panel[GPU_CONV_DEPTH][CONV_THREADS_ACROSS + 1];

typedef struct {
    gpu_index group, split, row, column, end; /* the tile's first row and column; the depth's end */
} conv_tile;

/* Neighbouring threads go along the depth, except where the columns are pixels of an image. */
GPU_INLINE void load_panels(const gpu_conv_args *a, tl_conv_pass pass, const conv_tile *tile,
                            gpu_index depth, int thread, conv_panel left, conv_panel right)
{
    gpu_number lefts[GPU_PACK], rights[GPU_PACK];
    int ks[2][GPU_PACK], is[2][GPU_PACK];
    GPU_UNROLLED
    for (int n = 0; n < GPU_PACK; n++) {
        int slot = thread + n * GPU_THREADS;
        bool is_along = pass == TL_CONV_WEIGHT_GRAD;
        ks[0][n] = thread % GPU_CONV_DEPTH;
        is[0][n] = slot / GPU_CONV_DEPTH;
        ks[1][n] = is_along ? ks[0][n] : slot / GPU_CONV_SIDE;
        is[1][n] = is_along ? is[0][n] : thread % GPU_CONV_SIDE;
        gpu_index row = tile->row + is[0][n], column = tile->column + is[1][n];
        gpu_coords left_depth = gpu_coords_of(&a->depth_extents, depth + ks[0][n]);
        gpu_coords right_depth = gpu_coords_of(&a->depth_extents, depth + ks[1][n]);
        gpu_coords where = gpu_coords_of(&a->column_extents, column);
        bool has_left = row < (gpu_index)a->rows.value && depth + ks[0][n] < tile->end;
        bool has_right = column < (gpu_index)a->columns && depth + ks[1][n] < tile->end;
        lefts[n] = has_left ? left_factor(a, pass, tile->group, row, &left_depth) : 0;
        rights[n] = has_right ? right_factor(a, pass, tile->group, &where, &right_depth) : 0;
    }
    GPU_UNROLLED
    for (int n = 0; n < GPU_PACK; n++) {
        left[ks[0][n]][is[0][n] / GPU_PACK].lanes[is[0][n] % GPU_PACK] = lefts[n];
        right[ks[1][n]][is[1][n] / GPU_PACK].lanes[is[1][n] % GPU_PACK] = rights[n];
    }
}

/* A block takes a square of the product, and each thread four rows of four columns. */
GPU_INLINE void conv_tiled(const gpu_conv_args *a, gpu_index block, tl_conv_pass pass)
{
    GPU_SHARED conv_panel left, right;
    gpu_pack sums[GPU_PRIVATE][GPU_PACK] = {{{{0}}}};
    conv_tile tile;
    tile.row = gpu_divmod(&block, &a->row_tiles) * GPU_CONV_SIDE;
    tile.column = gpu_divmod(&block, &a->column_tiles) * GPU_CONV_SIDE;
    tile.split = gpu_divmod(&block, &a->splits);
    tile.group = block;
    tile.end = gpu_min((tile.split + 1) * (gpu_index)a->chunk, (gpu_index)a->depth);
    GPU_ROLLED
    for (gpu_index depth = tile.split * (gpu_index)a->chunk; depth < tile.end;
         depth += GPU_CONV_DEPTH) {
        GPU_EACH_THREAD (thread)
            load_panels(a, pass, &tile, depth, thread, left, right);
        GPU_EACH_THREAD (thread) {
            GPU_UNROLLED
            for (int k = 0; k < GPU_CONV_DEPTH; k++) {
                gpu_pack rows = left[k][thread / CONV_THREADS_ACROSS],
                         columns = right[k][thread % CONV_THREADS_ACROSS];
                GPU_UNROLLED
                for (int i = 0; i < GPU_PACK; i++)
                    gpu_add_weighted(&sums[gpu_own(thread)][i], rows.lanes[i], columns);
            }
        }
    }
    GPU_EACH_THREAD (thread) {
        gpu_index rows = (gpu_index)a->rows.value,
                  row = tile.row + thread / CONV_THREADS_ACROSS * GPU_PACK;
        GPU_UNROLLED
        for (int j = 0; j < GPU_PACK; j++) {
            gpu_index column = tile.column + thread % CONV_THREADS_ACROSS * GPU_PACK + j;
            gpu_coords where = gpu_coords_of(&a->column_extents, column);
            GPU_UNROLLED
            for (int i = 0; i < GPU_PACK; i++)
                if (row + i < rows && column < (gpu_index)a->columns)
                    store_product(a, pass, tile.split, tile.group * rows + row + i, &where,
                                  sums[gpu_own(thread)][i].lanes[j]);
        }
    }
}

/* For groups with too few rows to fill a tile: a thread takes one element of the result. */
GPU_INLINE void conv_direct(const gpu_conv_args *a, gpu_index number, tl_conv_pass pass)
{
    if (number >= (gpu_index)a->voxels.total)
        return;
    gpu_voxel v = gpu_voxel_numbered(&a->voxels, number);
    gpu_coords column = {v.sample, {v.at[0], v.at[1], v.at[2]}};
    gpu_index group = v.channel, row = gpu_divmod(&group, &a->rows);
    gpu_number sum = 0;
    GPU_ROLLED
    for (gpu_index k = 0; k < (gpu_index)a->depth; k++) {
        gpu_coords depth = gpu_coords_of(&a->depth_extents, k);
        sum = gpu_fma(left_factor(a, pass, group, row, &depth),
                      right_factor(a, pass, group, &column, &depth), sum);
    }
    store_product(a, pass, 0, v.channel, &column, sum);
}

/* A thread group takes one weight. The voxels are those of w. */
GPU_INLINE void conv_direct_weight_grad(const gpu_conv_args *a, gpu_index block)
{
    GPU_SHARED gpu_shared_row smem[1];
    GPU_EACH_THREAD (thread) {
        gpu_thread_coords coords = gpu_thread_coords_of(&a->thread_groups, block, thread);
        gpu_voxel v = gpu_voxel_numbered(&a->voxels, coords.output);
        gpu_coords tap = {v.channel, {v.at[0], v.at[1], v.at[2]}};
        gpu_index group = v.sample, row = gpu_divmod(&group, &a->rows);
        double sum = 0;
        GPU_ROLLED
        for (gpu_index k = coords.first; k < (gpu_index)a->depth; k += coords.step) {
            gpu_coords output = gpu_coords_of(&a->depth_extents, k);
            sum += (double)(left_factor(a, TL_CONV_WEIGHT_GRAD, group, row, &output) *
                            input_under(a, group, &output, &tap));
        }
        smem[0][thread].real = sum;
    }
    if (!gpu_combine(&a->thread_groups, block, smem, gpu_reduce_op_of(1, TL_REDUCE_SUM)))
        return;
    GPU_EACH_THREAD (thread) {
        gpu_thread_coords coords = gpu_thread_coords_of(&a->thread_groups, block, thread);
        gpu_voxel v = gpu_voxel_numbered(&a->voxels, coords.output);
        if (gpu_is_leader(&coords))
            gpu_set_volume_at(&a->w, gpu_voxel_offset(&a->w, &v), (gpu_number)smem[0][thread].real);
    }
}

#endif
