/* Batch, group and instance norm and their gradients: a reduction pass, then an apply pass. The
 * separate batch norm kernels run only one of the two.
 *
 * The channels are partitioned into blocks of whole sets, small enough where the layout allows that
 * the apply pass finds its block still in cache. A block's positions are partitioned into chunks,
 * which threads may share. Tiles follow the layout of the output, NCHW (planar) or NHWC
 * (interleaved); an input with another layout is packed a tile at a time.
 *
 * A fused gradient passes each tile of dy through the activation's derivative just before summing
 * it, and keeps the result, in dx if nowhere else, for the apply pass.
 *
 * Sums are shifted by an estimate of the mean (the centre), so a large mean costs no precision, and
 * are flushed to doubles every few hundred additions. The chunks depend on the shape alone and are
 * added in order, so the result does not depend on the number of threads. */
#include "kernel/norm.h"

#include <stdatomic.h>

#include "base/parallel.h"
#include "cpu/copy/copy.h"
#include "cpu/install.h"
#include "cpu/norm/rows.h"
#include "cpu/norm/running_stats.h"
#include "cpu/norm/tiles.h"
#include "cpu/simd/streaming.h"
#include "cpu/support/block_sizes.h"
#include "cpu/support/elements.h"
#include "cpu/support/workspace.h"
#include "tensor/iterator.h"

enum {
    GRAIN = 1 << 14,
    PREFETCH_DISTANCE = 4096 / sizeof(real),
    CACHE_LINE_CHANNELS = 64 / sizeof(real),
    MAX_BLOCK_CHANNELS = 256,
    MAX_CHUNKS = 64,
    /* Positions that are summed in `real` between flushes to double. */
    PLANAR_FLUSH_INTERVAL = 256 * LANES,
    INTERLEAVED_FLUSH_INTERVAL = 128,
    PACKED_ROWS = 16,
    PACKED_COLUMNS = 256,
    MEAN_SAMPLES = 8,
};

/* DY is the gradient of the norm's own output, which a fused call computes from INCOMING. */
enum { OUT, X, DY, RESIDUAL, INCOMING, ADDEND, SAVED, OPERANDS };

typedef struct {
    double first, second;
} sum_pair;

/* A thread's workspace. */
typedef struct {
    tl_norm_coefficients coefficients;
    sum_pair *chunk_sums; /* [chunks][block_channels] */
    real *first, *second, *packed[DY + 1];
} scratch;

typedef struct {
    tl_norm_operands a;
    bool measures; /* writes mean and variance, instead of reading them */
    bool rereads;  /* has a reduction and an apply pass, or may have */
    bool is_fused; /* with a residual add or an activation */
    const tl_norm_params *params;
    int64_t element_bytes;
    const tl_array *arrays[OPERANDS];
    tl_iterator positions; /* of one channel of one slice */
    bool is_planar, is_packed[OPERANDS], fits_cache, streams;
    int64_t slices; /* the samples in group norm; in batch norm, the whole batch is one slice */
    int64_t channels, set_channels;
    int64_t block_channels, slice_blocks;
    int64_t flush_interval, chunk_length, chunks;
    int block_threads; /* that share each block */
    scratch *scratches;
    sum_pair *affine_grads; /* [slices][channels]: dbias and dweight */
    atomic_bool squares_overflowed;
} norm_job;

typedef struct {
    norm_job *job;
    int64_t slice, channel, channels;
    scratch *own; /* of the first thread that works on it */
    bool is_summing;
} block;

TL_INLINE double value_or(const tl_array *vector, int64_t index, double fallback)
{
    if (vector && vector->dtype == TL_F64)
        return ((const double *)vector->data)[index * vector->strides[0]];
    return vector ? tl_get(vector, index * vector->strides[0]) : fallback;
}

static int64_t set_of(const block *b, int64_t channel)
{
    int64_t number = b->slice * b->job->channels + b->channel + channel;
    return b->job->set_channels == 1 ? number : number / b->job->set_channels;
}

