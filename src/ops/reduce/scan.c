/* Cumulative sums, products and extremes; differences and integrals. */
#include <float.h>

#include "ops/common/formula.h"
#include "ops/reduce/reduction.h"

static tl_tensor *reversed(tl_tensor *x, int dim)
{
    return tl_slice(x, dim, TL_NO_INT, TL_NO_INT, -1);
}

static tl_tensor *cumsum_grad(const tl_backward_context *ctx, int input)
{
    int dim = ((const tl_along_params *)ctx->args)->dim;
    if (tl_is_recording())
        return tl_flip(tl_cumsum(reversed(ctx->grad, dim), dim, TL_DTYPE_AUTO), TL_INTS(dim));
    tl_tensor *sums = tl_new_on_device_of(ctx->grad, ctx->grad->dtype, tl_shape_of(ctx->grad));
    return tl_result_if_ok(tl_launch(TL_KERNEL_CUMSUM, tl_compute_dtype(ctx->grad->dtype),
                                     TL_TENSORS(reversed(sums, dim)),
                                     TL_TENSORS(reversed(ctx->grad, dim)), ctx->args),
                           sums);
}

static const tl_derivative cumsum_derivative = {"CumsumBackward0", cumsum_grad};

tl_tensor *tl_cumsum(tl_tensor *input, int64_t dim, tl_dtype dtype)
{
    TL_OPERATOR("cumsum");
    TL_AUTOCAST_RESULT(input, &dtype);
    tl_along_params along = {0};
    if (!TL_PRESENT(input) || tl_wrap_dim(dim, input->layout.ndim, &along.dim))
        return NULL;
    if (input->layout.ndim == 0)
        return TL_RESULT(tl_sum_over(input, TL_NO_INTS, false, dtype));
    tl_tensor *terms = tl_accumulation_input(input, &dtype);
    tl_tensor *sums = tl_new_on_device_of(input, dtype, tl_shape_of(input));
    if (tl_launch(TL_KERNEL_CUMSUM, tl_compute_dtype(dtype), TL_TENSORS(sums), TL_TENSORS(terms),
                  &along))
        return NULL;
    return TL_RESULT(
        tl_record(sums, &(tl_node_spec){&cumsum_derivative, TL_TENSORS(terms), TL_ARGS(along)}));
}

tl_tensor *tl_cumsum_(tl_tensor *input, int64_t dim, tl_dtype dtype)
{
    TL_OPERATOR("cumsum_");
    return TL_RESULT(tl_overwrite(input, tl_cumsum(tl_old_value(input, TL_NO_TENSORS), dim,
                                                   dtype ? dtype : tl_dtype_of(input))));
}

typedef tl_tensor *combiner(tl_tensor *earlier, tl_tensor *later);

/* A Hillis-Steele scan: each round doubles the span that a result covers. There is no division, so
 * derivatives of every order hold at zeros too. */
static tl_tensor *scan(tl_tensor *x, int dim, combiner *combine)
{
    int64_t length = tl_ndim(x) ? tl_size(x, dim) : 1;
    if (length <= 1)
        return tl_clone(x, TL_CONTIGUOUS_FORMAT);
    for (int64_t run = 1; x && run < length; run *= 2) {
        tl_scope round = tl_scope_open();
        tl_tensor *joined =
            combine(tl_narrow(x, dim, 0, length - run), tl_narrow(x, dim, run, length - run));
        x = tl_scope_return(round, tl_cat(TL_TENSORS(tl_narrow(x, dim, 0, run), joined), dim));
    }
    return tl_contiguous(x, TL_CONTIGUOUS_FORMAT);
}

static tl_status find_axis(tl_tensor *input, int64_t dim, int *axis)
{
    *axis = 0;
    return TL_PRESENT(input) ? tl_wrap_dim(dim, input->layout.ndim, axis) : tl_failure();
}

