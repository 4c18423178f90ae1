/* The activation functions that have no kernel of their own. */
#include <float.h>

#include "ops/composed.h"
#include "ops/result_layout.h"

static tl_status check_real(tl_tensor *input)
{
    return TL_PRESENT(input) ? tl_check_kind(input, "input", TL_FLOATING) : tl_failure();
}

/* What a node saves of its input. In place, that is a copy if backward could need the values. */
static tl_tensor *kept_input(tl_tensor *input, bool inplace)
{
    return inplace ? tl_old_value(input, TL_NO_TENSORS) : input;
}

/* An elementwise function with at most one parameter, and its derivative. */
typedef struct {
    tl_derivative derivative;
    tl_tensor *(*formula)(tl_tensor *x, double parameter);
} activation;

static tl_tensor *saved_x(const tl_derivation *d)
{
    return tl_widen(d->saved[0]);
}

static double parameter_of(const tl_derivation *d)
{
    return *(const double *)d->args;
}

/* One node that saves only the input, in place of one for each step of the formula. */
static tl_tensor *as_one_node(const activation *op, tl_tensor *input, double parameter,
                              bool inplace)
{
    tl_dtype dtype = tl_real_result_dtype(TL_TENSORS(input));
    tl_tensor *y = op->formula(tl_computing_for(dtype, tl_detach(input)), parameter);
    tl_tensor *kept = kept_input(input, inplace);
    if (!kept)
        return NULL;
    return tl_deliver(
        inplace ? y : tl_laid_out_for(tl_cast(y, dtype), TL_TENSORS(input)),
        inplace ? input : TL_NONE,
        &(tl_recipe){&op->derivative, TL_TENSORS(input), TL_TENSORS(kept), TL_ARGS(parameter)});
}

static tl_tensor *within(tl_tensor *x, double bound)
{
    return tl_hardtanh(x, -bound, bound);
}

static const double selu_alpha = 1.6732632423543772848, selu_scale = 1.0507009873554804934;

/* The slope of a curve that is linear above zero, and `factor` exp(x / width) below. */
static tl_tensor *exponential_grad(const tl_derivation *d, double factor, double width)
{
    tl_tensor *x = saved_x(d), *g = tl_widen(d->grad), *is_linear = tl_gt(x, tl_number(0));
    tl_tensor *curve = tl_exp(tl_div(tl_where(is_linear, tl_number(0), x), tl_number(width)));
    return tl_where(is_linear, g, tl_mul(g, tl_times(curve, factor)));
}

static tl_tensor *selu(tl_tensor *x, double unused)
{
    return tl_times(tl_elu(x, selu_alpha), selu_scale);
}

static tl_tensor *selu_grad(const tl_derivation *d, int input)
{
    return tl_times(exponential_grad(d, selu_alpha, 1), selu_scale);
}

static tl_tensor *apply_selu(tl_tensor *input, bool inplace)
{
    static const activation op = {{"EluBackward0", selu_grad}, selu};
    return check_real(input) ? NULL : as_one_node(&op, input, 0, inplace);
}

tl_tensor *tl_selu(tl_tensor *input)
{
    TL_OPERATOR("selu");
    return TL_RESULT(apply_selu(input, false));
}

tl_tensor *tl_selu_(tl_tensor *input)
{
    TL_OPERATOR("selu_");
    return TL_RESULT(apply_selu(input, true));
}

static tl_tensor *celu(tl_tensor *x, double alpha)
{
    tl_tensor *is_linear = tl_gt(x, tl_number(0));
    tl_tensor *curve = tl_expm1(tl_div(tl_where(is_linear, tl_number(0), x), tl_number(alpha)));
    return tl_where(is_linear, x, tl_times(curve, alpha));
}

static tl_tensor *celu_grad(const tl_derivation *d, int input)
{
    return exponential_grad(d, 1, parameter_of(d));
}

static tl_tensor *apply_celu(tl_tensor *input, double alpha, bool inplace)
{
    static const activation op = {{"CeluBackward0", celu_grad}, celu};
    if (check_real(input))
        return NULL;
    if (alpha == 0)
        return tl_fail_null(TL_ERR_ARGUMENT, "alpha is 0, but the input is divided by it");
    return as_one_node(&op, input, alpha, inplace);
}

tl_tensor *tl_celu(tl_tensor *input, double alpha)
{
    TL_OPERATOR("celu");
    return TL_RESULT(apply_celu(input, alpha, false));
}

tl_tensor *tl_celu_(tl_tensor *input, double alpha)
{
    TL_OPERATOR("celu_");
    return TL_RESULT(apply_celu(input, alpha, true));
}

