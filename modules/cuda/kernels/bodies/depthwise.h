/* Two-dimensional convolutions with one square filter for each channel, and no dilation.
 *
 * A thread takes a strip: GPU_STRIP rows of one column of one channel, or of a pack of channels. So
 * neighbouring threads read neighbouring elements in either layout, and a strip's windows share
 * most of what it loads. With a constant size and stride, the filter and the sums stay in
 * registers. */
#ifndef TALLOW_CUDA_KERNELS_BODIES_DEPTHWISE_H
#define TALLOW_CUDA_KERNELS_BODIES_DEPTHWISE_H

#include "kernels/bodies/conv.h"
#include "kernels/bodies/words.h"

enum { WIDEST_FILTER = 7 };

/* What a kernel is compiled for. `stored` is the dtype of x, y and w. */
typedef struct {
    int size, stride, width;
    tl_dtype stored;
} strip_form;

/* One channel of float32, or of whichever half-precision dtype the call has. */
GPU_INLINE strip_form single_strips(const gpu_conv_args *a, int size, int stride, bool is_half)
{
    strip_form form = {size, stride, 1,
                       !is_half               ? TL_F32
                       : a->x.dtype == TL_F16 ? TL_F16
                                              : TL_BF16};
    return form;
}

GPU_INLINE strip_form packed_strips(int stride, tl_dtype stored)
{
    strip_form form = {3, stride, GPU_PACK, stored};
    return form;
}

/* A value for each channel of a strip. */
typedef tl_real strip_lanes[GPU_PACK];

typedef struct {
    strip_lanes taps[WIDEST_FILTER][WIDEST_FILTER], bias;
} square_filter;

GPU_INLINE void load_filter(const gpu_conv_args *a, gpu_index channel, strip_form form,
                            square_filter *filter)
{
    GPU_UNROLLED
    for (int lane = 0; lane < form.width; lane++) {
        gpu_index first = gpu_plane_offset(&a->w, channel + lane, 0);
        GPU_UNROLLED
        for (int n = 0; n < form.size * form.size; n++) {
            int r = n / form.size, c = n % form.size;
            gpu_word tap =
                gpu_fetch(a->w.data, form.stored, first + gpu_spatial_offset(&a->w, 0, r, c), 1);
            filter->taps[r][c][lane] = gpu_lane_of(tap, form.stored, 0);
        }
    }
    GPU_UNROLLED
    for (int lane = 0; lane < form.width; lane++)
        filter->bias[lane] = (tl_real)bias_of(a, channel + lane);
}

/* Zeros unless the position exists. */
GPU_INLINE gpu_lanes load_position(const gpu_volume *volume, const gpu_voxel *strip, gpu_index h,
                                   gpu_index w, bool exists, strip_form form)
{
    gpu_index at[3] = {0, h, w};
    gpu_word word = {{0}};
    if (exists)
        word = gpu_fetch(volume->data, form.stored,
                         gpu_offset_in(volume, strip->sample, strip->channel, at), form.width);
    return gpu_lanes_of(word, form.stored, form.width);
}

/* The element of x in row `r` and column `c` of a strip's windows. */
GPU_INLINE gpu_lanes load_under_strip(const gpu_conv_args *a, const gpu_voxel *strip, int r, int c,
                                      strip_form form)
{
    gpu_index h = strip->at[1] * GPU_STRIP * form.stride - (gpu_index)a->conv.padding[1] + r;
    gpu_index w = strip->at[2] * form.stride - (gpu_index)a->conv.padding[2] + c;
    bool is_inside = gpu_is_within(h, a->conv.input[1]) && gpu_is_within(w, a->conv.input[2]);
    return load_position(&a->x, strip, h, w, is_inside, form);
}

GPU_INLINE void add_products(tl_real *sums, const tl_real *x, const tl_real *y, int width)
{
    GPU_UNROLLED
    for (int lane = 0; lane < width; lane++)
        sums[lane] = fma(x[lane], y[lane], sums[lane]);
}

GPU_INLINE void store_strip(const gpu_volume *volume, const gpu_voxel *strip, gpu_index top,
                            int64_t height, strip_lanes *sums, const square_filter *filter,
                            strip_form form)
{
    GPU_UNROLLED
    for (int i = 0; i < GPU_STRIP; i++) {
        gpu_index at[3] = {0, top + i, strip->at[2]};
        gpu_lanes result = {{0}};
        GPU_UNROLLED
        for (int lane = 0; lane < form.width; lane++)
            result.of[lane] = sums[i][lane] + filter->bias[lane];
        if (gpu_is_within(top + i, height))
            gpu_write(volume->data, form.stored,
                      gpu_offset_in(volume, strip->sample, strip->channel, at),
                      gpu_word_of(result, form.stored, form.width), form.width);
    }
}

