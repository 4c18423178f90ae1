/* Softmin and Gumbel softmax. */
#include <float.h>

#include "ops/common/formula.h"

tl_tensor *tl_softmin(tl_tensor *input, int64_t dim, tl_dtype dtype)
{
    TL_OPERATOR("softmin");
    TL_AUTOCAST_RESULT(input, &dtype);
    return TL_RESULT(tl_softmax(tl_neg(dtype ? tl_cast(input, dtype) : input), dim, TL_DTYPE_AUTO));
}

tl_tensor *tl_gumbel_softmax(tl_tensor *logits, double tau, bool hard, int64_t dim)
{
    TL_OPERATOR("gumbel_softmax");
    TL_AUTOCAST(&logits);
    if (!TL_PRESENT(logits) || tl_check_kind(logits, "logits", TL_FLOATING))
        return NULL;
    if (!(tau > 0))
        return tl_fail_null(TL_ERR_VALUE, "tau is %g, but must be more than 0", tau);
    tl_tensor *chance =
        tl_new_on_device_of(logits, tl_compute_dtype(logits->dtype), tl_shape_of(logits));
    chance = tl_clamp_below(tl_uniform_(chance, 0, 1, NULL), FLT_MIN);
    tl_tensor *noisy = tl_sub(tl_widen(logits), tl_log(tl_neg(tl_log(chance))));
    tl_tensor *y = tl_softmax(tl_div(noisy, tl_number(tau)), dim, TL_DTYPE_AUTO);
    if (hard) {
        tl_tensor *chosen = tl_argmax(y, TL_INT(dim), true);
        tl_tensor *one_hot = tl_scatter_(tl_zeros_like(y, NULL), dim, chosen, tl_number(1));
        y = tl_add(one_hot, tl_sub(y, tl_detach(y)));
    }
    return TL_RESULT(tl_cast(y, logits->dtype));
}
