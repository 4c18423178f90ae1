#include "io/onnx/ops/operator.h"

static tl_tensor *divide(tl_tensor *a, tl_tensor *b)
{
    return tl_is_floating_point(a) ? tl_div(a, b) : tl_div_rounded(a, b, "trunc");
}

static tl_tensor *mod(const onnx_call *c)
{
    return (tl_onnx_int(c->node, "fmod", 0) ? tl_fmod : tl_remainder)(c->in[0], c->in[1]);
}

/* Whether an input is absent, or is a number that can be passed as an option. */
static bool is_plain(const tl_tensor *operand)
{
    return operand == TL_NONE || (tl_ndim(operand) == 0 && !tl_requires_grad(operand) &&
                                  tl_device_of(operand) == tl_device_named("cpu"));
}

static tl_tensor *power(const onnx_call *c)
{
    tl_tensor *base = c->in[0];
    double exponent = 0;
    /* Promotion would give float32, which cannot hold every integer. */
    if (!tl_is_floating_point(base) && tl_is_floating_point(c->in[1]))
        return tl_cast(tl_pow(tl_cast(base, TL_F64), tl_cast(c->in[1], TL_F64)), tl_dtype_of(base));
    if (!tl_is_floating_point(base) || !is_plain(c->in[1]))
        return tl_cast(tl_pow(base, c->in[1]), tl_dtype_of(base));
    return tl_onnx_read_real(c->in[1], &exponent) ? NULL : tl_pow(base, tl_number(exponent));
}

static tl_tensor *mean(const onnx_call *c)
{
    tl_tensor *sum = c->in[0];
    for (int i = 1; i < c->node->input_count; i++)
        sum = tl_add(sum, c->in[i]);
    return tl_div(sum, tl_integer(c->node->input_count));
}

/* A convolution's epilogue can apply tl_hardtanh(). */
static tl_tensor *clip(const onnx_call *c)
{
    tl_tensor *x = c->in[0];
    double low = NAN, high = NAN;
    if (tl_is_floating_point(x) && is_plain(c->in[1]) && is_plain(c->in[2]) &&
        (tl_onnx_read_real(c->in[1], &low) || tl_onnx_read_real(c->in[2], &high)))
        return NULL;
    if (low < high)
        return tl_hardtanh(x, low, high);
    return c->in[1] == TL_NONE && c->in[2] == TL_NONE ? x : tl_clamp(x, c->in[1], c->in[2]);
}

static tl_tensor *leaky_relu(const onnx_call *c)
{
    return tl_leaky_relu(c->in[0], tl_onnx_real(c->node, "alpha", 0.01));
}

static tl_tensor *thresholded_relu(const onnx_call *c)
{
    return tl_threshold(c->in[0], tl_number(tl_onnx_real(c->node, "alpha", 1)), tl_number(0));
}

static tl_tensor *prelu(const onnx_call *c)
{
    tl_tensor *x = c->in[0], *slope = c->in[1];
    int channel = tl_ndim(slope) - tl_ndim(x) + 1;
    bool is_by_channel = tl_ndim(x) >= 2 && (channel == 0 || channel == 1) &&
                         tl_size(slope, channel) == tl_numel(slope) &&
                         tl_size(x, 1) == tl_numel(slope);
    if (tl_is_floating_point(x) && (is_by_channel || tl_numel(slope) == 1))
        return tl_prelu(x, tl_ravel(slope));
    return tl_where(tl_lt(x, tl_integer(0)), tl_mul(x, slope), x);
}

static tl_tensor *elu(const onnx_call *c)
{
    return tl_elu(c->in[0], tl_onnx_real(c->node, "alpha", 1));
}

static tl_tensor *celu(const onnx_call *c)
{
    return tl_celu(c->in[0], tl_onnx_real(c->node, "alpha", 1));
}

static tl_tensor *selu(const onnx_call *c)
{
    return tl_mul(tl_elu(c->in[0], tl_onnx_real(c->node, "alpha", 1.6732632423543772)),
                  tl_number(tl_onnx_real(c->node, "gamma", 1.0507009873554805)));
}

bool tl_onnx_is_hardsigmoid(const onnx_node *node)
{
    return fabs(tl_onnx_real(node, "alpha", 0.2) - 1.0 / 6) < 2e-8 &&
           tl_onnx_real(node, "beta", 0.5) == 0.5;
}

static tl_tensor *hard_sigmoid(const onnx_call *c)
{
    if (tl_onnx_is_hardsigmoid(c->node))
        return tl_hardsigmoid(c->in[0]);
    tl_tensor *scaled = tl_mul(c->in[0], tl_number(tl_onnx_real(c->node, "alpha", 0.2)));
    return tl_hardtanh(tl_add(scaled, tl_number(tl_onnx_real(c->node, "beta", 0.5))), 0, 1);
}

