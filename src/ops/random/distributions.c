/* Distributions that are functions of uniform and normal values. They are computed in float64, so
 * that a uniform value practically never hits a singularity of the function. */
#include <float.h>

#include "ops/common/elementwise.h"
#include "ops/common/late_check.h"
#include "ops/common/result_layout.h"
#include "ops/random/random.h"
#include "tensor/meta.h"

static tl_tensor *standard(tl_distribution distribution, const tl_tensor *model,
                           tl_generator *generator)
{
    return tl_draw(tl_new_like(model, TL_F64), (tl_random_params){distribution, .b = 1}, generator);
}

/* With mean 1, and never zero. */
static tl_tensor *exponentials(const tl_tensor *model, tl_generator *generator)
{
    tl_tensor *logs = tl_log1p(tl_neg_(standard(TL_RANDOM_UNIFORM, model, generator)));
    return tl_clamp_(tl_neg_(logs), tl_number(DBL_MIN), TL_NONE);
}

static tl_status check_target(tl_tensor *input, tl_kind kinds, const char *name, double scale)
{
    if (!TL_PRESENT(input))
        return tl_failure();
    TL_TRY(tl_check_kind(input, "input", kinds));
    return scale > 0 ? TL_OK
                     : tl_fail(TL_ERR_ARGUMENT, "got %s=%g, but needs more than 0", name, scale);
}

tl_tensor *tl_exponential_(tl_tensor *input, double lambd, tl_generator *generator)
{
    TL_OPERATOR("exponential_");
    if (check_target(input, TL_FLOATING, "lambd", lambd))
        return NULL;
    tl_tensor *values = tl_div_(exponentials(input, generator), tl_number(lambd));
    return TL_RESULT(tl_copy_(input, values, false));
}

tl_tensor *tl_geometric_(tl_tensor *input, double p, tl_generator *generator)
{
    TL_OPERATOR("geometric_");
    if (check_target(input, TL_NUMERIC, "p", p))
        return NULL;
    if (p >= 1)
        return tl_fail_null(TL_ERR_ARGUMENT, "got p=%g, but needs less than 1", p);
    tl_tensor *waits = tl_div_(exponentials(input, generator), tl_number(-log1p(-p)));
    return TL_RESULT(tl_copy_(input, tl_add_(tl_floor_(waits), tl_integer(1)), false));
}

tl_tensor *tl_log_normal_(tl_tensor *input, double mean, double std, tl_generator *generator)
{
    TL_OPERATOR("log_normal_");
    if (check_target(input, TL_FLOATING, "std", std))
        return NULL;
    tl_tensor *logs = tl_normal_(tl_new_like(input, TL_F64), mean, std, generator);
    return TL_RESULT(tl_copy_(input, tl_exp_(logs), false));
}

tl_tensor *tl_cauchy_(tl_tensor *input, double median, double sigma, tl_generator *generator)
{
    TL_OPERATOR("cauchy_");
    if (check_target(input, TL_FLOATING, "sigma", sigma))
        return NULL;
    tl_tensor *above = standard(TL_RANDOM_NORMAL, input, generator);
    tl_tensor *ratios = tl_div_(above, standard(TL_RANDOM_NORMAL, input, generator));
    return TL_RESULT(
        tl_copy_(input, tl_add_(tl_mul_(ratios, tl_number(sigma)), tl_number(median)), false));
}

static const tl_derivative normal_derivative = {"NormalBackward0", tl_flat_grad};

static tl_status check_deviations(tl_tensor *std)
{
    if (!std || std->numel == 0)
        return tl_status_of(std);
    if (tl_is_queued(std))
        return tl_refuse_later(tl_logical_not(tl_ge(std, tl_integer(0))),
                               "std holds a value that is not at least 0");
    double lowest;
    TL_TRY(tl_read(tl_amin(std, TL_NO_INTS, false), TL_F64, &lowest, 1));
    return lowest >= 0 ? TL_OK
                       : tl_fail(TL_ERR_ARGUMENT, "std holds %g, but needs at least 0", lowest);
}

tl_tensor *tl_normal(tl_operand *mean, tl_operand *std, tl_generator *generator)
{
    TL_OPERATOR("normal");
    std = std == TL_NONE ? tl_number(1) : std;
    if (!TL_PRESENT(mean, std))
        return NULL;
    if (mean->is_number && std->is_number)
        return tl_fail_null(TL_ERR_TYPE, "mean and std are both numbers, so `size` must be given");
    tl_tensors wide = tl_broadcast_tensors(TL_TENSORS(tl_detach(mean), tl_detach(std)));
    tl_tensor *model = mean->is_number ? std : mean;
    if (!wide.items || tl_check_kind(model, mean->is_number ? "std" : "mean", TL_FLOATING) ||
        check_deviations(tl_detach(std)))
        return NULL;
    tl_tensor *values = tl_new_with_options(tl_shape(wide.items[0]), model, model->dtype,
                                            &(tl_tensor_options){tl_compute_dtype(model->dtype)});
    values = tl_mul_(tl_normal_(values, 0, 1, generator), tl_detach(std));
    values = tl_in_row_major(tl_cast(tl_add_(values, tl_detach(mean)), model->dtype));
    return TL_RESULT(tl_record(values, &(tl_node_spec){&normal_derivative, TL_TENSORS(mean, std)}));
}