/* The mean or variance of the set that holds the block's `channel`. */
static double statistic(const block *b, const tl_array *array, int64_t channel)
{
    return value_or(array, set_of(b, channel), 0);
}

static void set_statistic(const block *b, const tl_array *array, int64_t channel, double value)
{
    ((double *)array->data)[set_of(b, channel) * array->strides[0]] = value;
}

static char *element_at(const block *b, const tl_cursor *run, int k, int64_t channel,
                        int64_t position)
{
    const int64_t *strides = b->job->arrays[k]->strides;
    return run->data[k] + position * run->it->strides[0][k] +
           (b->slice * strides[0] + (b->channel + channel) * strides[1]) * b->job->element_bytes;
}

static tl_norm_rows operand_tile(const block *b, const tl_cursor *run, int k,
                                 const tl_norm_tile *tile, int64_t position, const scratch *own)
{
    const norm_job *job = b->job;
    if (!job->arrays[k])
        return (tl_norm_rows){0};
    int64_t across = job->arrays[k]->strides[1] * job->element_bytes,
            along = job->positions.strides[0][k], size = job->element_bytes;
    tl_norm_rows rows = {element_at(b, run, k, tile->channel, position),
                         job->is_planar ? across : along};
    if (!job->is_packed[k])
        return rows;
    tl_dtype dtype = job->a.x->dtype;
    tl_plane given = {rows.data, job->is_planar ? along : across, rows.pitch, dtype};
    tl_plane packed = {(char *)own->packed[k], size, tl_round_up(tile->columns, LANES) * size,
                       dtype};
    TL_TUNED(tl_copy_plane)(packed, given, tile->columns, tile->rows);
    return (tl_norm_rows){packed.data, packed.pitch};
}

static uintptr_t rows_later(tl_norm_rows operand, int64_t rows)
{
    return (uintptr_t)operand.data + (uintptr_t)(rows * operand.pitch);
}

/* When a block fits the cache, the reduction prefetches the output that the apply will write, and
 * the apply prefetches the next block's input. NHWC reductions stride between rows, which the
 * hardware prefetcher does not follow. A lone NCHW pass prefetches a few rows ahead. */
static void set_prefetch_targets(const block *b, const tl_cursor *run, tl_norm_tile *tile,
                                 int64_t position)
{
    const norm_job *job = b->job;
    int64_t rows = !job->is_planar ? tl_divide_up(PREFETCH_DISTANCE, b->channels) + 4
                   : !job->rereads ? tl_divide_up(PREFETCH_DISTANCE, tile->columns)
                   : job->fits_cache && !b->is_summing ? b->channels
                                                       : 0;
    tile->prefetch[0] = rows_later(tile->x, rows);
    tile->prefetch[1] = rows_later(tile->dy, rows);
    if (job->fits_cache && b->is_summing && job->a.y)
        tile->prefetch[0] = (uintptr_t)element_at(b, run, OUT, tile->channel, position);
}

static void visit_tile(const block *b, const tl_cursor *run, tl_norm_tile *tile, int64_t position,
                       const scratch *own)
{
    /* With frozen statistics dx is only a multiple of dy, whatever x holds. */
    bool scales_dy = !b->is_summing && b->job->a.dy && b->job->params->is_frozen;
    tile->x = operand_tile(b, run, scales_dy ? DY : X, tile, position, own);
    if (!scales_dy)
        tile->dy = operand_tile(b, run, DY, tile, position, own);
    set_prefetch_targets(b, run, tile, position);
    const tl_norm_params *params = b->job->params;
    if (b->is_summing && b->job->is_fused) {
        tl_norm_rows incoming = operand_tile(b, run, INCOMING, tile, position, own),
                     addend = operand_tile(b, run, ADDEND, tile, position, own),
                     saved = operand_tile(b, run, SAVED, tile, position, own);
        tl_norm_gate gate = {&params->activation, incoming, addend, saved};
        if (TL_TUNED(tl_norm_gate_and_sum_tile)(tile, &gate, own->first, own->second))
            return;
        TL_TUNED(tl_norm_gate_tile)(tile, &params->activation, incoming, addend, saved);
    }
    if (b->is_summing) {
        TL_TUNED(tl_norm_sum_tile)(tile, own->first, own->second);
        return;
    }
    tile->out = operand_tile(b, run, OUT, tile, position, own);
    if (b->job->is_fused && b->job->a.y) {
        tl_norm_rows residual = operand_tile(b, run, RESIDUAL, tile, position, own);
        TL_TUNED(tl_norm_activate_tile)
        (tile, params->activates ? &params->activation : NULL, residual);
    } else {
        TL_TUNED(tl_norm_apply_tile)(tile);
    }
}

