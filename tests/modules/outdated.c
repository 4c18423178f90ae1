/* A module built for another version of the interface. */
#include "device/modules/module.h"

const tl_backend tallow_module = {
    .version = TL_MODULE_VERSION + 1,
    .kernel_count = TL_KERNEL_COUNT,
    .name = "outdated",
};