/* x 2^exponents, in two steps since the power alone may overflow where the product does not. */
static tl_tensor *shifted(tl_tensor *x, tl_tensor *exponents)
{
    enum { FURTHEST = 2 * (DBL_MAX_EXP - 2) };
    tl_tensor *bounded = tl_clamp(exponents, tl_integer(-FURTHEST), tl_integer(FURTHEST));
    tl_tensor *half = tl_floor(tl_mul(bounded, tl_number(0.5)));
    return tl_mul(tl_mul(x, tl_exp2(half)), tl_exp2(tl_sub(bounded, half)));
}

/* A partial product of the scan could overflow where no prefix product does. Exact powers of two
 * are factored out so that every product stays near 1, and multiplied back afterwards. */
static tl_tensor *real_products(tl_tensor *factors, int axis)
{
    if (tl_ndim(factors) == 0 || factors->numel == 0)
        return tl_clone(factors, TL_CONTIGUOUS_FORMAT);
    tl_tensor *sizes =
        tl_nan_to_num(tl_log2(tl_abs(tl_detach(factors))), TL_REAL(0), TL_REAL(0), TL_REAL(0));
    tl_tensor *exponents = tl_round(tl_cumsum(sizes, axis, TL_F64));
    tl_tensor *steps =
        tl_diff(exponents, 1, axis, tl_zeros_like(tl_narrow(sizes, axis, 0, 1), NULL), TL_NONE);
    return shifted(scan(shifted(factors, tl_neg(steps)), axis, tl_mul), exponents);
}

tl_tensor *tl_cumprod(tl_tensor *input, int64_t dim, tl_dtype dtype)
{
    TL_OPERATOR("cumprod");
    TL_AUTOCAST_RESULT(input, &dtype);
    int axis;
    if (find_axis(input, dim, &axis))
        return NULL;
    dtype = dtype ? dtype : tl_is_floating(input->dtype) ? input->dtype : TL_I64;
    tl_tensor *factors = tl_cast(input, dtype);
    if (!tl_is_floating(dtype))
        return TL_RESULT(scan(factors, axis, tl_mul));
    return TL_RESULT(tl_cast(real_products(tl_cast(factors, TL_F64), axis), dtype));
}

tl_tensor *tl_cumprod_(tl_tensor *input, int64_t dim, tl_dtype dtype)
{
    TL_OPERATOR("cumprod_");
    return TL_RESULT(tl_overwrite(input, tl_cumprod(tl_old_value(input, TL_NO_TENSORS), dim,
                                                    dtype ? dtype : tl_dtype_of(input))));
}

tl_tensor *tl_logcumsumexp(tl_tensor *input, int64_t dim)
{
    TL_OPERATOR("logcumsumexp");
    int axis;
    if (find_axis(input, dim, &axis) || tl_check_kind(input, "input", TL_FLOATING))
        return NULL;
    return TL_RESULT(tl_cast(scan(tl_widen(input), axis, tl_logaddexp), input->dtype));
}

/* For each position, the index of the running maximum or minimum; the last one in a tie. */
static tl_tensor *running_arg_extreme(tl_tensor *input, int axis, combiner *extreme)
{
    tl_tensor_options indices = {.dtype = TL_I64, .device = input->storage->device};
    if (input->layout.ndim == 0)
        return tl_zeros_like(input, &indices);
    tl_tensor *x = tl_detach(input);
    tl_tensor *is_extreme = tl_logical_or(tl_eq(x, scan(x, axis, extreme)), tl_isnan(x));
    tl_tensor *places =
        tl_arange(TL_NONE, tl_integer(input->layout.shape[axis]), TL_NONE, &indices);
    for (int later = axis + 1; later < input->layout.ndim; later++)
        places = tl_unsqueeze(places, -1);
    return scan(tl_where(is_extreme, places, tl_integer(0)), axis, tl_maximum);
}

tl_selection tl_cummax(tl_tensor *input, int64_t dim)
{
    TL_OPERATOR("cummax");
    int axis;
    tl_tensor *indices =
        find_axis(input, dim, &axis) ? NULL : running_arg_extreme(input, axis, tl_maximum);
    return TL_SELECTION_RESULT(tl_gather(input, axis, indices), indices);
}

