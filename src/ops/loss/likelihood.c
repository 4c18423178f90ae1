/* Losses that compare distributions, or say how unlikely a target is under one. */
#include "ops/common/result_layout.h"
#include "ops/loss/loss.h"

tl_tensor *tl_kl_div(tl_tensor *input, tl_tensor *target, bool log_target, const char *reduction)
{
    TL_OPERATOR("kl_div");
    TL_AUTOCAST(&input, &target);
    if (!TL_PRESENT(input, target) || tl_check_kind(input, "input", TL_FLOATING) ||
        tl_check_kind(target, "target", TL_FLOATING))
        return NULL;
    tl_dtype dtype = tl_real_result_dtype(TL_TENSORS(input, target));
    tl_tensor *t = tl_to_compute_dtype(dtype, target), *zero = tl_number(0);
    tl_tensor *chances = log_target ? tl_exp(t) : t, *is_ruled_out = tl_eq(chances, zero);
    tl_tensor *logs = log_target ? t : tl_log(tl_where(is_ruled_out, tl_number(1), t));
    tl_tensor *gaps = tl_where(is_ruled_out, zero, tl_sub(logs, tl_to_compute_dtype(dtype, input)));
    tl_tensor *losses = tl_mul(chances, gaps);
    losses =
        tl_laid_out_for(losses, TL_TENSORS(losses)); /* PyTorch's extra kernel sets the strides */
    if (!reduction || strcmp(reduction, "batchmean") != 0)
        return TL_RESULT(tl_finish_loss(losses, reduction, dtype));
    int64_t batch = tl_ndim(input) ? tl_size(input, 0) : 1;
    return TL_RESULT(tl_cast(tl_div(tl_sum(losses), tl_integer(batch)), dtype));
}

/* log(n!) as n log n - n + log(2 pi n) / 2, and 0 up to n = 1. */
static tl_tensor *stirling(tl_tensor *n)
{
    tl_tensor *is_small = tl_le(n, tl_number(1)), *large = tl_where(is_small, tl_number(1), n);
    tl_tensor *leading = tl_mul(tl_add(large, tl_number(0.5)), tl_log(large));
    return tl_where(is_small, tl_number(0),
                    tl_add(tl_sub(leading, large), tl_number(log(2 * M_PI) / 2)));
}

tl_tensor *tl_poisson_nll_loss(tl_tensor *input, tl_tensor *target, bool log_input, bool full,
                               double eps, const char *reduction)
{
    TL_OPERATOR("poisson_nll_loss");
    TL_AUTOCAST(&input, &target);
    if (!TL_PRESENT(input, target))
        return NULL;
    tl_dtype dtype = tl_real_result_dtype(TL_TENSORS(input, target));
    tl_tensor *x = tl_to_compute_dtype(dtype, input), *counts = tl_to_compute_dtype(dtype, target);
    tl_tensor *log_rate = log_input ? x : tl_log(tl_add(x, tl_number(eps)));
    /* At an infinite rate the loss is Inf, so avoid Inf - Inf. */
    log_rate = tl_where(tl_eq(x, tl_number(INFINITY)), tl_number(0), log_rate);
    tl_tensor *losses = tl_sub(log_input ? tl_exp(x) : x, tl_mul_logarithm(counts, log_rate));
    return TL_RESULT(
        tl_finish_loss(full ? tl_add(losses, stirling(counts)) : losses, reduction, dtype));
}

/* `var`, in a shape that broadcasts to the input's. */
static tl_tensor *aligned_variance(tl_tensor *var, tl_tensor *input)
{
    double lowest, highest;
    if (tl_read_range_to_check(var, &lowest, &highest))
        return NULL;
    if (lowest < 0)
        return tl_fail_null(TL_ERR_VALUE, "var holds %g, but a variance is at least 0", lowest);
    int ndim = tl_ndim(input);
    if (ndim > 1 && tl_ints_equal(tl_shape_of(var), (tl_ints){input->layout.shape, ndim - 1}))
        return tl_unsqueeze(var, -1);
    if (tl_ndim(var) == 0 ||
        (tl_ndim(var) == ndim && tl_broadcasts_to(tl_shape_of(var), tl_shape_of(input))))
        return var;
    return tl_fail_null(TL_ERR_VALUE,
                        "got var %s, but needs the shape of input %s, perhaps with sizes of 1 or "
                        "without its last dimension",
                        tl_shape_string(var).text, tl_shape_string(input).text);
}

tl_tensor *tl_gaussian_nll_loss(tl_tensor *input, tl_tensor *target, tl_operand *var, bool full,
                                double eps, const char *reduction)
{
    TL_OPERATOR("gaussian_nll_loss");
    TL_AUTOCAST(&input, &target, &var);
    if (!TL_PRESENT(input, target, var))
        return NULL;
    tl_dtype dtype = tl_real_result_dtype(TL_TENSORS(input, target, var));
    tl_tensor *v = tl_to_compute_dtype(dtype, aligned_variance(var, input)),
              *floor = tl_number(eps);
    v = tl_where(tl_lt(v, floor), tl_add(tl_sub(v, tl_detach(v)), floor), v);
    tl_tensor *error =
        tl_sub(tl_to_compute_dtype(dtype, input), tl_to_compute_dtype(dtype, target));
    tl_tensor *doubled = tl_add(tl_mul(error, tl_div(error, v)), tl_log(v));
    if (full)
        doubled = tl_add(doubled, tl_number(log(2 * M_PI)));
    return TL_RESULT(tl_finish_loss(tl_mul_number(doubled, 0.5), reduction, dtype));
}

static tl_tensor *mul_logarithm_grad(const tl_backward_context *ctx, int input)
{
    tl_tensor *factor = ctx->saved[TL_SAVED_X], *logarithm = ctx->saved[TL_SAVED_Y];
    if (input == 1)
        return tl_mul(ctx->grad, factor);
    tl_tensor *is_indeterminate = tl_logical_and(tl_eq(factor, tl_number(0)), tl_isinf(logarithm));
    return tl_mul(ctx->grad, tl_where(is_indeterminate, tl_number(0), logarithm));
}

tl_tensor *tl_mul_logarithm(tl_tensor *factor, tl_tensor *logarithm)
{
    static const tl_elementwise_op op = {
        .derivative = {"MulBackward0", mul_logarithm_grad},
        .function = TL_MAP_MUL_LOGARITHM,
        .gives = TL_GIVES_REAL,
        .uses = {TL_USES_X | TL_USES_Y, TL_USES_X},
    };
    return tl_binary(&op, factor, logarithm);
}