static void visit_positions(const block *b, int64_t begin, int64_t end, const scratch *own)
{
    const norm_job *job = b->job;
    bool is_planar = job->is_planar, packs = job->is_packed[X] || job->is_packed[DY];
    int64_t max_channels = !packs ? b->channels : is_planar ? PACKED_ROWS : PACKED_COLUMNS;
    int64_t max_positions = !packs ? end - begin : is_planar ? PACKED_COLUMNS : PACKED_ROWS;
    tl_norm_tile tile = {is_planar, job->a.x->dtype, .coefficients = b->own->coefficients,
                         .streams = job->streams};
    for (tl_cursor run = tl_cursor_over(&job->positions, begin, end); tl_cursor_next(&run);) {
        for (int64_t position = 0; position < run.length; position += max_positions) {
            for (tile.channel = 0; tile.channel < b->channels; tile.channel += max_channels) {
                int64_t channels = tl_imin(max_channels, b->channels - tile.channel);
                int64_t positions = tl_imin(max_positions, run.length - position);
                tile.rows = is_planar ? channels : positions;
                tile.columns = is_planar ? positions : channels;
                visit_tile(b, &run, &tile, position, own);
            }
        }
    }
}

static void sum_chunks(void *context, int64_t begin, int64_t end, int thread)
{
    const block *b = context;
    const norm_job *job = b->job;
    const scratch *own = b->own + thread;
    size_t bytes =
        (size_t)(job->is_planar ? b->channels * LANES : b->channels + LANES) * sizeof(real);
    for (int64_t chunk = begin; chunk < end; chunk++) {
        sum_pair *sums = b->own->chunk_sums + chunk * job->block_channels;
        memset(sums, 0, (size_t)b->channels * sizeof *sums);
        int64_t stop = tl_imin((chunk + 1) * job->chunk_length, job->positions.total);
        for (int64_t start = chunk * job->chunk_length; start < stop;
             start += job->flush_interval) {
            memset(own->first, 0, bytes);
            memset(own->second, 0, bytes);
            visit_positions(b, start, tl_imin(start + job->flush_interval, stop), own);
            for (int64_t c = 0; c < b->channels; c++) {
                sums[c].first +=
                    job->is_planar ? vec_sum(vec_load(own->first + c * LANES)) : own->first[c];
                sums[c].second +=
                    job->is_planar ? vec_sum(vec_load(own->second + c * LANES)) : own->second[c];
            }
        }
    }
}

/* Returns each channel's sums about its centre. */
static sum_pair *sum_block(block *b)
{
    const norm_job *job = b->job;
    b->is_summing = true;
    tl_parallel_for(job->block_threads, job->chunks, sum_chunks, b);
    sum_pair *sums = b->own->chunk_sums;
    for (int64_t chunk = 1; chunk < job->chunks; chunk++) {
        for (int64_t c = 0; c < b->channels; c++) {
            sums[c].first += sums[chunk * job->block_channels + c].first;
            sums[c].second += sums[chunk * job->block_channels + c].second;
        }
    }
    return sums;
}