/* Beyond this, exp(-x) is zero in every dtype. Stopping there keeps Inf * 0 from making NaN. */
static const double mish_reach = 800;

static tl_tensor *mish_gate(tl_tensor *x)
{
    return tl_tanh(tl_softplus(x, 1, 20));
}

static tl_tensor *mish(tl_tensor *x, double unused)
{
    return tl_mul_(mish_gate(x), tl_hardtanh(x, -mish_reach, INFINITY));
}

/* t + x sigmoid(x) (1 - t^2), where t is the gate. */
static tl_tensor *mish_grad(const tl_derivation *d, int input)
{
    tl_tensor *x = within(saved_x(d), mish_reach), *t = mish_gate(x);
    return tl_mul(d->grad, tl_addcmul(t, tl_silu(x), tl_sub(tl_number(1), tl_square(t)), 1));
}

static tl_tensor *apply_mish(tl_tensor *input, bool inplace)
{
    static const activation op = {{"MishBackward0", mish_grad}, mish};
    return check_real(input) ? NULL : as_one_node(&op, input, 0, inplace);
}

tl_tensor *tl_mish(tl_tensor *input)
{
    TL_OPERATOR("mish");
    return TL_RESULT(apply_mish(input, false));
}

tl_tensor *tl_mish_(tl_tensor *input)
{
    TL_OPERATOR("mish_");
    return TL_RESULT(apply_mish(input, true));
}

static tl_tensor *sloped_grad(const tl_derivation *d, int input)
{
    tl_tensor *x = saved_x(d), *slopes = tl_widen(d->saved[1]), *g = tl_widen(d->grad);
    if (input == 1)
        return tl_mul(tl_clamp(x, TL_NONE, tl_number(0)), g);
    return tl_where(tl_gt(x, tl_number(0)), g, tl_mul(g, slopes));
}

/* The values of a leaky rectifier whose `slopes` broadcast to the input. */
static tl_tensor *sloped(tl_tensor *input, tl_tensor *slopes)
{
    tl_tensor *x = tl_widen(tl_detach(input)), *below = tl_hardtanh(x, -INFINITY, 0);
    return tl_cast(tl_addcmul_(tl_relu(x), below, tl_widen(tl_detach(slopes)), 1), input->dtype);
}

tl_tensor *tl_prelu(tl_tensor *input, tl_tensor *weight)
{
    TL_OPERATOR("prelu");
    if (check_real(input) || !TL_PRESENT(weight) || tl_check_same_dtype(input, weight, "weight"))
        return NULL;
    int64_t channels = tl_ndim(input) > 1 ? tl_size(input, 1) : 1;
    if (tl_ndim(weight) > 1 || (weight->numel != 1 && weight->numel != channels))
        return tl_fail_null(TL_ERR_SHAPE,
                            "got weight %s, but input %s needs one slope, or one for each of its "
                            "%" PRId64 " channels",
                            tl_shape_phrase(weight).text, tl_shape_phrase(input).text, channels);
    tl_dims shape = {tl_ndim(input)};
    for (int dim = 0; dim < shape.count; dim++)
        shape.values[dim] = dim == 1 ? weight->numel : 1;
    static const tl_derivative derivative = {"PreluKernelBackward0", sloped_grad};
    tl_tensors both = TL_TENSORS(input, tl_reshape(weight, tl_dims_ints(&shape)));
    return TL_RESULT(tl_record(tl_laid_out_like(sloped(input, both.items[1]), input),
                               &(tl_recipe){&derivative, .inputs = both, .saved = both}));
}

static tl_tensor *apply_rrelu(tl_tensor *input, double lower, double upper, bool training,
                              bool inplace)
{
    if (check_real(input))
        return NULL;
    if (!(lower <= upper))
        return tl_fail_null(TL_ERR_ARGUMENT, "lower is %g, but must be at most upper, %g", lower,
                            upper);
    if (!training)
        return (inplace ? tl_leaky_relu_ : tl_leaky_relu)(input, (lower + upper) / 2);
    tl_tensor *slopes = tl_new_beside(input, tl_compute_dtype(input->dtype), tl_shape_of(input));
    static const tl_derivative derivative = {"RreluWithNoiseBackward0", sloped_grad};
    tl_tensor *y = tl_in_row_major(sloped(input, tl_uniform_(slopes, lower, upper, NULL)));
    tl_tensors saved = TL_TENSORS(kept_input(input, inplace), slopes);
    return tl_deliver(tl_all_present(saved) ? y : NULL, inplace ? input : TL_NONE,
                      &(tl_recipe){&derivative, TL_TENSORS(input), saved});
}

