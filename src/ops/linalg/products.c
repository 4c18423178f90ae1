/* Products that are built from the matrix product, or from none. */
#include "ops/common/operator.h"

static tl_status check_ranks(tl_tensor *a, int a_dims, tl_tensor *b, int b_dims)
{
    if (!TL_PRESENT(a, b))
        return tl_failure();
    if (a->layout.ndim == a_dims && b->layout.ndim == b_dims)
        return TL_OK;
    return tl_fail(TL_ERR_SHAPE, "got shapes %s and %s, but needs %d and %d dimensions",
                   tl_shape_string(a).text, tl_shape_string(b).text, a_dims, b_dims);
}

tl_tensor *tl_mv(tl_tensor *input, tl_tensor *vec)
{
    TL_OPERATOR("mv");
    TL_AUTOCAST(&input, &vec);
    return TL_RESULT(check_ranks(input, 2, vec, 1) ? NULL : tl_matmul(input, vec));
}

tl_tensor *tl_outer(tl_tensor *input, tl_tensor *vec2)
{
    TL_OPERATOR("outer");
    return TL_RESULT(check_ranks(input, 1, vec2, 1) ? NULL : tl_mul(tl_unsqueeze(input, 1), vec2));
}

tl_tensor *tl_kron(tl_tensor *input, tl_tensor *other)
{
    TL_OPERATOR("kron");
    if (!TL_PRESENT(input, other))
        return NULL;
    int ndim = (int)tl_imax(input->layout.ndim, other->layout.ndim);
    if (2 * ndim > TL_MAX_DIMS)
        return tl_fail_null(TL_ERR_UNSUPPORTED, "got %d dimensions, but takes at most %d", ndim,
                            TL_MAX_DIMS / 2);
    tl_dims blocks = {2 * ndim}, within = {2 * ndim}, shape = {ndim};
    for (int dim = 0, pair = 0; dim < ndim; dim++, pair += 2) {
        int from_end = dim - ndim;
        blocks.values[pair] = -from_end > input->layout.ndim ? 1 : tl_size(input, from_end);
        within.values[pair + 1] = -from_end > other->layout.ndim ? 1 : tl_size(other, from_end);
        blocks.values[pair + 1] = within.values[pair] = 1;
        if (__builtin_mul_overflow(blocks.values[pair], within.values[pair + 1],
                                   &shape.values[dim]))
            return tl_fail_null(TL_ERR_SHAPE, "the product of %s and %s is too large",
                                tl_shape_string(input).text, tl_shape_string(other).text);
    }
    tl_tensor *products = tl_mul(tl_reshape(tl_as_if_copied(input), tl_dims_ints(&blocks)),
                                 tl_reshape(tl_as_if_copied(other), tl_dims_ints(&within)));
    return TL_RESULT(tl_reshape_result(products, tl_dims_ints(&shape)));
}

/* Components (1, 2, 0) for a `turn` of 1, and (2, 0, 1) for 2. */
static tl_tensor *rotate_components(tl_tensor *vectors, int dim, int turn)
{
    return tl_cat(
        TL_TENSORS(tl_narrow(vectors, dim, turn, 3 - turn), tl_narrow(vectors, dim, 0, turn)), dim);
}

tl_tensor *tl_cross(tl_tensor *input, tl_tensor *other, tl_optional_int dim)
{
    TL_OPERATOR("cross");
    TL_AUTOCAST(&input, &other);
    int axis = 0;
    if (!TL_PRESENT(input, other) || tl_check_same_dtype(input, other, "other") ||
        (dim.given && tl_wrap_dim(dim.value, input->layout.ndim, &axis)))
        return NULL;
    int ndim = input->layout.ndim;
    while (!dim.given && axis < ndim && input->layout.shape[axis] != 3)
        axis++;
    if (axis >= ndim || other->layout.ndim != ndim || input->layout.shape[axis] != 3 ||
        other->layout.shape[axis] != 3)
        return tl_fail_null(
            TL_ERR_SHAPE,
            "got shapes %s and %s, but needs equally many dimensions, and vectors of length 3",
            tl_shape_string(input).text, tl_shape_string(other).text);
    tl_tensor *a = tl_widen(input), *b = tl_widen(other);
    tl_tensor *ahead = tl_mul(rotate_components(a, axis, 1), rotate_components(b, axis, 2));
    return TL_RESULT(
        tl_cast(tl_sub(ahead, tl_mul(rotate_components(a, axis, 2), rotate_components(b, axis, 1))),
                input->dtype));
}

tl_tensor *tl_trace(tl_tensor *input)
{
    TL_OPERATOR("trace");
    TL_AUTOCAST(&input);
    if (TL_PRESENT(input) && input->layout.ndim != 2)
        return tl_fail_null(TL_ERR_SHAPE, "input has shape %s, but must be a matrix",
                            tl_shape_string(input).text);
    return TL_RESULT(tl_sum(tl_diagonal(input, 0, 0, 1)));
}
