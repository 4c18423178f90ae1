/* The gradient of max pooling scatters each of dy to the position of its maximum.
 *
 * A task has some channels of one sample. It zeroes each part of dx just before it adds there, so
 * that dx passes through memory once. Sums must not be made in half precision, so there a task has
 * only a band of dx, which it sums in a buffer and then rounds. */
#include "cpu/pool/max_grad.h"

#include "base/parallel.h"
#include "cpu/copy/copy.h"
#include "cpu/pool/window_tiles.h"
#include "cpu/simd/half.h"
#include "cpu/support/block_sizes.h"
#include "cpu/support/matrix_copy.h"
#include "cpu/support/workspace.h"
#include "tensor/iterator.h"

enum {
    GRAIN = 1 << 14,
    CACHE_LINE_CHANNELS = 64 / sizeof(real),
    BAND_CHANNELS = 64,
    MIN_BAND_WINDOWS = 4, /* since the windows that two bands share are read by both */
};

typedef struct {
    const tl_array *dx, *dy, *indices;
    const tl_pool *pool;
    int64_t position_stride; /* in dx */
    int64_t max_block_elements, block_channels, blocks;

    /* A band is a range along the outermost axis that is longer than 1. */
    int axis;
    int64_t band_length, bands, band_elements;
    real *buffers; /* for each thread, a band's sums */
} scatter_job;

enum { INDICES, DY, DX, OPERANDS };

/* Where the gradients of some channels are added: positions [first, first + count) of each. */
typedef struct {
    real *data;
    int64_t channel_stride, position_stride;
    int64_t first, count;
} sums;

TL_INLINE void scatter_run(const tl_cursor *run, sums to, tl_dtype index_dtype, tl_dtype dtype)
{
    const int64_t *strides = run->it->strides[0];
    int64_t index_step = strides[INDICES], dy_step = strides[DY], dx_step = strides[DX];
    const char *index = run->data[INDICES], *dy = run->data[DY];
    char *dx = run->data[DX];
#pragma GCC unroll 4
    for (int64_t i = run->length; i > 0; i--, index += index_step, dy += dy_step, dx += dx_step) {
        int64_t position = index_dtype == TL_I16   ? *(const int16_t *)index
                           : index_dtype == TL_I32 ? *(const int32_t *)index
                                                   : *(const int64_t *)index;
        position -= is_half(dtype) ? to.first : 0;
        if ((uint64_t)position < (uint64_t)to.count)
            ((real *)dx)[position * to.position_stride] += real_load_as(dy, dtype);
    }
}

TL_INLINE void scatter_runs(const tl_iterator *it, sums to, tl_dtype index_dtype, tl_dtype dtype)
{
    for (tl_cursor run = tl_cursor_over(it, 0, it->total); tl_cursor_next(&run);) {
        if (index_dtype == TL_I16)
            scatter_run(&run, to, TL_I16, dtype);
        else if (index_dtype == TL_I32)
            scatter_run(&run, to, TL_I32, dtype);
        else
            scatter_run(&run, to, TL_I64, dtype);
    }
}

