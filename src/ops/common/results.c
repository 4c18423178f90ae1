/* Handing back an operator's results. */
#include "ops/common/operator.h"

tl_tensor *tl_reshape_result(tl_tensor *temporary, tl_ints shape)
{
    return tl_unlink_view(tl_reshape(temporary, shape));
}

tl_tensor **tl_list_of(tl_tensors items)
{
    tl_tensor **list = tl_all_present(items) ? tl_list_new(items.count) : NULL;
    for (int i = 0; list && i < items.count; i++)
        list[i] = tl_retain(items.items[i]);
    return list;
}
