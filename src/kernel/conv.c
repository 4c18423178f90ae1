#include "kernel/conv.h"

#include <stdio.h>

#include "base/text.h"
#include "tensor/dtype.h"

enum { ARRAY_DIMS = 2 + TL_CONV_AXES };

double tl_conv_products(const tl_conv *conv)
{
    double products = (double)conv->batch * (double)conv->groups * (double)conv->in_channels *
                      (double)conv->out_channels;
    for (int axis = 0; axis < TL_CONV_AXES; axis++)
        products *= (double)conv->output[axis] * (double)conv->kernel[axis];
    return products;
}

static bool is_dense_in_order(const tl_array *array, const int innermost_first[ARRAY_DIMS])
{
    int64_t expected = 1;
    for (int i = 0; i < ARRAY_DIMS; i++) {
        int dim = innermost_first[i];
        if (array->shape[dim] > 1 && array->strides[dim] != expected)
            return false;
        expected *= array->shape[dim];
    }
    return true;
}

static tl_short_string axes_string(const int64_t values[TL_CONV_AXES], int rank)
{
    return tl_ints_string((tl_ints){values + TL_CONV_AXES - rank, rank});
}

static tl_short_string dims_string(const int64_t values[ARRAY_DIMS], int rank)
{
    int64_t seen[ARRAY_DIMS] = {values[0], values[1]};
    memcpy(seen + 2, values + ARRAY_DIMS - rank, (size_t)rank * sizeof *seen);
    return tl_ints_string((tl_ints){seen, 2 + rank});
}

static tl_short_string array_string(const tl_array *array, int rank)
{
    const char *name = is_dense_in_order(array, (int[]){4, 3, 2, 1, 0})   ? "contiguous"
                       : is_dense_in_order(array, (int[]){1, 4, 3, 2, 0}) ? "channels_last"
                                                                          : NULL;
    tl_short_string string;
    snprintf(string.text, sizeof string.text, "%.120s %s%.120s",
             dims_string(array->shape, rank).text, name ? name : "strides ",
             name ? "" : dims_string(array->strides, rank).text);
    return string;
}

tl_conv_description tl_describe_conv(const tl_kernel_call *call)
{
    static const char *const passes[] = {"forward", "input gradient", "weight gradient"};
    tl_conv_operands operands = tl_conv_operands_of(call);
    const tl_conv *conv = operands.conv;
    int rank = conv->rank;
    tl_conv_description description;
    snprintf(description.text, sizeof description.text,
             "conv%dd %s %s x %s, w %s, y %s%s, stride %.70s, padding %.70s, dilation %.70s, "
             "groups %lld",
             rank, passes[operands.pass], tl_dtype_name(call->arrays[TL_CONV_SOURCE].dtype),
             array_string(operands.x, rank).text, array_string(operands.w, rank).text,
             array_string(operands.y, rank).text, operands.bias ? ", bias" : "",
             axes_string(conv->stride, rank).text, axes_string(conv->padding, rank).text,
             axes_string(conv->dilation, rank).text, (long long)conv->groups);
    return description;
}