/* In reverse order, since the chunks that were summed last may still be in cache. */
static void apply_chunks(void *context, int64_t begin, int64_t end, int thread)
{
    const block *b = context;
    const norm_job *job = b->job;
    for (int64_t chunk = end - 1; chunk >= begin; chunk--) {
        int64_t stop = tl_imin((chunk + 1) * job->chunk_length, job->positions.total);
        visit_positions(b, chunk * job->chunk_length, stop, b->own + thread);
    }
    if (job->streams)
        finish_streaming();
}

static void apply_block(block *b)
{
    b->is_summing = false;
    tl_parallel_for(b->job->block_threads, b->job->chunks, apply_chunks, b);
}

static real as_coefficient(double value)
{
    return isnan(value) ? (real)NAN : (real)value;
}

static void centre_on_means(const block *b)
{
    for (int64_t set = 0; set < b->channels; set += b->job->set_channels) {
        real centre = as_coefficient(statistic(b, b->job->a.mean, set));
        for (int64_t c = set; c < set + b->job->set_channels; c++)
            b->own->coefficients.centre[c] = centre;
    }
}

/* Averages a few elements of each set. Spacing them by the golden ratio avoids aliasing with
 * periodic data. */
static void estimate_means(const block *b)
{
    const norm_job *job = b->job;
    const char *sampled[MEAN_SAMPLES];
    for (int i = 0; i < MEAN_SAMPLES; i++) {
        double fraction = (i + 1) * 0.6180339887 - (int)((i + 1) * 0.6180339887);
        int64_t position = (int64_t)(fraction * (double)job->positions.total);
        tl_cursor run = tl_cursor_over(&job->positions, position, position + 1);
        tl_cursor_next(&run);
        sampled[i] = element_at(b, &run, X, i * job->set_channels / MEAN_SAMPLES, 0);
    }
    for (int64_t set = 0; set < b->channels; set += job->set_channels) {
        double sum = 0;
        for (int i = 0; i < MEAN_SAMPLES; i++)
            sum += real_load_as(sampled[i] + set * job->a.x->strides[1] * job->element_bytes,
                                job->a.x->dtype);
        set_statistic(b, job->a.mean, set, job->params->is_rms ? 0 : sum / MEAN_SAMPLES);
    }
}

/* Sets the means and variances. Returns false if a mean is so many standard deviations from its
 * centre that the variance suffered cancellation. Only such a set is re-centred for a second pass:
 * its neighbours in the block depend on the thread count, and their results must not. */
static bool refine_statistics(block *b)
{
    norm_job *job = b->job;
    real *centres = b->own->coefficients.centre;
    const sum_pair *sums = sum_block(b);
    double size = (double)(job->positions.total * job->set_channels);
    bool is_precise = true;
    for (int64_t set = 0; set < b->channels; set += job->set_channels) {
        sum_pair total = {0};
        for (int64_t c = set; c < set + job->set_channels; c++) {
            total.first += sums[c].first;
            total.second += sums[c].second;
        }
        double shift = job->params->is_rms ? 0 : total.first / size;
        double variance = total.second / size - shift * shift;
        double mean = centres[set] + shift;
        set_statistic(b, job->a.mean, set, mean);
        set_statistic(b, job->a.variance, set, variance < 0 ? 0 : variance);
        if (shift * shift > 4 * variance) {
            is_precise = false;
            for (int64_t c = set; c < set + job->set_channels; c++)
                centres[c] = (real)mean;
        }
        if (isinf(total.second) && isfinite(total.first))
            job->squares_overflowed = true;
    }
    return is_precise;
}

static double inverse_deviation(const block *b, int64_t channel)
{
    return 1 / sqrt(statistic(b, b->job->a.variance, channel) + b->job->params->eps);
}

static void measure_block(block *b)
{
    estimate_means(b);
    centre_on_means(b);
    if (!refine_statistics(b))
        refine_statistics(b);
}

