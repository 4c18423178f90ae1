#include "cpu/map/spans.h"

#include "base/integers.h"
#include "base/parallel.h"
#include "cpu/copy/copy.h"
#include "cpu/simd/half.h"
#include "cpu/simd/streaming.h"
#include "cpu/support/tiles.h"
#include "tensor/dtype.h"

enum {
    SIZE = sizeof(real),
    /* Shared by the arrays of a job. It sizes an array on the stack, so it is a constant and not a
     * share in block_sizes.c. */
    PACK_ROOM = (32 << 10) / SIZE,
    DIRECT_CAPACITY = 4096,
    LONG_ROW = 16 * LANES, /* amortises a call of the body, and another for the tail */
    FEW_ROWS = 4,
    STREAMED_CAPACITY = 1 << 16,
    RANGE_VECTORS = 32,
    PREFETCH_BYTES = 2048,
};

TL_INLINE bool is_read(const tl_span_job *job, int k)
{
    return k >= job->output_count || job->reads_outputs;
}

TL_INLINE tl_vec_span constant_span(const tl_span_job *job, vec *room, const void *element,
                                    tl_dtype dtype)
{
    if (dtype == job->dtype)
        *room = vec_splat_bits(element);
    else if (job->dtype == REAL_DTYPE)
        *room = vec_splat((real)tl_load_real(element, dtype));
    else
        *room = (vec)((ivec){0} + (real_bits)tl_load_integer(element, dtype));
    return (tl_vec_span){(real *)room, 0};
}

TL_INLINE void run_row(const tl_span_job *job, const tl_vec_span *spans, int64_t length)
{
    int64_t whole = length & -LANES, rest = length - whole;
    if (whole > 0)
        job->body(spans, whole, job->params);
    if (rest == 0)
        return;

    vec last[TL_MAX_SPANS];
    tl_vec_span ends[TL_MAX_SPANS];
    for (int k = 0; k < job->count; k++) {
        ends[k] = (tl_vec_span){spans[k].index_mask ? (real *)&last[k] : spans[k].data, 0};
        if (spans[k].index_mask && is_read(job, k))
            last[k] = vec_load_first(spans[k].data + whole, rest);
    }
    job->body(ends, LANES, job->params);
    for (int k = 0; k < job->output_count; k++)
        vec_store_first(spans[k].data + whole, last[k], rest);
}

static bool is_row_major(const tl_array *array)
{
    int64_t expected = 1;
    for (int d = array->ndim - 1; d >= 0; expected *= array->shape[d--])
        if (array->strides[d] != expected && array->shape[d] != 1)
            return false;
    return true;
}

/* The commonest small case needs no iterator: row-major arrays, and single numbers. */
static bool run_without_iterator(const tl_span_job *job)
{
    int64_t length = job->arrays[0].numel;
    vec constants[TL_MAX_SPANS];
    tl_vec_span spans[TL_MAX_SPANS] = {0};
    for (int k = 0; k < job->count; k++) {
        const tl_array *array = &job->arrays[k];
        if (array->numel == 1 && k >= job->output_count)
            spans[k] = constant_span(job, &constants[k], array->data, array->dtype);
        else if (array->dtype == job->dtype && array->numel == length && is_row_major(array))
            spans[k] = (tl_vec_span){array->data, -1};
        else
            return false;
    }
    run_row(job, spans, length);
    return true;
}

static int64_t pack_capacity(const tl_span_job *job)
{
    return PACK_ROOM / (job->count <= 2 ? 2 : job->count <= 4 ? 4 : 8);
}