/* Beyond the threshold, the result equals x in float64 too. */
static tl_tensor *softplus(tl_tensor *x)
{
    return tl_softplus(x, 1, 40);
}

static tl_tensor *gelu(const onnx_call *c)
{
    return tl_gelu(c->in[0], tl_onnx_string(c->node, "approximate", "none"));
}

static tl_tensor *swish(const onnx_call *c)
{
    tl_tensor *x = c->in[0];
    double alpha = tl_onnx_real(c->node, "alpha", 1);
    return alpha == 1 ? tl_silu(x) : tl_mul(x, tl_sigmoid(tl_mul(x, tl_number(alpha))));
}

static tl_tensor *is_infinite(const onnx_call *c)
{
    tl_tensor *x = c->in[0], *found = tl_zeros_like(x, &(tl_tensor_options){TL_BOOL});
    if (tl_onnx_int(c->node, "detect_positive", 1))
        found = tl_isposinf(x);
    return tl_onnx_int(c->node, "detect_negative", 1) ? tl_logical_or(found, tl_isneginf(x))
                                                      : found;
}

static tl_tensor *where(const onnx_call *c)
{
    return tl_where(c->in[0], c->in[1], c->in[2]);
}

static tl_tensor *cast(const onnx_call *c)
{
    return tl_cast(c->in[0], tl_onnx_dtype(tl_onnx_int(c->node, "to", 0)));
}

static tl_tensor *cast_like(const onnx_call *c)
{
    return tl_cast(c->in[0], tl_dtype_of(c->in[1]));
}

static const char *prepare_dropout(onnx_node *node)
{
    tl_tensor *mode = tl_onnx_input(node, 2) ? node->inputs[2]->stored : NULL;
    const bool *flag =
        tl_dtype_of(mode) == TL_BOOL && tl_numel(mode) ? tl_data_to_read(mode) : NULL;
    node->was_training = flag && *flag;
    return tl_onnx_input(node, 2) && tl_onnx_attribute(node, "seed")
               ? "has a seed, but tallow's generator would give other numbers"
               : tl_onnx_check_setting(node);
}

static tl_tensor *dropout(const onnx_call *c)
{
    tl_tensor *x = c->in[0];
    double ratio = tl_onnx_real(c->node, "ratio", 0.5);
    int64_t trains = tl_onnx_trains(c, c->module);
    bool is_told = tl_onnx_input(c->node, 2) && !c->node->inputs[2]->stored;
    if (tl_onnx_read_real(c->in[1], &ratio) || (is_told && tl_onnx_read_int(c->in[2], &trains)))
        return NULL;
    if (!tl_onnx_wants(c, 1))
        return tl_dropout(x, ratio, trains);
    tl_tensor *factors = tl_dropout(tl_ones_like(x, NULL), ratio, trains);
    c->out[1] = tl_ne(factors, tl_integer(0));
    return tl_mul(x, factors);
}

static tl_tensor *empty_for(const onnx_call *c)
{
    tl_tensor_options options = {tl_onnx_dtype(tl_onnx_int(c->node, "dtype", c->in[0] == TL_NONE))};
    return c->in[0] == TL_NONE ? tl_empty(tl_onnx_ints(c->node, "shape"), &options)
                               : tl_empty_like(c->in[0], &options);
}

static tl_tensor *random_normal(const onnx_call *c)
{
    return tl_normal_(empty_for(c), tl_onnx_real(c->node, "mean", 0),
                      tl_onnx_real(c->node, "scale", 1), tl_default_generator());
}

static tl_tensor *random_uniform(const onnx_call *c)
{
    return tl_uniform_(empty_for(c), tl_onnx_real(c->node, "low", 0),
                       tl_onnx_real(c->node, "high", 1), tl_default_generator());
}

