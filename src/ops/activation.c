/* Activation functions. */
#include "ops/elementwise.h"
#include "ops/result_layout.h"

static tl_tensor *activate(const tl_elementwise_op *op, tl_tensor *input, double a, double b,
                           bool inplace)
{
    return inplace ? tl_elementwise_into(input, op, TL_TENSORS(input), a, b)
                   : tl_elementwise(op, TL_TENSORS(input), a, b);
}

/* For a derivative that can work from either: in place it is the output that is kept. */
static tl_tensor *input_or_output(const tl_derivation *d)
{
    return d->saved[TL_SAVED_OUTPUT] != TL_NONE ? d->saved[TL_SAVED_OUTPUT] : d->saved[TL_SAVED_X];
}

static tl_tensor *one_minus(tl_tensor *x)
{
    return tl_sub(tl_number(1), x);
}

/* The input, for a slope that is at its limits before this bound, and whose formula would meet
 * Inf * 0 beyond it. */
static tl_tensor *bounded_input(const tl_derivation *d)
{
    return tl_hardtanh(d->saved[TL_SAVED_X], -800, 800);
}

static tl_tensor *relu_grad(const tl_derivation *d, int input)
{
    if (!tl_is_recording())
        return tl_fused_grad(d, TL_MAP_RELU_GRAD, d->saved[TL_SAVED_OUTPUT]);
    return tl_where(tl_le(d->saved[TL_SAVED_OUTPUT], tl_number(0)), tl_number(0), d->grad);
}

static const tl_elementwise_op relu_op = {
    .derivative = {"ReluBackward0", relu_grad},
    .function = TL_MAP_RELU,
    .refuses = TL_BOOLEAN,
    .uses = {TL_USES_OUTPUT},
};

tl_tensor *tl_relu(tl_tensor *input)
{
    TL_OPERATOR("relu");
    return TL_RESULT(tl_unary(&relu_op, input));
}

tl_tensor *tl_relu_(tl_tensor *input)
{
    TL_OPERATOR("relu_");
    return TL_RESULT(tl_unary_in_place(&relu_op, input));
}

static tl_tensor *sigmoid_grad(const tl_derivation *d, int input)
{
    if (!tl_is_recording())
        return tl_fused_grad(d, TL_MAP_SIGMOID_GRAD, d->saved[TL_SAVED_OUTPUT]);
    return tl_mul(d->grad, tl_mul(d->saved[TL_SAVED_OUTPUT], one_minus(d->saved[TL_SAVED_OUTPUT])));
}

static const tl_elementwise_op sigmoid_op = {
    .derivative = {"SigmoidBackward0", sigmoid_grad},
    .function = TL_MAP_SIGMOID,
    .gives = TL_GIVES_REAL,
    .uses = {TL_USES_OUTPUT},
};

tl_tensor *tl_sigmoid(tl_tensor *input)
{
    TL_OPERATOR("sigmoid");
    return TL_RESULT(tl_unary(&sigmoid_op, input));
}

tl_tensor *tl_sigmoid_(tl_tensor *input)
{
    TL_OPERATOR("sigmoid_");
    return TL_RESULT(tl_unary_in_place(&sigmoid_op, input));
}

static tl_tensor *tanh_grad(const tl_derivation *d, int input)
{
    if (!tl_is_recording())
        return tl_fused_grad(d, TL_MAP_TANH_GRAD, d->saved[TL_SAVED_OUTPUT]);
    return tl_mul(d->grad, one_minus(tl_square(d->saved[TL_SAVED_OUTPUT])));
}

static const tl_elementwise_op tanh_op = {
    .derivative = {"TanhBackward0", tanh_grad},
    .function = TL_MAP_TANH,
    .gives = TL_GIVES_REAL,
    .uses = {TL_USES_OUTPUT},
};

tl_tensor *tl_tanh(tl_tensor *input)
{
    TL_OPERATOR("tanh");
    return TL_RESULT(tl_unary(&tanh_op, input));
}

tl_tensor *tl_tanh_(tl_tensor *input)
{
    TL_OPERATOR("tanh_");
    return TL_RESULT(tl_unary_in_place(&tanh_op, input));
}

/* These two are linear in the gradient and flat in the input, so each is its own derivative. */
static const tl_elementwise_op leaky_relu_slope_op, hardtanh_slope_op;

static tl_tensor *leaky_relu_slope_grad(const tl_derivation *d, int input)
{
    if (input == 1)
        return tl_flat_grad(d, input);
    return tl_elementwise(&leaky_relu_slope_op, TL_TENSORS(d->grad, d->saved[TL_SAVED_Y]),
                          tl_params_of(d)->a, tl_params_of(d)->b);
}

