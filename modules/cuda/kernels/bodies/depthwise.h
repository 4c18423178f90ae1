/* Two-dimensional convolutions with one square filter for each channel, and no dilation.
 *
 * A thread takes a strip: GPU_STRIP rows of one column of one channel. So neighbouring threads read
 * neighbouring elements in either layout, and a strip's windows share most of what it loads. With a
 * constant size and stride, the filter and the sums stay in registers. */
#ifndef TALLOW_CUDA_KERNELS_BODIES_DEPTHWISE_H
#define TALLOW_CUDA_KERNELS_BODIES_DEPTHWISE_H

#include "kernels/bodies/conv.h"

enum { WIDEST_FILTER = 7 };

typedef gpu_number square_filter[WIDEST_FILTER][WIDEST_FILTER];

GPU_INLINE void load_filter(const gpu_conv_args *a, gpu_index channel, int size,
                            square_filter filter)
{
    gpu_index first = gpu_plane_offset(&a->w, channel, 0);
    GPU_UNROLLED
    for (int n = 0; n < size * size; n++)
        filter[n / size][n % size] =
            gpu_volume_at(&a->w, first + gpu_spatial_offset(&a->w, 0, n / size, n % size));
}

/* The `size` elements of x in row `r` of a strip's windows, with zeros for the padding. */
GPU_INLINE void load_window_row(const gpu_conv_args *a, const gpu_voxel *strip, int r, int size,
                                int stride, gpu_number *values)
{
    gpu_index h = strip->at[1] * GPU_STRIP * stride - (gpu_index)a->conv.padding[1] + r;
    gpu_index left = strip->at[2] * stride - (gpu_index)a->conv.padding[2];
    gpu_index plane = gpu_plane_offset(&a->x, strip->sample, strip->channel);
    GPU_UNROLLED
    for (int c = 0; c < size; c++) {
        bool is_inside =
            gpu_is_within(h, a->conv.input[1]) && gpu_is_within(left + c, a->conv.input[2]);
        values[c] =
            is_inside ? gpu_volume_at(&a->x, plane + gpu_spatial_offset(&a->x, 0, h, left + c)) : 0;
    }
}

GPU_INLINE gpu_index strip_offset(const gpu_volume *volume, const gpu_voxel *strip, gpu_index row)
{
    gpu_index at[3] = {0, row, strip->at[2]};
    return gpu_offset_in(volume, strip->sample, strip->channel, at);
}

GPU_INLINE void store_strip(const gpu_volume *volume, const gpu_voxel *strip, gpu_index top,
                            int64_t height, const gpu_number *sums, gpu_number bias)
{
    GPU_UNROLLED
    for (int i = 0; i < GPU_STRIP; i++)
        if (gpu_is_within(top + i, height))
            ((gpu_number *)volume->data)[strip_offset(volume, strip, top + i)] = sums[i] + bias;
}

/* Forward. With the flipped filter, it is also the input gradient for a stride of 1. */
GPU_INLINE void depthwise(const gpu_conv_args *a, gpu_index number, int size, int stride)
{
    if (number >= (gpu_index)a->voxels.total)
        return;
    gpu_voxel strip = gpu_voxel_numbered(&a->voxels, number);
    square_filter filter;
    load_filter(a, strip.channel, size, filter);
    gpu_number sums[GPU_STRIP] = {0}, x[WIDEST_FILTER];
    GPU_UNROLLED
    for (int r = 0; r < (GPU_STRIP - 1) * stride + size; r++) {
        load_window_row(a, &strip, r, size, stride, x);
        GPU_UNROLLED
        for (int n = 0; n < GPU_STRIP * size; n++) {
            int i = n / size, c = n % size, tap = r - i * stride;
            if (tap >= 0 && tap < size)
                sums[i] = gpu_fma(x[c], filter[tap][c], sums[i]);
        }
    }
    store_strip(&a->y, &strip, strip.at[1] * GPU_STRIP, a->conv.output[1], sums,
                bias_of(a, strip.channel));
}

/* The input gradient for a stride of 2, where an input lies under every other tap. Strips start at
 * even rows of the padded input, so that a row's taps are known when this is compiled. */