static void run_tile(const void *context, const tl_strided_tile *tile)
{
    const tl_span_job *job = context;
    /* Many short rows are laid end to end, and run as one. */
    bool is_joined = tile->rows > FEW_ROWS && tile->length < LONG_ROW;
    int64_t row_bytes = tile->length * SIZE;

    vec packed[PACK_ROOM / LANES], constants[TL_MAX_SPANS];
    tl_plane originals[TL_MAX_SPANS], planes[TL_MAX_SPANS] = {0};
    for (int k = 0; k < job->count; k++) {
        tl_plane original = {tile->data[k], tile->strides[k], tile->pitches[k],
                             job->arrays[k].dtype};
        bool is_constant =
            k >= job->output_count && original.stride == 0 && (!is_joined || original.pitch == 0);
        bool is_dense = original.dtype == job->dtype && original.stride == SIZE &&
                        (!is_joined || original.pitch == row_bytes);
        originals[k] = planes[k] = original;
        if (is_constant || is_dense)
            continue;
        planes[k] =
            (tl_plane){(char *)packed + k * pack_capacity(job) * SIZE, SIZE, row_bytes, job->dtype};
        if (is_read(job, k))
            TL_TUNED(tl_copy_plane)(planes[k], original, tile->length, tile->rows);
    }

    for (int64_t row = 0; row < (is_joined ? 1 : tile->rows); row++) {
        tl_vec_span spans[TL_MAX_SPANS] = {0};
        for (int k = 0; k < job->count; k++) {
            char *first = planes[k].data + row * planes[k].pitch;
            spans[k] = planes[k].stride == 0
                           ? constant_span(job, &constants[k], first, planes[k].dtype)
                           : (tl_vec_span){(real *)first, -1};
        }
        run_row(job, spans, is_joined ? tile->length * tile->rows : tile->length);
    }

    for (int k = 0; k < job->output_count; k++)
        if (planes[k].data != originals[k].data)
            TL_TUNED(tl_copy_plane)(originals[k], planes[k], tile->length, tile->rows);
}

/* Computes a contiguous row a range at a time in L1, and writes each range with non-temporal
 * stores. */
static void stream_tile(const void *context, const tl_strided_tile *tile)
{
    const tl_span_job *job = context;
    vec range[RANGE_VECTORS], constants[TL_MAX_SPANS];
    tl_vec_span spans[TL_MAX_SPANS] = {{(real *)range, -1}};
    for (int64_t done = 0; done < tile->length; done += RANGE_VECTORS * LANES) {
        for (int k = 1; k < job->count; k++)
            spans[k] = tile->strides[k]
                           ? (tl_vec_span){(real *)tile->data[k] + done, -1}
                           : constant_span(job, &constants[k], tile->data[k], job->arrays[k].dtype);
        int64_t length = tl_imin(tile->length - done, RANGE_VECTORS * LANES);
        job->body(spans, length, job->params);
        for (int64_t i = 0; i < length; i += LANES)
            vec_stream((real *)tile->data[0] + done + i, range[i / LANES]);
    }
    finish_streaming();
}

/* Between a range of halves and its buffer. Each array is touched in turn, which the hardware
 * prefetcher follows badly. */
TL_INLINE void convert_range_as(vec *range, uint16_t *halves, int64_t length, bool is_widening,
                                tl_dtype dtype)
{
    int64_t whole = length / LANES, rest = length % LANES;
#pragma GCC unroll 4
    for (int64_t i = 0; i < whole; i++) {
        __builtin_prefetch((char *)(halves + i * LANES) + PREFETCH_BYTES);
        if (is_widening)
            range[i] = vec_load_as(halves + i * LANES, dtype);
        else
            vec_store_as(halves + i * LANES, range[i], dtype);
    }
    if (rest && is_widening)
        range[whole] = vec_load_first_as(halves + whole * LANES, rest, dtype);
    else if (rest)
        vec_store_first_as(halves + whole * LANES, range[whole], rest, dtype);
}

TL_INLINE void convert_range(vec *range, char *halves, int64_t length, bool is_widening,
                             tl_dtype dtype)
{
    if (dtype == TL_BF16)
        convert_range_as(range, (uint16_t *)halves, length, is_widening, TL_BF16);
    else
        convert_range_as(range, (uint16_t *)halves, length, is_widening, TL_F16);
}

/* Computes contiguous rows that hold halves a range at a time, so that memory is kept busy while
 * they are converted. */
