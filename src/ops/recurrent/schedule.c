#include "ops/recurrent/schedule.h"

#include "ops/common/operator.h"

const int64_t *tl_read_descending(tl_tensor *counts, const char *role, const char *advice)
{
    if (!TL_PRESENT(counts))
        return NULL;
    if (counts->dtype != TL_I64 || counts->layout.ndim != 1 || counts->numel == 0)
        return tl_fail_null(counts->dtype == TL_I64 ? TL_ERR_SHAPE : TL_ERR_DTYPE,
                            "%s is %s %s, but must be an int64 vector that is not empty", role,
                            tl_dtype_name(counts->dtype), tl_shape_string(counts).text);
    int64_t *values = tl_scope_allocate((size_t)counts->numel, sizeof *values);
    if (!values || tl_read(counts, TL_I64, values, counts->numel))
        return NULL;
    for (int64_t i = 0; i < counts->numel; i++) {
        if (values[i] < 1)
            return tl_fail_null(TL_ERR_ARGUMENT, "%s has %" PRId64 ", but all must be positive",
                                role, values[i]);
        if (i > 0 && values[i] > values[i - 1])
            return tl_fail_null(TL_ERR_ARGUMENT,
                                "%s has %" PRId64 " after %" PRId64
                                ", but must be sorted in decreasing order%s",
                                role, values[i], values[i - 1], advice);
    }
    return values;
}

tl_schedule *tl_full_schedule(int64_t steps, int64_t batch)
{
    tl_schedule *schedule = tl_scope_allocate(1, sizeof *schedule);
    if (schedule)
        *schedule = (tl_schedule){.steps = steps, .batch = batch};
    return schedule;
}

tl_schedule *tl_packed_schedule(tl_tensor *batch_sizes, const tl_tensor *data)
{
    const int64_t *sizes = tl_read_descending(batch_sizes, "batch_sizes", "");
    if (!sizes)
        return NULL;
    tl_schedule head = {.steps = batch_sizes->numel, .batch = sizes[0], .is_packed = true};
    tl_schedule *schedule = tl_scope_allocate(1, tl_schedule_size(&head));
    if (!schedule)
        return NULL;
    *schedule = head;
    bool overflow = false;
    for (int64_t step = 0; step < head.steps; step++)
        schedule->starts[step + 1] = tl_checked_add(schedule->starts[step], sizes[step], &overflow);
    if (overflow || data->layout.ndim == 0 || schedule->starts[head.steps] != tl_size(data, 0))
        return tl_fail_null(TL_ERR_SHAPE, "batch_sizes must add up to the rows of the packed %s",
                            tl_shape_string(data).text);
    return schedule;
}

tl_step_rows tl_rows_of_turn(const tl_schedule *schedule, int64_t turn)
{
    if (turn < 0 || turn >= schedule->steps)
        return (tl_step_rows){0, 0};
    int64_t step = tl_step_of_turn(schedule, turn);
    const int64_t *starts = schedule->starts;
    return schedule->is_packed ? (tl_step_rows){starts[step], starts[step + 1] - starts[step]}
                               : (tl_step_rows){step * schedule->batch, schedule->batch};
}

tl_tensor *tl_alias_rows(tl_tensor *series, tl_step_rows rows)
{
    if (!tl_exists(series))
        return series;
    tl_layout layout = series->layout;
    layout.offset += rows.first * layout.strides[0];
    layout.shape[0] = rows.count;
    return tl_alias(series, &layout);
}

tl_tensors tl_split_steps(const tl_schedule *schedule, tl_tensor *series)
{
    if (series == TL_NONE)
        return TL_NO_TENSORS;
    if (!schedule->is_packed)
        return tl_split(series, schedule->batch, 0);
    int64_t *sizes = tl_scope_allocate((size_t)schedule->steps, sizeof *sizes);
    if (!sizes)
        return TL_FAILED_LIST;
    for (int64_t step = 0; step < schedule->steps; step++)
        sizes[step] = schedule->starts[step + 1] - schedule->starts[step];
    return tl_split_with_sizes(series, (tl_ints){sizes, (int)schedule->steps}, 0);
}

tl_tensor *tl_row_index(const tl_tensor *model, const int64_t *rows, int64_t count)
{
    if (!model || !rows)
        return NULL;
    return tl_to(tl_from_values(rows, TL_I64, TL_INTS(count)),
                 &(tl_tensor_options){.device = tl_device_of(model)});
}

tl_tensor *tl_states_before(const tl_schedule *schedule, tl_tensor *series, tl_tensor *initial)
{
    if (schedule->steps == 1)
        return initial;
    int64_t batch = schedule->batch, count = tl_size(series, 0);
    if (!schedule->is_packed && schedule->is_reversed)
        return tl_cat(TL_TENSORS(tl_narrow(series, 0, batch, count - batch), initial), 0);
    if (!schedule->is_packed)
        return tl_cat(TL_TENSORS(initial, tl_narrow(series, 0, 0, count - batch)), 0);
    int64_t *sources = tl_scope_allocate((size_t)count, sizeof *sources);
    for (int64_t turn = 0; sources && turn < schedule->steps; turn++) {
        tl_step_rows now = tl_rows_of_turn(schedule, turn);
        tl_step_rows last = tl_rows_of_turn(schedule, turn - 1);
        for (int64_t i = 0; i < now.count; i++)
            sources[now.first + i] = i < last.count ? batch + last.first + i : i;
    }
    return tl_index_select(tl_cat(TL_TENSORS(initial, series), 0), 0,
                           tl_row_index(series, sources, count));
}

tl_tensor *tl_final_states(const tl_schedule *schedule, tl_tensor *series)
{
    tl_step_rows last = tl_rows_of_turn(schedule, schedule->steps - 1);
    if (last.count == schedule->batch)
        return tl_narrow(series, 0, last.first, last.count);
    int64_t *ends = tl_scope_allocate((size_t)schedule->batch, sizeof *ends);
    for (int64_t turn = 0; ends && turn < schedule->steps; turn++) {
        tl_step_rows now = tl_rows_of_turn(schedule, turn);
        for (int64_t i = tl_rows_of_turn(schedule, turn + 1).count; i < now.count; i++)
            ends[i] = now.first + i;
    }
    return tl_index_select(series, 0, tl_row_index(series, ends, schedule->batch));
}
