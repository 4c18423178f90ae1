/* The forward pass and the input gradient of direct convolution.
 *
 *     pack:  the filters and the bias, once for all tasks
 *     run:   for each spatial tile:                  a task, or a few that share it
 *                for each pack of sources: pack the tile, with its halo and padding
 *                    for each channel block, and each phase:
 *                        GEMM: [pixels] x [taps x units] x [channels], starting from the bias
 *                    epilogue: unpack the accumulator into the target
 *
 * An NHWC target needs no accumulator, unless it is of half precision: the microkernel writes it in
 * place. */
#include "cpu/conv/direct.h"
#include "cpu/conv/epilogue.h"
#include "cpu/conv/sliding.h"

typedef struct {
    direct_conv d;
    tl_partition packs, channel_blocks; /* into tasks */
    bool writes_directly, is_non_temporal;
    int64_t filter_items; /* in a plane of filters, which is the GEMM's K; the bias is one more */
    int64_t filter_step;  /* between those planes */
    int64_t tasks;
    int thread_count;
    size_t taps_at, filter_runs_at, threads_at;
    size_t thread_bytes, packed_input_at, accum_at, pixels_at, source_runs_at, target_runs_at;

    /* Set by bind_plan(). */
    const tl_conv_job *job;
    const tl_array *bias;
    real *filters;
    int64_t *taps;
    tl_runs filter_runs;
    char *threads;
} forward_pass;

_Static_assert(sizeof(forward_pass) <= TL_CONV_STATE_BYTES, "the state must fit in a plan");

static real *filter_plane(const forward_pass *pass, int64_t channel_group, int64_t vector)
{
    return pass->filters + (channel_group * pass->d.vectors.total + vector) * pass->filter_step;
}

static void pack_filters(void *context, int64_t begin, int64_t end, int thread)
{
    const forward_pass *pass = context;
    const direct_conv *d = &pass->d;
    for (int64_t i = begin; i < end; i++) {
        channel_block b = {i / d->vectors.total, {i % d->vectors.total, 1}};
        real *plane = filter_plane(pass, b.channel_group, b.vectors.first);
        planes filters =
            tl_filter_planes(d, b.channel_group, b.vectors.first, (tl_range){0, d->units}, plane);
        tl_pack_planes(&pass->filter_runs, filters);
        if (pass->bias) {
            int64_t step = pass->bias->numel > 1 ? pass->bias->strides[0] : 0;
            planes bias = tl_channel_block_planes(d, b, tl_address_in(pass->bias, 0), step,
                                                  plane + pass->filter_items * LANES, 0);
            tl_pack_planes(&(tl_runs){&(tl_run){0, 0, 1}, 1}, bias);
        }
    }
}

/* What a task knows of its spatial tile. */
typedef struct {
    real *packed_input, *accum;
    int64_t *source_pixels, *target_pixels;
    tl_runs target_runs;
    int phase_count;
    tl_phase phases[TL_MAX_PHASES];
} tile_state;

static void multiply_channel_block(const forward_pass *pass, const tile_state *tile,
                                   channel_block b, planes target)
{
    const direct_conv *d = &pass->d;
    const real *filters = filter_plane(pass, b.channel_group, b.vectors.first);
    bool is_direct = pass->writes_directly;
    microkernel_args p = {
        .columns = is_direct ? target.channels : b.vectors.count * LANES,
        .a = tile->packed_input,
        .is_lanewise = d->lanes != TARGETS_IN_LANES,
        .a_vector_step = d->lanes == GROUPS_IN_LANES ? d->packed_step : 0,
        .b_depth_step = LANES,
        .b_vector_step = pass->filter_step,
        .c = is_direct ? target.array.data : target.buffer,
        .c_vector_step = is_direct ? LANES : d->accum_step,
        .addend = pass->bias ? filters + pass->filter_items * LANES : NULL,
        .addend_vector_step = pass->filter_step,
        .is_non_temporal = pass->is_non_temporal && is_direct,
    };
    const tl_axis *row = &d->tiling.axes[TL_TILE_AXES - 1];
    bool may_slide = p.is_lanewise && row->dilation == 1 && !row->is_im2col;
    for (const tl_phase *phase = tile->phases; phase < tile->phases + tile->phase_count; phase++) {
        p.rows = phase->pixels.count;
        p.a_rows = tile->source_pixels + phase->pixels.first;
        p.c_rows = tile->target_pixels + phase->pixels.first;
        p.depth = phase->taps.count * d->units;
        p.a_depth = pass->taps + phase->taps.first * d->units;
        p.b = filters + phase->taps.first * d->units * LANES;
        sliding_rows rows = {phase->row_pixels, row->source_stride, phase->row_taps, d->units,
                             row->is_transposed};
        if (!may_slide || !tl_multiply_sliding(&p, rows))
            tl_microkernel(&p);
    }
}

