/* Both gradients of a gate in one pass, over arrays that are all NCHW or all NHWC. One thread takes
 * each sum, and flushes it to double every few hundred additions. */
#include "kernel/gate.h"

#include "base/integers.h"
#include "base/parallel.h"
#include "cpu/install.h"
#include "cpu/simd/half.h"
#include "cpu/support/elements.h"

enum { GRAIN = 1 << 15, FLUSH_INTERVAL = 128, BLOCK_CHANNELS = 256 };

typedef struct {
    const tl_array *arrays;
    int64_t channels, pixels;
} gate_job;

typedef struct {
    char *dx;
    const char *dy, *x;
    tl_dtype dtype;
} operands;

static operands operands_of(const gate_job *job)
{
    const tl_array *a = job->arrays;
    return (operands){a[TL_GATE_DX].data, a[TL_GATE_DY].data, a[TL_GATE_X].data, a->dtype};
}

static int64_t offset_in(const tl_array *gate, int64_t sample, int64_t channel)
{
    return sample * gate->strides[0] + channel * gate->strides[1];
}

/* Writes up to a vector of dx from element `at`, and returns `sum` plus its dy x. */
TL_INLINE vec step(operands o, int64_t at, int64_t count, vec gate, vec sum)
{
    const void *dy_at = element_as(o.dy, at, o.dtype), *x_at = element_as(o.x, at, o.dtype);
    if (count >= LANES) {
        vec dy = vec_load_as(dy_at, o.dtype), x = vec_load_as(x_at, o.dtype);
        vec_store_as(element_as(o.dx, at, o.dtype), dy * gate, o.dtype);
        return vec_fma(dy, x, sum);
    }
    vec dy = vec_load_first_as(dy_at, count, o.dtype), x = vec_load_first_as(x_at, count, o.dtype);
    vec_store_first_as(element_as(o.dx, at, o.dtype), dy * gate, count, o.dtype);
    return vec_fma(dy, x, sum);
}

TL_INLINE void run_planes_as(const gate_job *job, int64_t begin, int64_t end, tl_dtype dtype)
{
    const tl_array *gates = &job->arrays[TL_GATE_GATE], *dgate = &job->arrays[TL_GATE_DGATE];
    operands o = operands_of(job);
    o.dtype = dtype;
    int64_t sample = begin / job->channels, channel = begin % job->channels;
    for (int64_t plane = begin; plane < end; plane++) {
        vec gate = vec_splat((real)tl_get(gates, offset_in(gates, sample, channel)));
        double total = 0;
        for (int64_t at = plane * job->pixels, last = at + job->pixels; at < last;) {
            vec sum = {0};
            for (int64_t stop = tl_imin(at + FLUSH_INTERVAL * LANES, last); at < stop; at += LANES)
                sum = step(o, at, stop - at, gate, sum);
            total += vec_sum(sum);
        }
        tl_set(dgate, offset_in(dgate, sample, channel), total);
        if (++channel == job->channels) {
            channel = 0;
            sample++;
        }
    }
}

static void run_planes(void *context, int64_t begin, int64_t end, int thread)
{
    const gate_job *job = context;
    if (!is_half(job->arrays->dtype))
        run_planes_as(job, begin, end, REAL_DTYPE);
    else if (job->arrays->dtype == TL_BF16)
        run_planes_as(job, begin, end, TL_BF16);
    else
        run_planes_as(job, begin, end, TL_F16);
}

static void run_block(const gate_job *job, int64_t sample, int64_t first)
{
    const tl_array *gates = &job->arrays[TL_GATE_GATE], *dgate = &job->arrays[TL_GATE_DGATE];
    operands o = operands_of(job);
    int64_t count = tl_imin(BLOCK_CHANNELS, job->channels - first), pixels = job->pixels;
    real gate[BLOCK_CHANNELS] = {0};
    double totals[BLOCK_CHANNELS] = {0};
    for (int64_t c = 0; c < count; c++)
        gate[c] = (real)tl_get(gates, offset_in(gates, sample, first + c));
    for (int64_t pixel = 0; pixel < pixels;) {
        real sums[BLOCK_CHANNELS] = {0};
        for (int64_t stop = tl_imin(pixel + FLUSH_INTERVAL, pixels); pixel < stop; pixel++) {
            int64_t at = (sample * pixels + pixel) * job->channels + first;
            for (int64_t c = 0; c < count; c += LANES)
                vec_store(sums + c,
                          step(o, at + c, count - c, vec_load(gate + c), vec_load(sums + c)));
        }
        for (int64_t c = 0; c < count; c++)
            totals[c] += sums[c];
    }
    for (int64_t c = 0; c < count; c++)
        tl_set(dgate, offset_in(dgate, sample, first + c), totals[c]);
}

static void run_blocks(void *context, int64_t begin, int64_t end, int thread)
{
    const gate_job *job = context;
    int64_t blocks = tl_divide_up(job->channels, BLOCK_CHANNELS);
    for (int64_t i = begin; i < end; i++)
        run_block(job, i / blocks, i % blocks * BLOCK_CHANNELS);
}

static bool is_dense(const tl_array *array, bool is_channels_last)
{
    int64_t expected = 1;
    for (int place = array->ndim - 1; place >= 0; place--) {
        int dim = !is_channels_last || place == 0 ? place
                  : place == array->ndim - 1      ? 1
                                                  : place + 1;
        if (array->shape[dim] > 1 && array->strides[dim] != expected)
            return false;
        expected *= array->shape[dim];
    }
    return true;
}

static bool are_dense(const tl_array *a, bool is_channels_last)
{
    return is_dense(&a[TL_GATE_DX], is_channels_last) &&
           is_dense(&a[TL_GATE_DY], is_channels_last) && is_dense(&a[TL_GATE_X], is_channels_last);
}

static tl_status gate_grad(const tl_kernel_call *call)
{
    const tl_array *x = &call->arrays[TL_GATE_X];
    int64_t samples = x->shape[0], channels = x->shape[1];
    gate_job job = {call->arrays, channels, x->numel / samples / channels};
    int threads = tl_threads_for(x->numel, GRAIN);
    if (are_dense(call->arrays, false))
        tl_parallel_ranges(threads, samples * channels, run_planes, &job);
    else if (are_dense(call->arrays, true))
        tl_parallel_ranges(threads, samples * tl_divide_up(channels, BLOCK_CHANNELS), run_blocks,
                           &job);
    else
        return TL_ERR_UNSUPPORTED;
    return TL_OK;
}

void TL_TUNED(tl_install_gate)(tl_cpu_kernels *kernels)
{
    kernels->tuned[TL_KERNEL_GATE_GRAD][REAL_DTYPE] = gate_grad;
    kernels->takes_half[TL_KERNEL_GATE_GRAD] = true;
}
