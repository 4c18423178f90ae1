/* Distributions whose samplers loop. One draw gives each element the key of a stream of its own. */
#include <float.h>

#include "ops/common/formula.h"
#include "ops/common/late_check.h"
#include "ops/common/result_layout.h"
#include "ops/random/random.h"
#include "ops/special/special.h"

/* The least positive normal number of each floating dtype, and the gap below 1. */
static const struct {
    double tiny, gap;
} limits[TL_DTYPE_COUNT] = {
    [TL_F16] = {0x1p-14, 0x1p-11},
    [TL_BF16] = {FLT_MIN, 0x1p-8},
    [TL_F32] = {FLT_MIN, 0x1p-24},
    [TL_F64] = {DBL_MIN, 0x1p-53},
};

static tl_tensor *uniforms_like(tl_tensor *model, tl_generator *generator)
{
    tl_random_params unit = {TL_RANDOM_UNIFORM, .b = 1};
    return model ? tl_draw(tl_new_like(model, TL_F64), unit, generator) : NULL;
}

/* Implicit reparameterisation: the sample keeps its quantile as the shape moves. */
static tl_tensor *gamma_grad(const tl_backward_context *ctx, int input)
{
    return tl_mul(ctx->grad,
                  tl_gamma_quantile_slope(ctx->saved[TL_SAVED_Y], ctx->saved[TL_SAVED_OUTPUT]));
}

static tl_tensor *gammas(tl_tensor *shape, double floor, tl_generator *generator)
{
    static const tl_derivative derivative = {"StandardGammaBackward0", gamma_grad};
    return tl_special((tl_special_params){TL_SPECIAL_DRAW_GAMMA, .floor = floor}, &derivative,
                      TL_TENSORS(uniforms_like(shape, generator), shape));
}

tl_tensor *tl_standard_gamma(tl_tensor *input, tl_generator *generator)
{
    TL_OPERATOR("standard_gamma");
    if (tl_check_floating(input, "input"))
        return NULL;
    tl_tensor *values = gammas(input, limits[input->dtype].tiny, generator);
    return TL_RESULT(tl_in_row_major(tl_cast(values, input->dtype)));
}

/* Gamma variates over their sum. For a small shape a they underflow, so this takes logarithms of
 * Gamma(a + 1) U^(1 / a), which has the same distribution. */
tl_tensor *tl_sample_dirichlet(tl_tensor *input, tl_generator *generator)
{
    TL_OPERATOR("sample_dirichlet");
    if (tl_check_floating(input, "input"))
        return NULL;
    tl_tensor *a = tl_cast(input, TL_F64), *is_small = tl_lt(a, tl_integer(1));
    tl_tensor *logs = tl_log(gammas(tl_add(a, is_small), DBL_MIN, generator));
    tl_tensor *shrinks = tl_mul(tl_log1p(tl_neg(uniforms_like(a, generator))), is_small);
    logs = tl_add(logs, tl_div(shrinks, tl_clamp_below(a, 1e-300)));
    tl_tensor *shares = tl_clamp(tl_softmax(logs, -1, TL_F64), tl_number(limits[input->dtype].tiny),
                                 tl_number(1 - limits[input->dtype].gap));
    return TL_RESULT(tl_in_row_major(tl_cast(shares, input->dtype)));
}

static tl_status check_rates(tl_tensor *rates)
{
    if (tl_is_queued(rates))
        return tl_refuse_later(tl_logical_not(tl_ge(rates, tl_integer(0))),
                               "got a rate that is not at least 0");
    double lowest, highest;
    TL_TRY(tl_read_range_to_check(rates, &lowest, &highest));
    return lowest >= 0
               ? TL_OK
               : tl_fail(TL_ERR_ARGUMENT, "input holds %g, but a rate is at least 0", lowest);
}

tl_tensor *tl_poisson(tl_tensor *input, tl_generator *generator)
{
    TL_OPERATOR("poisson");
    static const tl_derivative derivative = {"PoissonBackward0", tl_flat_grad};
    if (tl_check_floating(input, "input") || check_rates(input))
        return NULL;
    tl_tensor *counts = tl_special((tl_special_params){TL_SPECIAL_DRAW_POISSON}, NULL,
                                   TL_TENSORS(uniforms_like(input, generator), tl_detach(input)));
    return TL_RESULT(tl_record(tl_in_row_major(tl_cast(counts, input->dtype)),
                               &(tl_node_spec){&derivative, TL_TENSORS(input)}));
}

tl_tensor *tl_binomial(tl_tensor *count, tl_tensor *prob, tl_generator *generator)
{
    TL_OPERATOR("binomial");
    if (tl_check_floating(count, "count") || tl_check_floating(prob, "prob"))
        return NULL;
    tl_tensor *n = tl_detach(count), *p = tl_detach(prob);
    tl_tensor *keys = uniforms_like(tl_eq(n, p), generator); /* in the shape of the two */
    tl_tensor *counts =
        tl_special((tl_special_params){TL_SPECIAL_DRAW_BINOMIAL}, NULL, TL_TENSORS(keys, n, p));
    return TL_RESULT(tl_in_row_major(tl_cast(counts, tl_result_dtype(TL_TENSORS(count, prob)))));
}