static const tl_elementwise_op leaky_relu_slope_op = {
    .derivative = {"LeakyReluBackwardBackward0", leaky_relu_slope_grad},
    .function = TL_MAP_LEAKY_RELU_GRAD,
    .uses = {TL_USES_Y},
};

static tl_tensor *leaky_relu_grad(const tl_derivation *d, int input)
{
    if (!tl_is_recording())
        return tl_fused_grad(d, TL_MAP_LEAKY_RELU_GRAD, input_or_output(d));
    return tl_elementwise(&leaky_relu_slope_op, TL_TENSORS(d->grad, input_or_output(d)),
                          tl_params_of(d)->a, tl_params_of(d)->b);
}

static const tl_elementwise_op leaky_relu_op = {
    .derivative = {"LeakyReluBackward0", leaky_relu_grad},
    .function = TL_MAP_LEAKY_RELU,
    .refuses = TL_INTEGRAL,
    .uses = {TL_USES_X},
};

static const tl_elementwise_op leaky_relu_in_place_op = {
    .derivative = {"LeakyReluBackward1", leaky_relu_grad},
    .function = TL_MAP_LEAKY_RELU,
    .refuses = TL_INTEGRAL,
    .uses = {TL_USES_OUTPUT},
};

static tl_tensor *hardtanh_slope_grad(const tl_derivation *d, int input)
{
    if (input == 1)
        return tl_flat_grad(d, input);
    return tl_elementwise(&hardtanh_slope_op, TL_TENSORS(d->grad, d->saved[TL_SAVED_Y]),
                          tl_params_of(d)->a, tl_params_of(d)->b);
}

static const tl_elementwise_op hardtanh_slope_op = {
    .derivative = {"HardtanhBackwardBackward0", hardtanh_slope_grad},
    .function = TL_MAP_HARDTANH_GRAD,
    .uses = {TL_USES_Y},
};

static tl_tensor *hardtanh_grad(const tl_derivation *d, int input)
{
    if (!tl_is_recording())
        return tl_fused_grad(d, TL_MAP_HARDTANH_GRAD, input_or_output(d));
    return tl_elementwise(&hardtanh_slope_op, TL_TENSORS(d->grad, input_or_output(d)),
                          tl_params_of(d)->a, tl_params_of(d)->b);
}

static const tl_elementwise_op hardtanh_op = {
    .derivative = {"HardtanhBackward0", hardtanh_grad},
    .function = TL_MAP_HARDTANH,
    .refuses = TL_BOOLEAN,
    .uses = {TL_USES_X},
};

static const tl_elementwise_op hardtanh_in_place_op = {
    .derivative = {"HardtanhBackward1", hardtanh_grad},
    .function = TL_MAP_HARDTANH,
    .refuses = TL_BOOLEAN,
    .uses = {TL_USES_OUTPUT},
    .preserves_output = true, /* programs written for PyTorch, which copies the input, rely on it */
};

static tl_tensor *apply_leaky_relu(tl_tensor *input, double negative_slope, bool inplace)
{
    bool keeps_sign = negative_slope >= 0;
    return activate(inplace && keeps_sign ? &leaky_relu_in_place_op : &leaky_relu_op, input,
                    negative_slope, 0, inplace);
}

tl_tensor *tl_leaky_relu(tl_tensor *input, double negative_slope)
{
    TL_OPERATOR("leaky_relu");
    return TL_RESULT(apply_leaky_relu(input, negative_slope, false));
}

tl_tensor *tl_leaky_relu_(tl_tensor *input, double negative_slope)
{
    TL_OPERATOR("leaky_relu_");
    return TL_RESULT(apply_leaky_relu(input, negative_slope, true));
}

static tl_tensor *apply_hardtanh(tl_tensor *input, double min_val, double max_val, bool inplace)
{
    if (min_val > max_val)
        return tl_fail_null(TL_ERR_VALUE, "min_val is %g, which is greater than max_val, %g",
                            min_val, max_val);
    return activate(inplace ? &hardtanh_in_place_op : &hardtanh_op, input, min_val, max_val,
                    inplace);
}

tl_tensor *tl_hardtanh(tl_tensor *input, double min_val, double max_val)
{
    TL_OPERATOR("hardtanh");
    return TL_RESULT(tl_laid_out_like(apply_hardtanh(input, min_val, max_val, false), input));
}

tl_tensor *tl_hardtanh_(tl_tensor *input, double min_val, double max_val)
{
    TL_OPERATOR("hardtanh_");
    return TL_RESULT(apply_hardtanh(input, min_val, max_val, true));
}