/* Computes the channel blocks that share the accumulator, and stores them. */
static void compute_channel_blocks(const forward_pass *pass, const tile_state *tile, int64_t pack,
                                   tl_range channel_blocks)
{
    const direct_conv *d = &pass->d;
    for (int64_t i = 0; i < channel_blocks.count; i++) {
        channel_block b = channel_block_at(d, pack, channel_blocks.first + i);
        multiply_channel_block(
            pass, tile, b,
            tl_target_planes(d, b, 1, tile->accum + i * accum_channel_block_step(d)));
    }
    planes target = tl_target_planes(d, channel_block_at(d, pack, channel_blocks.first),
                                     channel_blocks.count, tile->accum);
    if (d->lanes == SOURCES_IN_LANES)
        tl_unpack_lane_sums(&tile->target_runs, target);
    else if (!pass->writes_directly)
        (pass->is_non_temporal ? tl_unpack_planes_non_temporal
                               : tl_unpack_planes)(&tile->target_runs, target);
    if (pass->job->epilogue) {
        channel_block b = channel_block_at(d, pack, channel_blocks.first);
        int64_t within = b.vectors.first * (d->lanes == SOURCES_IN_LANES ? 1 : LANES);
        tl_finish_runs(pass->job, &tile->target_runs, target,
                       b.channel_group * d->target_channels + within);
    }
}

static void compute_tile(void *context, int64_t task, int64_t next, int thread)
{
    const forward_pass *pass = context;
    const direct_conv *d = &pass->d;
    tl_range channel_blocks = tl_take_range(pass->channel_blocks, &task);
    tl_range packs = tl_take_range(pass->packs, &task);
    tl_spatial_tile tile = tl_take_tile(&d->tiling, &task);

    char *local = pass->threads + (size_t)thread * pass->thread_bytes;
    tile_state state;
    state.packed_input = (real *)(local + pass->packed_input_at);
    state.accum = (real *)(local + pass->accum_at);
    state.source_pixels = (int64_t *)(local + pass->pixels_at);
    state.target_pixels = state.source_pixels + d->tiling.target_pixels;
    state.target_runs.items = (tl_run *)(local + pass->target_runs_at);
    state.phase_count =
        tl_list_pixels(&d->tiling, &tile, packed_unit(d), pass->writes_directly ? &d->target : NULL,
                       LANES, state.phases, state.source_pixels, state.target_pixels);
    if (!pass->writes_directly || pass->job->epilogue)
        tl_map_targets(&state.target_runs, &d->tiling, &tile, &d->target, LANES);
    tl_runs sources = {(tl_run *)(local + pass->source_runs_at)};
    tl_open_sources(d, &tile, d->units, &sources, state.packed_input);

    for (int64_t pack = packs.first; pack < packs.first + packs.count; pack++) {
        tl_pack_sources(d, &sources, pack, (tl_range){0, d->units}, state.packed_input);
        for (int64_t i = 0; i < channel_blocks.count; i += d->accum_channel_blocks)
            compute_channel_blocks(
                pass, &state, pack,
                (tl_range){channel_blocks.first + i,
                           tl_imin(d->accum_channel_blocks, channel_blocks.count - i)});
    }
}

/* Makes tasks of spatial tiles, then of groups, and last of channel blocks, which each pack the
 * spatial tile again. */
static void split_into_tasks(forward_pass *pass, int parts)
{
    direct_conv *d = &pass->d;
    int64_t wanted = tl_tasks_wanted(parts), packs = count_packs(d);
    tl_size_direct_tiles(d, false, d->units,
                         tl_divide_up(wanted, packs * channel_blocks_per_pack(d)));
    pass->packs = tl_partition_into(packs, tl_divide_up(wanted, d->tiling.tile_count), 1);
    int64_t missing = tl_divide_up(wanted, d->tiling.tile_count * pass->packs.count);
    if (d->lanes == TARGETS_IN_LANES && missing > d->vectors.count)
        d->vectors = tl_partition_into(d->vectors.total, missing, TILE_VECTORS);
    pass->channel_blocks = tl_partition_into(channel_blocks_per_pack(d), missing, 1);
}