tl_tensor *tl_rrelu(tl_tensor *input, double lower, double upper, bool training)
{
    TL_OPERATOR("rrelu");
    return TL_RESULT(tl_in_row_major(apply_rrelu(input, lower, upper, training, false)));
}

tl_tensor *tl_rrelu_(tl_tensor *input, double lower, double upper, bool training)
{
    TL_OPERATOR("rrelu_");
    return TL_RESULT(apply_rrelu(input, lower, upper, training, true));
}

/* The input gets the gradient outside the saved mask, and the value that inside it. */
static tl_tensor *masked_grad(const tl_derivation *d, int input)
{
    return input == 0 ? tl_where(d->saved[0], tl_number(0), d->grad)
                      : tl_where(d->saved[0], d->grad, tl_number(0));
}

static tl_tensor *apply_threshold(tl_tensor *input, tl_operand *threshold, tl_operand *value,
                                  bool inplace)
{
    if (!TL_PRESENT(input) || tl_check_kind(input, "input", TL_NUMERIC))
        return NULL;
    tl_tensor *is_low = tl_le(input, threshold);
    tl_tensors inputs = tl_requires_grad(value) ? TL_TENSORS(input, value) : TL_TENSORS(input);
    if (inplace && !tl_would_record(inputs))
        return tl_masked_fill_(input, is_low, value);
    static const tl_derivative derivative = {"ThresholdBackward0", masked_grad};
    tl_tensor *y =
        tl_fill_where(tl_detach(input), is_low, inputs.count > 1 ? tl_detach(value) : value);
    return tl_deliver(tl_laid_out_for(y, TL_TENSORS(input)), inplace ? input : TL_NONE,
                      &(tl_recipe){&derivative, inputs, TL_TENSORS(is_low)});
}

tl_tensor *tl_threshold(tl_tensor *input, tl_operand *threshold, tl_operand *value)
{
    TL_OPERATOR("threshold");
    return TL_RESULT(apply_threshold(input, threshold, value, false));
}

tl_tensor *tl_threshold_(tl_tensor *input, tl_operand *threshold, tl_operand *value)
{
    TL_OPERATOR("threshold_");
    return TL_RESULT(apply_threshold(input, threshold, value, true));
}

/* `moved` where |input| exceeds `lambd`, and zero elsewhere. Its slope there is 1. */
static tl_tensor *shrunk(const tl_derivative *derivative, tl_tensor *input, double lambd,
                         tl_tensor *moved)
{
    tl_tensor *is_near = tl_le(tl_abs(tl_detach(input)), tl_number(lambd));
    return tl_record(tl_laid_out_for(tl_where(is_near, tl_number(0), moved), TL_TENSORS(input)),
                     &(tl_recipe){derivative, TL_TENSORS(input), TL_TENSORS(is_near)});
}

tl_tensor *tl_hardshrink(tl_tensor *input, double lambd)
{
    TL_OPERATOR("hardshrink");
    static const tl_derivative derivative = {"HardshrinkBackward0", masked_grad};
    return check_real(input) ? NULL
                             : TL_RESULT(shrunk(&derivative, input, lambd, tl_detach(input)));
}

tl_tensor *tl_softshrink(tl_tensor *input, double lambd)
{
    TL_OPERATOR("softshrink");
    if (check_real(input))
        return NULL;
    if (!(lambd >= 0))
        return tl_fail_null(TL_ERR_ARGUMENT, "lambd is %g, but must be at least 0", lambd);
    static const tl_derivative derivative = {"SoftshrinkBackward0", masked_grad};
    tl_tensor *x = tl_detach(input), *moved = tl_sub_scaled(x, tl_sign(x), tl_number(lambd));
    return TL_RESULT(shrunk(&derivative, input, lambd, moved));
}

/* Near zero the difference would cancel, so the Taylor series stands in. */
static tl_tensor *tanhshrink(tl_tensor *x, double unused)
{
    static const double highest_first[] = {-21844.0 / 6081075, 1382.0 / 155925, -62.0 / 2835,
                                           17.0 / 315,         -2.0 / 15,       1.0 / 3};
    tl_tensor *squared = tl_square(x), *series = tl_zeros_like(x, NULL);
    for (size_t i = 0; i < sizeof highest_first / sizeof *highest_first; i++)
        series = tl_mul_(tl_add_(series, tl_number(highest_first[i])), squared);
    return tl_where(tl_lt(squared, tl_number(0.01)), tl_mul(series, x), tl_sub(x, tl_tanh(x)));
}

static tl_tensor *tanhshrink_grad(const tl_derivation *d, int input)
{
    return tl_mul(d->grad, tl_square(tl_tanh(saved_x(d))));
}