static void find_output_coefficients(const block *b)
{
    const norm_job *job = b->job;
    const tl_norm_coefficients *coefficients = &b->own->coefficients;
    centre_on_means(b);
    for (int64_t set = 0; set < b->channels; set += job->set_channels) {
        double scale = inverse_deviation(b, set);
        double rounding = statistic(b, job->a.mean, set) - coefficients->centre[set];
        for (int64_t c = set; c < set + job->set_channels; c++) {
            double slope = scale * value_or(job->a.weight, b->channel + c, 1);
            coefficients->slope[c] = as_coefficient(slope);
            coefficients->offset[c] =
                as_coefficient(value_or(job->a.bias, b->channel + c, 0) - rounding * slope);
        }
    }
}

/* Returns each channel's sums of dy and of dy z. */
static const sum_pair *reduce_gradient(block *b)
{
    const norm_job *job = b->job;
    sum_pair *sums = sum_block(b);
    for (int64_t set = 0; set < b->channels; set += job->set_channels) {
        double scale = inverse_deviation(b, set);
        double rounding = statistic(b, job->a.mean, set) - b->own->coefficients.centre[set];
        for (int64_t c = set; c < set + job->set_channels; c++)
            sums[c].second = (sums[c].second - rounding * sums[c].first) * scale;
    }
    if (job->affine_grads)
        memcpy(job->affine_grads + b->slice * job->channels + b->channel, sums,
               (size_t)b->channels * sizeof *sums);
    return sums;
}

/* The same sums, from the inputs of TL_KERNEL_BN_GRAD_APPLY. */
static const sum_pair *given_sums(const block *b)
{
    sum_pair *sums = b->own->chunk_sums;
    for (int64_t c = 0; c < b->channels; c++)
        sums[c] =
            (sum_pair){statistic(b, b->job->a.sum_dy, c), statistic(b, b->job->a.sum_dy_z, c)};
    return sums;
}

/* With g = dy weight: dx = (g - (sum(g) + z sum(g z)) / count) / deviation. */
static void find_gradient_coefficients(const block *b, const sum_pair *sums, int64_t set)
{
    const norm_job *job = b->job;
    const tl_norm_coefficients *coefficients = &b->own->coefficients;
    double count =
        job->a.sum_dy ? job->params->count : (double)(job->positions.total * job->set_channels);
    double scale = inverse_deviation(b, set);
    double rounding = statistic(b, job->a.mean, set) - coefficients->centre[set];
    double sum_g = 0, sum_gz = 0;
    for (int64_t c = set; c < set + job->set_channels; c++) {
        double weight = value_or(job->a.weight, b->channel + c, 1);
        sum_g += job->params->is_rms ? 0 : weight * sums[c].first;
        sum_gz += weight * sums[c].second;
        coefficients->gain[c] = (real)(weight * scale);
    }
    double slope = -scale * scale * sum_gz / count,
           offset = -scale * sum_g / count - rounding * slope;
    for (int64_t c = set; c < set + job->set_channels; c++) {
        coefficients->slope[c] = (real)slope;
        coefficients->offset[c] = (real)offset;
    }
}

static void differentiate_block(block *b)
{
    const norm_job *job = b->job;
    const tl_norm_coefficients *coefficients = &b->own->coefficients;
    bool is_frozen = job->params->is_frozen;
    if (!is_frozen || job->affine_grads || job->is_fused) {
        if (job->is_fused && !job->a.saved)
            find_output_coefficients(b);
        else
            centre_on_means(b);
        const sum_pair *sums = job->a.sum_dy ? given_sums(b) : reduce_gradient(b);
        for (int64_t set = 0; set < b->channels && !is_frozen; set += job->set_channels)
            find_gradient_coefficients(b, sums, set);
    }
    for (int64_t c = 0; c < b->channels && is_frozen; c++) {
        coefficients->centre[c] = coefficients->offset[c] = 0;
        coefficients->slope[c] =
            (real)(inverse_deviation(b, c) * value_or(job->a.weight, b->channel + c, 1));
    }
    if (job->a.dx)
        apply_block(b);
}