tl_tensor *tl_normal_sized(double mean, double std, tl_ints size, tl_generator *generator,
                           const tl_tensor_options *options)
{
    TL_OPERATOR("normal");
    tl_tensor *blank = tl_new_with_options(size, TL_NONE, tl_default_dtype(), options);
    return TL_RESULT(tl_finish_creation(tl_normal_(blank, mean, std, generator), options));
}

/* The weights in float64, scaled so that each row's maximum is 1. */
static tl_tensor *checked_weights(tl_tensor *input)
{
    tl_tensor *weights = tl_cast(tl_detach(input), TL_F64);
    tl_tensor *peaks = tl_amax(weights, TL_INTS(-1), true);
    if (tl_is_meta(input))
        return weights;
    double lowest, highest, min_peak;
    if (tl_read(tl_amin(weights, TL_NO_INTS, false), TL_F64, &lowest, 1) ||
        tl_read(tl_amax(peaks, TL_NO_INTS, false), TL_F64, &highest, 1) ||
        tl_read(tl_amin(peaks, TL_NO_INTS, false), TL_F64, &min_peak, 1))
        return NULL;
    if (!(lowest >= 0 && isfinite(highest)))
        return tl_fail_null(TL_ERR_ARGUMENT,
                            "input holds %g, but weights must be finite and not negative",
                            lowest >= 0 ? highest : lowest);
    if (min_peak == 0)
        return tl_fail_null(TL_ERR_ARGUMENT, "a row of input %s is all zeros, so it has no outcome",
                            tl_shape_string(input).text);
    return tl_div(weights, peaks);
}

/* Inverse CDF sampling by binary search: counts the CDF values that do not exceed a uniform draw,
 * one bit of the count at a time. The last CDF value is 1, which always exceeds it. */
static tl_tensor *draws_with_replacement(tl_tensor *weights, tl_tensor *counts,
                                         tl_generator *generator)
{
    tl_tensor *sums = tl_cumsum(weights, -1, TL_F64);
    tl_tensor *cdf = tl_div(sums, tl_narrow(sums, -1, -1, 1));
    tl_tensor *uniforms = standard(TL_RANDOM_UNIFORM, counts, generator);
    int64_t last = tl_size(weights, -1) - 1;
    for (int64_t bit = INT64_C(1) << 62; bit > 0; bit /= 2) {
        if (bit > last)
            continue;
        tl_scope step = tl_scope_open();
        tl_tensor *probe =
            tl_clamp_(tl_add(counts, tl_integer(bit - 1)), TL_NONE, tl_integer(last));
        tl_tensor *is_beyond = tl_le(tl_gather(cdf, -1, probe), uniforms);
        counts = tl_scope_return(step, tl_add_(counts, tl_mul(is_beyond, tl_integer(bit))));
    }
    return counts;
}

tl_tensor *tl_multinomial(tl_tensor *input, int64_t num_samples, bool replacement,
                          tl_generator *generator)
{
    TL_OPERATOR("multinomial");
    if (!TL_PRESENT(input) || tl_check_kind(input, "input", TL_FLOATING))
        return NULL;
    int ndim = input->layout.ndim;
    if (ndim < 1 || ndim > 2 || input->layout.shape[ndim - 1] == 0)
        return tl_fail_null(TL_ERR_SHAPE, "input is %s, but must be a row of weights, or several",
                            tl_shape_string(input).text);
    tl_dims shape = tl_dims_of(tl_shape_of(input));
    if (num_samples < 1 || (!replacement && num_samples > shape.values[ndim - 1]))
        return tl_fail_null(TL_ERR_ARGUMENT,
                            "num_samples is %" PRId64 ", but must be positive and, without "
                            "replacement, at most the %" PRId64 " outcomes",
                            num_samples, shape.values[ndim - 1]);
    shape.values[ndim - 1] = num_samples;
    tl_tensor *zeros = tl_new_zeros(input, tl_dims_ints(&shape), &(tl_tensor_options){TL_I64});
    tl_tensor *weights = zeros && input->numel ? checked_weights(input) : NULL;
    if (!weights)
        return input->numel ? NULL : TL_RESULT(zeros);
    if (replacement)
        return TL_RESULT(draws_with_replacement(weights, zeros, generator));
    /* Sampling without replacement: the top k of weight / Exponential(1). */
    tl_tensor *speeds = tl_div_(weights, exponentials(weights, generator));
    return TL_RESULT(tl_copy_(zeros, tl_topk(speeds, num_samples, -1, true, true).indices, false));
}
