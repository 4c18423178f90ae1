#include "cpu/pool/window_tiles.h"

#include "base/parallel.h"
#include "cpu/copy/copy.h"
#include "cpu/kernels.h"
#include "cpu/simd/half.h"
#include "cpu/support/block_sizes.h"
#include "cpu/support/matrix_copy.h"
#include "cpu/support/workspace.h"
#include "kernel/pool.h"

enum {
    GRAIN = 1 << 14,
    MIN_CHANNELS = 2 * LANES,
    MAX_CHANNELS = 256,
    MAX_PACKED_POSITIONS = 1 << 19,
    ROW_PREFERENCE = 16, /* how much longer a tile is kept along W, where memory is dense */
};

typedef struct {
    const tl_array *out, *indices, *in;
    tl_window_table windows;
    void (*compute)(const tl_window_tile *tile);
    bool packs_in, packs_out;
    int64_t samples, planes; /* where strides allow, N and C merge into one sample */
    int64_t block_planes, blocks;
    int64_t tile[3], tiles[3];
    int64_t in_positions, out_positions; /* the maximum over all tiles */
    char *scratch;
    int64_t scratch_bytes, in_offset, out_offset, indices_offset;
} window_job;

/* Sets the inputs that the outputs [begin, end) read along one axis. */
static void find_input_range(const tl_taps *taps, int64_t begin, int64_t end, int64_t *first,
                             int64_t *count)
{
    int64_t low = INT64_MAX, high = 0;
    for (const tl_taps *t = taps + begin; t < taps + end; t++) {
        if (t->count) {
            low = tl_imin(low, t->first);
            high = tl_imax(high, t->first + (t->count - 1) * t->step + 1);
        }
    }
    *first = tl_imin(low, high);
    *count = high - *first;
}

/* A view's positions in an array, as `runs[0]` by `runs[1]` evenly strided runs of maximal
 * length. */
typedef struct {
    int64_t start, runs[2], run_strides[2], length, stride;
} view_runs;

static view_runs runs_of(const tl_array *array, const tl_tile_view *view)
{
    const int64_t *strides = array->strides + 2;
    view_runs r = {
        0, {view->count[0], view->count[1]}, {strides[0], strides[1]}, view->count[2], strides[2]};
    for (int axis = 0; axis < 3; axis++)
        r.start += view->first[axis] * strides[axis];
    for (int axis = 1; axis >= 0; axis--) {
        if (r.length == 1)
            r.stride = strides[axis];
        else if (r.runs[axis] > 1 && strides[axis] != r.length * r.stride)
            break;
        r.length *= r.runs[axis];
        r.runs[axis] = 1;
    }
    return r;
}

static void convert_run(const tl_array *array, int64_t offset, view_runs r, int64_t planes,
                        tl_strided_matrix packed, bool is_packing)
{
    int64_t size = size_as(array->dtype);
    tl_plane halves = {element_as(array->data, offset, array->dtype), array->strides[1] * size,
                       r.stride * size, array->dtype};
    tl_plane reals = {(char *)packed.data, sizeof(real), packed.row_stride * (int64_t)sizeof(real),
                      REAL_DTYPE};
    TL_TUNED(tl_copy_plane)
    (is_packing ? reals : halves, is_packing ? halves : reals, planes, r.length);
}

/* Copies between the array's `planes` from `origin` on and the view's packed buffer. */
static void pack_or_unpack(const tl_array *array, int64_t origin, int64_t planes,
                           const tl_tile_view *view, bool is_packing)
{
    view_runs r = runs_of(array, view);
    tl_strided_matrix packed = {view->data, view->strides[2], 1};
    for (int64_t i = 0; i < r.runs[0]; i++) {
        for (int64_t j = 0; j < r.runs[1]; j++, packed.data += r.length * packed.row_stride) {
            int64_t offset = origin + r.start + i * r.run_strides[0] + j * r.run_strides[1];
            if (is_half(array->dtype)) {
                convert_run(array, offset, r, planes, packed, is_packing);
                continue;
            }
            tl_strided_matrix original = {(real *)array->data + offset, r.stride,
                                          array->strides[1]};
            TL_TUNED(tl_copy_matrix)
            (is_packing ? packed : original, is_packing ? original : packed, r.length, planes);
        }
    }
}

static void store_index_run(const tl_array *indices, int64_t offset, int64_t stride,
                            const real_bits *from, int64_t from_stride, int64_t length)
{
    if (indices->dtype == TL_I16) {
#pragma GCC unroll 4
        for (int64_t i = 0; i < length; i++)
            ((int16_t *)indices->data)[offset + i * stride] = (int16_t)from[i * from_stride];
    } else if (indices->dtype == TL_I32) {
#pragma GCC unroll 4
        for (int64_t i = 0; i < length; i++)
            ((int32_t *)indices->data)[offset + i * stride] = (int32_t)from[i * from_stride];
    } else {
        for (int64_t i = 0; i < length; i++)
            ((int64_t *)indices->data)[offset + i * stride] = from[i * from_stride];
    }
}

