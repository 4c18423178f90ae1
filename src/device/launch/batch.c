#include "device/launch/batch.h"

#include "base/error.h"
#include "device/launch/launch.h"

void tl_batcher_begin(tl_batcher *batcher, tl_kernel_id id, const void *params)
{
    batcher->batch = (tl_kernel_call){id, .params = params};
    batcher->range_count = 0;
}

tl_status tl_batcher_flush(tl_batcher *batcher)
{
    const tl_kernel_call *batch = &batcher->batch;
    if (batch->batch_size == 0)
        return TL_OK;
    tl_status status = tl_launch_batch(batch, batcher->tensors);
    tl_batcher_begin(batcher, batch->id, batch->params);
    return status;
}

/* Whether the tensors can join a batch, as kernel/optim.h defines. The first does not overlap
 * itself. */
static bool are_flat(tl_tensor *const tensors[], int count)
{
    const tl_tensor *first = tensors[0];
    int64_t lowest, highest;
    tl_reach(&first->layout, &lowest, &highest);
    bool are = lowest == first->layout.offset && highest - lowest + 1 == first->numel &&
               (first->dtype == TL_F32 || first->dtype == TL_F64);
    for (int k = 1; k < count && are; k++)
        are = tensors[k] == TL_NONE || (tensors[k]->dtype == first->dtype &&
                                        tensors[k]->storage->device == first->storage->device &&
                                        tl_same_strides(&tensors[k]->layout, &first->layout));
    return are;
}

/* Addresses, because two storages can lie over the same exposed memory. */
static tl_status find_addresses(const tl_tensor *tensor, tl_address_range *addresses)
{
    void *start;
    TL_TRY(tl_access_storage(tensor->storage, TL_ACCESS_READ, &start));
    tl_byte_range range = tl_byte_range_of(tensor);
    addresses->begin = (uintptr_t)start + (uintptr_t)range.begin;
    addresses->end = (uintptr_t)start + (uintptr_t)range.end;
    return TL_OK;
}

static bool is_in_use(const tl_batcher *batcher, tl_address_range range)
{
    bool is = false;
    for (int i = 0; i < batcher->range_count; i++)
        is |= (range.begin < batcher->ranges[i].end) & (batcher->ranges[i].begin < range.end);
    return is;
}

static bool has_room_for(const tl_batcher *batcher, const tl_tensor *param)
{
    const tl_kernel_call *batch = &batcher->batch;
    return batch->batch_size == 0 ||
           (batch->batch_size < TL_MAX_BATCHED && batch->dtype == param->dtype &&
            batcher->tensors[0]->storage->device == param->storage->device);
}

static void append(tl_batcher *batcher, tl_tensor *const tensors[], const tl_address_range ranges[],
                   int count)
{
    tl_kernel_call *batch = &batcher->batch;
    for (int k = 0; k < count; k++) {
        batcher->tensors[batch->batch_size * count + k] = tensors[k];
        if (ranges[k].end)
            batcher->ranges[batcher->range_count++] = ranges[k];
    }
    batch->dtype = tensors[0]->dtype;
    batch->output_count = count - 1;
    batch->array_count = count;
    batch->batch_size++;
}

tl_status tl_batcher_add(tl_batcher *batcher, tl_tensors outputs, tl_tensor *grad)
{
    const tl_kernel_call *batch = &batcher->batch;
    const tl_tensor *param = outputs.items[0];
    if (!grad || param->numel == 0)
        return tl_status_of(grad);
    tl_tensor *tensors[TL_MAX_STEP_ARRAYS] = {outputs.items[0]};
    tl_address_range ranges[TL_MAX_STEP_ARRAYS] = {0};
    int count = outputs.count + 1;
    int stepped = count - tl_kernel_traits_of(batch->id)->batched_scalars;
    bool conflicts = false;
    for (int k = 0; k < count; k++) {
        tensors[k] = k < outputs.count ? outputs.items[k] : grad;
        if (tensors[k] == TL_NONE || k >= stepped)
            continue;
        TL_TRY(find_addresses(tensors[k], &ranges[k]));
        conflicts |= is_in_use(batcher, ranges[k]);
    }
    bool joins = are_flat(tensors, stepped);
    if (conflicts || (joins && !has_room_for(batcher, param)))
        TL_TRY(tl_batcher_flush(batcher));
    if (!joins)
        return tl_launch(batch->id, tl_compute_dtype(param->dtype), outputs, TL_TENSORS(grad),
                         batch->params);
    append(batcher, tensors, ranges, count);
    return TL_OK;
}
