/* Dropout is a product with a random mask, so multiplication gives its derivatives. */
#include "ops/random/dropout.h"
#include "ops/common/result_layout.h"
#include "ops/random/random.h"

static tl_tensor *to_zero(tl_tensor *input, tl_tensor *empty_mask, double p, bool inplace)
{
    tl_random_params kept = {TL_RANDOM_BERNOULLI, 1 - p, p < 1 ? 1 / (1 - p) : 0};
    tl_tensor *mask = tl_draw(empty_mask, kept, NULL);
    return inplace ? tl_mul_(input, mask) : tl_mul(input, mask);
}

tl_tensor *tl_apply_dropout(tl_dropout_function *apply, tl_tensor *input, double p, bool training,
                            bool inplace, int varying_dims)
{
    if (!TL_PRESENT(input))
        return NULL;
    if (!(p >= 0 && p <= 1))
        return tl_fail_null(TL_ERR_VALUE, "got p=%g, but a probability lies between 0 and 1", p);
    if (!training || p == 0)
        return input;
    if (tl_check_kind(input, "input", TL_FLOATING))
        return NULL;

    tl_dims shape = tl_dims_of(tl_shape_of(input));
    for (int d = varying_dims; d < shape.count; d++)
        shape.values[d] = 1;
    tl_tensor *y =
        apply(input, tl_new_on_device_of(input, input->dtype, tl_dims_ints(&shape)), p, inplace);
    return inplace || varying_dims < TL_MAX_DIMS ? y : tl_laid_out_for(y, TL_TENSORS(input));
}

tl_tensor *tl_refuse_dropout_dims(const tl_tensor *input, const char *needed)
{
    return tl_fail_null(TL_ERR_SHAPE, "got input %s, but needs %s dimensions",
                        tl_shape_string(input).text, needed);
}

tl_tensor *tl_dropout(tl_tensor *input, double p, bool training)
{
    TL_OPERATOR("dropout");
    return TL_RESULT(tl_apply_dropout(to_zero, input, p, training, false, TL_MAX_DIMS));
}

tl_tensor *tl_dropout_(tl_tensor *input, double p, bool training)
{
    TL_OPERATOR("dropout_");
    return TL_RESULT(tl_apply_dropout(to_zero, input, p, training, true, TL_MAX_DIMS));
}

static tl_tensor *apply_dropout1d(tl_tensor *input, double p, bool training, bool inplace)
{
    if (!TL_PRESENT(input))
        return NULL;
    if (tl_ndim(input) != 2 && tl_ndim(input) != 3)
        return tl_refuse_dropout_dims(input, "2 or 3");
    return tl_apply_dropout(to_zero, input, p, training, inplace, tl_ndim(input) - 1);
}

tl_tensor *tl_dropout1d(tl_tensor *input, double p, bool training)
{
    TL_OPERATOR("dropout1d");
    return TL_RESULT(apply_dropout1d(input, p, training, false));
}

tl_tensor *tl_dropout1d_(tl_tensor *input, double p, bool training)
{
    TL_OPERATOR("dropout1d_");
    return TL_RESULT(apply_dropout1d(input, p, training, true));
}

static tl_tensor *apply_dropout2d(tl_tensor *input, double p, bool training, bool inplace)
{
    if (!TL_PRESENT(input))
        return NULL;
    if (tl_ndim(input) < 2)
        return tl_refuse_dropout_dims(input, "at least 2");
    return tl_apply_dropout(to_zero, input, p, training, inplace, 2);
}

tl_tensor *tl_dropout2d(tl_tensor *input, double p, bool training)
{
    TL_OPERATOR("dropout2d");
    return TL_RESULT(apply_dropout2d(input, p, training, false));
}

tl_tensor *tl_dropout2d_(tl_tensor *input, double p, bool training)
{
    TL_OPERATOR("dropout2d_");
    return TL_RESULT(apply_dropout2d(input, p, training, true));
}

static tl_tensor *apply_dropout3d(tl_tensor *input, double p, bool training, bool inplace)
{
    if (!TL_PRESENT(input))
        return NULL;
    if (tl_ndim(input) != 4 && tl_ndim(input) != 5)
        return tl_refuse_dropout_dims(input, "4 or 5");
    return tl_apply_dropout(to_zero, input, p, training, inplace, tl_ndim(input) - 3);
}

tl_tensor *tl_dropout3d(tl_tensor *input, double p, bool training)
{
    TL_OPERATOR("dropout3d");
    return TL_RESULT(apply_dropout3d(input, p, training, false));
}

tl_tensor *tl_dropout3d_(tl_tensor *input, double p, bool training)
{
    TL_OPERATOR("dropout3d_");
    return TL_RESULT(apply_dropout3d(input, p, training, true));
}