static void run_blocks(void *context, int64_t begin, int64_t end, int thread)
{
    norm_job *job = context;
    for (int64_t i = begin; i < end; i++) {
        block b = {job, i / job->slice_blocks, i % job->slice_blocks * job->block_channels};
        b.channels = tl_imin(job->block_channels, job->channels - b.channel);
        b.own = &job->scratches[thread];
        if (job->measures)
            measure_block(&b);
        if (job->a.y) {
            find_output_coefficients(&b);
            apply_block(&b);
        }
        if (job->a.dy)
            differentiate_block(&b);
    }
}

static void write_affine_grads(const norm_job *job)
{
    const tl_array *dweight = job->a.dweight, *dbias = job->a.dbias;
    for (int64_t c = 0; c < job->channels; c++) {
        sum_pair total = {0};
        for (int64_t slice = 0; slice < job->slices; slice++) {
            total.first += job->affine_grads[slice * job->channels + c].first;
            total.second += job->affine_grads[slice * job->channels + c].second;
        }
        if (dbias)
            tl_set(dbias, c * dbias->strides[0], total.first);
        if (dweight)
            tl_set(dweight, c * dweight->strides[0], total.second);
    }
}

/* The positions in the first `count` operands. */
static void iterate_positions(const norm_job *job, int count, tl_iterator *positions)
{
    int64_t shape[TL_MAX_DIMS];
    memcpy(shape, job->a.x->shape, (size_t)job->a.x->ndim * sizeof *shape);
    shape[0] /= job->slices;
    shape[1] = 1;
    tl_array lines[OPERANDS] = {0};
    for (int k = 0; k < count; k++) {
        if (job->arrays[k]) {
            lines[k] = *job->arrays[k];
            lines[k].shape = shape;
            lines[k].numel /= job->slices * job->channels;
        }
    }
    tl_iterator_init(positions, lines, count, TL_IN_MEMORY_ORDER);
}

/* Chooses between planar (NCHW) and interleaved (NHWC) tiles. Returns whether any operand must be
 * packed. The output cannot be. */
static bool choose_orientation(norm_job *job)
{
    iterate_positions(job, job->is_fused ? OPERANDS : DY + 1, &job->positions);
    const int64_t *steps = job->positions.strides[0];
    job->is_planar =
        job->positions.total > 1 && steps[job->arrays[OUT] ? OUT : X] == job->element_bytes;
    bool packs = false;
    for (int k = 0; k < OPERANDS; k++) {
        job->is_packed[k] = job->arrays[k] &&
                            (job->is_planar ? steps[k] != job->element_bytes
                                            : job->channels > 1 && job->arrays[k]->strides[1] != 1);
        packs |= job->is_packed[k];
    }
    return packs;
}

/* Whether a fused gradient's other operands leave the rows, and so the order of the sums, as x and
 * dx alone would have them. */
static bool sums_as_if_plain(const norm_job *job)
{
    tl_iterator plain;
    iterate_positions(job, X + 1, &plain);
    return plain.ndim == job->positions.ndim;
}

static void partition_channels(norm_job *job, int64_t channels)
{
    channels = tl_round_up(tl_imax(channels, 1), job->set_channels);
    job->block_channels = tl_imin(channels, job->channels);
    job->slice_blocks = tl_divide_up(job->channels, job->block_channels);
}

