#include "support/gradients.h"

tl_tensor *varied_leaf(tl_ints shape)
{
    int64_t count = 1;
    for (int dim = 0; dim < shape.count; dim++)
        count *= shape.values[dim];
    tl_tensor *values = tl_reshape(tl_sin(tl_linspace(-2, 30, count, NULL)), shape);
    return tl_requires_grad_(
        tl_clone(values, shape.count == 4 ? TL_CHANNELS_LAST : TL_CONTIGUOUS_FORMAT), true);
}

tl_status differentiate(tl_tensor *y, tl_tensor *x)
{
    return tl_backward(tl_sum(y)) ? tl_last_status() : sweep_result(tl_grad(x));
}

tl_status differentiate_twice(tl_tensor *y, tl_tensor *x)
{
    tl_tensor *loss = tl_sum(tl_square(y));
    tl_tensors first =
        tl_gradients(TL_TENSORS(loss), TL_TENSORS(x), &(tl_backward_options){.create_graph = true});
    return first.items ? differentiate(tl_add(loss, tl_sum(tl_square(first.items[0]))), x)
                       : tl_last_status();
}

tl_tensor *matrix_leaf(void)
{
    return tl_requires_grad_(tl_detach(tl_reshape(VALUES(4, -1, 2, 3, 7, -5), TL_INTS(3, 2))),
                             true);
}

tl_tensor *list_item(tl_tensors list, int index)
{
    return list.items ? list.items[index] : NULL;
}
