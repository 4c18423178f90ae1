/* ReLU and the other piecewise linear activations. */
#include "ops/activation/activation.h"
#include "ops/common/elementwise.h"
#include "ops/common/formula.h"
#include "ops/common/result_layout.h"

/* For a derivative that can use either tensor: an in-place call saves the output. */
static tl_tensor *input_or_output(const tl_backward_context *ctx)
{
    return ctx->saved[TL_SAVED_OUTPUT] != TL_NONE ? ctx->saved[TL_SAVED_OUTPUT]
                                                  : ctx->saved[TL_SAVED_X];
}

static tl_tensor *relu_grad(const tl_backward_context *ctx, int input)
{
    if (!tl_is_recording())
        return tl_fused_grad(ctx, TL_MAP_RELU_GRAD, ctx->saved[TL_SAVED_OUTPUT]);
    return tl_where(tl_le(ctx->saved[TL_SAVED_OUTPUT], tl_number(0)), tl_number(0), ctx->grad);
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

/* These two are linear in the gradient and piecewise constant in the input, so each is its own
 * derivative. */
static const tl_elementwise_op leaky_relu_slope_op, hardtanh_slope_op;

static tl_tensor *leaky_relu_slope_grad(const tl_backward_context *ctx, int input)
{
    if (input == 1)
        return tl_flat_grad(ctx, input);
    return tl_elementwise(&leaky_relu_slope_op, TL_TENSORS(ctx->grad, ctx->saved[TL_SAVED_Y]),
                          tl_params_of(ctx)->a, tl_params_of(ctx)->b);
}

static const tl_elementwise_op leaky_relu_slope_op = {
    .derivative = {"LeakyReluBackwardBackward0", leaky_relu_slope_grad},
    .function = TL_MAP_LEAKY_RELU_GRAD,
    .uses = {TL_USES_Y},
};

static tl_tensor *leaky_relu_grad(const tl_backward_context *ctx, int input)
{
    if (!tl_is_recording())
        return tl_fused_grad(ctx, TL_MAP_LEAKY_RELU_GRAD, input_or_output(ctx));
    return tl_elementwise(&leaky_relu_slope_op, TL_TENSORS(ctx->grad, input_or_output(ctx)),
                          tl_params_of(ctx)->a, tl_params_of(ctx)->b);
}

static const tl_elementwise_op leaky_relu_op = {
    .derivative = {"LeakyReluBackward0", leaky_relu_grad},
    .function = TL_MAP_LEAKY_RELU,
    .is_cheap = true,
    .refuses = TL_INTEGRAL,
    .uses = {TL_USES_X},
};

static const tl_elementwise_op leaky_relu_in_place_op = {
    .derivative = {"LeakyReluBackward1", leaky_relu_grad},
    .function = TL_MAP_LEAKY_RELU,
    .refuses = TL_INTEGRAL,
    .uses = {TL_USES_OUTPUT},
};

static tl_tensor *hardtanh_slope_grad(const tl_backward_context *ctx, int input)
{
    if (input == 1)
        return tl_flat_grad(ctx, input);
    return tl_elementwise(&hardtanh_slope_op, TL_TENSORS(ctx->grad, ctx->saved[TL_SAVED_Y]),
                          tl_params_of(ctx)->a, tl_params_of(ctx)->b);
}

static const tl_elementwise_op hardtanh_slope_op = {
    .derivative = {"HardtanhBackwardBackward0", hardtanh_slope_grad},
    .function = TL_MAP_HARDTANH_GRAD,
    .uses = {TL_USES_Y},
};

static tl_tensor *hardtanh_grad(const tl_backward_context *ctx, int input)
{
    if (!tl_is_recording())
        return tl_fused_grad(ctx, TL_MAP_HARDTANH_GRAD, input_or_output(ctx));
    return tl_elementwise(&hardtanh_slope_op, TL_TENSORS(ctx->grad, input_or_output(ctx)),
                          tl_params_of(ctx)->a, tl_params_of(ctx)->b);
}

static const tl_elementwise_op hardtanh_op = {
    .derivative = {"HardtanhBackward0", hardtanh_grad},
    .function = TL_MAP_HARDTANH,
    .is_cheap = true,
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
    return tl_activate(inplace && keeps_sign ? &leaky_relu_in_place_op : &leaky_relu_op, input,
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
    return tl_activate(inplace ? &hardtanh_in_place_op : &hardtanh_op, input, min_val, max_val,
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

static tl_tensor *sloped_grad(const tl_backward_context *ctx, int input)
{
    tl_tensor *x = tl_saved_input(ctx), *slopes = tl_widen(ctx->saved[1]), *g = tl_widen(ctx->grad);
    if (input == 1)
        return tl_mul(tl_clamp(x, TL_NONE, tl_number(0)), g);
    return tl_where(tl_gt(x, tl_number(0)), g, tl_mul(g, slopes));
}

/* Leaky ReLU with `slopes` that broadcast to the input. Records no history. */
static tl_tensor *leaky_values(tl_tensor *input, tl_tensor *slopes)
{
    tl_tensor *x = tl_widen(tl_detach(input)), *below = tl_hardtanh(x, -INFINITY, 0);
    return tl_cast(tl_addcmul_(tl_relu(x), below, tl_widen(tl_detach(slopes)), 1), input->dtype);
}

tl_tensor *tl_prelu(tl_tensor *input, tl_tensor *weight)
{
    TL_OPERATOR("prelu");
    TL_AUTOCAST(&input, &weight);
    if (tl_check_activation_input(input) || !TL_PRESENT(weight) ||
        tl_check_same_dtype(input, weight, "weight"))
        return NULL;
    int64_t channels = tl_ndim(input) > 1 ? tl_size(input, 1) : 1;
    if (tl_ndim(weight) > 1 || (weight->numel != 1 && weight->numel != channels))
        return tl_fail_null(TL_ERR_SHAPE,
                            "got weight %s, but input %s needs one slope, or one for each of its "
                            "%" PRId64 " channels",
                            tl_shape_string(weight).text, tl_shape_string(input).text, channels);
    tl_dims shape = {tl_ndim(input)};
    for (int dim = 0; dim < shape.count; dim++)
        shape.values[dim] = dim == 1 ? weight->numel : 1;
    static const tl_derivative derivative = {"PreluKernelBackward0", sloped_grad};
    tl_tensors both = TL_TENSORS(input, tl_reshape(weight, tl_dims_ints(&shape)));
    return TL_RESULT(tl_record(tl_laid_out_like(leaky_values(input, both.items[1]), input),
                               &(tl_node_spec){&derivative, .inputs = both, .saved = both}));
}

static tl_tensor *apply_rrelu(tl_tensor *input, double lower, double upper, bool training,
                              bool inplace)
{
    if (tl_check_activation_input(input))
        return NULL;
    if (!(lower <= upper))
        return tl_fail_null(TL_ERR_ARGUMENT, "lower is %g, but must be at most upper, %g", lower,
                            upper);
    if (!training)
        return (inplace ? tl_leaky_relu_ : tl_leaky_relu)(input, (lower + upper) / 2);
    tl_tensor *slopes =
        tl_new_on_device_of(input, tl_compute_dtype(input->dtype), tl_shape_of(input));
    static const tl_derivative derivative = {"RreluWithNoiseBackward0", sloped_grad};
    tl_tensor *y = tl_in_row_major(leaky_values(input, tl_uniform_(slopes, lower, upper, NULL)));
    tl_tensors saved = TL_TENSORS(tl_input_to_save(input, inplace), slopes);
    return tl_record_or_write(tl_all_present(saved) ? y : NULL, inplace ? input : TL_NONE,
                              &(tl_node_spec){&derivative, TL_TENSORS(input), saved});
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

static tl_tensor *apply_threshold(tl_tensor *input, tl_operand *threshold, tl_operand *value,
                                  bool inplace)
{
    if (!TL_PRESENT(input) || tl_check_kind(input, "input", TL_NUMERIC))
        return NULL;
    tl_tensor *is_low = tl_le(input, threshold);
    tl_tensors inputs = tl_requires_grad(value) ? TL_TENSORS(input, value) : TL_TENSORS(input);
    if (inplace && !tl_would_record(inputs))
        return tl_masked_fill_(input, is_low, value);
    static const tl_derivative derivative = {"ThresholdBackward0", tl_masked_grad};
    tl_tensor *y = tl_masked_fill_any_layout(tl_detach(input), is_low,
                                             inputs.count > 1 ? tl_detach(value) : value);
    return tl_record_or_write(tl_laid_out_for(y, TL_TENSORS(input)), inplace ? input : TL_NONE,
                              &(tl_node_spec){&derivative, inputs, TL_TENSORS(is_low)});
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
