#include "device/modules/switches.h"

#include <string.h>

#include <tallow/backends.h>

#include "base/error.h"
#include "base/integers.h"

/* The names and defaults are public: tallow/backends.h documents them. */
static struct {
    const char *name;
    atomic_bool is_on;
} switches[] = {
    {"cudnn", true},
    {"cudnn_deterministic", false},
    {"cudnn_tf32", true},
    {"matmul_tf32", false},
};

static atomic_bool *switch_named(const char *name)
{
    for (int i = 0; name && i < TL_COUNT_OF(switches); i++)
        if (strcmp(name, switches[i].name) == 0)
            return &switches[i].is_on;
    _Static_assert(TL_COUNT_OF(switches) == 4, "the message lists them all");
    return tl_fail_null(TL_ERR_VALUE, "there is no switch \"%s\", only %s, %s, %s and %s",
                        name ? name : "", switches[0].name, switches[1].name, switches[2].name,
                        switches[3].name);
}

const atomic_bool *tl_find_switch(const char *name)
{
    return switch_named(name);
}

tl_status tl_set_cuda_switch(const char *name, bool mode)
{
    TL_OPERATOR("set_cuda_switch");
    atomic_bool *found = switch_named(name);
    if (found)
        *found = mode;
    return tl_status_of(found);
}

bool tl_cuda_switch(const char *name)
{
    TL_OPERATOR("cuda_switch");
    const atomic_bool *found = switch_named(name);
    return found && *found;
}