static void store_indices(const tl_array *array, int64_t origin, int64_t planes,
                          const tl_window_tile *tile)
{
    tl_array indices = *array;
    view_runs r = runs_of(array, &tile->out);
    int64_t across = array->strides[1], channels = tile->channels;
    const real_bits *from = tile->indices;
    for (int64_t i = 0; i < r.runs[0]; i++) {
        for (int64_t j = 0; j < r.runs[1]; j++, from += r.length * channels) {
            int64_t offset = origin + r.start + i * r.run_strides[0] + j * r.run_strides[1];
            if (r.stride == 1 && r.length >= LANES) {
                for (int64_t plane = 0; plane < planes; plane++)
                    store_index_run(&indices, offset + plane * across, 1, from + plane, channels,
                                    r.length);
            } else {
                for (int64_t at = 0; at < r.length; at++)
                    store_index_run(&indices, offset + at * r.stride, across, from + at * channels,
                                    1, planes);
            }
        }
    }
}

/* Points the view at `buffer` if there is one, else into the array. */
static void place_view(tl_tile_view *view, const tl_array *array, int64_t origin, real *buffer,
                       int64_t channels)
{
    int64_t stride = tl_round_up(channels, LANES);
    view->data = buffer ? buffer : (real *)array->data + origin;
    for (int axis = 2; axis >= 0; stride *= view->count[axis--]) {
        view->strides[axis] = buffer ? stride : array->strides[2 + axis];
        view->data += buffer ? 0 : view->first[axis] * view->strides[axis];
    }
}

static int64_t origin_of(const tl_array *array, int64_t sample, int64_t plane)
{
    return sample * array->strides[0] + plane * array->strides[1];
}

static void run_tile(const window_job *job, int64_t number, char *scratch)
{
    tl_window_tile tile = {&job->windows, job->in->shape + 2};
    for (int axis = 2; axis >= 0; number /= job->tiles[axis--]) {
        int64_t begin = number % job->tiles[axis] * job->tile[axis];
        int64_t end = tl_imin(begin + job->tile[axis], job->out->shape[2 + axis]);
        tile.out.first[axis] = begin;
        tile.out.count[axis] = end - begin;
        find_input_range(job->windows.axes[axis], begin, end, &tile.in.first[axis],
                         &tile.in.count[axis]);
    }
    int64_t sample = number / job->blocks, block = number % job->blocks,
            plane = block * job->block_planes;
    int64_t planes = block + 1 == job->blocks ? job->planes - plane : job->block_planes;
    int64_t in_origin = origin_of(job->in, sample, plane),
            out_origin = origin_of(job->out, sample, plane);
    tile.channels = tl_imax(planes, LANES);
    tile.indices = job->indices ? (real_bits *)(scratch + job->indices_offset) : NULL;
    place_view(&tile.in, job->in, in_origin,
               job->packs_in ? (real *)(scratch + job->in_offset) : NULL, tile.channels);
    place_view(&tile.out, job->out, out_origin,
               job->packs_out ? (real *)(scratch + job->out_offset) : NULL, tile.channels);

    if (job->packs_in)
        pack_or_unpack(job->in, in_origin, planes, &tile.in, true);
    job->compute(&tile);
    if (job->packs_out)
        pack_or_unpack(job->out, out_origin, planes, &tile.out, false);
    if (job->indices)
        store_indices(job->indices, origin_of(job->indices, sample, plane), planes, &tile);
}

static void run_tiles(void *context, int64_t begin, int64_t end, int thread)
{
    const window_job *job = context;
    char *scratch = job->scratch + thread * job->scratch_bytes;
    if (job->planes < LANES)
        memset(scratch, 0, (size_t)job->scratch_bytes); /* lanes with no plane are computed too */
    for (int64_t number = begin; number < end; number++)
        run_tile(job, number, scratch);
}

static bool samples_continue_channels(const tl_array *array)
{
    return !array || array->strides[0] == array->shape[1] * array->strides[1];
}

static int64_t max_input_range(const window_job *job, int axis)
{
    int64_t widest = 0, outputs = job->out->shape[2 + axis], first, count;
    for (int64_t begin = 0; begin < outputs; begin += job->tile[axis]) {
        find_input_range(job->windows.axes[axis], begin, tl_imin(begin + job->tile[axis], outputs),
                         &first, &count);
        widest = tl_imax(widest, count);
    }
    return widest;
}

