#include "kernel/pool.h"

#include "base/parallel.h"
#include "cpu/install.h"
#include "cpu/pool/window_tiles.h"
#include "cpu/support/block_sizes.h"
#include "cpu/support/matrix_copy.h"
#include "kernel/reduce.h"
#include "tensor/iterator.h"

enum {
    GRAIN = 1 << 14,
    CACHE_LINE_CHANNELS = 64 / sizeof(real),
    MIN_PLANE_TO_REDUCE = 256,
};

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

static int64_t plane_size(const tl_array *volume)
{
    return volume->shape[2] * volume->shape[3] * volume->shape[4];
}

static tl_status max_pool(const tl_kernel_call *call)
{
    bool indices_fit_lanes = plane_size(&call->arrays[TL_MAX_POOL_X]) <= INT32_MAX / 4;
    return indices_fit_lanes ? TL_TUNED(tl_run_windows)(call, max_tile)
                             : tl_cpu_run_reference(call);
}

/* The gradient of a maximum. A task has some channels of one sample, and zeroes each part of dx
 * just before it adds there, so that dx passes through memory once. */
typedef struct {
    const tl_array *dx, *dy, *indices;
    const tl_pool *pool;
    int64_t position_stride; /* in dx */
    int64_t max_block_elements, block_channels, blocks;
} scatter_job;

enum { INDICES, DY, DX, OPERANDS };

TL_INLINE void scatter_run(const tl_cursor *run, int64_t position_stride, tl_dtype dtype)
{
    const int64_t *strides = run->it->strides[0];
    int64_t index_step = strides[INDICES], dy_step = strides[DY], dx_step = strides[DX];
    const char *index = run->data[INDICES], *dy = run->data[DY];
    char *dx = run->data[DX];
#pragma GCC unroll 4
    for (int64_t i = run->length; i > 0; i--, index += index_step, dy += dy_step, dx += dx_step) {
        int64_t position = dtype == TL_I16   ? *(const int16_t *)index
                           : dtype == TL_I32 ? *(const int32_t *)index
                                             : *(const int64_t *)index;
        if (position >= 0)
            ((real *)dx)[position * position_stride] += *(const real *)dy;
    }
}

/* Scatters the outputs of the given shape that start at `first`. */
static void scatter(const scatter_job *job, const int64_t first[5], const int64_t shape[5])
{
    tl_array parts[OPERANDS] = {*job->indices, *job->dy, *job->dx};
    for (int k = 0; k < OPERANDS; k++) {
        int64_t offset = 0;
        for (int dim = 0; dim < (k == DX ? 2 : 5); dim++)
            offset += first[dim] * parts[k].strides[dim];
        parts[k].data = (char *)parts[k].data + offset * (int64_t)tl_dtype_size(parts[k].dtype);
        parts[k].shape = shape;
    }
    const int64_t plane_starts[5] = {1, shape[1], 1, 1, 1};
    parts[DX].shape = plane_starts;

    tl_iterator it;
    tl_iterator_init(&it, parts, OPERANDS, TL_IN_MEMORY_ORDER);
    for (tl_cursor run = tl_cursor_over(&it, 0, it.total); tl_cursor_next(&run);) {
        if (job->indices->dtype == TL_I16)
            scatter_run(&run, job->position_stride, TL_I16);
        else if (job->indices->dtype == TL_I32)
            scatter_run(&run, job->position_stride, TL_I32);
        else
            scatter_run(&run, job->position_stride, TL_I64);
    }
}

static void zero_positions(const scatter_job *job, real *dx, int64_t channels, int64_t begin,
                           int64_t end)
{
    int64_t along = job->position_stride, across = job->dx->strides[1], count = end - begin;
    real zero = 0;
    if (count == 0)
        return;
    if ((along == 1 && across == count) || (across == 1 && along == channels))
        memset(dx + begin * along, 0, (size_t)(count * channels) * sizeof *dx);
    else
        TL_TUNED(tl_copy_matrix)
    ((tl_strided_matrix){dx + begin * along, along, across}, (tl_strided_matrix){&zero}, count,
     channels);
}

static int64_t last_read(const tl_pool *pool, int axis, int64_t position)
{
    tl_window window = tl_pool_window(pool, axis, position);
    return window.first + tl_imax(window.count - 1, 0) * window.step;
}

