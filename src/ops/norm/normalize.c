/* Scaling vectors to unit norm. */
#include "ops/common/checks.h"
#include "ops/common/formula.h"

tl_tensor *tl_normalize(tl_tensor *input, double p, tl_ints dim, double eps)
{
    TL_OPERATOR("normalize");
    TL_AUTOCAST(&input);
    if (tl_check_floating(input, "input"))
        return NULL;
    tl_tensor *x = tl_widen(input);
    return TL_RESULT(
        tl_cast(tl_div(x, tl_clamp_below(tl_norm(x, p, dim, true), eps)), input->dtype));
}
