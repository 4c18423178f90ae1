/* Dropout that keeps the mean and variance of SELU's outputs. */
#include "ops/random/dropout.h"
#include "ops/random/random.h"

/* scale (kept (x + depth) - (1 - p) depth), where -depth is the SELU's lower limit. */
static tl_tensor *to_selu_limit(tl_tensor *input, tl_tensor *empty_mask, double p, bool inplace)
{
    const double depth = 1.7580993408473766;
    double scale = p < 1 ? 1 / sqrt((depth * depth * p + 1) * (1 - p)) : 0;
    tl_tensor *mask = tl_draw(empty_mask, (tl_random_params){TL_RANDOM_BERNOULLI, 1 - p, 1}, NULL);
    tl_tensor *kept = tl_mul(tl_widen(mask), tl_number(scale));
    tl_tensor *shift = tl_mul(tl_sub(kept, tl_number((1 - p) * scale)), tl_number(depth));
    tl_tensor *y =
        p < 1 ? tl_add(tl_mul(tl_widen(input), kept), shift) : tl_mul(tl_widen(input), kept);
    return inplace ? tl_copy_(input, y, false) : tl_cast(y, input->dtype);
}

tl_tensor *tl_alpha_dropout(tl_tensor *input, double p, bool training)
{
    TL_OPERATOR("alpha_dropout");
    return TL_RESULT(tl_apply_dropout(to_selu_limit, input, p, training, false, TL_MAX_DIMS));
}

tl_tensor *tl_alpha_dropout_(tl_tensor *input, double p, bool training)
{
    TL_OPERATOR("alpha_dropout_");
    return TL_RESULT(tl_apply_dropout(to_selu_limit, input, p, training, true, TL_MAX_DIMS));
}

static tl_tensor *apply_feature_alpha_dropout(tl_tensor *input, double p, bool training,
                                              bool inplace)
{
    if (!TL_PRESENT(input))
        return NULL;
    if (training && tl_ndim(input) < 2)
        return tl_refuse_dropout_dims(input, "at least 2");
    return tl_apply_dropout(to_selu_limit, input, p, training, inplace, 2);
}

tl_tensor *tl_feature_alpha_dropout(tl_tensor *input, double p, bool training)
{
    TL_OPERATOR("feature_alpha_dropout");
    return TL_RESULT(apply_feature_alpha_dropout(input, p, training, false));
}

tl_tensor *tl_feature_alpha_dropout_(tl_tensor *input, double p, bool training)
{
    TL_OPERATOR("feature_alpha_dropout_");
    return TL_RESULT(apply_feature_alpha_dropout(input, p, training, true));
}
