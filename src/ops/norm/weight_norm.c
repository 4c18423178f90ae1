/* A weight as a magnitude times a direction. */
#include "ops/common/checks.h"
#include "ops/common/formula.h"
#include "ops/common/result_layout.h"

tl_tensor *tl_norm_except_dim(tl_tensor *v, double pow, int64_t dim)
{
    TL_OPERATOR("norm_except_dim");
    TL_AUTOCAST(&v);
    int kept;
    if (tl_check_floating(v, "v") || tl_wrap_dim(dim, tl_ndim(v), &kept))
        return NULL;
    if (dim == -1)
        return TL_RESULT(tl_norm(v, pow, TL_NO_INTS, false));
    if (tl_ndim(v) < 2)
        return TL_RESULT(tl_norm(tl_unsqueeze(v, -1), pow, TL_INTS(-1), false));
    tl_dims others = {0};
    for (int d = 0; d < tl_ndim(v); d++)
        if (d != kept)
            others.values[others.count++] = d;
    tl_order order = tl_row_major_order();
    if (kept <
        tl_ndim(v) - 1) { /* PyTorch's strides come from swapping `dim` to the front and back */
        order.dims[0] = (int8_t)kept;
        order.dims[kept] = 0;
    }
    return TL_RESULT(
        tl_in_order(tl_norm(kept ? tl_as_if_copied(v) : tl_as_if_dense(v, tl_row_major_order()),
                            pow, tl_dims_ints(&others), true),
                    order));
}

tl_tensor *tl_weight_norm(tl_tensor *v, tl_tensor *g, int64_t dim)
{
    TL_OPERATOR("weight_norm");
    if (tl_check_floating(v, "v") || !TL_PRESENT(g) || tl_check_same_dtype(v, g, "g"))
        return NULL;
    tl_tensor *x = tl_widen(v);
    return TL_RESULT(
        tl_cast(tl_mul(x, tl_div(tl_widen(g), tl_norm_except_dim(x, 2, dim))), v->dtype));
}
