#include "ops/support.h"

tl_status tl_check_kind(const tl_tensor *tensor, const char *role, tl_kind kinds)
{
    static const char *const needs[] = {
        [TL_BOOLEAN] = "bool",
        [TL_INTEGER] = "an integer dtype",
        [TL_FLOATING] = "a floating point dtype",
        [TL_INTEGRAL] = "an integer dtype or bool",
        [TL_BOOLEAN | TL_FLOATING] = "a floating point dtype or bool",
        [TL_NUMERIC] = "an integer or floating point dtype",
    };
    if (!tl_exists(tensor) || tl_kind_of(tensor->dtype) & kinds)
        return tl_status_of(tensor);
    return tl_fail(TL_ERR_DTYPE, "%s is %s, but must be of %s", role, tl_dtype_name(tensor->dtype),
                   needs[kinds]);
}

tl_status tl_check_same_dtype(const tl_tensor *input, const tl_tensor *tensor, const char *role)
{
    if (!input || !tensor)
        return tl_failure();
    if (input == TL_NONE || tensor == TL_NONE || tensor->dtype == input->dtype)
        return TL_OK;
    return tl_fail(TL_ERR_DTYPE, "input is %s and %s is %s, but they must have the same dtype",
                   tl_dtype_name(input->dtype), role, tl_dtype_name(tensor->dtype));
}

tl_status tl_check_fill_value(tl_tensor *value, tl_dtype dtype)
{
    if (!TL_PRESENT(value))
        return tl_failure();
    if (value->layout.ndim != 0)
        return tl_fail(TL_ERR_SHAPE, "the value has shape %s, but must have no dimensions",
                       tl_shape_phrase(value).text);
    /* A number beyond int64 comes as a uint64 tensor. */
    bool is_number = value->is_number || value->dtype == TL_U64;
    if (!is_number || tl_kind_of(dtype) != TL_INTEGER || value->dtype == dtype)
        return TL_OK;
    /* An unsigned dtype also takes the negative numbers that wrap to its values. */
    double number = tl_item(value);
    double limit = ldexp(1, 8 * (int)tl_dtype_size(dtype) - !tl_is_unsigned(dtype));
    if (number >= -limit + tl_is_unsigned(dtype) && number < limit)
        return TL_OK;
    return tl_fail(TL_ERR_ARGUMENT, "the value %g cannot be converted to %s without overflow",
                   number, tl_dtype_name(dtype));
}

tl_status tl_spatial_option(tl_ints given, const char *role, int rank, int64_t fallback,
                            int64_t least, int64_t axes[3])
{
    axes[0] = axes[1] = axes[2] = fallback;
    TL_TRY(tl_check_ints(given, role));
    if (given.count > 1 && given.count != rank)
        return tl_fail(TL_ERR_ARGUMENT,
                       "%s is %s, but must be one number, or one for each of %d axes", role,
                       tl_ints_phrase(given).text, rank);
    for (int i = 0; i < rank && given.count > 0; i++) {
        axes[3 - rank + i] = given.values[given.count == 1 ? 0 : i];
        if (axes[3 - rank + i] < least)
            return tl_fail(TL_ERR_ARGUMENT, "%s is %s, but must be at least %" PRId64, role,
                           tl_ints_phrase(given).text, least);
    }
    return TL_OK;
}

tl_tensor *tl_widen(tl_tensor *tensor)
{
    return tl_is_half(tl_dtype_of(tensor)) ? tl_cast(tensor, TL_F32) : tensor;
}

tl_tensor *tl_wide_values(tl_tensor *tensor)
{
    return tl_exists(tensor) && tl_is_half(tensor->dtype) ? tl_widen(tl_detach(tensor)) : tensor;
}

