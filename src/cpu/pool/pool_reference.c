#include "kernel/pool.h"

#include "cpu/reference.h"
#include "cpu/support/elements.h"

/* The inputs of one output. */
typedef struct {
    tl_voxel output;
    tl_window windows[3];
    int64_t count;
    double divisor;
} receptive_field;

static receptive_field field_of(const tl_pool *pool, const tl_array *y, int64_t number)
{
    receptive_field f = {tl_voxel_numbered(y, number), .count = 1, .divisor = 1};
    for (int axis = 0; axis < 3; axis++) {
        f.windows[axis] = tl_pool_window(pool, axis, f.output.at[axis]);
        f.count *= f.windows[axis].count;
        f.divisor *= (double)f.windows[axis].divisor;
    }
    return f;
}

static tl_voxel tap_of(const receptive_field *f, int64_t tap)
{
    tl_voxel voxel = f->output;
    for (int axis = 2; axis >= 0; tap /= f->windows[axis--].count) {
        const tl_window *window = &f->windows[axis];
        voxel.at[axis] = window->first + tap % window->count * window->step;
    }
    return voxel;
}

static tl_status max_pool(const tl_kernel_call *call)
{
    const tl_array *y = &call->arrays[TL_MAX_POOL_Y], *indices = &call->arrays[TL_MAX_POOL_INDICES],
                   *x = &call->arrays[TL_MAX_POOL_X];
    for (int64_t number = 0; number < y->numel; number++) {
        receptive_field f = field_of(call->params, y, number);
        double best = -INFINITY;
        int64_t index = -1;
        for (int64_t tap = 0; tap < f.count; tap++) {
            tl_voxel voxel = tap_of(&f, tap);
            double value = tl_get(x, tl_voxel_offset(x, voxel));
            if (tap == 0 || TL_IS_NEW_MAX(value, best)) {
                best = value;
                index = (voxel.at[0] * x->shape[3] + voxel.at[1]) * x->shape[4] + voxel.at[2];
            }
        }
        tl_set(y, tl_voxel_offset(y, f.output), best);
        if (indices->data)
            tl_store_integer(tl_element(indices, tl_voxel_offset(indices, f.output)),
                             indices->dtype, index);
    }
    return TL_OK;
}

static tl_status max_pool_grad(const tl_kernel_call *call)
{
    const tl_array *dx = &call->arrays[TL_MAX_POOL_GRAD_DX],
                   *dy = &call->arrays[TL_MAX_POOL_GRAD_DY],
                   *indices = &call->arrays[TL_MAX_POOL_GRAD_INDICES];
    int64_t planes = dx->shape[0] * dx->shape[1];
    tl_set_zeros(dx);
    for (int64_t number = 0; number < dy->numel; number++) {
        int64_t index =
            tl_load_integer(tl_element(indices, tl_offset_of(indices, number)), indices->dtype);
        int64_t plane_start = number / (dy->numel / planes) * (dx->numel / planes);
        if (index >= 0)
            tl_add_to(dx, tl_offset_of(dx, plane_start + index),
                      tl_get(dy, tl_offset_of(dy, number)));
    }
    return TL_OK;
}

static tl_status avg_pool(const tl_kernel_call *call)
{
    const tl_array *y = &call->arrays[0], *x = &call->arrays[1];
    for (int64_t number = 0; number < y->numel; number++) {
        receptive_field f = field_of(call->params, y, number);
        double sum = 0;
        for (int64_t tap = 0; tap < f.count; tap++)
            sum += tl_get(x, tl_voxel_offset(x, tap_of(&f, tap)));
        tl_set(y, tl_voxel_offset(y, f.output), sum / f.divisor);
    }
    return TL_OK;
}

static tl_status avg_pool_grad(const tl_kernel_call *call)
{
    const tl_array *dx = &call->arrays[0], *dy = &call->arrays[1];
    tl_set_zeros(dx);
    for (int64_t number = 0; number < dy->numel; number++) {
        receptive_field f = field_of(call->params, dy, number);
        double share = tl_get(dy, tl_voxel_offset(dy, f.output)) / f.divisor;
        for (int64_t tap = 0; tap < f.count; tap++)
            tl_add_to(dx, tl_voxel_offset(dx, tap_of(&f, tap)), share);
    }
    return TL_OK;
}

void tl_install_reference_pool(tl_kernel_table *table)
{
    table->kernels[TL_KERNEL_MAX_POOL] = max_pool;
    table->kernels[TL_KERNEL_MAX_POOL_GRAD] = max_pool_grad;
    table->kernels[TL_KERNEL_AVG_POOL] = avg_pool;
    table->kernels[TL_KERNEL_AVG_POOL_GRAD] = avg_pool_grad;
}