tl_tensor *tl_relu6(tl_tensor *input)
{
    TL_OPERATOR("relu6");
    return TL_RESULT(tl_hardtanh(input, 0, 6));
}

tl_tensor *tl_relu6_(tl_tensor *input)
{
    TL_OPERATOR("relu6_");
    return TL_RESULT(tl_hardtanh_(input, 0, 6));
}

static tl_tensor *elu_grad(const tl_derivation *d, int input)
{
    tl_tensor *is_linear = tl_gt(d->saved[TL_SAVED_X], tl_number(0));
    tl_tensor *curve = tl_exp(tl_where(is_linear, tl_number(0), d->saved[TL_SAVED_X]));
    return tl_where(is_linear, d->grad,
                    tl_mul(d->grad, tl_mul(curve, tl_number(tl_params_of(d)->a))));
}

static const tl_elementwise_op elu_op = {
    .derivative = {"EluBackward0", elu_grad},
    .function = TL_MAP_ELU,
    .refuses = TL_INTEGRAL,
    .uses = {TL_USES_X},
};

tl_tensor *tl_elu(tl_tensor *input, double alpha)
{
    TL_OPERATOR("elu");
    return TL_RESULT(activate(&elu_op, input, alpha, 0, false));
}

tl_tensor *tl_elu_(tl_tensor *input, double alpha)
{
    TL_OPERATOR("elu_");
    return TL_RESULT(activate(&elu_op, input, alpha, 0, true));
}

/* s (1 + x (1 - s)), where s = sigmoid(x). */
static tl_tensor *silu_grad(const tl_derivation *d, int input)
{
    if (!tl_is_recording())
        return tl_fused_grad(d, TL_MAP_SILU_GRAD, d->saved[TL_SAVED_X]);
    tl_tensor *x = bounded_input(d), *s = tl_sigmoid(x);
    return tl_mul(d->grad, tl_mul(s, tl_add(tl_mul(x, one_minus(s)), tl_number(1))));
}

static const tl_elementwise_op silu_op = {
    .derivative = {"SiluBackward0", silu_grad},
    .function = TL_MAP_SILU,
    .refuses = TL_INTEGRAL,
    .uses = {TL_USES_X},
};

tl_tensor *tl_silu(tl_tensor *input)
{
    TL_OPERATOR("silu");
    return TL_RESULT(activate(&silu_op, input, 0, 0, false));
}

tl_tensor *tl_silu_(tl_tensor *input)
{
    TL_OPERATOR("silu_");
    return TL_RESULT(activate(&silu_op, input, 0, 0, true));
}

static tl_tensor *hardsigmoid_grad(const tl_derivation *d, int input)
{
    return tl_where(tl_lt(tl_abs(d->saved[TL_SAVED_X]), tl_number(3)),
                    tl_div(d->grad, tl_number(6)), tl_number(0));
}

static const tl_elementwise_op hardsigmoid_op = {
    .derivative = {"HardsigmoidBackward0", hardsigmoid_grad},
    .function = TL_MAP_HARDSIGMOID,
    .refuses = TL_INTEGRAL,
    .uses = {TL_USES_X},
};

tl_tensor *tl_hardsigmoid(tl_tensor *input)
{
    TL_OPERATOR("hardsigmoid");
    return TL_RESULT(activate(&hardsigmoid_op, input, 0, 0, false));
}

tl_tensor *tl_hardsigmoid_(tl_tensor *input)
{
    TL_OPERATOR("hardsigmoid_");
    return TL_RESULT(activate(&hardsigmoid_op, input, 0, 0, true));
}

static tl_tensor *hardswish_grad(const tl_derivation *d, int input)
{
    tl_tensor *curved =
        tl_mul(d->grad, tl_add(tl_div(d->saved[TL_SAVED_X], tl_number(3)), tl_number(0.5)));
    return tl_where(tl_le(d->saved[TL_SAVED_X], tl_number(-3)), tl_number(0),
                    tl_where(tl_lt(d->saved[TL_SAVED_X], tl_number(3)), curved, d->grad));
}

static const tl_elementwise_op hardswish_op = {
    .derivative = {"HardswishBackward0", hardswish_grad},
    .function = TL_MAP_HARDSWISH,
    .refuses = TL_INTEGRAL,
    .uses = {TL_USES_X},
};

tl_tensor *tl_hardswish(tl_tensor *input)
{
    TL_OPERATOR("hardswish");
    return TL_RESULT(activate(&hardswish_op, input, 0, 0, false));
}