static void scatter_block(const scatter_job *job, int64_t sample, int64_t channel, int64_t channels)
{
    const int64_t *in = job->pool->input, *out = job->pool->output;
    real *dx = (real *)job->dx->data + sample * job->dx->strides[0] + channel * job->dx->strides[1];
    int64_t plane = plane_size(job->dx), zeroed = 0;
    if (channels == 1 || plane * channels <= job->max_block_elements) {
        zero_positions(job, dx, channels, 0, plane);
        scatter(job, (int64_t[]){sample, channel, 0, 0, 0},
                (int64_t[]){1, channels, out[0], out[1], out[2]});
        return;
    }
    for (int64_t i = 0; i < out[0]; i++) {
        for (int64_t j = 0; j < out[1]; j++) {
            int64_t rows = last_read(job->pool, 0, i) * in[1] + last_read(job->pool, 1, j) + 1;
            int64_t needed = tl_imax(zeroed, rows * in[2]);
            zero_positions(job, dx, channels, zeroed, needed);
            zeroed = needed;
            scatter(job, (int64_t[]){sample, channel, i, j, 0},
                    (int64_t[]){1, channels, 1, 1, out[2]});
        }
    }
    zero_positions(job, dx, channels, zeroed, plane);
}

static void scatter_blocks(void *context, int64_t begin, int64_t end, int thread)
{
    const scatter_job *job = context;
    for (int64_t i = begin; i < end; i++) {
        int64_t channel = i % job->blocks * job->block_channels;
        scatter_block(job, i / job->blocks, channel,
                      tl_imin(job->block_channels, job->dx->shape[1] - channel));
    }
}

/* False unless one stride steps through all of a plane's positions. */
static bool find_position_stride(const tl_array *volume, int64_t *stride)
{
    int64_t inner = 1;
    *stride = 1;
    for (int dim = 4; dim >= 2; inner *= volume->shape[dim--]) {
        if (volume->shape[dim] > 1 && inner == 1)
            *stride = volume->strides[dim];
        else if (volume->shape[dim] > 1 && volume->strides[dim] != inner * *stride)
            return false;
    }
    return true;
}

static tl_status max_pool_grad(const tl_kernel_call *call)
{
    const tl_array *dx = &call->arrays[TL_MAX_POOL_GRAD_DX];
    scatter_job job = {dx, &call->arrays[TL_MAX_POOL_GRAD_DY],
                       &call->arrays[TL_MAX_POOL_GRAD_INDICES], call->params};
    if (!find_position_stride(dx, &job.position_stride))
        return tl_cpu_run_reference(call);

    int threads = tl_threads_for(dx->numel, GRAIN);
    int64_t samples = dx->shape[0], channels = dx->shape[1];
    int64_t fair_share = tl_divide_up(channels, tl_divide_up(threads, samples));
    job.max_block_elements = tl_block_items(TL_BLOCK_POOL_SCATTER, sizeof(real));
    int64_t fitting = job.max_block_elements / plane_size(dx);
    job.block_channels = dx->strides[1] == 1 ? tl_round_up(fair_share, CACHE_LINE_CHANNELS)
                                             : tl_imax(tl_imin(fitting, fair_share), 1);
    job.blocks = tl_divide_up(channels, job.block_channels);
    tl_parallel_for(threads, samples * job.blocks, scatter_blocks, &job);
    return TL_OK;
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
    if (plane_size(&call->arrays[1]) < MIN_PLANE_TO_REDUCE || !is_mean_of_each_plane(call->params))
        return TL_TUNED(tl_run_weighted_windows)(call);
    tl_kernel_call mean = *call;
    mean.id = TL_KERNEL_REDUCE;
    mean.params = &(tl_reduce_params){TL_REDUCE_MEAN};
    return tl_cpu_run(&mean);
}

void TL_TUNED(tl_install_pool)(tl_cpu_kernels *kernels)
{
    kernels->tuned[TL_KERNEL_MAX_POOL][REAL_DTYPE] = max_pool;
    kernels->tuned[TL_KERNEL_MAX_POOL_GRAD][REAL_DTYPE] = max_pool_grad;
    kernels->tuned[TL_KERNEL_AVG_POOL][REAL_DTYPE] = avg_pool;
    kernels->tuned[TL_KERNEL_AVG_POOL_GRAD][REAL_DTYPE] = TL_TUNED(tl_run_weighted_windows);
}
