/* Dropout is a product with a random mask, so multiplication gives its derivatives. */
#include "ops/random.h"

/* The mask varies along the first `varying_dims` dimensions, and is shared along the rest. */
static tl_tensor *drop(tl_tensor *input, double p, bool training, bool inplace, int varying_dims)
{
    if (!(p >= 0 && p <= 1))
        return tl_fail_null(TL_ERR_VALUE, "got p=%g, but a probability lies between 0 and 1", p);
    if (!training || p == 0)
        return input;
    if (tl_check_kind(input, "input", TL_FLOATING))
        return NULL;

    tl_dims shape = tl_dims_of(tl_shape_of(input));
    for (int d = varying_dims; d < shape.count; d++)
        shape.values[d] = 1;
    tl_tensor *mask = tl_new_beside(input, input->dtype, tl_dims_ints(&shape));
    tl_random_params kept = {TL_RANDOM_BERNOULLI, 1 - p, p < 1 ? 1 / (1 - p) : 0};
    mask = tl_draw(mask, kept, NULL);
    return inplace ? tl_mul_(input, mask) : tl_mul(input, mask);
}

static tl_tensor *refuse_dims(const tl_tensor *input, const char *needed)
{
    return tl_fail_null(TL_ERR_SHAPE, "got input %s, but needs %s dimensions",
                        tl_shape_phrase(input).text, needed);
}

tl_tensor *tl_dropout(tl_tensor *input, double p, bool training, bool inplace)
{
    TL_OPERATOR("dropout");
    if (!TL_PRESENT(input))
        return NULL;
    return TL_RESULT(drop(input, p, training, inplace, TL_MAX_DIMS));
}

tl_tensor *tl_dropout1d(tl_tensor *input, double p, bool training, bool inplace)
{
    TL_OPERATOR("dropout1d");
    if (!TL_PRESENT(input))
        return NULL;
    if (tl_ndim(input) != 2 && tl_ndim(input) != 3)
        return refuse_dims(input, "2 or 3");
    return TL_RESULT(drop(input, p, training, inplace, tl_ndim(input) - 1));
}

tl_tensor *tl_dropout2d(tl_tensor *input, double p, bool training, bool inplace)
{
    TL_OPERATOR("dropout2d");
    if (!TL_PRESENT(input))
        return NULL;
    if (tl_ndim(input) < 2)
        return refuse_dims(input, "at least 2");
    return TL_RESULT(drop(input, p, training, inplace, 2));
}

tl_tensor *tl_dropout3d(tl_tensor *input, double p, bool training, bool inplace)
{
    TL_OPERATOR("dropout3d");
    if (!TL_PRESENT(input))
        return NULL;
    if (tl_ndim(input) != 4 && tl_ndim(input) != 5)
        return refuse_dims(input, "4 or 5");
    return TL_RESULT(drop(input, p, training, inplace, tl_ndim(input) - 3));
}
