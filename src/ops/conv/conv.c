/* Convolution, as three primitives.
 *
 * The sum over all positions of x * w * y is linear in each of the three, and each primitive is its
 * derivative for one of them, given the other two. So the gradient of any primitive, for either
 * operand, is the primitive that makes that operand, with the incoming gradient standing in for
 * the result. Every order follows, on every backend. */
#include "autograd/flops.h"
#include "ops/common/formula.h"
#include "ops/common/image.h"
#include "ops/conv/deferred.h"
#include "ops/conv/geometry.h"

typedef enum { X, W, Y, BIAS } role;

typedef struct {
    tl_conv conv;
    role makes;
} primitive;

static tl_tensor *convolve(const primitive *p, tl_tensor *const operands[3], tl_tensor *bias);

/* The inputs of each primitive's node, in the order that PyTorch gives them to hooks. */
static const role node_inputs[][3] = {[X] = {Y, W, BIAS}, [W] = {X, Y, BIAS}, [Y] = {X, W, BIAS}};

static tl_tensor *conv_grad(const tl_backward_context *ctx, int input)
{
    const primitive *p = ctx->args;
    role wanted = node_inputs[p->makes][input];
    if (wanted == BIAS)
        return tl_sum_over(ctx->grad, (tl_ints){(const int64_t[]){0, 2, 3, 4}, 1 + p->conv.rank},
                           false, TL_DTYPE_AUTO);
    tl_tensor *operands[] = {ctx->saved[X], ctx->saved[W], ctx->saved[Y]};
    operands[p->makes] = ctx->grad;
    operands[wanted] = tl_input_empty(ctx, input);
    return convolve(&(primitive){p->conv, wanted}, operands, TL_NONE);
}

static const tl_derivative conv_derivative = {"ConvolutionBackward0", conv_grad};
static const tl_derivative weight_grad_derivative = {"ConvolutionWeightGradBackward0", conv_grad};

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
    tl_dtype dtype = tl_compute_dtype(result->dtype);
    if (p->makes == Y)
        return tl_launch(TL_KERNEL_CONV_FORWARD, dtype, TL_TENSORS(y), TL_TENSORS(x, w, bias),
                         &p->conv);
    if (p->makes == X)
        return tl_launch(TL_KERNEL_CONV_INPUT_GRAD, dtype, TL_TENSORS(x), TL_TENSORS(y, w, bias),
                         &p->conv);
    return tl_launch(TL_KERNEL_CONV_WEIGHT_GRAD, dtype, TL_TENSORS(w), TL_TENSORS(x, y), &p->conv);
}

/* Fills in the operand that the primitive makes, from the other two. */
static tl_tensor *convolve(const primitive *p, tl_tensor *const operands[3], tl_tensor *bias)
{
    if (!tl_all_present((tl_tensors){operands, 3}) || !bias || run_primitive(p, operands, bias))
        return NULL;
    tl_count_conv_flops(&p->conv);
    role one = node_inputs[p->makes][0], other = node_inputs[p->makes][1];
    tl_tensor *saved[] = {TL_NONE, TL_NONE, TL_NONE};
    saved[one] = tl_requires_grad(operands[other]) ? operands[one] : TL_NONE;
    saved[other] = tl_requires_grad(operands[one]) ? operands[other] : TL_NONE;
    return tl_record(operands[p->makes],
                     &(tl_node_spec){p->makes == W ? &weight_grad_derivative : &conv_derivative,
                                     TL_TENSORS(operands[one], operands[other], bias),
                                     {saved, 3},
                                     TL_ARGS(*p)});
}

/* Integers are convolved in float64. */
static tl_tensor *computable(tl_tensor *tensor)
{
    return tl_exists(tensor) && !tl_is_floating(tensor->dtype) ? tl_cast(tensor, TL_F64) : tensor;
}

static tl_status check_exactness(const tl_conv_request *request)
{
    if (tl_is_floating(request->input->dtype) || request->weight->numel == 0)
        return TL_OK;
    double terms =
        (double)request->weight->numel / (double)tl_size(request->weight, request->is_transposed);
    return tl_check_exact_sums(terms, request->input, request->weight, request->bias);
}

static tl_dims result_shape(const tl_conv *conv, bool is_transposed)
{
    const int64_t *sizes = (is_transposed ? conv->input : conv->output) + TL_CONV_AXES - conv->rank;
    int64_t channels = conv->groups * (is_transposed ? conv->in_channels : conv->out_channels);
    tl_dims shape = {2, {conv->batch, channels}};
    for (int i = 0; i < conv->rank; i++)
        shape.values[shape.count++] = sizes[i];
    return shape;
}

/* Whether padding="same" adds more on one side than on the other. */
static bool has_uneven_padding(const tl_conv *conv)
{
    for (int axis = 0; axis < TL_CONV_AXES; axis++)
        if (conv->kernel[axis] % 2 == 0 && conv->dilation[axis] % 2 &&
            conv->input[axis] == conv->output[axis])
            return true;
    return false;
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
        tl_common_device(TL_TENSORS(input, weight, bias), &device) || check_exactness(&request))
        return NULL;

    bool is_batched = input->layout.ndim == rank + 2;
    if (request.options.padding_rule && has_uneven_padding(&p.conv))
        input = tl_as_if_copied(input); /* PyTorch pads a copy */
    tl_tensor *source = computable(is_batched ? input : tl_unsqueeze(input, 0));
    if (!source)
        return NULL;
    tl_dims shape = result_shape(&p.conv, is_transposed);
    tl_order order = tl_conv_result_order(&request, &p.conv, source);
    bool defers = !is_transposed && source->dtype == input->dtype &&
                  tl_is_inference_conv(source, weight, bias);
    tl_tensor *result = (defers ? tl_new_unallocated : tl_new_tensor)(device, source->dtype,
                                                                      tl_dims_ints(&shape), &order);
    tl_tensor *operands[] = {is_transposed ? result : source, computable(weight),
                             is_transposed ? source : result};
    result = defers ? tl_defer_conv(result, source, weight, bias, &p.conv)
                    : convolve(&p, operands, computable(bias));
    result = tl_cast(tl_is_floating(input->dtype) ? result : tl_cast(tl_round_(result), TL_I64),
                     input->dtype);
    return is_batched ? result : tl_unlink_view(tl_squeeze(result, TL_INTS(0)));
}

