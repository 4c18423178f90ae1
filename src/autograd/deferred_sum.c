#include "autograd/deferred_sum.h"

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