const onnx_operator tl_onnx_elementwise[] = {
    {"Add", 7, "xx", .binary = tl_add},
    {"Sub", 7, "xx", .binary = tl_sub},
    {"Mul", 7, "xx", .binary = tl_mul},
    {"Div", 7, "xx", .binary = divide, .prepare = tl_onnx_check_signed},
    {"Mod", 10, "xx", mod, "fmod:i", .prepare = tl_onnx_check_signed},
    {"Pow", 7, "xk", power, .binary = tl_pow},
    {"Sum", 8, "x*", .binary = tl_add},
    {"Mean", 8, "x*", mean},
    {"Max", 8, "x*", .binary = tl_maximum, .prepare = tl_onnx_check_signed},
    {"Min", 8, "x*", .binary = tl_minimum, .prepare = tl_onnx_check_signed},
    {"Neg", 6, "x", .unary = tl_neg},
    {"Abs", 6, "x", .unary = tl_abs, .prepare = tl_onnx_check_signed},
    {"Sign", 9, "x", .unary = tl_sign, .prepare = tl_onnx_check_signed},
    {"Reciprocal", 6, "x", .unary = tl_reciprocal},
    {"Floor", 6, "x", .unary = tl_floor},
    {"Ceil", 6, "x", .unary = tl_ceil},
    {"Round", 11, "x", .unary = tl_round},
    {"Sqrt", 6, "x", .unary = tl_sqrt},
    {"Exp", 6, "x", .unary = tl_exp},
    {"Expm1", 29, "x", .unary = tl_expm1},
    {"Log", 6, "x", .unary = tl_log},
    {"Log1p", 29, "x", .unary = tl_log1p},
    {"Erf", 9, "x", .unary = tl_erf},
    {"Sin", 7, "x", .unary = tl_sin},
    {"Cos", 7, "x", .unary = tl_cos},
    {"Tan", 7, "x", .unary = tl_tan},
    {"Asin", 7, "x", .unary = tl_asin},
    {"Acos", 7, "x", .unary = tl_acos},
    {"Atan", 7, "x", .unary = tl_atan},
    {"Sinh", 9, "x", .unary = tl_sinh},
    {"Cosh", 9, "x", .unary = tl_cosh},
    {"Asinh", 9, "x", .unary = tl_asinh},
    {"Acosh", 9, "x", .unary = tl_acosh},
    {"Atanh", 9, "x", .unary = tl_atanh},

    {"Relu", 6, "x", .unary = tl_relu},
    {"Sigmoid", 6, "x", .unary = tl_sigmoid},
    {"Tanh", 6, "x", .unary = tl_tanh},
    {"HardSwish", 14, "x", .unary = tl_hardswish},
    {"Mish", 18, "x", .unary = tl_mish},
    {"Softplus", 1, "x", .unary = softplus},
    {"Softsign", 1, "x", .unary = tl_softsign},
    {"Clip", 11, "x?kk", clip, .prepare = tl_onnx_check_signed},
    {"LeakyRelu", 6, "x", leaky_relu, "alpha:f"},
    {"ThresholdedRelu", 10, "x", thresholded_relu, "alpha:f"},
    {"PRelu", 7, "xw", prelu, .prepare = tl_onnx_check_signed},
    {"Elu", 6, "x", elu, "alpha:f"},
    {"Celu", 12, "x", celu, "alpha:f"},
    {"Selu", 6, "x", selu, "alpha:f gamma:f"},
    {"HardSigmoid", 6, "x", hard_sigmoid, "alpha:f beta:f"},
    {"Gelu", 20, "x", gelu, "approximate:s=none|tanh"},
    {"Swish", 24, "x", swish, "alpha:f"},

    {"Equal", 7, "kk", .binary = tl_eq},
    {"Less", 7, "kk", .binary = tl_lt, .prepare = tl_onnx_check_signed},
    {"LessOrEqual", 12, "kk", .binary = tl_le, .prepare = tl_onnx_check_signed},
    {"Greater", 7, "kk", .binary = tl_gt, .prepare = tl_onnx_check_signed},
    {"GreaterOrEqual", 12, "kk", .binary = tl_ge, .prepare = tl_onnx_check_signed},
    {"IsNaN", 9, "k", .unary = tl_isnan},
    {"IsInf", 10, "k", is_infinite, "detect_negative:i detect_positive:i"},
    {"Not", 1, "k", .unary = tl_logical_not},
    {"And", 7, "kk", .binary = tl_logical_and},
    {"Or", 7, "kk", .binary = tl_logical_or},
    {"Xor", 7, "kk", .binary = tl_logical_xor},
    {"BitwiseNot", 18, "k", .unary = tl_bitwise_not},
    {"BitwiseAnd", 18, "kk", .binary = tl_bitwise_and},
    {"BitwiseOr", 18, "kk", .binary = tl_bitwise_or},
    {"BitwiseXor", 18, "kk", .binary = tl_bitwise_xor},
    {"Where", 9, "kxx", where},

    /* The other attributes are for 8-bit floats. */
    {"Cast", 6, "v", cast, "to:i!=" ONNX_DTYPES " saturate:i round_mode:s"},
    {"CastLike", 15, "vc", cast_like, "saturate:i round_mode:s"},

    {"Dropout", 10, "x?cc", dropout, "ratio:f seed:i", 1, prepare_dropout},
    {"RandomNormal", 1, "", random_normal, "shape:I! mean:f scale:f dtype:i=1|10|11|16"},
    {"RandomNormalLike", 1, "c", random_normal, "mean:f scale:f dtype:i=1|10|11|16"},
    {"RandomUniform", 1, "", random_uniform, "shape:I! low:f high:f dtype:i=1|10|11|16"},
    {"RandomUniformLike", 1, "c", random_uniform, "low:f high:f dtype:i=1|10|11|16"},
    {0},
};