/* Forward. With the flipped filter, it is also the input gradient for a stride of 1. */
GPU_INLINE void convolve_strip(const gpu_conv_args *a, const gpu_voxel *strip,
                               const square_filter *filter, strip_form form)
{
    strip_lanes sums[GPU_STRIP] = {{0}};
    GPU_UNROLLED
    for (int n = 0; n < ((GPU_STRIP - 1) * form.stride + form.size) * form.size; n++) {
        int r = n / form.size, c = n % form.size;
        gpu_lanes x = load_under_strip(a, strip, r, c, form);
        GPU_UNROLLED
        for (int i = 0; i < GPU_STRIP; i++)
            if (r >= i * form.stride && r < i * form.stride + form.size)
                add_products(sums[i], x.of, filter->taps[r - i * form.stride][c], form.width);
    }
    store_strip(&a->y, strip, strip->at[1] * GPU_STRIP, a->conv.output[1], sums, filter, form);
}

/* The input gradient for a stride of 2, where an input lies under every other tap. Strips start at
 * even rows of the padded input, so that a row's taps are known when this is compiled. */
GPU_INLINE void transpose_strip(const gpu_conv_args *a, const gpu_voxel *strip,
                                const square_filter *filter, strip_form form)
{
    int size = form.size;
    gpu_index padding = (gpu_index)a->conv.padding[1],
              top = strip->at[1] * GPU_STRIP - (padding & 1);
    gpu_index across = strip->at[2] + (gpu_index)a->conv.padding[2];
    bool is_odd = across & 1;
    strip_lanes sums[GPU_STRIP] = {{0}}, taps[WIDEST_FILTER];
    GPU_UNROLLED
    for (int k = 0; k <= size / 2; k++) {
        gpu_index w = (across >> 1) - k;
        bool has_odd_tap = k < size / 2;
        bool meets = (has_odd_tap | !is_odd) & gpu_is_within(w, a->conv.output[2]);
        GPU_UNROLLED
        for (int n = 0; n < size * form.width; n++) {
            int r = n / form.width, lane = n % form.width;
            tl_real even = filter->taps[r][2 * k][lane],
                    odd = filter->taps[r][2 * k + has_odd_tap][lane];
            taps[r][lane] = !meets ? 0 : is_odd ? odd : even;
        }
        GPU_UNROLLED
        for (int j = -(size / 2); j < GPU_STRIP / 2; j++) {
            gpu_index h = (top + padding) / 2 + j;
            gpu_lanes dy = load_position(&a->y, strip, h, w,
                                         meets & gpu_is_within(h, a->conv.output[1]), form);
            GPU_UNROLLED
            for (int i = 0; i < GPU_STRIP; i++)
                if (i - 2 * j >= 0 && i - 2 * j < size)
                    add_products(sums[i], dy.of, taps[i - 2 * j], form.width);
        }
    }
    store_strip(&a->x, strip, top, a->conv.input[1], sums, filter, form);
}

/* For the weight gradient, which `sums` gathers. */
GPU_INLINE void add_strip_products(const gpu_conv_args *a, const gpu_voxel *strip,
                                   square_filter *sums, strip_form form)
{
    gpu_index top = strip->at[1] * GPU_STRIP, rows = (gpu_index)a->conv.output[1] - top;
    gpu_lanes dy[GPU_STRIP];
    GPU_UNROLLED
    for (int i = 0; i < GPU_STRIP; i++)
        dy[i] = load_position(&a->y, strip, top + i, strip->at[2], i < rows, form);
    GPU_UNROLLED
    for (int n = 0; n < ((GPU_STRIP - 1) * form.stride + form.size) * form.size; n++) {
        int r = n / form.size, c = n % form.size;
        gpu_lanes x = load_under_strip(a, strip, r, c, form);
        GPU_UNROLLED
        for (int i = 0; i < GPU_STRIP; i++)
            if (r >= i * form.stride && r < i * form.stride + form.size && i < rows)
                add_products(sums->taps[r - i * form.stride][c], x.of, dy[i].of, form.width);
    }
}

GPU_INLINE void clear_taps(square_filter *sums, strip_form form)
{
    GPU_UNROLLED
    for (int n = 0; n < form.size * form.size * form.width; n++)
        sums->taps[n / form.width / form.size][n / form.width % form.size][n % form.width] = 0;
}

GPU_INLINE gpu_voxel strip_numbered(const gpu_conv_args *a, gpu_index channel, gpu_index number)
{
    gpu_coords where = gpu_coords_of(&a->voxels.extents, number);
    gpu_voxel strip = {where.lead, channel, {0, where.at[1], where.at[2]}, 1};
    return strip;
}

GPU_INLINE void store_tap(const gpu_conv_args *a, gpu_index split, gpu_index channel, int r, int c,
                          double sum)
{
    gpu_coords tap = {0, {0, r, c}};
    store_product(a, TL_CONV_WEIGHT_GRAD, split, channel, &tap, (gpu_number)sum);
}

GPU_INLINE void depthwise(const gpu_conv_args *a, gpu_index number, strip_form form,
                          bool is_transposed)
{
    if (number >= (gpu_index)a->voxels.total)
        return;
    gpu_voxel strip = gpu_voxel_numbered(&a->voxels, number);
    square_filter filter;
    load_filter(a, strip.channel, form, &filter);
    if (is_transposed)
        transpose_strip(a, &strip, &filter, form);
    else
        convolve_strip(a, &strip, &filter, form);
}

