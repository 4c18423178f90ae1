#include "device/launch/widen.h"

#include "device/launch/launch.h"

static tl_status convert(tl_tensor *to, tl_tensor *from)
{
    return to ? tl_launch(TL_KERNEL_COPY, to->dtype, TL_TENSORS(to), TL_TENSORS(from), NULL)
              : tl_failure();
}

static tl_tensor *converted(tl_tensor *tensor, tl_dtype dtype)
{
    tl_tensor *copy = tensor ? tl_new_like(tensor, dtype) : NULL;
    return convert(copy, tensor) ? NULL : copy;
}

/* A dimension that is broadcast stays so, and is converted only once. */
static tl_tensor *widened(tl_tensor *tensor, tl_dtype dtype)
{
    tl_layout distinct = tensor->layout;
    bool is_broadcast = false;
    for (int dim = 0; dim < distinct.ndim; dim++) {
        if (distinct.strides[dim] == 0 && distinct.shape[dim] > 1) {
            distinct.shape[dim] = 1;
            is_broadcast = true;
        }
    }
    tl_tensor *copy = converted(is_broadcast ? tl_alias(tensor, &distinct) : tensor, dtype);
    if (!copy || !is_broadcast)
        return copy;
    tl_layout repeated = tl_broadcast_layout(&copy->layout, tl_shape_of(tensor));
    return tl_alias(copy, &repeated);
}

tl_status tl_launch_widened(tl_kernel_id id, tl_dtype dtype, tl_tensors outputs, tl_tensors inputs,
                            const void *params)
{
    TL_OPERATOR(NULL);
    if (dtype != TL_F32 && dtype != TL_F64)
        return tl_fail(TL_ERR_INTERNAL, "kernel %s cannot accumulate half precision in %s",
                       tl_kernel_name(id), tl_dtype_name(dtype));
    tl_tensor *wide[TL_MAX_KERNEL_ARRAYS];
    for (int i = 0; i < outputs.count + inputs.count; i++) {
        bool is_output = i < outputs.count;
        tl_tensor *tensor = is_output ? outputs.items[i] : inputs.items[i - outputs.count];
        bool is_read = !is_output || tl_kernel_traits_of(id)->reads_outputs;
        if (tensor == TL_NONE || !tl_is_half(tensor->dtype))
            wide[i] = tensor;
        else if (!(wide[i] = is_read ? widened(tensor, dtype) : tl_new_like(tensor, dtype)))
            return tl_failure();
    }
    TL_TRY(tl_launch(id, dtype, (tl_tensors){wide, outputs.count},
                     (tl_tensors){wide + outputs.count, inputs.count}, params));
    for (int i = 0; i < outputs.count; i++)
        if (wide[i] != outputs.items[i])
            TL_TRY(convert(outputs.items[i], wide[i]));
    return TL_OK;
}