/* Starts from the whole output, and halves its longest side until a tile fits in cache. */
static void choose_tile(window_job *job, int64_t max_positions)
{
    int64_t *tile = job->tile, reach[3];
    for (int axis = 0; axis < 3; axis++) {
        tile[axis] = job->out->shape[2 + axis];
        reach[axis] = max_input_range(job, axis);
    }
    for (;;) {
        job->in_positions = reach[0] * reach[1] * reach[2];
        job->out_positions = tile[0] * tile[1] * tile[2];
        if (job->in_positions + job->out_positions <= max_positions || job->out_positions == 1)
            break;
        int axis = tile[0] >= tile[1] ? 0 : 1;
        if (tile[axis] == 1 || tile[2] > ROW_PREFERENCE * tile[axis])
            axis = 2;
        tile[axis] = tl_divide_up(tile[axis], 2);
        reach[axis] = max_input_range(job, axis);
    }
    for (int axis = 0; axis < 3; axis++)
        job->tiles[axis] = tl_divide_up(job->out->shape[2 + axis], tile[axis]);
}

static void plan(window_job *job)
{
    bool is_one_sample = samples_continue_channels(job->in) &&
                         samples_continue_channels(job->out) &&
                         samples_continue_channels(job->indices);
    job->samples = is_one_sample ? 1 : job->in->shape[0];
    job->planes = job->in->shape[0] * job->in->shape[1] / job->samples;
    bool transposes_in = job->in->strides[1] != 1 || job->planes < LANES;
    bool transposes_out = job->out->strides[1] != 1 || job->planes < LANES;
    job->packs_in = transposes_in || is_half(job->in->dtype);
    job->packs_out = transposes_out || is_half(job->out->dtype);

    /* The last block also takes the planes that do not fill a vector. */
    int64_t whole_planes = tl_imax(job->planes / LANES, 1) * LANES;
    int64_t planes =
        tl_imin(transposes_in || transposes_out ? MIN_CHANNELS : MAX_CHANNELS, whole_planes);
    choose_tile(job, tl_block_items(TL_BLOCK_POOL_TILE, sizeof(real)) / planes);
    int64_t plane_bytes = (job->in_positions + job->out_positions) * (int64_t)sizeof(real);
    planes =
        tl_imax(planes, tl_block_bytes(TL_BLOCK_POOL_SMALL_TILE) / plane_bytes / LANES * LANES);
    job->block_planes = tl_imin(planes, whole_planes);
    job->blocks = tl_divide_up(whole_planes, job->block_planes);
}

static tl_status run_job(window_job *job)
{
    int64_t lanes = job->block_planes + (job->planes > LANES && job->planes % LANES ? LANES : 0);
    int64_t position_bytes = lanes * (int64_t)sizeof(real);
    tl_workspace part = {0}, space = {0};
    job->in_offset =
        tl_workspace_reserve(&part, job->packs_in ? job->in_positions : 0, position_bytes);
    job->out_offset =
        tl_workspace_reserve(&part, job->packs_out ? job->out_positions : 0, position_bytes);
    job->indices_offset =
        tl_workspace_reserve(&part, job->indices ? job->out_positions : 0, position_bytes);
    job->scratch_bytes = tl_imax(part.bytes, TL_BUFFER_ALIGNMENT);

    int64_t count = job->samples * job->blocks * job->tiles[0] * job->tiles[1] * job->tiles[2];
    int threads = (int)tl_imin(tl_threads_for(job->in->numel + job->out->numel, GRAIN), count);
    tl_workspace_reserve(&space, threads, job->scratch_bytes);
    TL_TRY(tl_workspace_acquire(&space));
    job->scratch = space.buffer.data;
    tl_parallel_ranges(threads, count, run_tiles, job);
    tl_buffer_release(&space.buffer);
    return TL_OK;
}

tl_status TL_TUNED(tl_run_windows)(const tl_kernel_call *call,
                                   void (*compute)(const tl_window_tile *tile))
{
    const tl_array *indices =
        call->id == TL_KERNEL_MAX_POOL ? tl_optional_array(call, TL_MAX_POOL_INDICES) : NULL;
    window_job job = {.out = &call->arrays[0],
                      .indices = indices,
                      .in = &call->arrays[call->output_count],
                      .compute = compute};
    TL_TRY(tl_window_table_of(call, &job.windows));
    plan(&job);
    bool window_is_huge = job.packs_in && job.in_positions > MAX_PACKED_POSITIONS;
    tl_status status = window_is_huge ? tl_run_reference_unless_half(call) : run_job(&job);
    tl_buffer_release(&job.windows.buffer);
    return status;
}
