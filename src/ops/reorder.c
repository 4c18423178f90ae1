/* Copies with the elements in another order, or repeated. */
#include "ops/late_check.h"
#include "ops/view_support.h"

static tl_status check_at_least(tl_tensor *input, int ndim)
{
    if (!TL_PRESENT(input))
        return tl_failure();
    if (input->layout.ndim >= ndim)
        return TL_OK;
    return tl_fail(TL_ERR_SHAPE, "input is %s, but needs %d or more dimensions",
                   tl_shape_phrase(input).text, ndim);
}

tl_tensor *tl_fliplr(tl_tensor *input)
{
    TL_OPERATOR("fliplr");
    return check_at_least(input, 2) ? NULL : TL_RESULT(tl_flip(input, TL_INTS(1)));
}

tl_tensor *tl_flipud(tl_tensor *input)
{
    TL_OPERATOR("flipud");
    return check_at_least(input, 1) ? NULL : TL_RESULT(tl_flip(input, TL_INTS(0)));
}

tl_tensor *tl_rot90(tl_tensor *input, int64_t k, tl_ints dims)
{
    TL_OPERATOR("rot90");
    const int64_t first_two[] = {0, 1};
    dims = dims.values ? dims : (tl_ints){first_two, 2};
    uint32_t named;
    if (check_at_least(input, 2) || tl_check_ints(dims, "dims"))
        return NULL;
    if (dims.count != 2)
        return tl_fail_null(TL_ERR_ARGUMENT, "dims is %s, but a plane has two dimensions",
                            tl_ints_phrase(dims).text);
    if (tl_wrap_dims(dims, input->layout.ndim, &named))
        return NULL;
    int64_t a = dims.values[0], b = dims.values[1], turns = k & 3;
    if (turns % 2 == 0)
        return TL_RESULT(turns ? tl_flip(input, dims) : tl_clone(input, TL_CONTIGUOUS_FORMAT));
    return TL_RESULT(tl_transpose_(tl_flip(input, TL_INTS(turns == 1 ? b : a)), a, b));
}

static tl_tensor *rolled(tl_tensor *input, int64_t shift, int64_t dim)
{
    int axis;
    if (tl_wrap_existing_dim(input, dim, &axis))
        return NULL;
    int64_t size = input->layout.shape[axis], moved = size ? (shift % size + size) % size : 0;
    return tl_cat(TL_TENSORS(tl_narrow(input, axis, size - moved, moved),
                             tl_narrow(input, axis, 0, size - moved)),
                  axis);
}

tl_tensor *tl_roll(tl_tensor *input, tl_ints shifts, tl_ints dims)
{
    TL_OPERATOR("roll");
    if (!TL_PRESENT(input) || tl_check_list(shifts, "shifts") || tl_check_list(dims, "dims"))
        return NULL;
    if (shifts.count != tl_greater(dims.count, 1))
        return tl_fail_null(TL_ERR_ARGUMENT,
                            "shifts is %s and dims %s, but needs one shift for each dimension, or "
                            "one alone",
                            tl_ints_phrase(shifts).text, tl_ints_phrase(dims).text);
    if (dims.count == 0)
        return TL_RESULT(tl_reshape_result(rolled(tl_flatten(input, 0, -1), shifts.values[0], 0),
                                           tl_shape_of(input)));
    for (int i = 0; i < dims.count; i++)
        input = rolled(input, shifts.values[i], dims.values[i]);
    return TL_RESULT(input);
}

tl_tensor *tl_tile(tl_tensor *input, tl_ints dims)
{
    TL_OPERATOR("tile");
    if (!TL_PRESENT(input) || tl_check_ints(dims, "dims"))
        return NULL;
    tl_dims repeats = {.count = (int)tl_greater(dims.count, input->layout.ndim)};
    for (int i = 0, given = dims.count - repeats.count; i < repeats.count; i++, given++)
        repeats.values[i] = given < 0 ? 1 : dims.values[given];
    return TL_RESULT(tl_repeat(input, tl_dims_ints(&repeats)));
}

/* Of integers; both are 0 if there are none. */
static tl_status read_range(tl_tensor *values, int64_t *least, int64_t *greatest)
{
    *least = *greatest = 0;
    if (values->numel == 0)
        return TL_OK;
    TL_TRY(tl_read(tl_amin(values, TL_NO_INTS, false), TL_I64, least, 1));
    return tl_read(tl_amax(values, TL_NO_INTS, false), TL_I64, greatest, 1);
}

/* The length that `repeats` gives `count` elements. */
static tl_status count_repeats(tl_tensor *repeats, int64_t count, tl_optional_int output_size,
                               int64_t *total)
{
    int64_t least, greatest;
    TL_TRY(tl_check_kind(repeats, "repeats", TL_INTEGER));
    if (repeats->layout.ndim > 1 || (repeats->numel != 1 && repeats->numel != count))
        return tl_fail(TL_ERR_SHAPE, "repeats is %s, but must hold one count, or %" PRId64,
                       tl_shape_phrase(repeats).text, count);
    TL_TRY(read_range(repeats, &least, &greatest));
    if (least < 0 || greatest > INT64_MAX / 16 / tl_greater(count, 1))
        return tl_fail(TL_ERR_ARGUMENT,
                       "repeats holds %" PRId64 ", but counts cannot be negative, or overflow",
                       least < 0 ? least : greatest);
    *total = count * greatest;
    if (least != greatest)
        TL_TRY(tl_read(tl_sum(repeats), TL_I64, total, 1));
    if (tl_int_or(output_size, *total) == *total)
        return TL_OK;
    return tl_fail(TL_ERR_SHAPE, "output_size is %" PRId64 ", but the repeats add up to %" PRId64,
                   output_size.value, *total);
}

/* Each place comes from the element whose number is that of the runs which end by there. */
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
    if (check_at_least(repeats, 1) || count_repeats(repeats, repeats->numel, output_size, &total))
        return NULL;
    return TL_RESULT(tl_cast(sources_of_repeats(repeats, total), repeats->dtype));
}

tl_tensor *tl_one_hot(tl_tensor *input, int64_t num_classes)
{
    TL_OPERATOR("one_hot");
    int64_t least = 0, greatest = 0;
    if (!TL_PRESENT(input) || tl_check_room_for_dims(input, 1))
        return NULL;
    if (input->dtype != TL_I64)
        return tl_fail_null(TL_ERR_DTYPE, "input is %s, but classes must be int64",
                            tl_dtype_name(input->dtype));
    if (input->numel == 0 && num_classes <= 0)
        return tl_fail_null(TL_ERR_ARGUMENT, "input %s is empty, so num_classes must be given",
                            tl_shape_phrase(input).text);
    bool is_left_to_scatter = num_classes > 0 && tl_is_queued(input);
    if (!is_left_to_scatter && read_range(input, &least, &greatest))
        return NULL;
    int64_t count = num_classes == -1 ? tl_lesser(greatest, INT64_MAX - 1) + 1 : num_classes;
    if (least < 0 || greatest >= count)
        return tl_fail_null(TL_ERR_ARGUMENT,
                            "input holds the class %" PRId64
                            ", but classes are at least 0 and less than num_classes, %" PRId64,
                            least < 0 ? least : greatest, count);
    tl_dims shape = tl_dims_of(tl_shape_of(input));
    shape.values[shape.count++] = count;
    return TL_RESULT(tl_scatter_(tl_new_zeros(input, tl_dims_ints(&shape), NULL), -1,
                                 tl_unsqueeze(input, -1), tl_integer(1)));
}