tl_tensor *tl_conv1d(tl_tensor *input, tl_tensor *weight, tl_tensor *bias,
                     const tl_conv_options *options)
{
    TL_OPERATOR("conv1d");
    TL_AUTOCAST(&input, &weight, &bias);
    return TL_RESULT(run_request(input, weight, bias, options, 1, false));
}

tl_tensor *tl_conv2d(tl_tensor *input, tl_tensor *weight, tl_tensor *bias,
                     const tl_conv_options *options)
{
    TL_OPERATOR("conv2d");
    TL_AUTOCAST(&input, &weight, &bias);
    return TL_RESULT(run_request(input, weight, bias, options, 2, false));
}

tl_tensor *tl_conv3d(tl_tensor *input, tl_tensor *weight, tl_tensor *bias,
                     const tl_conv_options *options)
{
    TL_OPERATOR("conv3d");
    TL_AUTOCAST(&input, &weight, &bias);
    return TL_RESULT(run_request(input, weight, bias, options, 3, false));
}

tl_tensor *tl_conv_transpose1d(tl_tensor *input, tl_tensor *weight, tl_tensor *bias,
                               const tl_conv_options *options)
{
    TL_OPERATOR("conv_transpose1d");
    TL_AUTOCAST(&input, &weight, &bias);
    return TL_RESULT(run_request(input, weight, bias, options, 1, true));
}

tl_tensor *tl_conv_transpose2d(tl_tensor *input, tl_tensor *weight, tl_tensor *bias,
                               const tl_conv_options *options)
{
    TL_OPERATOR("conv_transpose2d");
    TL_AUTOCAST(&input, &weight, &bias);
    return TL_RESULT(run_request(input, weight, bias, options, 2, true));
}

tl_tensor *tl_conv_transpose3d(tl_tensor *input, tl_tensor *weight, tl_tensor *bias,
                               const tl_conv_options *options)
{
    TL_OPERATOR("conv_transpose3d");
    TL_AUTOCAST(&input, &weight, &bias);
    return TL_RESULT(run_request(input, weight, bias, options, 3, true));
}

/* The primitive that makes X or W, whose shape is `size`, from the other of the two. */
static tl_tensor *run_gradient(role makes, tl_ints size, tl_tensor *other, tl_tensor *grad_output,
                               const tl_conv_options *options)
{
    if (!TL_PRESENT(other, grad_output) || tl_check_kind(grad_output, "grad_output", TL_FLOATING) ||
        tl_check_same_dtype(other, grad_output, "grad_output"))
        return NULL;
    int ndim = tl_ndim(grad_output);
    if (ndim < 3 || ndim > 2 + TL_CONV_AXES || tl_ndim(other) != ndim || size.count != ndim)
        return tl_fail_null(TL_ERR_SHAPE,
                            "got %d sizes, %s %s and grad_output %s, but all need 3, 4 or 5 "
                            "dimensions alike",
                            size.count, makes == X ? "weight" : "input",
                            tl_shape_string(other).text, tl_shape_string(grad_output).text);
    tl_tensor *operands[] = {[Y] = grad_output};
    tl_order order = makes == X && tl_lines_resemble_channels_last(&other->layout)
                         ? tl_channels_last_order(ndim)
                         : tl_image_order(&other->layout);
    operands[makes] = tl_new_tensor(tl_device_of(other), other->dtype, size, &order);
    operands[makes == X ? W : X] = other;
    tl_conv_request request = {operands[X], operands[W], TL_NONE, .rank = ndim - 2};
    if (options)
        request.options = *options;
    primitive p = {.makes = makes};
    const tl_device *device;
    if (tl_plan_conv(&request, &p.conv) ||
        tl_common_device(TL_TENSORS(other, grad_output), &device))
        return NULL;
    tl_dims needed = result_shape(&p.conv, false);
    if (!tl_ints_equal(tl_shape_of(grad_output), tl_dims_ints(&needed)))
        return tl_fail_null(TL_ERR_SHAPE, "grad_output is %s, but the convolution's result is %s",
                            tl_shape_string(grad_output).text,
                            tl_ints_string(tl_dims_ints(&needed)).text);
    return convolve(&p, operands, TL_NONE);
}

tl_tensor *tl_conv_input_grad(tl_ints input_size, tl_tensor *weight, tl_tensor *grad_output,
                              const tl_conv_options *options)
{
    TL_OPERATOR("conv_input_grad");
    return TL_RESULT(run_gradient(X, input_size, weight, grad_output, options));
}

tl_tensor *tl_conv_weight_grad(tl_tensor *input, tl_ints weight_size, tl_tensor *grad_output,
                               const tl_conv_options *options)
{
    TL_OPERATOR("conv_weight_grad");
    return TL_RESULT(run_gradient(W, weight_size, input, grad_output, options));
}
