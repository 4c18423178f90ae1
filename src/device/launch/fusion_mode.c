/* Whether operators defer their results and launch fused kernels. */
#include <stdatomic.h>

#include <tallow/backends.h>

#include "base/settings.h"

static atomic_bool is_enabled;

void tl_set_fusion(bool mode)
{
    is_enabled = mode;
}

bool tl_is_fusion_enabled(void)
{
    return is_enabled;
}

__attribute__((constructor)) static void read_setting(void)
{
    is_enabled = !tl_setting("TALLOW_FUSION") || tl_setting_is_on("TALLOW_FUSION");
}