/* A thread group takes a channel, and its terms are strips. Each split writes a filter of its own.
 */
GPU_INLINE void depthwise_weight_grad(const gpu_conv_args *a, gpu_index block, strip_form form)
{
    GPU_SHARED gpu_shared_row smem[WIDEST_FILTER];
    square_filter sums[GPU_PRIVATE];
    GPU_EACH_THREAD (thread) {
        gpu_thread_coords coords = gpu_thread_coords_of(&a->thread_groups, block, thread);
        clear_taps(&sums[gpu_own(thread)], form);
        GPU_ROLLED
        for (gpu_index term = coords.first; term < (gpu_index)a->thread_groups.terms;
             term += coords.step) {
            gpu_voxel strip = strip_numbered(a, coords.output, term);
            add_strip_products(a, &strip, &sums[gpu_own(thread)], form);
        }
    }
    GPU_UNROLLED
    for (int r = 0; r < form.size; r++) {
        GPU_EACH_THREAD (thread) {
            GPU_UNROLLED
            for (int c = 0; c < form.size; c++)
                smem[c][thread].real = (double)sums[gpu_own(thread)].taps[r][c][0];
        }
        gpu_combine_in_block(&a->thread_groups, smem, gpu_reduce_op_of(form.size, TL_REDUCE_SUM));
        GPU_EACH_THREAD (thread) {
            gpu_thread_coords coords = gpu_thread_coords_of(&a->thread_groups, block, thread);
            GPU_ROLLED
            for (int c = 0; c < form.size && gpu_is_leader(&coords); c++)
                store_tap(a, coords.split, coords.output, r, c, smem[c][thread].real);
        }
    }
}

/* With channels last, a thread keeps one pack of channels, and takes strips first, first + step...
 * Its rank is its place among the block's threads with that pack. */
typedef struct {
    gpu_index channel, split, first, step;
} strip_share;

GPU_INLINE strip_share strip_share_of(const gpu_conv_args *a, gpu_index block, gpu_index thread)
{
    const gpu_channel_tiles *tiles = &a->channel_tiles;
    gpu_index split = block, rank = thread;
    gpu_index pack = gpu_divmod(&split, &tiles->count) * (gpu_index)tiles->packs.value +
                     gpu_divmod(&rank, &tiles->packs);
    strip_share share = {pack * GPU_PACK, split, split * tiles->ranks + rank,
                         (gpu_index)a->splits.value * tiles->ranks};
    if (rank >= tiles->ranks || share.channel >= (gpu_index)a->voxels.channels)
        share.first = (gpu_index)a->depth;
    return share;
}

GPU_INLINE void depthwise_packs(const gpu_conv_args *a, gpu_index block, strip_form form,
                                bool is_transposed)
{
    GPU_EACH_THREAD (thread) {
        strip_share share = strip_share_of(a, block, thread);
        if (share.first >= (gpu_index)a->depth)
            continue;
        square_filter filter;
        load_filter(a, share.channel, form, &filter);
        GPU_ROLLED
        for (gpu_index term = share.first; term < (gpu_index)a->depth; term += share.step) {
            gpu_voxel strip = strip_numbered(a, share.channel, term);
            if (is_transposed)
                transpose_strip(a, &strip, &filter, form);
            else
                convolve_strip(a, &strip, &filter, form);
        }
    }
}

GPU_INLINE void depthwise_packs_weight_grad(const gpu_conv_args *a, gpu_index block,
                                            strip_form form)
{
    enum { SIDE = 3, SUMS = SIDE * SIDE * GPU_PACK };
    GPU_SHARED tl_real smem[SUMS][GPU_THREADS];
    const gpu_channel_tiles *tiles = &a->channel_tiles;
    GPU_EACH_THREAD (thread) {
        strip_share share = strip_share_of(a, block, thread);
        square_filter sums;
        clear_taps(&sums, form);
        GPU_ROLLED
        for (gpu_index term = share.first; term < (gpu_index)a->depth; term += share.step) {
            gpu_voxel strip = strip_numbered(a, share.channel, term);
            add_strip_products(a, &strip, &sums, form);
        }
        GPU_UNROLLED
        for (int n = 0; n < SUMS; n++)
            smem[n][thread] = sums.taps[n / SIDE % SIDE][n % SIDE][n / (SIDE * SIDE)];
    }
    GPU_EACH_THREAD (thread) {
        int packs = (int)tiles->packs.value;
        GPU_ROLLED
        for (gpu_index entry = thread; entry < SUMS * packs; entry += GPU_THREADS) {
            gpu_index row = entry, first = gpu_divmod(&row, &tiles->packs);
            strip_share share = strip_share_of(a, block, first);
            double total = 0;
            for (int rank = 0; rank < tiles->ranks; rank++)
                total += smem[row][first + rank * packs];
            if (share.channel < (gpu_index)a->voxels.channels)
                store_tap(a, share.split, share.channel + row / (SIDE * SIDE),
                          (int)row / SIDE % SIDE, (int)row % SIDE, total);
        }
    }
}

#endif
