#include "ops/norm/tracking.h"

static bool overlaps_any(const tl_tensor *tensor, tl_tensors others)
{
    for (int i = 0; i < others.count; i++)
        if (others.items[i] != TL_NONE && tl_overlap(tensor, others.items[i]))
            return true;
    return false;
}

/* The update then comes before the node is recorded and the output is computed. So it must not
 * change the operands, and saving those must not be able to fail or to run a hook. */
static bool can_update_while_measuring(const tl_tracking *t, tl_norm_inputs in)
{
    tl_tensor *all[] = {t->running.mean, t->running.variance, t->batches, in.x, in.weight, in.bias};
    if (t->running.mean == TL_NONE || !tl_is_fusion_enabled())
        return false;
    if (tl_is_recording() &&
        (tl_is_packing_saved_tensors() || tl_is_inference(in.x) || tl_is_inference(in.weight)))
        return false;
    for (int i = 0; i < 3; i++)
        if (all[i] != TL_NONE &&
            overlaps_any(all[i], (tl_tensors){all + i + 1, TL_COUNT_OF(all) - i - 1}))
            return false;
    return t->batches == TL_NONE || (t->batches->dtype == TL_I64 && t->batches->numel == 1 &&
                                     t->batches->storage->device == in.x->storage->device);
}

static tl_status note_update(tl_tracking *t)
{
    t->is_updated = true;
    TL_TRY(tl_status_of(tl_record_write(t->running.mean, NULL)));
    return tl_status_of(tl_record_write(t->running.variance, NULL));
}

tl_status tl_measure_batch(tl_norm_params params, tl_norm_inputs in, tl_tracking *t)
{
    tl_dtype dtype = tl_compute_dtype(in.x->dtype);
    params.running = t->update;
    tl_status status = TL_ERR_UNSUPPORTED;
    if (can_update_while_measuring(t, in))
        status = tl_launch_named(
            TL_KERNEL_BN_FUSED_STATS, dtype,
            TL_TENSORS([TL_BN_FUSED_STATS_MEAN] = in.mean,
                       [TL_BN_FUSED_STATS_VARIANCE] = in.variance,
                       [TL_BN_FUSED_STATS_RUNNING_MEAN] = t->running.mean,
                       [TL_BN_FUSED_STATS_RUNNING_VARIANCE] = t->running.variance,
                       [TL_BN_FUSED_STATS_BATCHES] = t->batches, [TL_BN_FUSED_STATS_X] = in.x),
            &params);
    if (status == TL_ERR_UNSUPPORTED)
        return tl_launch_named(
            TL_KERNEL_BN_STATS, dtype,
            TL_TENSORS([TL_BN_STATS_MEAN] = in.mean, [TL_BN_STATS_VARIANCE] = in.variance,
                       [TL_BN_STATS_X] = in.x),
            &params);
    TL_TRY(status);
    if (t->batches != TL_NONE)
        TL_TRY(tl_status_of(tl_record_write(t->batches, NULL)));
    return note_update(t);
}

static tl_tensor *average_over_samples(tl_tensor *values, int64_t channels)
{
    return tl_mean_over(tl_view(values, TL_INTS(-1, channels)), TL_INTS(0), false, TL_DTYPE_AUTO);
}

static tl_status update_running(tl_tracking *t, tl_statistics measured)
{
    int64_t channels = t->running.mean->numel;
    if (measured.mean->numel > channels)
        measured = (tl_statistics){average_over_samples(measured.mean, channels),
                                   average_over_samples(measured.variance, channels)};
    TL_TRY(tl_launch_named(
        TL_KERNEL_RUNNING_STATS, TL_F64,
        TL_TENSORS([TL_RUNNING_MEAN] = t->running.mean, [TL_RUNNING_VARIANCE] = t->running.variance,
                   [TL_RUNNING_BATCH_MEAN] = measured.mean,
                   [TL_RUNNING_BATCH_VARIANCE] = measured.variance),
        &t->update));
    return note_update(t);
}

tl_status tl_finish_tracking(tl_tracking *t, tl_statistics measured)
{
    if (t->is_updated)
        return TL_OK;
    if (t->running.mean != TL_NONE && measured.mean->numel > 0)
        TL_TRY(update_running(t, measured));
    return t->batches == TL_NONE ? TL_OK : tl_status_of(tl_add_(t->batches, tl_integer(1)));
}