void tl_plan_direct_forward(tl_conv_plan *plan, const tl_conv_job *job)
{
    forward_pass *pass = (forward_pass *)plan->state;
    direct_conv *d = &pass->d;
    lane_use lanes = d->lanes;
    split_into_tasks(pass, tl_threads_for_cycles(d->cost, job->parts));
    pass->tasks = d->tiling.tile_count * pass->packs.count * pass->channel_blocks.count;
    pass->thread_count = (int)tl_imin(tl_threads_for_cycles(d->cost, job->threads), pass->tasks);
    int64_t lane_step =
        d->target.channel_step * (lanes == GROUPS_IN_LANES ? d->target_channels : 1);
    bool has_whole_vectors =
        lanes != SOURCES_IN_LANES && lane_step == 1 && !is_half(d->target.dtype);
    const tl_array *out = &job->call->arrays[TL_CONV_RESULT];
    /* The epilogue needs the channels of a block to be neighbours. */
    plan->applies_epilogue = lanes != GROUPS_IN_LANES || d->target_channels == 1;
    pass->is_non_temporal = has_whole_vectors && !job->epilogue && is_worth_streaming(out->numel) &&
                            has_aligned_vectors(out, out->shape[1]) &&
                            (lanes == GROUPS_IN_LANES || d->groups == 1);
    /* Non-temporal stores need whole cache lines in order, which lanewise tiles and phases do not
     * write. */
    bool is_in_order =
        lanes == TARGETS_IN_LANES && d->tiling.axes[TL_TILE_AXES - 1].target_stride == 1;
    pass->writes_directly = has_whole_vectors && (!pass->is_non_temporal || is_in_order);
    pass->filter_items = d->tiling.taps * d->units;
    pass->filter_step = staggered((pass->filter_items + 1) * LANES);

    size_t *local = &pass->thread_bytes, *bytes = &plan->workspace_bytes;
    *local = 0;
    pass->packed_input_at =
        tl_reserve(local, count_packed_planes(d, d->units) * d->packed_step, sizeof(real));
    pass->accum_at = tl_reserve(
        local, pass->writes_directly ? 0 : d->accum_channel_blocks * accum_channel_block_step(d),
        sizeof(real));
    pass->pixels_at = tl_reserve(local, 2 * d->tiling.target_pixels, sizeof(int64_t));
    pass->source_runs_at = tl_reserve(local, tl_max_source_runs(&d->tiling), sizeof(tl_run));
    pass->target_runs_at = tl_reserve(local, tl_max_target_runs(&d->tiling), sizeof(tl_run));
    int64_t filter_planes = d->channel_groups * d->vectors.total;
    tl_reserve(&plan->packed_bytes, filter_planes, (size_t)pass->filter_step * sizeof(real));
    pass->taps_at = tl_reserve(bytes, pass->filter_items, sizeof(int64_t));
    pass->filter_runs_at = tl_reserve(bytes, max_filter_runs(d, d->units), sizeof(tl_run));
    pass->threads_at = tl_reserve(bytes, pass->thread_count, *local);
}

static void bind_plan(forward_pass *pass, const tl_conv_plan *plan, const tl_conv_job *job,
                      const void *packed, char *workspace)
{
    *pass = *(const forward_pass *)plan->state;
    bind_direct(&pass->d, job);
    pass->job = job;
    pass->bias = job->operands.bias;
    pass->filters = (real *)packed;
    pass->taps = (int64_t *)(workspace + pass->taps_at);
    pass->filter_runs.items = (tl_run *)(workspace + pass->filter_runs_at);
    pass->threads = workspace + pass->threads_at;
}

tl_status tl_pack_direct_forward(const tl_conv_plan *plan, const tl_conv_job *job, void *packed,
                                 void *workspace)
{
    forward_pass pass;
    bind_plan(&pass, plan, job, packed, workspace);
    tl_map_filters(&pass.d, pass.d.units, &pass.filter_runs);
    int64_t count = pass.d.channel_groups * pass.d.vectors.total;
    tl_parallel_for(tl_threads_for_cycles((double)(count * pass.filter_step), pass.thread_count),
                    count, pack_filters, &pass);
    return TL_OK;
}

tl_status tl_run_direct_forward(const tl_conv_plan *plan, const tl_conv_job *job,
                                const void *packed, void *workspace)
{
    forward_pass pass;
    bind_plan(&pass, plan, job, packed, workspace);
    const tl_array *out =
        &job->call->arrays[TL_CONV_RESULT]; /* may be aligned unlike the one planned for */
    pass.is_non_temporal = pass.is_non_temporal && has_aligned_vectors(out, out->shape[1]);
    tl_list_taps(&pass.d, pass.d.units, pass.taps);
    tl_run_tasks(pass.thread_count, pass.tasks, compute_tile, &pass);
    return TL_OK;
}