/* Returns how many threads take blocks. */
static int divide_work(norm_job *job, int threads)
{
    int64_t total = job->positions.total, wanted = MAX_BLOCK_CHANNELS;
    if (job->is_planar) {
        if (job->rereads)
            wanted = tl_imin(wanted, tl_block_items(TL_BLOCK_NORM_PLANES, sizeof(real)) / total);
        wanted = tl_imin(wanted, job->slices * job->channels / threads);
        if (job->is_packed[X] || job->is_packed[DY])
            wanted = tl_round_up(tl_imax(wanted, 1), CACHE_LINE_CHANNELS);
    } else if (job->channels < 4 * wanted) {
        wanted = job->channels;
    }
    partition_channels(job, wanted);

    job->flush_interval = job->is_planar ? PLANAR_FLUSH_INTERVAL : INTERLEAVED_FLUSH_INTERVAL;
    job->chunk_length = tl_round_up(tl_divide_up(total, MAX_CHUNKS), job->flush_interval);
    if (job->a.y && !job->measures) /* has no sums to keep in order, so it can follow memory */
        job->chunk_length = tl_divide_up(total, threads);
    job->chunks = tl_divide_up(total, job->chunk_length);

    /* Parallelise over blocks or over chunks, whichever balances better; prefer blocks. */
    int64_t blocks = job->slices * job->slice_blocks;
    double block_use = (double)blocks / (double)tl_round_up(blocks, threads);
    double chunk_use = (double)job->chunks / (double)tl_round_up(job->chunks, threads);
    job->block_threads = chunk_use > 1.2 * block_use ? threads : 1;
    /* Threads that share a block synchronise twice in it and pool their caches, so make it
     * larger. */
    if (job->is_planar && job->block_threads > 1)
        partition_channels(job, tl_imin(job->block_channels * threads, MAX_BLOCK_CHANNELS));
    return threads / job->block_threads;
}

static void plan_caching(norm_job *job)
{
    job->fits_cache = job->rereads && job->is_planar &&
                      job->positions.total * job->block_channels <=
                          tl_block_items(TL_BLOCK_NORM_REREAD, sizeof(real));
    const tl_array *y = job->a.y;
    job->streams = y && !is_half(y->dtype) && is_worth_streaming(y->numel) && !job->fits_cache &&
                   (job->is_planar || job->block_channels == job->channels) &&
                   has_aligned_vectors(y, job->is_planar ? job->positions.shape[0] : job->channels);
}

static tl_status acquire_scratch(norm_job *job, int threads, tl_workspace *space)
{
    tl_workspace part = {0};
    int64_t room = tl_round_up(job->block_channels + LANES, CACHE_LINE_CHANNELS);
    int64_t sums_room = job->is_planar ? room * LANES : room;
    int64_t coefficients = tl_workspace_reserve(&part, room, 4 * sizeof(real));
    int64_t chunk_sums =
        tl_workspace_reserve(&part, job->block_channels, job->chunks * (int64_t)sizeof(sum_pair));
    int64_t sums = tl_workspace_reserve(&part, sums_room, 2 * sizeof(real));
    int64_t packed = tl_workspace_reserve(&part, PACKED_ROWS * PACKED_COLUMNS, 2 * sizeof(real));

    bool has_affine_grads = job->a.dweight || job->a.dbias;
    space->overflow = part.overflow;
    int64_t scratches = tl_workspace_reserve(space, threads, sizeof(scratch));
    int64_t parts = tl_workspace_reserve(space, threads, part.bytes);
    int64_t grads = tl_workspace_reserve(space, has_affine_grads ? job->slices * job->channels : 0,
                                         sizeof(sum_pair));
    TL_TRY(tl_workspace_acquire(space));

    job->affine_grads = has_affine_grads ? tl_workspace_at(space, grads) : NULL;
    job->scratches = tl_workspace_at(space, scratches);
    for (int thread = 0; thread < threads; thread++) {
        int64_t start = parts + thread * part.bytes;
        real *t = tl_workspace_at(space, start + coefficients),
             *s = tl_workspace_at(space, start + sums);
        real *p = tl_workspace_at(space, start + packed);
        memset(t, 0, (size_t)room * 4 * sizeof *t);
        job->scratches[thread] = (scratch){{t, t + room, t + 2 * room, t + 3 * room},
                                           tl_workspace_at(space, start + chunk_sums),
                                           s,
                                           s + sums_room,
                                           {[X] = p, [DY] = p + PACKED_ROWS * PACKED_COLUMNS}};
    }
    return TL_OK;
}

