/* Distances between all pairs of rows. */
#include "ops/common/operator.h"

/* Through |a|^2 + |b|^2 - 2 a.b, in float64 since the terms cancel for points that are close. */
static tl_tensor *distances_by_product(tl_tensor *x1, tl_tensor *x2)
{
    tl_tensor *a = tl_cast(tl_as_if_copied(x1), TL_F64),
              *b = tl_transpose(tl_cast(tl_as_if_copied(x2), TL_F64), -2, -1);
    tl_tensor *lengths = tl_add(tl_sum_over(tl_square(a), TL_INTS(-1), true, TL_F64),
                                tl_sum_over(tl_square(b), TL_INTS(-2), true, TL_F64));
    tl_tensor *squares = tl_sub_scaled(lengths, tl_matmul(a, b), tl_number(2));
    tl_tensor *is_zero = tl_le(squares, tl_number(0));
    tl_tensor *roots = tl_sqrt(tl_where(is_zero, tl_number(1), squares));
    return tl_cast(tl_where(is_zero, tl_number(0), roots), x1->dtype);
}

/* Halves the rows until their differences are few enough to hold at once. */
static tl_tensor *distances_by_differences(tl_tensor *x1, tl_tensor *x2, double p)
{
    TL_OPERATOR(NULL);
    enum { MAX_DIFFERENCES = 1 << 22 };
    if (!x1)
        return NULL;
    int64_t rows = tl_size(x1, -2), half = rows / 2;
    if (rows > 1 && (double)rows * (double)x2->numel > MAX_DIFFERENCES)
        return TL_RESULT(tl_cat(
            TL_TENSORS(distances_by_differences(tl_narrow(x1, -2, 0, half), x2, p),
                       distances_by_differences(tl_narrow(x1, -2, half, rows - half), x2, p)),
            -2));
    tl_tensor *differences = tl_sub(tl_unsqueeze(x1, -2), tl_unsqueeze(x2, -3));
    return TL_RESULT(tl_norm(differences, tl_size(x1, -1) ? p : 1, TL_INTS(-1), false));
}

tl_tensor *tl_cdist(tl_tensor *x1, tl_tensor *x2, double p, const char *compute_mode)
{
    TL_OPERATOR("cdist");
    TL_AUTOCAST(&x1, &x2);
    if (!TL_PRESENT(x1, x2) || tl_check_kind(x1, "x1", TL_FLOATING) ||
        tl_check_same_dtype(x1, x2, "x2"))
        return NULL;
    if (x1->layout.ndim < 2 || x2->layout.ndim < 2 || tl_size(x1, -1) != tl_size(x2, -1) ||
        !(p >= 0))
        return tl_fail_null(
            TL_ERR_SHAPE,
            "got shapes %s and %s and p = %g, but needs [..., P, M], [..., R, M] and p >= 0",
            tl_shape_string(x1).text, tl_shape_string(x2).text, p);
    enum { FEW_ROWS = 25 };
    bool multiplies = tl_imax(tl_size(x1, -2), tl_size(x2, -2)) > FEW_ROWS;
    if (compute_mode && strcmp(compute_mode, "use_mm_for_euclid_dist_if_necessary") != 0) {
        multiplies = strcmp(compute_mode, "use_mm_for_euclid_dist") == 0;
        if (!multiplies && strcmp(compute_mode, "donot_use_mm_for_euclid_dist") != 0)
            return tl_fail_null(TL_ERR_VALUE,
                                "compute_mode is \"%s\", but must be use_mm_for_euclid_dist, with "
                                "or without _if_necessary after it or donot_ before it",
                                compute_mode);
    }
    return TL_RESULT(p == 2 && multiplies ? distances_by_product(x1, x2)
                                          : distances_by_differences(x1, x2, p));
}
