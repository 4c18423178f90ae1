/* Convolution, as three primitives.
 *
 * The sum over all positions of x * w * y is linear in each of the three, and each primitive is its
 * derivative for one of them, given the other two. So the gradient of any primitive, for either
 * operand, is the primitive that makes that operand, with the incoming gradient standing in for
 * the result. Every order follows, on every backend. */
#include "ops/conv_geometry.h"

typedef enum { X, W, Y, BIAS } role;

typedef struct {
    tl_conv conv;
    role makes;
} primitive;

static tl_tensor *convolve(const primitive *p, tl_tensor *const operands[3], tl_tensor *bias);

static tl_tensor *conv_grad(const tl_derivation *d, int input)
{
    const primitive *p = d->args;
    if (input == BIAS)
        return tl_sum_over(d->grad, (tl_ints){(const int64_t[]){0, 2, 3, 4}, 1 + p->conv.rank},
                           false, TL_DTYPE_AUTO);
    tl_tensor *operands[] = {d->saved[X], d->saved[W], d->saved[Y]};
    operands[p->makes] = d->grad;
    operands[input] = tl_input_blank(d, input);
    return convolve(&(primitive){p->conv, (role)input}, operands, TL_NONE);
}

static const tl_derivative conv_derivatives[] = {
    [X] = {"ConvolutionTransposeBackward0", conv_grad},
    [W] = {"ConvolutionWeightGradBackward0", conv_grad},
    [Y] = {"ConvolutionBackward0", conv_grad},
};

static tl_status run_primitive(const primitive *p, tl_tensor *const operands[3], tl_tensor *bias)
{
    tl_tensor *result = operands[p->makes];
    if (operands[X]->numel == 0 || operands[W]->numel == 0 || operands[Y]->numel == 0) {
        tl_ints per_channel = {(const int64_t[]){tl_numel(bias), 1, 1, 1}, 1 + p->conv.rank};
        return tl_copy_values(result, bias == TL_NONE ? tl_integer(0)
                                                      : tl_reshape(tl_detach(bias), per_channel));
    }
    tl_tensor *x = tl_as_volume(operands[X]), *w = tl_as_volume(operands[W]),
              *y = tl_as_volume(operands[Y]);
    if (p->makes == Y)
        return tl_launch(TL_KERNEL_CONV_FORWARD, result->dtype, TL_TENSORS(y),
                         TL_TENSORS(x, w, bias), &p->conv);
    if (p->makes == X)
        return tl_launch(TL_KERNEL_CONV_INPUT_GRAD, result->dtype, TL_TENSORS(x),
                         TL_TENSORS(y, w, bias), &p->conv);
    return tl_launch(TL_KERNEL_CONV_WEIGHT_GRAD, result->dtype, TL_TENSORS(w), TL_TENSORS(x, y),
                     &p->conv);
}

/* Fills in the operand that the primitive makes, from the other two. */
static tl_tensor *convolve(const primitive *p, tl_tensor *const operands[3], tl_tensor *bias)
{
    if (!tl_all_present((tl_tensors){operands, 3}) || !bias || run_primitive(p, operands, bias))
        return NULL;
    role one = (p->makes + 1) % 3, other = (p->makes + 2) % 3;
    tl_tensor *inputs[] = {TL_NONE, TL_NONE, TL_NONE, bias}, *saved[] = {TL_NONE, TL_NONE, TL_NONE};
    inputs[one] = operands[one];
    inputs[other] = operands[other];
    saved[one] = tl_requires_grad(operands[other]) ? operands[one] : TL_NONE;
    saved[other] = tl_requires_grad(operands[one]) ? operands[other] : TL_NONE;
    return tl_record(
        operands[p->makes],
        &(tl_recipe){&conv_derivatives[p->makes], {inputs, 4}, {saved, 3}, TL_ARGS(*p)});
}

static tl_tensor *run_request(tl_tensor *input, tl_tensor *weight, tl_tensor *bias,
                              const tl_conv_options *options, int rank, bool is_transposed)
{
    tl_conv_request request = {input, weight, bias, .rank = rank, .is_transposed = is_transposed};
    if (options)
        request.options = *options;
    primitive p = {.makes = is_transposed ? X : Y};
    const tl_device *device;
    if (tl_plan_conv(&request, &p.conv) ||
        tl_common_device(TL_TENSORS(input, weight, bias), &device))
        return NULL;

    bool is_batched = input->layout.ndim == rank + 2;
    tl_tensor *source = tl_widen(is_batched ? input : tl_unsqueeze(input, 0));
    const int64_t *sizes = (is_transposed ? p.conv.input : p.conv.output) + TL_CONV_AXES - rank;
    tl_dims shape = {
        2,
        {p.conv.batch, p.conv.groups * (is_transposed ? p.conv.in_channels : p.conv.out_channels)}};
    for (int i = 0; i < rank; i++)
        shape.values[shape.count++] = sizes[i];
    tl_tensor *result = tl_new_image(tl_resembles_channels_last(&weight->layout) ? weight : source,
                                     tl_compute_dtype(input->dtype), tl_dims_ints(&shape));

    tl_tensor *operands[] = {is_transposed ? result : source, tl_widen(weight),
                             is_transposed ? source : result};
    result = tl_cast(convolve(&p, operands, tl_widen(bias)), input->dtype);
    return is_batched ? result : tl_unlink_view(tl_squeeze(result, TL_INTS(0)));
}

tl_tensor *tl_conv1d(tl_tensor *input, tl_tensor *weight, tl_tensor *bias,
                     const tl_conv_options *options)
{
    TL_OPERATOR("conv1d");
    return TL_RESULT(run_request(input, weight, bias, options, 1, false));
}

tl_tensor *tl_conv2d(tl_tensor *input, tl_tensor *weight, tl_tensor *bias,
                     const tl_conv_options *options)
{
    TL_OPERATOR("conv2d");
    return TL_RESULT(run_request(input, weight, bias, options, 2, false));
}

tl_tensor *tl_conv3d(tl_tensor *input, tl_tensor *weight, tl_tensor *bias,
                     const tl_conv_options *options)
{
    TL_OPERATOR("conv3d");
    return TL_RESULT(run_request(input, weight, bias, options, 3, false));
}

tl_tensor *tl_conv_transpose1d(tl_tensor *input, tl_tensor *weight, tl_tensor *bias,
                               const tl_conv_options *options)
{
    TL_OPERATOR("conv_transpose1d");
    return TL_RESULT(run_request(input, weight, bias, options, 1, true));
}

tl_tensor *tl_conv_transpose2d(tl_tensor *input, tl_tensor *weight, tl_tensor *bias,
                               const tl_conv_options *options)
{
    TL_OPERATOR("conv_transpose2d");
    return TL_RESULT(run_request(input, weight, bias, options, 2, true));
}

tl_tensor *tl_conv_transpose3d(tl_tensor *input, tl_tensor *weight, tl_tensor *bias,
                               const tl_conv_options *options)
{
    TL_OPERATOR("conv_transpose3d");
    return TL_RESULT(run_request(input, weight, bias, options, 3, true));
}
