/* Resizing of uint8 along one axis, in fixed point. Bytes travel four to a 32-bit lane. A long
 * inner dimension fills the lanes itself; otherwise each lane takes a line, by transposing the
 * words. */
#include "base/parallel.h"
#include "cpu/install.h"
#include "cpu/simd/elementary.h"
#include "cpu/support/workspace.h"
#include "kernel/resample.h"

enum { WIDTH = sizeof(vec), BYTES = sizeof(real), GRAIN = 1 << 15 };

typedef struct {
    uint8_t *y;
    const uint8_t *x;
    int64_t outer, input, output, inner, support;
    tl_span *spans;
    int32_t *weights; /* [output][support] */
    int bits;
    vec *words;
    int64_t thread_words;
} job;

static void find_weights(job *j, const tl_resample *resample, double *exact)
{
    double largest = 0;
    for (int64_t o = 0; o < j->output; o++) {
        j->spans[o] = tl_resample_taps(resample, 2, o, exact + o * j->support);
        for (int64_t i = o * j->support; i < o * j->support + j->spans[o].count; i++)
            largest = exact[i] > largest ? exact[i] : largest;
    }
    j->bits = tl_fraction_bits(largest);
    for (int64_t o = 0; o < j->output; o++)
        for (int64_t i = o * j->support; i < o * j->support + j->spans[o].count; i++)
            j->weights[i] = (int32_t)(exact[i] * (1 << j->bits) + (exact[i] < 0 ? -0.5 : 0.5));
}

TL_INLINE uvec byte_of(vec words, int64_t byte)
{
    return (uvec)words >> (8 * byte) & UINT8_MAX;
}

/* Rounds halves up, and clamps. */
TL_INLINE uvec pixel_of(uvec sum, int bits)
{
    ivec pixel = (ivec)(sum + (1u << bits >> 1)) >> bits;
    return (uvec)((pixel & (pixel > 0)) | (pixel > UINT8_MAX)) & UINT8_MAX;
}

static void resize_across(void *context, int64_t begin, int64_t end, int thread)
{
    const job j = *(const job *)context;
    for (int64_t row = begin; row < end; row++) {
        tl_span span = j.spans[row % j.output];
        const int32_t *weights = j.weights + row % j.output * j.support;
        const uint8_t *in = j.x + (row / j.output * j.input + span.first) * j.inner;
        for (int64_t next = 0; next < j.inner; next += WIDTH) {
            int64_t at = tl_imin(next, j.inner - WIDTH);
            uvec sums[BYTES] = {0}, pixels = {0};
            for (int64_t tap = 0; tap < span.count; tap++) {
                vec words;
                memcpy(&words, in + tap * j.inner + at, WIDTH);
#pragma GCC unroll 4
                for (int byte = 0; byte < BYTES; byte++)
                    sums[byte] += byte_of(words, byte) * (real_pattern)weights[tap];
            }
#pragma GCC unroll 4
            for (int byte = 0; byte < BYTES; byte++)
                pixels |= pixel_of(sums[byte], j.bits) << (8 * byte);
            memcpy(j.y + row * j.inner + at, &pixels, WIDTH);
        }
    }
}

/* Between `count` lines of `length` bytes, and their words with a line in each lane. */
static void pack_lines(vec *words, const uint8_t *lines, int64_t length, int64_t count)
{
    for (int64_t at = 0; at < length; at += WIDTH, words += LANES) {
        for (int lane = 0; lane < LANES; lane++) {
            int64_t first = tl_imin(lane, count - 1) * length + at;
            if (first + WIDTH <= count * length) {
                memcpy(&words[lane], lines + first, WIDTH);
            } else {
                words[lane] = (vec){0};
                memcpy(&words[lane], lines + first, (size_t)(length - at));
            }
        }
        vec_transpose(words);
    }
}

