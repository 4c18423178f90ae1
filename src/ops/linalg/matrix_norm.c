/* Matrix norms. */
#include "ops/common/result_layout.h"
#include "ops/reduce/reduction.h"

/* The input as `dtype`, with the matrices' dimensions last. */
static tl_tensor *matrices_over(tl_tensor *input, tl_ints dim, tl_dtype dtype)
{
    uint32_t dims;
    if (!TL_PRESENT(input))
        return NULL;
    if (input->layout.ndim < 2 || dim.count != 2)
        return tl_fail_null(TL_ERR_SHAPE,
                            "got input %s and %d dimensions to reduce, but a matrix has two",
                            tl_shape_string(input).text, dim.count);
    return tl_wrap_dims(dim, input->layout.ndim, &dims)
               ? NULL
               : tl_movedim(tl_widen_to(input, dtype), dim, TL_INTS(-2, -1));
}

static tl_tensor *with_kept_dims(tl_tensor *norms, tl_ints dim, bool keepdim)
{
    if (!norms || !keepdim)
        return norms;
    tl_tensor *kept = tl_movedim(tl_unsqueeze(tl_unsqueeze(norms, -1), -1), TL_INTS(-2, -1), dim);
    return tl_unlink_view(kept);
}

tl_tensor *tl_matrix_norm_named(tl_tensor *input, const char *ord, tl_ints dim, bool keepdim,
                                tl_dtype dtype)
{
    TL_OPERATOR("matrix_norm");
    TL_AUTOCAST_RESULT(input, &dtype);
    bool is_nuclear = ord && strcmp(ord, "nuc") == 0;
    if (ord && !is_nuclear && strcmp(ord, "fro") != 0)
        return tl_fail_null(TL_ERR_ARGUMENT,
                            "ord is \"%s\", but must be \"fro\", \"nuc\" or a number", ord);
    tl_tensor *a = matrices_over(input, dim, dtype);
    tl_tensor *norms = is_nuclear ? tl_norm(tl_svdvals(a), 1, TL_INTS(-1), false)
                                  : tl_norm(a, 2, TL_INTS(-2, -1), false);
    norms = with_kept_dims(norms, dim, keepdim);
    return TL_RESULT(is_nuclear ? norms : tl_in_row_major(norms));
}

tl_tensor *tl_matrix_norm(tl_tensor *input, double ord, tl_ints dim, bool keepdim, tl_dtype dtype)
{
    TL_OPERATOR("matrix_norm");
    TL_AUTOCAST_RESULT(input, &dtype);
    if (fabs(ord) != 1 && fabs(ord) != 2 && !isinf(ord))
        return tl_fail_null(TL_ERR_ARGUMENT,
                            "ord is %g, but must be 1, 2 or inf, or the negative of one", ord);
    tl_tensor *a = matrices_over(input, dim, dtype);
    tl_tensor *sizes =
        fabs(ord) == 2 ? tl_svdvals(a) : tl_norm(a, 1, TL_INTS(isinf(ord) ? -1 : -2), false);
    if (!sizes)
        return NULL;
    tl_tensor *norms = ord > 0 && tl_size(sizes, -1) == 0
                           ? tl_sum_over(sizes, TL_INTS(-1), false, TL_DTYPE_AUTO)
                           : (ord > 0 ? tl_amax : tl_amin)(sizes, TL_INTS(-1), false);
    norms = with_kept_dims(norms, dim, keepdim);
    return TL_RESULT(fabs(ord) == 2 ? norms : tl_in_row_major(norms));
}
