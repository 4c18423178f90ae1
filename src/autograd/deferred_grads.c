#include "autograd/deferred_grads.h"

#include "device/launch/launch.h"
#include "kernel/elementwise.h"

tl_status tl_compute_sum(tl_tensor *output, tl_tensors inputs, const void *params)
{
    return tl_launch(TL_KERNEL_MAP, tl_compute_dtype(output->dtype), TL_TENSORS(output), inputs,
                     &(tl_map_params){TL_MAP_ADD});
}

tl_tensor *tl_defer_sum(tl_tensor *first, tl_tensor *second)
{
    if (tl_materialise(first) || tl_materialise(second))
        return NULL;
    return tl_defer(
        tl_unallocated_as(first),
        &(tl_pending_spec){tl_compute_sum,
                           TL_TENSORS([TL_SUM_FIRST] = first, [TL_SUM_SECOND] = second)});
}

static tl_status compute_broadcast(tl_tensor *output, tl_tensors inputs, const void *params)
{
    return tl_copy_values(output, inputs.items[0]);
}

tl_tensor *tl_defer_broadcast(tl_tensor *output, tl_tensor *values)
{
    return tl_defer(output, &(tl_pending_spec){compute_broadcast, TL_TENSORS(values)});
}

tl_status tl_add_gradient_to(tl_tensor *sum, tl_tensor *grad)
{
    TL_TRY(tl_materialise(sum));
    tl_recipe recipe;
    if (!tl_open_recipe(&recipe, grad, compute_broadcast))
        return tl_compute_sum(sum, TL_TENSORS(sum, grad), NULL);
    tl_status status = tl_compute_sum(sum, TL_TENSORS(sum, tl_recipe_input(&recipe, 0)), NULL);
    tl_close_recipe(&recipe);
    return status;
}