tl_tensor *tl_widen_to(tl_tensor *tensor, tl_dtype dtype)
{
    if (!TL_PRESENT(tensor) || tl_check_kind(tensor, "input", TL_FLOATING))
        return NULL;
    if (dtype && tl_promote_types(tensor->dtype, dtype) != dtype)
        return tl_fail_null(TL_ERR_DTYPE,
                            "dtype is %s, but must hold every value of the input's %s",
                            tl_dtype_name(dtype), tl_dtype_name(tensor->dtype));
    return dtype ? tl_cast(tensor, dtype) : tensor;
}

tl_tensor *tl_as_volume(const tl_tensor *image)
{
    if (!tl_exists(image))
        return (tl_tensor *)image;
    const tl_layout *from = &image->layout;
    tl_layout volume = {.ndim = 5, .offset = from->offset};
    int added = 5 - from->ndim;
    /* An added axis steps over all that lies inside it, so dense layouts stay recognisable. */
    int64_t spare_stride = from->ndim > 2 ? from->shape[2] * from->strides[2] : 1;
    for (int dim = 0; dim < 5; dim++) {
        bool is_added = dim >= 2 && dim < 2 + added;
        int source = dim < 2 ? dim : dim - added;
        volume.shape[dim] = is_added ? 1 : from->shape[source];
        volume.strides[dim] = is_added ? spare_stride : from->strides[source];
    }
    return tl_alias(image, &volume);
}

tl_tensor *tl_reshape_result(tl_tensor *temporary, tl_ints shape)
{
    return tl_unlink_view(tl_reshape(temporary, shape));
}

tl_tensor *tl_fill_new(tl_tensor *tensor, double value)
{
    return tl_unless(tl_copy_values(tensor, tl_number(value)), tensor);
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

tl_tensor *tl_safe_source(tl_tensor *source, const tl_tensor *target)
{
    bool is_at_risk = tl_exists(source) && tl_exists(target) && tl_overlap(source, target) &&
                      !tl_same_elements(source, target);
    return is_at_risk ? tl_clone(source, TL_PRESERVE_FORMAT) : source;
}

tl_tensor *tl_old_value(tl_tensor *input, tl_tensors operands)
{
    bool may_be_saved = tl_would_record(TL_TENSORS(input)) || tl_would_record(operands);
    return may_be_saved ? tl_clone(input, TL_PRESERVE_FORMAT) : input;
}

tl_status tl_check_fits_in_place(tl_ints shape, tl_dtype dtype, const tl_tensor *target)
{
    if (!tl_ints_equal(shape, tl_shape_of(target)))
        return tl_fail(TL_ERR_SHAPE,
                       "the result has shape %s, which cannot be written in place to %s",
                       tl_ints_phrase(shape).text, tl_shape_phrase(target).text);
    if (tl_kind_of(dtype) > tl_kind_of(target->dtype))
        return tl_fail(TL_ERR_DTYPE, "the result is %s, which cannot be written in place to %s",
                       tl_dtype_name(dtype), tl_dtype_name(target->dtype));
    return TL_OK;
}

tl_tensor *tl_overwrite(tl_tensor *input, tl_tensor *result)
{
    if (!TL_PRESENT(input, result) ||
        tl_check_fits_in_place(tl_shape_of(result), result->dtype, input))
        return NULL;
    return tl_copy_(input, result, false);
}

tl_tensor *tl_deliver(tl_tensor *values, tl_tensor *target, const tl_recipe *recipe)
{
    if (target == TL_NONE)
        return tl_record(values, recipe);
    if (!values || tl_check_write(target, recipe->inputs) || tl_copy_values(target, values))
        return NULL;
    return tl_record_write(target, recipe);
}

tl_tensor **tl_list_of(tl_tensors items)
{
    tl_tensor **list = tl_all_present(items) ? tl_list_new(items.count) : NULL;
    for (int i = 0; list && i < items.count; i++)
        list[i] = tl_retain(items.items[i]);
    return list;
}

tl_status tl_read_truth(tl_tensor *verdict, bool *truth)
{
    *truth = false;
    return tl_read(verdict, TL_BOOL, truth, 1);
}
