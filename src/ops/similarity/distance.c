/* Distances between vectors. */
#include <tallow/similarity.h>

#include "ops/common/formula.h"

tl_tensor *tl_cosine_similarity(tl_tensor *x1, tl_tensor *x2, int64_t dim, double eps)
{
    TL_OPERATOR("cosine_similarity");
    TL_AUTOCAST(&x1, &x2);
    if (!TL_PRESENT(x1, x2))
        return NULL;
    tl_dtype dtype = tl_result_dtype(TL_TENSORS(x1, x2));
    if (!tl_is_floating(dtype))
        return tl_fail_null(TL_ERR_DTYPE, "x1 is %s and x2 is %s, but one must be floating point",
                            tl_dtype_name(x1->dtype), tl_dtype_name(x2->dtype));
    if (!(eps >= 0))
        return tl_fail_null(TL_ERR_ARGUMENT, "eps is %g, but must be at least 0", eps);
    tl_dims shape = tl_dims_of(tl_shape_of(x1));
    if (!tl_broadcast_with(&shape, tl_shape_of(x2)))
        return tl_fail_null(TL_ERR_SHAPE, "x1 %s and x2 %s do not broadcast",
                            tl_shape_string(x1).text, tl_shape_string(x2).text);
    tl_tensor *units[] = {x1, x2};
    for (int i = 0; i < 2; i++)
        units[i] =
            tl_normalize(tl_expand(tl_to_compute_dtype(dtype, units[i]), tl_dims_ints(&shape)), 2,
                         TL_INTS(dim), eps);
    return TL_RESULT(tl_cast(tl_sum_along(tl_mul(units[0], units[1]), dim), dtype));
}

tl_tensor *tl_pairwise_distance(tl_tensor *x1, tl_tensor *x2, double p, double eps, bool keepdim)
{
    TL_OPERATOR("pairwise_distance");
    TL_AUTOCAST(&x1, &x2);
    if (!TL_PRESENT(x1, x2))
        return NULL;
    tl_dtype dtype = tl_real_result_dtype(TL_TENSORS(x1, x2));
    tl_tensor *gaps = tl_sub(tl_to_compute_dtype(dtype, x1), tl_to_compute_dtype(dtype, x2));
    return TL_RESULT(
        tl_cast(tl_norm(tl_add(gaps, tl_number(eps)), p, TL_INTS(-1), keepdim), dtype));
}

tl_tensor *tl_pdist(tl_tensor *input, double p)
{
    TL_OPERATOR("pdist");
    TL_AUTOCAST(&input);
    if (!TL_PRESENT(input) || tl_check_kind(input, "input", TL_FLOATING))
        return NULL;
    if (tl_ndim(input) != 2)
        return tl_fail_null(TL_ERR_SHAPE, "input %s must be a matrix", tl_shape_string(input).text);
    if (!(p >= 0))
        return tl_fail_null(TL_ERR_ARGUMENT, "p is %g, but must be at least 0", p);
    tl_tensor *x = tl_widen(input);
    tl_tensor *pairs = tl_triu_indices(tl_size(input, 0), tl_size(input, 0), 1,
                                       &(tl_tensor_options){.device = tl_device_of(input)});
    tl_tensor *gaps = tl_sub(tl_index_select(x, 0, tl_select(pairs, 0, 0)),
                             tl_index_select(x, 0, tl_select(pairs, 0, 1)));
    /* Rows with no features are at distance 0 in every norm. */
    return TL_RESULT(tl_cast(tl_norm(gaps, input->numel ? p : 1, TL_INTS(1), false), input->dtype));
}
