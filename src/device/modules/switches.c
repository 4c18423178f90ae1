#include "device/modules/switches.h"

#include <string.h>

#include <tallow/backends.h>
#include <tallow/runtime.h>

#include "base/error.h"

enum { CUDNN, CUDNN_DETERMINISTIC, CUDNN_TF32, MATMUL_TF32, SWITCH_COUNT };

static atomic_bool modes[SWITCH_COUNT] = {[CUDNN] = true, [CUDNN_TF32] = true};

static atomic_bool *switch_named(const char *name)
{
    static const char *const names[] = {"cudnn", "cudnn_deterministic", "cudnn_tf32",
                                        "matmul_tf32"};
    for (int i = 0; name && i < SWITCH_COUNT; i++)
        if (strcmp(name, names[i]) == 0)
            return &modes[i];
    return tl_fail_null(TL_ERR_VALUE, "there is no switch \"%s\", only %s, %s, %s and %s",
                        name ? name : "", names[0], names[1], names[2], names[3]);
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

tl_cuda_settings tl_current_cuda_settings(void)
{
    return (tl_cuda_settings){
        .uses_cudnn = modes[CUDNN],
        .is_benchmarking = tl_is_benchmarking() && !tl_is_deterministic(),
        .is_deterministic = modes[CUDNN_DETERMINISTIC] || tl_is_deterministic(),
        .allows_conv_tf32 = modes[CUDNN_TF32],
        .allows_matmul_tf32 = modes[MATMUL_TF32],
    };
}
