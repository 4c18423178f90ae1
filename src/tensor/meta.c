#include "tensor/meta.h"

tl_status tl_acquire_nothing(const tl_device *self, tl_buffer *buffer, size_t bytes)
{
    *buffer = (tl_buffer){.data = buffer};
    return TL_OK;
}

tl_status tl_refuse_meta(void)
{
    return tl_fail(TL_ERR_UNSUPPORTED,
                   "needs the values of a tensor on the meta device, which has only a shape; give "
                   "a module memory with to_empty() or load_state_dict(assign=True)");
}