tl_tensor *tl_hardswish_(tl_tensor *input)
{
    TL_OPERATOR("hardswish_");
    return TL_RESULT(activate(&hardswish_op, input, 0, 0, true));
}

/* The normal distribution's function, plus x times its density. */
static tl_tensor *gelu_grad(const tl_derivation *d, int input)
{
    if (!tl_is_recording())
        return tl_fused_grad(d, TL_MAP_GELU_GRAD, d->saved[TL_SAVED_X]);
    tl_tensor *x = bounded_input(d);
    tl_tensor *below =
        tl_mul(tl_add(tl_erf(tl_mul(x, tl_number(M_SQRT1_2))), tl_number(1)), tl_number(0.5));
    tl_tensor *density = tl_mul(tl_exp(tl_mul(tl_square(x), tl_number(-0.5))),
                                tl_number(M_2_SQRTPI * M_SQRT1_2 / 2));
    return tl_mul(d->grad, tl_add(below, tl_mul(x, density)));
}

static const tl_elementwise_op gelu_op = {
    .derivative = {"GeluBackward0", gelu_grad},
    .function = TL_MAP_GELU,
    .refuses = TL_INTEGRAL,
    .uses = {TL_USES_X},
};

/* The function is x s, where s = sigmoid(u) and u = k (x + c x^3). */
static tl_tensor *gelu_tanh_grad(const tl_derivation *d, int input)
{
    const double k = 2 * M_2_SQRTPI * M_SQRT1_2, c = 0.044715;
    tl_tensor *x = tl_widen(bounded_input(d)), *squared = tl_square(x);
    tl_tensor *s = tl_sigmoid(tl_mul(x, tl_add(tl_mul(squared, tl_number(k * c)), tl_number(k))));
    tl_tensor *u_slope = tl_add(tl_mul(squared, tl_number(3 * k * c)), tl_number(k));
    return tl_mul(d->grad, tl_add(s, tl_mul(tl_mul(s, one_minus(s)), tl_mul(x, u_slope))));
}

static const tl_elementwise_op gelu_tanh_op = {
    .derivative = {"GeluBackward0", gelu_tanh_grad},
    .function = TL_MAP_GELU_TANH,
    .refuses = TL_INTEGRAL,
    .uses = {TL_USES_X},
};

tl_tensor *tl_gelu(tl_tensor *input, const char *approximate)
{
    TL_OPERATOR("gelu");
    bool is_exact = !approximate || strcmp(approximate, "none") == 0;
    if (!is_exact && strcmp(approximate, "tanh") != 0)
        return tl_fail_null(TL_ERR_ARGUMENT,
                            "approximate is \"%s\", but must be \"none\" or \"tanh\"", approximate);
    return TL_RESULT(tl_unary(is_exact ? &gelu_op : &gelu_tanh_op, input));
}

/* sigmoid(beta x), and exactly 1 where the forward pass is linear. */
static tl_tensor *softplus_grad(const tl_derivation *d, int input)
{
    tl_tensor *z = tl_mul(d->saved[TL_SAVED_X], tl_number(tl_params_of(d)->a));
    return tl_where(tl_gt(z, tl_number(tl_params_of(d)->b)), d->grad,
                    tl_mul(d->grad, tl_sigmoid(z)));
}

static const tl_elementwise_op softplus_op = {
    .derivative = {"SoftplusBackward0", softplus_grad},
    .function = TL_MAP_SOFTPLUS,
    .refuses = TL_INTEGRAL,
    .uses = {TL_USES_X},
};

tl_tensor *tl_softplus(tl_tensor *input, double beta, double threshold)
{
    TL_OPERATOR("softplus");
    return TL_RESULT(activate(&softplus_op, input, beta, threshold, false));
}

static tl_tensor *logsigmoid_grad(const tl_derivation *d, int input)
{
    return tl_mul(d->grad, tl_sigmoid(tl_neg(d->saved[TL_SAVED_X])));
}

static const tl_elementwise_op logsigmoid_op = {
    .derivative = {"LogSigmoidBackward0", logsigmoid_grad},
    .function = TL_MAP_LOG_SIGMOID,
    .refuses = TL_INTEGRAL,
    .uses = {TL_USES_X},
};

tl_tensor *tl_log_of_sigmoid(tl_tensor *input)
{
    return tl_unary(&logsigmoid_op, input);
}

tl_tensor *tl_logsigmoid(tl_tensor *input)
{
    TL_OPERATOR("logsigmoid");
    return TL_RESULT(tl_in_row_major(tl_log_of_sigmoid(input)));
}
