#include "ops/common/late_check.h"
#include "device/modules/driver.h"
#include "kernel/index.h"
#include "ops/common/operator.h"
#include "tensor/meta.h"

bool tl_is_queued(const tl_tensor *tensor)
{
    const struct tl_driver *driver = tensor ? tensor->storage->device->driver : NULL;
    return driver && (driver->accelerator || tl_is_meta(tensor));
}

/* Indexes one element by the number of bad values, so the index kernel faults unless there are
 * none. */
tl_status tl_refuse_later(tl_tensor *is_bad, const char *complaint)
{
    tl_tensor *count = tl_count_nonzero(is_bad, TL_NO_INTS);
    return count ? tl_launch(TL_KERNEL_ADD_OFFSETS, TL_I64, TL_TENSORS(count), TL_TENSORS(count),
                             &(tl_offset_params){.size = 1, .complaint = complaint})
                 : tl_failure();
}
