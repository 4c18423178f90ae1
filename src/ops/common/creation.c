/* Making new tensors from creation options. */
#include "ops/common/operator.h"

tl_tensor *tl_fill_new(tl_tensor *tensor, double value)
{
    return tl_result_if_ok(tl_copy_values(tensor, tl_number(value)), tensor);
}

tl_tensor *tl_new_with_options(tl_ints shape, const tl_tensor *model, tl_dtype dtype,
                               const tl_tensor_options *options)
{
    tl_tensor_options given = options ? *options : (tl_tensor_options){0};
    tl_order order;
    if (!model || tl_check_ints(shape, "the shape"))
        return NULL;
    bool has_model = model != TL_NONE;
    if (tl_order_for(given.memory_format, shape.count, TL_NONE, &order))
        return NULL;
    const tl_device *device = has_model ? model->storage->device : &tl_cpu_device;
    dtype = has_model ? model->dtype : dtype;
    tl_tensor *tensor = tl_new_tensor(given.device ? given.device : device,
                                      given.dtype ? given.dtype : dtype, shape, &order);
    if (tensor && has_model && given.memory_format == TL_PRESERVE_FORMAT &&
        tl_ints_equal(shape, tl_shape_of(model)))
        tl_set_strides_like(&tensor->layout, &model->layout);
    return tensor;
}

tl_tensor *tl_finish_creation(tl_tensor *tensor, const tl_tensor_options *options)
{
    return options && options->requires_grad ? tl_requires_grad_(tensor, true) : tensor;
}
