/* Between padded and packed batches of sequences. */
#include <tallow/recurrent.h>

#include "ops/common/operator.h"
#include "ops/recurrent/schedule.h"

/* Lengths to batch sizes, and back: for each n below the first of the descending `counts`, how many
 * of them exceed n. */
static tl_tensor *conjugate(const int64_t *counts, int64_t size)
{
    int64_t *exceeding = tl_scope_allocate((size_t)counts[0], sizeof *exceeding);
    for (int64_t n = 0; exceeding && n < counts[0]; n++) {
        while (counts[size - 1] <= n)
            size--;
        exceeding[n] = size;
    }
    return exceeding ? tl_from_values(exceeding, TL_I64, TL_INTS(counts[0])) : NULL;
}

/* For each packed row, its place among the rows of a padded batch that has these strides. */
static tl_tensor *padded_places(const tl_tensor *model, const int64_t *batch_sizes, int64_t steps,
                                int64_t step_stride, int64_t sample_stride)
{
    int64_t count = 0;
    for (int64_t step = 0; step < steps; step++)
        count += batch_sizes[step];
    int64_t *places = tl_scope_allocate((size_t)count, sizeof *places);
    for (int64_t step = 0, row = 0; places && step < steps; step++)
        for (int64_t sample = 0; sample < batch_sizes[step]; sample++)
            places[row++] = step * step_stride + sample * sample_stride;
    return tl_row_index(model, places, count);
}

static tl_tensor **pack(tl_tensor *input, tl_tensor *lengths, bool batch_first)
{
    if (!TL_PRESENT(input, lengths))
        return NULL;
    if (input->layout.ndim < 2 || input->numel == 0)
        return tl_fail_null(input->layout.ndim < 2 ? TL_ERR_INDEX : TL_ERR_SHAPE,
                            "input %s needs steps and a batch, and cannot be empty",
                            tl_shape_string(input).text);
    int64_t steps = tl_size(input, batch_first), batch = tl_size(input, !batch_first);
    const int64_t *counts = tl_read_descending(
        lengths, "lengths", "; in Python, enforce_sorted=False sorts the sequences");
    if (!counts)
        return NULL;
    if (lengths->numel != batch || counts[0] > steps)
        return tl_fail_null(TL_ERR_SHAPE,
                            "got %" PRId64 " lengths of up to %" PRId64
                            ", but input %s has %" PRId64 " sequences of %" PRId64 " steps",
                            lengths->numel, counts[0], tl_shape_string(input).text, batch, steps);
    tl_tensor *batch_sizes = conjugate(counts, batch);
    const int64_t *sizes = tl_read_descending(batch_sizes, "batch_sizes", "");
    if (!sizes)
        return NULL;
    tl_tensor *places =
        padded_places(input, sizes, counts[0], batch_first ? 1 : batch, batch_first ? steps : 1);
    return tl_list_of(TL_TENSORS(tl_index_select(tl_flatten(input, 0, 1), 0, places), batch_sizes));
}

tl_tensors tl_pack_padded_sequence(tl_tensor *input, tl_tensor *lengths, bool batch_first)
{
    TL_OPERATOR("pack_padded_sequence");
    return TL_LIST_RESULT(pack(input, lengths, batch_first));
}

static tl_tensor **pad(tl_tensor *data, tl_tensor *batch_sizes, bool batch_first, double value,
                       int64_t total_length)
{
    const tl_schedule *schedule = TL_PRESENT(data) ? tl_packed_schedule(batch_sizes, data) : NULL;
    const int64_t *sizes = schedule ? tl_read_descending(batch_sizes, "batch_sizes", "") : NULL;
    if (!sizes)
        return NULL;
    int64_t steps = total_length > 0 ? total_length : schedule->steps, batch = schedule->batch;
    bool overflow = false;
    tl_dims shape = tl_dims_of(tl_shape_of(data));
    shape.values[0] = tl_checked_mul(steps, batch, &overflow);
    if (overflow || steps < schedule->steps)
        return tl_fail_null(overflow ? TL_ERR_SHAPE : TL_ERR_VALUE,
                            "total_length %" PRId64 " does not fit %" PRId64
                            " sequences of up to %" PRId64 " steps",
                            steps, batch, schedule->steps);
    tl_tensor *rows =
        tl_full(tl_dims_ints(&shape), tl_number(value),
                &(tl_tensor_options){.dtype = data->dtype, .device = tl_device_of(data)});
    rows = tl_index_copy_(rows, 0, padded_places(data, sizes, schedule->steps, batch, 1), data);
    tl_tensor *padded = tl_unflatten(rows, 0, TL_INTS(steps, batch));
    padded = tl_unlink_view(batch_first ? tl_transpose(padded, 0, 1) : padded);
    return tl_list_of(TL_TENSORS(padded, conjugate(sizes, schedule->steps)));
}

tl_tensors tl_pad_packed_sequence(tl_tensor *data, tl_tensor *batch_sizes, bool batch_first,
                                  double padding_value, int64_t total_length)
{
    TL_OPERATOR("pad_packed_sequence");
    return TL_LIST_RESULT(pad(data, batch_sizes, batch_first, padding_value, total_length));
}
