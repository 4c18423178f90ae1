#include "kernel/pool.h"

#include "cpu/install.h"
#include "cpu/pool/max_grad.h"
#include "cpu/pool/window_tiles.h"
#include "kernel/reduce.h"

enum { MIN_PLANE_TO_REDUCE = 256 };

/* One output's inputs: where they start, and the steps between them in memory and in indices. */
typedef struct {
    const real *first;
    int64_t steps[3];
    real_bits first_index, index_steps[3];
} receptive_field;

/* Inlined with constant counts for the common window sizes. */
TL_INLINE void write_maxima(const receptive_field *f, int64_t depth, int64_t height, int64_t width,
                            int64_t channels, real *out, real_bits *indices)
{
    for (int64_t start = 0; start < channels; start += LANES) {
        int64_t channel = tl_imin(start, channels - LANES);
        vec best = depth ? vec_load(f->first + channel) : vec_splat(-INFINITY);
        ivec position = {0}, plane_position = {0};
#pragma GCC unroll 2
        for (int64_t i = 0; i < depth; i++, plane_position += f->index_steps[0]) {
            ivec row_position = plane_position;
#pragma GCC unroll 3
            for (int64_t j = 0; j < height; j++, row_position += f->index_steps[1]) {
                const real *row = f->first + channel + i * f->steps[0] + j * f->steps[1];
                ivec tap_position = row_position;
#pragma GCC unroll 3
                for (int64_t k = 0; k < width; k++, tap_position += f->index_steps[2]) {
                    vec value = vec_load(row + k * f->steps[2]);
                    ivec is_new_max = (value > best) | (value != value);
                    best = vec_select(is_new_max, value, best);
                    position = (ivec)vec_select(is_new_max, (vec)tap_position, (vec)position);
                }
            }
        }
        vec_store(out + channel, best);
        if (indices) {
            position += f->first_index;
            memcpy(indices + channel, &position, sizeof position);
        }
    }
}

static void max_row(const tl_window_tile *tile, real *out, real_bits *indices, tl_taps d, tl_taps h)
{
    tl_tile_view in = tile->in;
    const tl_taps *w = tile->windows->axes[2] + tile->out.first[2];
    int64_t channels = tile->channels, count = tile->out.count[2],
            out_stride = tile->out.strides[2];
    int64_t width = tile->input_sizes[2], area = tile->input_sizes[1] * width;
    int64_t row = tl_tile_view_offset(&in, 0, d.first) + tl_tile_view_offset(&in, 1, h.first);
    receptive_field f = {
        .steps = {d.step * in.strides[0], h.step * in.strides[1], w->step * in.strides[2]},
        .index_steps = {(real_bits)(d.step * area), (real_bits)(h.step * width),
                        (real_bits)w->step}};
    for (int64_t i = 0; i < count; i++, w++) {
        real *to = out + i * out_stride;
        real_bits *max_indices = indices ? indices + i * channels : NULL;
        if (!d.count || !h.count || !w->count) {
            write_maxima(&(receptive_field){.first_index = -1}, 0, 0, 0, channels, to, max_indices);
            continue;
        }
        f.first = in.data + row + tl_tile_view_offset(&in, 2, w->first);
        f.first_index = (real_bits)(d.first * area + h.first * width + w->first);
        if (d.count == 1 && h.count == 2 && w->count == 2)
            write_maxima(&f, 1, 2, 2, channels, to, max_indices);
        else if (d.count == 1 && h.count == 3 && w->count == 3)
            write_maxima(&f, 1, 3, 3, channels, to, max_indices);
        else if (d.count == 2 && h.count == 2 && w->count == 2)
            write_maxima(&f, 2, 2, 2, channels, to, max_indices);
        else
            write_maxima(&f, d.count, h.count, w->count, channels, to, max_indices);
    }
}

static void max_tile(const tl_window_tile *tile)
{
    const tl_tile_view *out = &tile->out;
    for (int64_t i = 0; i < out->count[0]; i++) {
        for (int64_t j = 0; j < out->count[1]; j++) {
            int64_t earlier = (i * out->count[1] + j) * out->count[2] * tile->channels;
            max_row(tile, out->data + i * out->strides[0] + j * out->strides[1],
                    tile->indices ? tile->indices + earlier : NULL,
                    tile->windows->axes[0][out->first[0] + i],
                    tile->windows->axes[1][out->first[1] + j]);
        }
    }
}

static tl_status max_pool(const tl_kernel_call *call)
{
    bool indices_fit_lanes = tl_plane_size(&call->arrays[TL_MAX_POOL_X]) <= INT32_MAX / 4;
    return indices_fit_lanes ? TL_TUNED(tl_run_windows)(call, max_tile)
                             : tl_cpu_run_reference(call);
}

static bool is_mean_of_each_plane(const tl_pool *pool)
{
    for (int axis = 0; axis < 3; axis++) {
        tl_window window = tl_pool_window(pool, axis, 0);
        if (pool->output[axis] > 1 || window.count != pool->input[axis] ||
            window.divisor != window.count)
            return false;
    }
    return true;
}

/* Global average pooling of large planes is faster as a reduction, which needs no transposition. */
static tl_status avg_pool(const tl_kernel_call *call)
{
    if (tl_plane_size(&call->arrays[1]) < MIN_PLANE_TO_REDUCE ||
        !is_mean_of_each_plane(call->params))
        return TL_TUNED(tl_run_weighted_windows)(call);
    tl_kernel_call mean = *call;
    mean.id = TL_KERNEL_REDUCE;
    mean.params = &(tl_reduce_params){TL_REDUCE_MEAN};
    return tl_cpu_run(&mean);
}

void TL_TUNED(tl_install_pool)(tl_cpu_kernels *kernels)
{
    kernels->tuned[TL_KERNEL_MAX_POOL][REAL_DTYPE] = max_pool;
    kernels->tuned[TL_KERNEL_MAX_POOL_GRAD][REAL_DTYPE] = TL_TUNED(tl_max_pool_grad);
    kernels->tuned[TL_KERNEL_AVG_POOL][REAL_DTYPE] = avg_pool;
    kernels->tuned[TL_KERNEL_AVG_POOL_GRAD][REAL_DTYPE] = TL_TUNED(tl_run_weighted_windows);
    for (int id = TL_KERNEL_MAX_POOL; id <= TL_KERNEL_AVG_POOL_GRAD; id++)
        kernels->takes_half[id] = true;
}