tl_selection tl_cummin(tl_tensor *input, int64_t dim)
{
    TL_OPERATOR("cummin");
    int axis;
    tl_tensor *indices =
        find_axis(input, dim, &axis) ? NULL : running_arg_extreme(input, axis, tl_minimum);
    return TL_SELECTION_RESULT(tl_gather(input, axis, indices), indices);
}

tl_tensor *tl_diff(tl_tensor *input, int64_t n, int64_t dim, tl_tensor *prepend, tl_tensor *append)
{
    TL_OPERATOR("diff");
    int axis;
    if (!prepend || !append || find_axis(input, dim, &axis))
        return NULL;
    if (input->layout.ndim == 0 || n < 0)
        return tl_fail_null(TL_ERR_ARGUMENT,
                            "got input %s and n = %" PRId64 ", but needs a dimension and n >= 0",
                            tl_shape_string(input).text, n);
    if (n == 0)
        return TL_RESULT(tl_clone(input, TL_PRESERVE_FORMAT));
    tl_tensor *x = prepend == TL_NONE ? input : tl_cat(TL_TENSORS(prepend, input), axis);
    x = append == TL_NONE ? x : tl_cat(TL_TENSORS(x, append), axis);
    combiner *less = tl_dtype_of(x) == TL_BOOL ? tl_logical_xor : tl_sub;
    do {
        x = less(tl_slice(x, axis, TL_INT(1), TL_NO_INT, 1),
                 tl_slice(x, axis, TL_NO_INT, TL_INT(-1), 1));
    } while (x && --n > 0 && x->layout.shape[axis] > 0);
    return TL_RESULT(x);
}

/* The gaps between samples at `x`, in a shape that broadcasts with `y`. */
static tl_tensor *gaps_along(const tl_tensor *y, tl_tensor *x, int axis)
{
    if (x->layout.ndim == 1 && x->numel != tl_size(y, axis))
        return tl_fail_null(TL_ERR_SHAPE,
                            "x is %s, but needs one value for each along dimension %d of y %s",
                            tl_shape_string(x).text, axis, tl_shape_string(y).text);
    for (int after = x->layout.ndim == 1 ? y->layout.ndim - 1 - axis : 0; after > 0; after--)
        x = tl_unsqueeze(x, -1);
    while (x && x->layout.ndim < y->layout.ndim)
        x = tl_unsqueeze(x, 0);
    return tl_diff(x, 1, axis, TL_NONE, TL_NONE);
}

tl_tensor *tl_trapezoid(tl_tensor *y, tl_tensor *x, double dx, int64_t dim)
{
    TL_OPERATOR("trapezoid");
    TL_AUTOCAST(&y);
    int axis;
    if (!TL_PRESENT(y) || tl_check_kind(y, "y", TL_NUMERIC) || tl_check_kind(x, "x", TL_NUMERIC) ||
        tl_wrap_dim(dim, y->layout.ndim, &axis))
        return NULL;
    if (y->layout.ndim == 0)
        return tl_fail_null(TL_ERR_INDEX, "y has no dimension to integrate along");
    if (tl_size(y, axis) == 0)
        return TL_RESULT(tl_sum_over(y, TL_INTS(axis), false, y->dtype));
    tl_dtype dtype = tl_real_result_dtype(x == TL_NONE ? TL_TENSORS(y) : TL_TENSORS(y, x));
    tl_tensor *heights = tl_to_compute_dtype(dtype, y);
    tl_tensor *sides = tl_add(tl_slice(heights, axis, TL_NO_INT, TL_INT(-1), 1),
                              tl_slice(heights, axis, TL_INT(1), TL_NO_INT, 1));
    tl_tensor *gaps =
        x == TL_NONE ? tl_number(dx) : tl_to_compute_dtype(dtype, gaps_along(y, x, axis));
    return TL_RESULT(tl_cast(tl_mul_number(tl_sum_along(tl_mul(sides, gaps), axis), 0.5), dtype));
}