static void unpack_lines(uint8_t *lines, vec *words, int64_t length, int64_t count)
{
    for (int64_t at = 0; at < length; at += WIDTH, words += LANES) {
        vec_transpose(words);
        for (int lane = 0; lane < count; lane++) {
            if (at + WIDTH <= length)
                memcpy(lines + lane * length + at, &words[lane], WIDTH);
            else
                memcpy(lines + lane * length + at, &words[lane], (size_t)(length - at));
        }
    }
}

static int64_t words_in(int64_t bytes)
{
    return tl_divide_up(bytes, WIDTH) * LANES;
}

static void resize_along(void *context, int64_t begin, int64_t end, int thread)
{
    const job j = *(const job *)context;
    const int64_t in_length = j.input * j.inner, out_length = j.output * j.inner;
    vec *in = j.words + thread * j.thread_words, *out = in + words_in(in_length);
    for (int64_t line = begin * LANES; line < end * LANES; line += LANES) {
        int64_t count = tl_imin(LANES, j.outer - line);
        pack_lines(in, j.x + line * in_length, in_length, count);
        memset(out, 0, (size_t)words_in(out_length) * sizeof(vec));
        for (int64_t o = 0; o < j.output; o++) {
            const int32_t *weights = j.weights + o * j.support;
            const tl_span span = j.spans[o];
            for (int64_t i = 0; i < j.inner; i++) {
                uint64_t from = (uint64_t)(span.first * j.inner + i),
                         to = (uint64_t)(o * j.inner + i);
                uvec sum = {0};
                for (int64_t tap = 0; tap < span.count; tap++, from += (uint64_t)j.inner)
                    sum += byte_of(in[from / BYTES], from % BYTES) * (real_pattern)weights[tap];
                out[to / BYTES] =
                    (vec)((uvec)out[to / BYTES] | pixel_of(sum, j.bits) << (8 * (to % BYTES)));
            }
        }
        unpack_lines(j.y + line * out_length, out, out_length, count);
    }
}

static bool is_row_major(const tl_array *array)
{
    bool is_dense = true;
    for (int64_t dim = 2, expected = 1; dim >= 0; expected *= array->shape[dim--])
        is_dense &= array->shape[dim] == 1 || array->strides[dim] == expected;
    return is_dense;
}

static tl_status resample_bytes(const tl_kernel_call *call)
{
    const tl_array *y = &call->arrays[0], *x = &call->arrays[1];
    if (!is_row_major(x) || !is_row_major(y))
        return TL_ERR_UNSUPPORTED;
    job j = {y->data,
             x->data,
             x->shape[0],
             x->shape[1],
             y->shape[1],
             x->shape[2],
             tl_resample_support(call->params, 2)};
    bool is_across = j.inner >= WIDTH;
    int64_t tasks = is_across ? j.outer * j.output : tl_divide_up(j.outer, LANES);
    int threads = (int)tl_imin(tl_threads_for(x->numel + y->numel, GRAIN), tasks);
    j.thread_words = is_across ? 0 : words_in(j.input * j.inner) + words_in(j.output * j.inner);

    tl_workspace space = {0};
    int64_t taps = tl_checked_mul(j.output, j.support, &space.overflow);
    int64_t spans = tl_workspace_reserve(&space, j.output, sizeof(tl_span));
    int64_t exact = tl_workspace_reserve(&space, taps, sizeof(double));
    int64_t weights = tl_workspace_reserve(&space, taps, sizeof(int32_t));
    int64_t words = tl_workspace_reserve(&space, j.thread_words, threads * WIDTH);
    TL_TRY(tl_workspace_acquire(&space));
    j.spans = tl_workspace_at(&space, spans);
    j.weights = tl_workspace_at(&space, weights);
    j.words = tl_workspace_at(&space, words);
    find_weights(&j, call->params, tl_workspace_at(&space, exact));
    tl_parallel_for(threads, tasks, is_across ? resize_across : resize_along, &j);
    tl_buffer_release(&space.buffer);
    return TL_OK;
}

void TL_TUNED(tl_install_resample_bytes)(tl_cpu_kernels *kernels)
{
    if (TL_PRECISION == 32)
        kernels->tuned[TL_KERNEL_RESAMPLE_BYTES][TL_U8] = resample_bytes;
}