static void convert_tile(const void *context, const tl_strided_tile *tile)
{
    const tl_span_job *job = context;
    vec ranges[TL_MAX_SPANS][RANGE_VECTORS];
    tl_vec_span spans[TL_MAX_SPANS] = {0};
    char *first[TL_MAX_SPANS] = {0};
    for (int64_t row = 0; row < tile->rows; row++) {
        for (int64_t done = 0; done < tile->length; done += RANGE_VECTORS * LANES) {
            int64_t length = tl_imin(tile->length - done, RANGE_VECTORS * LANES);
            bool is_ragged = false;
            for (int k = 0; k < job->count; k++) {
                tl_dtype dtype = job->arrays[k].dtype;
                first[k] = tile->data[k] + row * tile->pitches[k] + done * tile->strides[k];
                if (tile->strides[k] == 0) {
                    spans[k] = constant_span(job, ranges[k], first[k], dtype);
                } else if (dtype == REAL_DTYPE) {
                    spans[k] = (tl_vec_span){(real *)first[k], -1};
                    is_ragged = true;
                } else {
                    spans[k] = (tl_vec_span){(real *)ranges[k], -1};
                    if (is_read(job, k))
                        convert_range(ranges[k], first[k], length, true, dtype);
                }
            }
            run_row(job, spans, is_ragged ? length : tl_round_up(length, LANES));
            for (int k = 0; k < job->output_count; k++)
                if (job->arrays[k].dtype != REAL_DTYPE)
                    convert_range(ranges[k], first[k], length, false, job->arrays[k].dtype);
        }
    }
}

static bool has_rows_of_halves(const tl_span_job *job, const tl_iterator *it)
{
    bool has_halves = false;
    bool suits = TL_PRECISION == 32 && job->dtype == REAL_DTYPE && it->shape[0] >= 4 * LANES;
    for (int k = 0; k < job->count; k++) {
        tl_dtype dtype = job->arrays[k].dtype;
        has_halves |= tl_is_half(dtype);
        if (k < job->output_count || it->strides[0][k] != 0)
            suits &=
                (dtype == REAL_DTYPE || tl_is_half(dtype)) && it->strides[0][k] == size_as(dtype);
    }
    return suits && has_halves;
}

/* Non-temporal stores gain nothing in place, where the loads have already fetched the output. */
static bool streams(const tl_span_job *job, const tl_iterator *it)
{
    bool is_disjoint = job->output_count == 1 && !job->reads_outputs;
    for (int k = 1; k < job->count; k++)
        is_disjoint &= job->arrays[k].data != job->arrays[0].data;
    return is_disjoint && it->ndim == 1 && is_worth_streaming(it->total) &&
           it->total % LANES == 0 && (uintptr_t)it->data[0] % sizeof(vec) == 0;
}

static bool needs_packing(const tl_span_job *job, const tl_iterator *it)
{
    bool needs = it->shape[0] < LONG_ROW;
    for (int k = 0; k < job->count; k++)
        if (k < job->output_count || it->strides[0][k] != 0)
            needs |= it->strides[0][k] != SIZE || job->arrays[k].dtype != job->dtype;
    return needs;
}

void TL_TUNED(tl_for_spans)(const tl_span_job *job)
{
    int64_t total = job->arrays[0].numel;
    int threads = total < job->grain ? 1 : tl_threads_for(total, job->grain);
    if (threads == 1 && run_without_iterator(job))
        return;
    tl_iterator it;
    tl_iterator_init(&it, job->arrays, job->count, TL_IN_MEMORY_ORDER);
    threads = it.ndim > 1 ? tl_threads_for(tl_tiled_work(&it), job->grain) : threads;
    bool packs = needs_packing(job, &it);
    if (packs && has_rows_of_halves(job, &it))
        tl_for_tiles(&it, STREAMED_CAPACITY / 4, threads, convert_tile, job);
    else if (packs)
        tl_for_tiles(&it, pack_capacity(job), threads, run_tile, job);
    else if (streams(job, &it))
        tl_for_tiles(&it, STREAMED_CAPACITY, threads, stream_tile, job);
    else
        tl_for_tiles(&it, DIRECT_CAPACITY, threads, run_tile, job);
}
