/* Distances between all pairs of rows. */
#include "ops/common/formula.h"
#include "ops/common/late_check.h"

enum { X1, X2, DISTANCES };

static tl_tensor *distances_by_product(tl_tensor *x1, tl_tensor *x2);

/* The gradient is a difference of two products, which cancel unless the points are far apart beside
 * their size. Then the input's precision is enough. */
static tl_status choose_grad_dtype(tl_tensor *const saved[], tl_dtype *dtype)
{
    enum { MAX_CANCELLATION = 16 };
    *dtype = TL_F64;
    if (tl_is_recording() || tl_is_half(saved[X1]->dtype) || saved[DISTANCES]->numel == 0 ||
        tl_is_queued(saved[DISTANCES]))
        return TL_OK;
    tl_tensor *sizes = tl_norm(saved[X1], 2, TL_INTS(-1), false);
    double nearest, largest;
    TL_TRY(tl_read(tl_amin(saved[DISTANCES], TL_NO_INTS, false), TL_F64, &nearest, 1));
    TL_TRY(tl_read(tl_amax(sizes, TL_NO_INTS, false), TL_F64, &largest, 1));
    if (largest < MAX_CANCELLATION * nearest && nearest > 0x1p-20)
        *dtype = saved[X1]->dtype;
    return TL_OK;
}

/* With r the gradient over the distance, or zero where that is: a sum(r) - r b. */
static tl_status product_grads(const tl_backward_context *ctx)
{
    tl_tensor *const *saved = ctx->saved, *zero = tl_number(0);
    tl_dtype dtype;
    TL_TRY(choose_grad_dtype(saved, &dtype));
    tl_tensor *points[] = {tl_cast(saved[X1], dtype), tl_cast(saved[X2], dtype)};
    tl_tensor *grad = tl_cast(ctx->grad, dtype), *ratios;
    if (!TL_PRESENT(points[X1], points[X2]))
        return tl_failure();
    if (tl_is_recording()) {
        tl_tensor *distances = distances_by_product(points[X1], points[X2]);
        tl_tensor *is_zero = tl_eq(distances, zero);
        ratios = tl_where(is_zero, zero, tl_div(grad, tl_where(is_zero, tl_number(1), distances)));
    } else {
        ratios = tl_map((tl_map_params){TL_MAP_RELU_GRAD},
                        TL_TENSORS(tl_div(grad, saved[DISTANCES]), saved[DISTANCES]));
    }
    for (int input = X1; input <= X2; input++, ratios = tl_transpose(ratios, -2, -1))
        if (ctx->needs[input])
            ctx->results[input] =
                tl_sub(tl_mul(points[input], tl_sum_over(ratios, TL_INTS(-1), true, dtype)),
                       tl_matmul(ratios, points[1 - input]));
    return TL_OK;
}

/* Through |a|^2 + |b|^2 - 2 a.b, in float64 since the terms cancel for points that are close. */
static tl_tensor *distances_by_product(tl_tensor *x1, tl_tensor *x2)
{
    static const tl_derivative derivative = {"EuclideanDistBackward0", .grads = product_grads};
    tl_tensor *a = tl_cast(tl_detach(x1), TL_F64),
              *b = tl_transpose(tl_cast(tl_detach(x2), TL_F64), -2, -1);
    tl_tensor *squares = tl_matmul(a, b);
    tl_tensor *a_squares = tl_sum_over(tl_square(a), TL_INTS(-1), true, TL_F64);
    tl_tensor *b_squares = tl_sum_over(tl_square(b), TL_INTS(-2), true, TL_F64);
    squares = tl_add_(tl_sub_scaled(a_squares, squares, tl_number(2)), b_squares);
    tl_tensor *distances = tl_sqrt_(tl_relu_(squares));
    tl_tensor *result = tl_cast(distances, x1->dtype);
    tl_tensor *kept = tl_is_half(x1->dtype) ? distances : tl_detach(result);
    return tl_record(result, &(tl_node_spec){&derivative, TL_TENSORS(x1, x2),
                                             TL_TENSORS(tl_as_if_copied(x1), tl_as_if_copied(x2),
                                                        tl_as_if_copied(kept))});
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
