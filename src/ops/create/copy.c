/* Copies and conversions, into new tensors and into old ones. */
#include "ops/common/elementwise.h"
#include "ops/index/overlapping.h"

/* The engine converts the gradient's dtype, but moves it between devices only when asked. */
static tl_tensor *copy_grad(const tl_backward_context *ctx, int input)
{
    const tl_device *const *source = ctx->args;
    return tl_to(ctx->grad, &(tl_tensor_options){.device = *source});
}

static const tl_derivative clone_derivative = {"CloneBackward0", .grad = copy_grad};
static const tl_derivative conversion_derivative = {"ToCopyBackward0", .grad = copy_grad};

static tl_tensor *copy_as(tl_tensor *input, const tl_tensor_options *options,
                          const tl_derivative *derivative)
{
    tl_tensor *copy = tl_new_with_options(tl_shape_of(input), input, input->dtype, options);
    if ((options->non_blocking ? tl_queue_copy : tl_copy_values)(copy, input))
        return NULL;
    const tl_device *source = input->storage->device;
    return tl_record(copy, &(tl_node_spec){derivative, TL_TENSORS(input), .args = &source,
                                           .args_size = sizeof(const tl_device *)});
}

tl_tensor *tl_clone(tl_tensor *input, tl_memory_format memory_format)
{
    TL_OPERATOR("clone");
    tl_tensor_options options = {.memory_format = memory_format};
    return TL_PRESENT(input) ? TL_RESULT(copy_as(input, &options, &clone_derivative)) : NULL;
}

tl_tensor *tl_contiguous(tl_tensor *input, tl_memory_format memory_format)
{
    TL_OPERATOR("contiguous");
    memory_format = memory_format ? memory_format : TL_CONTIGUOUS_FORMAT;
    return TL_RESULT(tl_is_contiguous(input, memory_format) ? input
                                                            : tl_clone(input, memory_format));
}

/* As in PyTorch, a tensor has the format that its strides are nearest to, dense or not. */
static bool has_format(const tl_tensor *input, tl_memory_format format)
{
    tl_memory_format nearest = !tl_resembles_channels_last(&input->layout) ? TL_CONTIGUOUS_FORMAT
                               : input->layout.ndim == 4                   ? TL_CHANNELS_LAST
                                                                           : TL_CHANNELS_LAST_3D;
    return format == TL_PRESERVE_FORMAT || format == nearest;
}

tl_tensor *tl_to(tl_tensor *input, const tl_tensor_options *options)
{
    TL_OPERATOR("to");
    if (!TL_PRESENT(input))
        return NULL;
    tl_tensor_options given = options ? *options : (tl_tensor_options){0};
    bool is_as_asked = (!given.dtype || given.dtype == input->dtype) &&
                       (!given.device || given.device == input->storage->device) &&
                       has_format(input, given.memory_format);
    return TL_RESULT(is_as_asked && !given.copy ? input
                                                : copy_as(input, &given, &conversion_derivative));
}

tl_tensor *tl_to_like(tl_tensor *input, tl_tensor *other, const tl_tensor_options *options)
{
    TL_OPERATOR("to");
    tl_tensor_options given = options ? *options : (tl_tensor_options){0};
    if (tl_exists(other)) {
        given.dtype = other->dtype;
        given.device = other->storage->device;
    }
    return other ? TL_RESULT(tl_to(input, &given)) : NULL;
}

tl_tensor *tl_cast(tl_tensor *input, tl_dtype dtype)
{
    TL_OPERATOR("to");
    return TL_RESULT(tl_to(input, &(tl_tensor_options){.dtype = dtype}));
}

enum { OLD_VALUE, SOURCE };

static tl_tensor *overwrite_grad(const tl_backward_context *ctx, int input)
{
    return input == OLD_VALUE ? tl_input_zeros(ctx, input) : copy_grad(ctx, input);
}

static const tl_derivative overwrite_derivative = {"CopyBackwards", .grad = overwrite_grad};

tl_tensor *tl_copy_(tl_tensor *input, tl_operand *src, bool non_blocking)
{
    TL_OPERATOR("copy_");
    if (!TL_PRESENT(input, src))
        return NULL;
    if (!tl_broadcasts_to(tl_shape_of(src), tl_shape_of(input)))
        return tl_fail_null(TL_ERR_SHAPE, "the source %s does not broadcast to the destination %s",
                            tl_shape_string(src).text, tl_shape_string(input).text);
    if (tl_check_write(input, TL_TENSORS(src)) ||
        (non_blocking ? tl_queue_copy : tl_copy_values)(input, tl_copy_if_overlapping(src, input)))
        return NULL;
    /* A view's base already gets zeros for the elements that were overwritten. */
    tl_tensor *old_value = tl_base(input) == TL_NONE ? input : TL_NONE;
    const tl_device *source = src->storage->device;
    return TL_RESULT(tl_record_write(
        input, &(tl_node_spec){&overwrite_derivative, TL_TENSORS(old_value, src), .args = &source,
                               .args_size = sizeof(const tl_device *)}));
}

/* A fill may go to elements that share memory, since it has one value for them all. */
static tl_tensor *fill(tl_tensor *input, tl_operand *value)
{
    tl_tensor *distinct = input;
    for (int dim = 0; tl_exists(distinct) && dim < input->layout.ndim; dim++)
        if (input->layout.strides[dim] == 0 && input->layout.shape[dim] > 1)
            distinct = tl_narrow(distinct, dim, 0, 1);
    if (tl_exists(distinct) && tl_overlaps_itself(&distinct->layout))
        return tl_fill_overlapping(distinct, TL_NONE, value) ? input : NULL;
    return tl_copy_(distinct, value, false) ? input : NULL;
}

tl_tensor *tl_fill_(tl_tensor *input, tl_operand *value)
{
    TL_OPERATOR("fill_");
    if (!TL_PRESENT(input) || tl_check_fill_value(value, input->dtype))
        return NULL;
    return TL_RESULT(fill(input, value));
}

tl_tensor *tl_zero_(tl_tensor *input)
{
    TL_OPERATOR("zero_");
    return TL_RESULT(fill(input, tl_integer(0)));
}
