/* A module that finds nothing to work with. */
#include "device/modules/module.h"

static tl_status start(const tl_library *library)
{
    return library->fail(TL_ERR_DEVICE, "found no hardware");
}

const tl_backend tallow_module = {TL_MODULE_HEADER, .name = "unwilling", .start = start};