/* For the two that take integers too. */
static tl_tensor *as_one_real_node(const activation *op, tl_tensor *input)
{
    if (!TL_PRESENT(input) || tl_check_kind(input, "input", TL_NUMERIC))
        return NULL;
    return as_one_node(op, input, 0, false);
}

tl_tensor *tl_tanhshrink(tl_tensor *input)
{
    TL_OPERATOR("tanhshrink");
    static const activation op = {{"TanhshrinkBackward0", tanhshrink_grad}, tanhshrink};
    return TL_RESULT(as_one_real_node(&op, input));
}

static tl_tensor *softsign(tl_tensor *x, double unused)
{
    tl_tensor *finite = within(x, FLT_MAX);
    return tl_div(finite, tl_add(tl_abs(finite), tl_number(1)));
}

static tl_tensor *softsign_grad(const tl_derivation *d, int input)
{
    return tl_div(d->grad, tl_square(tl_add(tl_abs(saved_x(d)), tl_number(1))));
}

tl_tensor *tl_softsign(tl_tensor *input)
{
    TL_OPERATOR("softsign");
    static const activation op = {{"SoftsignBackward0", softsign_grad}, softsign};
    return TL_RESULT(as_one_real_node(&op, input));
}

/* For a sigmoid(b): s for the first half, and a s (1 - s) for the second. */
static tl_tensor *glu_grad(const tl_derivation *d, int input)
{
    int axis = *(const int *)d->args;
    int64_t half = tl_size(d->grad, axis);
    tl_tensor *x = saved_x(d), *gate = tl_sigmoid(tl_narrow(x, axis, half, half));
    tl_tensor *first = tl_mul(d->grad, gate);
    tl_tensor *second =
        tl_mul(tl_mul(first, tl_narrow(x, axis, 0, half)), tl_sub(tl_number(1), gate));
    return tl_cat(TL_TENSORS(first, second), axis);
}

tl_tensor *tl_glu(tl_tensor *input, int64_t dim)
{
    TL_OPERATOR("glu");
    int axis;
    if (check_real(input) || tl_wrap_dim(dim, tl_ndim(input), &axis))
        return NULL;
    if (tl_ndim(input) == 0 || tl_size(input, axis) % 2)
        return tl_fail_null(TL_ERR_SHAPE, "dim %d of input %s is halved, so its size must be even",
                            axis, tl_shape_phrase(input).text);
    int64_t half = tl_size(input, axis) / 2;
    tl_tensor *x = tl_widen(tl_detach(input)), *gate = tl_sigmoid(tl_narrow(x, axis, half, half));
    static const tl_derivative derivative = {"GluBackward0", glu_grad};
    return TL_RESULT(
        tl_record(tl_cast(tl_mul(tl_narrow(x, axis, 0, half), gate), input->dtype),
                  &(tl_recipe){&derivative, TL_TENSORS(input), TL_TENSORS(input), TL_ARGS(axis)}));
}

tl_tensor *tl_softmin(tl_tensor *input, int64_t dim, tl_dtype dtype)
{
    TL_OPERATOR("softmin");
    return TL_RESULT(tl_softmax(tl_neg(dtype ? tl_cast(input, dtype) : input), dim, TL_DTYPE_AUTO));
}

tl_tensor *tl_gumbel_softmax(tl_tensor *logits, double tau, bool hard, int64_t dim)
{
    TL_OPERATOR("gumbel_softmax");
    if (!TL_PRESENT(logits) || tl_check_kind(logits, "logits", TL_FLOATING))
        return NULL;
    if (!(tau > 0))
        return tl_fail_null(TL_ERR_VALUE, "tau is %g, but must be more than 0", tau);
    tl_tensor *chance = tl_new_beside(logits, tl_compute_dtype(logits->dtype), tl_shape_of(logits));
    chance = tl_at_least(tl_uniform_(chance, 0, 1, NULL), FLT_MIN);
    tl_tensor *noisy = tl_sub(tl_widen(logits), tl_log(tl_neg(tl_log(chance))));
    tl_tensor *y = tl_softmax(tl_div(noisy, tl_number(tau)), dim, TL_DTYPE_AUTO);
    if (hard) {
        tl_tensor *chosen = tl_argmax(y, TL_INT(dim), true);
        tl_tensor *one_hot = tl_scatter_(tl_zeros_like(y, NULL), dim, chosen, tl_number(1));
        y = tl_add(one_hot, tl_sub(y, tl_detach(y)));
    }
    return TL_RESULT(tl_cast(y, logits->dtype));
}
