/* Handing back an operator's results. */
#include "ops/common/operator.h"

tl_tensor *tl_reshape_result(tl_tensor *temporary, tl_ints shape)
{
    return tl_unlink_view(tl_reshape(temporary, shape));
}

tl_tensor *tl_ending_in_squeeze(tl_tensor *result, int64_t dim)
{
    return tl_requires_grad(result)
               ? tl_unlink_view(tl_squeeze(tl_unsqueeze(result, dim), TL_INTS(dim)))
               : result;
}

tl_tensor *tl_as_if_dense(tl_tensor *argument, tl_order order)
{
    return !tl_exists(argument) || tl_is_dense_in_order(&argument->layout, &order)
               ? argument
               : tl_as_if_copied(argument);
}

tl_tensor **tl_list_of(tl_tensors items)
{
    tl_tensor **list = tl_all_present(items) ? tl_list_new(items.count) : NULL;
    for (int i = 0; list && i < items.count; i++)
        list[i] = tl_retain(items.items[i]);
    return list;
}
