/* tile, and repeat_interleave, which repeats each element. */
#include "ops/rearrange/checks.h"
#include "ops/views/view.h"
#include "tensor/meta.h"

tl_tensor *tl_tile(tl_tensor *input, tl_ints dims)
{
    TL_OPERATOR("tile");
    if (!TL_PRESENT(input) || tl_check_ints(dims, "dims"))
        return NULL;
    tl_dims repeats = {.count = (int)tl_imax(dims.count, input->layout.ndim)};
    for (int i = 0, given = dims.count - repeats.count; i < repeats.count; i++, given++)
        repeats.values[i] = given < 0 ? 1 : dims.values[given];
    return TL_RESULT(tl_repeat(input, tl_dims_ints(&repeats)));
}

/* The length that `repeats` gives `count` elements. */
static tl_status count_repeats(tl_tensor *repeats, int64_t count, tl_optional_int output_size,
                               int64_t *total)
{
    int64_t lowest, highest;
    TL_TRY(tl_check_kind(repeats, "repeats", TL_INTEGER));
    if (repeats->layout.ndim > 1 || (repeats->numel != 1 && repeats->numel != count))
        return tl_fail(TL_ERR_SHAPE, "repeats is %s, but must hold one count, or %" PRId64,
                       tl_shape_string(repeats).text, count);
    if (tl_is_meta(repeats) && repeats->numel != 1 && tl_int_or(output_size, -1) >= 0 &&
        output_size.value < INT64_MAX) {
        *total = output_size.value;
        return TL_OK;
    }
    TL_TRY(tl_read_integer_range(repeats, &lowest, &highest));
    if (lowest < 0 || highest > INT64_MAX / 16 / tl_imax(count, 1))
        return tl_fail(TL_ERR_ARGUMENT,
                       "repeats holds %" PRId64 ", but counts cannot be negative, or overflow",
                       lowest < 0 ? lowest : highest);
    *total = count * highest;
    if (lowest != highest)
        TL_TRY(tl_read(tl_sum(repeats), TL_I64, total, 1));
    if (tl_int_or(output_size, *total) == *total)
        return TL_OK;
    return tl_fail(TL_ERR_SHAPE, "output_size is %" PRId64 ", but the repeats add up to %" PRId64,
                   output_size.value, *total);
}

/* The source index of each output position: the number of runs that end at or before it. */
static tl_tensor *sources_of_repeats(tl_tensor *repeats, int64_t total)
{
    tl_tensor *ends = tl_cumsum(repeats, 0, TL_I64);
    tl_tensor *marks = tl_index_add_(tl_new_zeros(ends, TL_INTS(total + 1), NULL), 0, ends,
                                     tl_ones_like(ends, NULL));
    return tl_cumsum(tl_narrow(marks, 0, 0, total), 0, TL_I64);
}

tl_tensor *tl_repeat_interleave(tl_tensor *input, tl_operand *repeats, tl_optional_int dim,
                                tl_optional_int output_size)
{
    TL_OPERATOR("repeat_interleave");
    int axis;
    int64_t total = 0;
    tl_tensor *source = dim.given ? input : tl_flatten(input, 0, -1);
    if (!TL_PRESENT(repeats) || tl_wrap_existing_dim(source, tl_int_or(dim, 0), &axis) ||
        count_repeats(repeats, source->layout.shape[axis], output_size, &total))
        return NULL;
    if (repeats->numel != 1)
        return TL_RESULT(tl_index_select(source, axis, sources_of_repeats(repeats, total)));
    tl_tensor *singles = tl_unsqueeze(source, axis + 1);
    tl_dims shape = tl_dims_of(tl_shape(singles));
    if (!singles || tl_read(repeats, TL_I64, &shape.values[axis + 1], 1))
        return NULL;
    tl_tensor *runs = tl_clone(tl_expand(singles, tl_dims_ints(&shape)), TL_CONTIGUOUS_FORMAT);
    return TL_RESULT(tl_unlink_view(tl_flatten(runs, axis, axis + 1)));
}

tl_tensor *tl_repeated_indices(tl_tensor *repeats, tl_optional_int output_size)
{
    TL_OPERATOR("repeat_interleave");
    int64_t total = 0;
    if (tl_check_min_dims(repeats, 1) ||
        count_repeats(repeats, repeats->numel, output_size, &total))
        return NULL;
    return TL_RESULT(tl_cast(sources_of_repeats(repeats, total), repeats->dtype));
}
