#include "ops/common/result_layout.h"
#include "ops/common/elementwise.h"

static tl_tensor *with_strides(tl_tensor *result, const tl_layout *wanted)
{
    static const tl_derivative derivative = {"CloneBackward0", tl_pass_grad};
    bool is_in_place = tl_same_strides(&result->layout, wanted);
    tl_tensor *moved =
        is_in_place ? result : tl_new_on_device_of(result, result->dtype, tl_shape_of(result));
    for (int dim = 0; moved && dim < wanted->ndim; dim++)
        moved->layout.strides[dim] = wanted->strides[dim];
    if (is_in_place)
        return result;
    return tl_copy_values(moved, result)
               ? NULL
               : tl_record(moved, &(tl_node_spec){&derivative, TL_TENSORS(result)});
}

tl_tensor *tl_in_order(tl_tensor *result, tl_order order)
{
    if (!result)
        return NULL;
    tl_layout wanted = result->layout;
    tl_set_dense_strides(&wanted, &order);
    return with_strides(result, &wanted);
}

tl_tensor *tl_in_row_major(tl_tensor *result)
{
    return tl_in_order(result, tl_row_major_order());
}

tl_tensor *tl_in_column_major(tl_tensor *result)
{
    tl_order order = tl_row_major_order();
    int last = result ? result->layout.ndim - 1 : 0;
    if (last > 0) {
        order.dims[last - 1] = (int8_t)last;
        order.dims[last] = (int8_t)(last - 1);
    }
    return tl_in_order(result, order);
}

tl_tensor *tl_laid_out_like(tl_tensor *result, const tl_tensor *model)
{
    if (!result || !tl_ints_equal(tl_shape_of(result), tl_shape_of(model)))
        return result;
    tl_layout wanted = result->layout;
    tl_set_strides_like(&wanted, &model->layout);
    return with_strides(result, &wanted);
}

tl_tensor *tl_laid_out_for(tl_tensor *result, tl_tensors operands)
{
    if (!result || result->layout.ndim < 2)
        return result;
    const tl_layout *layouts[3];
    int count = 0;
    for (int i = 0; i < operands.count; i++) {
        if (operands.items[i] == TL_NONE)
            continue;
        if (!tl_broadcasts_to(tl_shape_of(operands.items[i]), tl_shape_of(result)))
            return result;
        layouts[count++] = &operands.items[i]->layout;
    }
    tl_layout wanted = result->layout;
    tl_set_elementwise_strides(&wanted, layouts, count);
    return with_strides(result, &wanted);
}
