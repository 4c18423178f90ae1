/* Distances between all pairs of rows. */
#include "ops/common/elementwise.h"

/* Taken as zero where the distance is. */
static tl_tensor *root_grad(const tl_backward_context *ctx, int input)
{
    tl_tensor *roots = ctx->saved[0], *zero = tl_number(0);
    if (!tl_is_recording())
        return tl_map((tl_map_params){TL_MAP_RELU_GRAD},
                      TL_TENSORS(tl_addcdiv(zero, ctx->grad, roots, 0.5), roots));
    tl_tensor *is_zero = tl_eq(roots, zero);
    return tl_where(is_zero, zero,
                    tl_addcdiv(zero, ctx->grad, tl_where(is_zero, tl_number(1), roots), 0.5));
}

static const tl_derivative root_derivative = {"SqrtBackward0", root_grad};

/* Through |a|^2 + |b|^2 - 2 a.b, in float64 since the terms cancel for points that are close. */
static tl_tensor *distances_by_product(tl_tensor *x1, tl_tensor *x2)
{
    tl_tensor *a = tl_cast(tl_as_if_copied(x1), TL_F64), *b = tl_cast(tl_as_if_copied(x2), TL_F64);
    tl_tensor *a_squares = tl_sum_over(tl_square(a), TL_INTS(-1), true, TL_F64);
    tl_tensor *b_squares = tl_sum_over(tl_square(b), TL_INTS(-1), true, TL_F64);
    /* Two more columns let the product add the other terms. */
    a = tl_cat(TL_TENSORS(tl_mul(a, tl_number(-2)), a_squares, tl_ones_like(a_squares, NULL)), -1);
    b = tl_cat(TL_TENSORS(b, tl_ones_like(b_squares, NULL), b_squares), -1);
    tl_tensor *squares = tl_matmul(a, tl_transpose(b, -2, -1));
    tl_tensor *roots = tl_sqrt_(tl_relu(tl_detach(squares)));
    tl_node_spec spec = {&root_derivative, TL_TENSORS(squares), TL_TENSORS(roots)};
    return tl_to(tl_record(roots, &spec), &(tl_tensor_options){x1->dtype, .copy = true});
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