/* The gradient's slope is proportional to 1 / variance, and would underflow in float32. */
static bool has_huge_variance(const tl_array *variance)
{
    bool is_huge = false;
    for (int64_t set = 0; set < variance->numel; set++)
        is_huge |= value_or(variance, set, 0) > 0x1p70;
    return is_huge;
}

static tl_status run_any_norm(const tl_kernel_call *call)
{
    tl_norm_operands a = tl_norm_operands_of(call);
    bool is_fused = call->id == TL_KERNEL_BN_FUSED_APPLY || call->id == TL_KERNEL_BN_FUSED_GRAD;
    if (TL_PRECISION == 32 && a.dy && has_huge_variance(a.variance))
        return is_fused ? TL_ERR_UNSUPPORTED : tl_cpu_run_reference(call);
    if (TL_TUNED(tl_norm_is_by_rows)(call))
        return TL_TUNED(tl_norm_by_rows)(call);
    const tl_norm_params *params = call->params;
    norm_job job = {.a = a,
                    .measures = call->id == TL_KERNEL_NORM || call->id == TL_KERNEL_BN_STATS ||
                                call->id == TL_KERNEL_BN_FUSED_STATS,
                    .is_fused = is_fused,
                    .params = params,
                    .element_bytes = size_as(a.x->dtype),
                    .arrays = {[OUT] = a.dy ? a.dx : a.y,
                               [X] = a.x,
                               [DY] = a.dy,
                               [RESIDUAL] = a.residual,
                               [ADDEND] = a.addend,
                               [SAVED] = a.saved},
                    .channels = a.x->shape[1]};
    if (is_fused && a.dy) {
        job.arrays[INCOMING] = a.dy;
        job.arrays[DY] = a.g ? a.g : a.dx;
    }
    job.rereads = a.dy || (job.measures && a.y);
    job.slices = params->groups ? a.x->shape[0] : 1;
    job.set_channels = params->groups ? job.channels / params->groups : 1;
    bool packs = choose_orientation(&job);
    if ((packs && is_fused) || (is_fused && a.dy && !(job.arrays[DY] && sums_as_if_plain(&job))))
        return TL_ERR_UNSUPPORTED;
    if (job.is_packed[OUT])
        return tl_cpu_run_reference(call);

    int threads = tl_threads_for(a.x->numel, GRAIN), outer_threads = divide_work(&job, threads);
    plan_caching(&job);
    tl_workspace space = {0};
    TL_TRY(acquire_scratch(&job, threads, &space));
    tl_parallel_ranges(outer_threads, job.slices * job.slice_blocks, run_blocks, &job);
    if (job.affine_grads)
        write_affine_grads(&job);
    tl_buffer_release(&space.buffer);
    if (job.squares_overflowed)
        return tl_cpu_run_reference(call);
    if (a.running_mean)
        tl_track_statistics(call);
    return TL_OK;
}

void TL_TUNED(tl_install_norm)(tl_cpu_kernels *kernels)
{
    static const tl_kernel_id ids[] = {
        TL_KERNEL_BN_STATS,       TL_KERNEL_BN_APPLY,       TL_KERNEL_BN_GRAD_REDUCE,
        TL_KERNEL_BN_GRAD_APPLY,  TL_KERNEL_NORM,           TL_KERNEL_NORM_GRAD,
        TL_KERNEL_BN_FUSED_STATS, TL_KERNEL_BN_FUSED_APPLY, TL_KERNEL_BN_FUSED_GRAD};
    for (int i = 0; i < TL_COUNT_OF(ids); i++) {
        kernels->tuned[ids[i]][REAL_DTYPE] = run_any_norm;
        kernels->takes_half[ids[i]] = true;
    }
}
