#include "kernel/running.h"

#include "cpu/common/rows.h"
#include "cpu/reference/install.h"
#include "kernel/map_formulas.h"

static tl_row row_of(const tl_array *array)
{
    return (tl_row){array->data, array->strides[0] * (int64_t)tl_element_bytes(array->dtype),
                    array->dtype};
}

static tl_status track(const tl_kernel_call *call)
{
    const tl_track_params *params = call->params;
    for (int k = 0; k < 2; k++) {
        tl_row running = row_of(&call->arrays[k]), measured = row_of(&call->arrays[2 + k]);
        for (int64_t i = 0; i < call->arrays[k].numel; i++) {
            double goal = params->scales[k] * tl_row_get(measured, i);
            tl_row_set(running, i,
                       tl_real_lerp(tl_row_get(running, i), goal, params->momentum, TL_F64));
        }
    }
    return TL_OK;
}

void tl_install_reference_running(tl_kernel_table *table)
{
    table->kernels[TL_KERNEL_TRACK] = track;
}