/* Scatters the outputs of the given shape that start at `first`. */
static void scatter(const scatter_job *job, sums to, const int64_t first[5], const int64_t shape[5])
{
    const int64_t plane_starts[5] = {1, shape[1], 1, 1, 1}, strides[5] = {0, to.channel_stride};
    tl_array parts[OPERANDS] = {
        *job->indices, *job->dy, {to.data, REAL_DTYPE, 5, shape[1], plane_starts, strides}};
    for (int k = 0; k < DX; k++) {
        int64_t offset = 0;
        for (int dim = 0; dim < 5; dim++)
            offset += first[dim] * parts[k].strides[dim];
        parts[k].data = (char *)parts[k].data + offset * (int64_t)tl_dtype_size(parts[k].dtype);
        parts[k].shape = shape;
    }
    tl_iterator it;
    tl_iterator_init(&it, parts, OPERANDS, TL_IN_MEMORY_ORDER);
    if (!is_half(job->dy->dtype))
        scatter_runs(&it, to, job->indices->dtype, REAL_DTYPE);
    else if (job->dy->dtype == TL_BF16)
        scatter_runs(&it, to, job->indices->dtype, TL_BF16);
    else
        scatter_runs(&it, to, job->indices->dtype, TL_F16);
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
    int64_t plane = tl_plane_size(job->dx), zeroed = 0;
    sums to = {dx, job->dx->strides[1], job->position_stride, 0, plane};
    if (channels == 1 || plane * channels <= job->max_block_elements) {
        zero_positions(job, dx, channels, 0, plane);
        scatter(job, to, (int64_t[]){sample, channel, 0, 0, 0},
                (int64_t[]){1, channels, out[0], out[1], out[2]});
        return;
    }
    for (int64_t i = 0; i < out[0]; i++) {
        for (int64_t j = 0; j < out[1]; j++) {
            int64_t rows = last_read(job->pool, 0, i) * in[1] + last_read(job->pool, 1, j) + 1;
            int64_t needed = tl_imax(zeroed, rows * in[2]);
            zero_positions(job, dx, channels, zeroed, needed);
            zeroed = needed;
            scatter(job, to, (int64_t[]){sample, channel, i, j, 0},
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

/* At least the outputs along the band's axis whose windows meet the inputs [begin, end). */
static void find_outputs(const scatter_job *job, int64_t begin, int64_t end, int64_t *first,
                         int64_t *count)
{
    const tl_pool *pool = job->pool;
    int axis = job->axis;
    int64_t input = pool->input[axis], output = pool->output[axis], last;
    if (pool->is_adaptive) {
        *first = begin * output / input;
        last = end * output / input;
    } else {
        int64_t reach = (pool->kernel[axis] - 1) * pool->dilation[axis];
        *first = tl_divide_up(tl_imax(begin + pool->padding[axis] - reach, 0), pool->stride[axis]);
        last = (end - 1 + pool->padding[axis]) / pool->stride[axis];
    }
    *count = tl_imin(last + 1, output) - *first;
}

static void scatter_band(const scatter_job *job, int64_t task, real *buffer)
{
    const tl_array *dx = job->dx;
    const int64_t *in = job->pool->input, *out = job->pool->output;
    int64_t begin = task % job->bands * job->band_length, block = task / job->bands;
    int64_t end = tl_imin(begin + job->band_length, in[job->axis]);
    int64_t sample = block / job->blocks, channel = block % job->blocks * job->block_channels;
    int64_t channels = tl_imin(job->block_channels, dx->shape[1] - channel);
    int64_t inner = tl_plane_size(dx) / in[job->axis], count = (end - begin) * inner;
    bool is_nhwc = dx->strides[1] == 1;
    sums to = {buffer, is_nhwc ? 1 : count, is_nhwc ? channels : 1, begin * inner, count};
    memset(buffer, 0, (size_t)(count * channels) * sizeof *buffer);

    int64_t first[5] = {sample, channel}, shape[5] = {1, channels, out[0], out[1], out[2]};
    find_outputs(job, begin, end, &first[2 + job->axis], &shape[2 + job->axis]);
    if (shape[2 + job->axis] > 0)
        scatter(job, to, first, shape);

    int64_t size = size_as(dx->dtype), real_size = sizeof(real);
    int64_t offset =
        sample * dx->strides[0] + channel * dx->strides[1] + to.first * job->position_stride;
    tl_plane halves = {element_as(dx->data, offset, dx->dtype), job->position_stride * size,
                       dx->strides[1] * size, dx->dtype};
    tl_plane reals = {(char *)buffer, to.position_stride * real_size, to.channel_stride * real_size,
                      REAL_DTYPE};
    if (is_nhwc)
        TL_TUNED(tl_copy_plane)
    (tl_transposed_plane(halves), tl_transposed_plane(reals), channels, count);
    else TL_TUNED(tl_copy_plane)(halves, reals, count, channels);
}

static void scatter_bands(void *context, int64_t begin, int64_t end, int thread)
{
    const scatter_job *job = context;
    for (int64_t task = begin; task < end; task++)
        scatter_band(job, task, job->buffers + thread * job->band_elements);
}

static tl_status scatter_in_bands(scatter_job *job, int threads)
{
    const tl_pool *pool = job->pool;
    int axis = job->axis = pool->input[0] > 1 ? 0 : pool->input[1] > 1 ? 1 : 2;
    int64_t length = pool->input[axis], channels = job->dx->shape[1];
    job->block_channels = tl_imin(job->block_channels, channels);
    if (job->dx->strides[1] == 1)
        job->block_channels = tl_imin(job->block_channels, BAND_CHANNELS);
    job->blocks = tl_divide_up(channels, job->block_channels);
    int64_t slice = tl_plane_size(job->dx) / length * job->block_channels;
    int64_t window = pool->is_adaptive ? length / pool->output[axis] + 1
                                       : (pool->kernel[axis] - 1) * pool->dilation[axis] + 1;
    int64_t fitting = tl_block_items(TL_BLOCK_POOL_TILE, sizeof(real)) / slice;
    job->band_length =
        tl_imin(tl_imax(fitting, MIN_BAND_WINDOWS * tl_imin(window, length)), length);
    job->bands = tl_divide_up(length, job->band_length);
    job->band_elements = tl_round_up(job->band_length * slice, CACHE_LINE_CHANNELS);

    int64_t tasks = job->dx->shape[0] * job->blocks * job->bands;
    threads = (int)tl_imin(threads, tasks);
    tl_workspace space = {0};
    tl_workspace_reserve(&space, job->band_elements, threads * (int64_t)sizeof(real));
    TL_TRY(tl_workspace_acquire(&space));
    job->buffers = space.buffer.data;
    tl_parallel_ranges(threads, tasks, scatter_bands, job);
    tl_buffer_release(&space.buffer);
    return TL_OK;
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

tl_status TL_TUNED(tl_max_pool_grad)(const tl_kernel_call *call)
{
    const tl_array *dx = &call->arrays[TL_MAX_POOL_GRAD_DX];
    scatter_job job = {dx, &call->arrays[TL_MAX_POOL_GRAD_DY],
                       &call->arrays[TL_MAX_POOL_GRAD_INDICES], call->params};
    if (!find_position_stride(dx, &job.position_stride))
        return tl_run_reference_unless_half(call);

    int threads = tl_threads_for(dx->numel, GRAIN);
    int64_t samples = dx->shape[0], channels = dx->shape[1];
    int64_t fair_share = tl_divide_up(channels, tl_divide_up(threads, samples));
    job.max_block_elements = tl_block_items(TL_BLOCK_POOL_SCATTER, sizeof(real));
    int64_t fitting = job.max_block_elements / tl_plane_size(dx);
    job.block_channels = dx->strides[1] == 1 ? tl_round_up(fair_share, CACHE_LINE_CHANNELS)
                                             : tl_imax(tl_imin(fitting, fair_share), 1);
    if (is_half(dx->dtype))
        return scatter_in_bands(&job, threads);
    job.blocks = tl_divide_up(channels, job.block_channels);
    tl_parallel_ranges(threads, samples * job.blocks, scatter_blocks, &job);
    return TL_OK;
}