GPU_INLINE void depthwise_transposed(const gpu_conv_args *a, gpu_index number, int size)
{
    if (number >= (gpu_index)a->voxels.total)
        return;
    gpu_voxel strip = gpu_voxel_numbered(&a->voxels, number);
    gpu_index plane = gpu_plane_offset(&a->y, strip.sample, strip.channel);
    gpu_index filter = gpu_plane_offset(&a->w, strip.channel, 0);
    gpu_index padding = (gpu_index)a->conv.padding[1],
              top = strip.at[1] * GPU_STRIP - (padding & 1);
    gpu_index across = strip.at[2] + (gpu_index)a->conv.padding[2];
    gpu_number sums[GPU_STRIP] = {0}, taps[WIDEST_FILTER];
    GPU_UNROLLED
    for (int k = 0; k <= size / 2; k++) {
        gpu_index c = (across & 1) + 2 * k, w = (across >> 1) - k;
        bool meets = c < size && gpu_is_within(w, a->conv.output[2]);
        GPU_UNROLLED
        for (int r = 0; r < size; r++)
            taps[r] = meets ? gpu_volume_at(&a->w, filter + gpu_spatial_offset(&a->w, 0, r, c)) : 0;
        GPU_UNROLLED
        for (int j = -(size / 2); j < GPU_STRIP / 2; j++) {
            gpu_index h = (top + padding) / 2 + j;
            bool exists = meets && gpu_is_within(h, a->conv.output[1]);
            gpu_number dy =
                exists ? gpu_volume_at(&a->y, plane + gpu_spatial_offset(&a->y, 0, h, w)) : 0;
            GPU_UNROLLED
            for (int i = 0; i < GPU_STRIP; i++)
                if (i - 2 * j >= 0 && i - 2 * j < size)
                    sums[i] = gpu_fma(dy, taps[i - 2 * j], sums[i]);
        }
    }
    store_strip(&a->x, &strip, top, a->conv.input[1], sums, bias_of(a, strip.channel));
}

GPU_INLINE void add_strip_products(const gpu_conv_args *a, const gpu_voxel *strip, int size,
                                   int stride, square_filter sums)
{
    gpu_index top = strip->at[1] * GPU_STRIP, rows = (gpu_index)a->conv.output[1] - top;
    gpu_number dy[GPU_STRIP], x[WIDEST_FILTER];
    GPU_UNROLLED
    for (int i = 0; i < GPU_STRIP; i++)
        dy[i] = i < rows ? gpu_volume_at(&a->y, strip_offset(&a->y, strip, top + i)) : 0;
    GPU_UNROLLED
    for (int r = 0; r < (GPU_STRIP - 1) * stride + size; r++) {
        load_window_row(a, strip, r, size, stride, x);
        GPU_UNROLLED
        for (int n = 0; n < GPU_STRIP * size; n++) {
            int i = n / size, c = n % size, tap = r - i * stride;
            if (tap >= 0 && tap < size && i < rows)
                sums[tap][c] = gpu_fma(x[c], dy[i], sums[tap][c]);
        }
    }
}

/* A thread group takes a channel, and its terms are strips. Each split writes a filter of its own.
 */
GPU_INLINE void depthwise_weight_grad(const gpu_conv_args *a, gpu_index block, int size, int stride)
{
    GPU_SHARED gpu_shared_row smem[WIDEST_FILTER];
    square_filter sums[GPU_PRIVATE] = {{{0}}};
    GPU_EACH_THREAD (thread) {
        gpu_thread_coords coords = gpu_thread_coords_of(&a->thread_groups, block, thread);
        GPU_ROLLED
        for (gpu_index term = coords.first; term < (gpu_index)a->thread_groups.terms;
             term += coords.step) {
            gpu_coords where = gpu_coords_of(&a->depth_extents, term);
            gpu_voxel strip = {where.lead, coords.output, {0, where.at[1], where.at[2]}, 1};
            add_strip_products(a, &strip, size, stride, sums[gpu_own(thread)]);
        }
    }
    GPU_UNROLLED
    for (int r = 0; r < size; r++) {
        GPU_EACH_THREAD (thread) {
            GPU_UNROLLED
            for (int c = 0; c < size; c++)
                smem[c][thread].real = (double)sums[gpu_own(thread)][r][c];
        }
        gpu_combine_in_block(&a->thread_groups, smem, gpu_reduce_op_of(size, TL_REDUCE_SUM));
        GPU_EACH_THREAD (thread) {
            gpu_thread_coords coords = gpu_thread_coords_of(&a->thread_groups, block, thread);
            GPU_ROLLED
            for (int c = 0; c < size && gpu_is_leader(&coords); c++) {
                gpu_coords tap = {0, {0, r, c}};
                store_product(a, TL_CONV_WEIGHT_GRAD, coords.split, coords.output, &tap,
                              (gpu_number)smem[c][thread].real);
            }
        }
    }
}

#endif
