#include "kernel/resample.h"

#include "cpu/reference.h"
#include "cpu/support/elements.h"
#include "cpu/support/workspace.h"

/* Both directions visit the same pairs of an input and an output. */
static tl_status resample_either_way(const tl_kernel_call *call)
{
    const tl_resample *resample = call->params;
    bool is_forward = call->id == TL_KERNEL_RESAMPLE;
    const tl_array *x = &call->arrays[is_forward], *y = &call->arrays[!is_forward];
    int64_t support = 1;
    for (int axis = 0; axis < 3; axis++)
        support = tl_imax(support, tl_resample_support(resample, axis));
    tl_workspace space = {0};
    tl_workspace_reserve(&space, support, 3 * sizeof(double));
    TL_TRY(tl_workspace_acquire(&space));
    double *weights = space.buffer.data;

    if (!is_forward)
        tl_set_zeros(x);
    for (int64_t number = 0; number < y->numel; number++) {
        tl_voxel output = tl_voxel_numbered(y, number), input = output;
        tl_span spans[3];
        for (int axis = 0; axis < 3; axis++)
            spans[axis] =
                tl_resample_taps(resample, axis, output.at[axis], weights + axis * support);

        double sum = 0;
        for (int64_t tap = 0; tap < spans[0].count * spans[1].count * spans[2].count; tap++) {
            double weight = 1;
            for (int64_t axis = 2, rest = tap; axis >= 0; rest /= spans[axis--].count) {
                input.at[axis] = spans[axis].first + rest % spans[axis].count;
                weight *= weights[axis * support + rest % spans[axis].count];
            }
            if (is_forward)
                sum += weight * tl_get(x, tl_voxel_offset(x, input));
            else
                tl_add_to(x, tl_voxel_offset(x, input),
                          weight * tl_get(y, tl_voxel_offset(y, output)));
        }
        if (is_forward)
            tl_set(y, tl_voxel_offset(y, output), sum);
    }
    tl_buffer_release(&space.buffer);
    return TL_OK;
}

void tl_install_reference_resample(tl_kernel_table *table)
{
    table->kernels[TL_KERNEL_RESAMPLE] = resample_either_way;
    table->kernels[TL_KERNEL_RESAMPLE_GRAD] = resample_either_way;
}
