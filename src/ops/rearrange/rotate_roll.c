/* roll, and the shorthands built on flip: rot90, fliplr and flipud. */
#include "ops/rearrange/checks.h"
#include "ops/views/view.h"

tl_tensor *tl_fliplr(tl_tensor *input)
{
    TL_OPERATOR("fliplr");
    return tl_check_min_dims(input, 2) ? NULL : TL_RESULT(tl_flip(input, TL_INTS(1)));
}

tl_tensor *tl_flipud(tl_tensor *input)
{
    TL_OPERATOR("flipud");
    return tl_check_min_dims(input, 1) ? NULL : TL_RESULT(tl_flip(input, TL_INTS(0)));
}

tl_tensor *tl_rot90(tl_tensor *input, int64_t k, tl_ints dims)
{
    TL_OPERATOR("rot90");
    const int64_t first_two[] = {0, 1};
    dims = dims.values ? dims : (tl_ints){first_two, 2};
    uint32_t named;
    if (tl_check_min_dims(input, 2) || tl_check_ints(dims, "dims"))
        return NULL;
    if (dims.count != 2)
        return tl_fail_null(TL_ERR_ARGUMENT, "dims is %s, but a plane has two dimensions",
                            tl_ints_string(dims).text);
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
    tl_tensors parts = tl_split_with_sizes(input, TL_INTS(size - moved, moved), axis);
    return parts.items ? tl_cat(TL_TENSORS(parts.items[1], parts.items[0]), axis) : NULL;
}

tl_tensor *tl_roll(tl_tensor *input, tl_ints shifts, tl_ints dims)
{
    TL_OPERATOR("roll");
    if (!TL_PRESENT(input) || tl_check_list(shifts, "shifts") || tl_check_list(dims, "dims"))
        return NULL;
    if (shifts.count != tl_imax(dims.count, 1))
        return tl_fail_null(TL_ERR_ARGUMENT,
                            "shifts is %s and dims %s, but needs one shift for each dimension, or "
                            "one alone",
                            tl_ints_string(shifts).text, tl_ints_string(dims).text);
    if (dims.count == 0)
        return TL_RESULT(tl_reshape_result(rolled(tl_flatten(input, 0, -1), shifts.values[0], 0),
                                           tl_shape_of(input)));
    for (int i = 0; i < dims.count; i++)
        input = rolled(input, shifts.values[i], dims.values[i]);
    return TL_RESULT(input);
}
