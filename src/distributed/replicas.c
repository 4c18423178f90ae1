#include "distributed/replicas.h"

#include <stdio.h>

#include <tallow/autograd.h>

#include "autograd/record.h"
#include "device/launch/launch.h"

tl_tensor *tl_packed_view(const tl_tensor *flat, int64_t offset, const tl_tensor *model,
                          const tl_order *order)
{
    tl_layout layout = model->layout;
    layout.offset = flat->layout.offset + offset;
    tl_set_dense_strides(&layout, order);
    return tl_alias(flat, &layout);
}

static tl_status broadcast(tl_group *group, tl_tensor *tensor, const char *label)
{
    bool is_root = group->rank == 0;
    tl_exchange exchange = {"broadcast", label, .kind = TL_TRANSFER_BROADCAST,
                            is_root ? tensor : TL_NONE, is_root ? TL_NONE : tensor};
    return tl_work_wait(tl_start_exchange(group, &exchange));
}

static tl_status match_tensor(tl_group *group, tl_named_tensor named, const char *role, bool copies)
{
    TL_OPERATOR(NULL);
    tl_tensor *values = tl_detach(named.tensor);
    if (!values)
        return tl_failure();
    char label[sizeof(tl_header){0}.label];
    if (!copies) {
        snprintf(label, sizeof label, "the check of a %s of %s %.40s", role,
                 tl_dtype_name(values->dtype), tl_shape_string(values).text);
        return tl_checked_barrier(group, "barrier", label, (uint64_t)values->numel);
    }
    snprintf(label, sizeof label, "the broadcast of %s %s,", role, named.name);
    TL_TRY(tl_check_write(values, TL_NO_TENSORS));
    TL_TRY(broadcast(group, values, label));
    return tl_status_of(tl_record_write(values, NULL));
}

tl_status tl_match_tensors(tl_group *group, tl_named_tensors tensors, const char *role, bool copies)
{
    char label[sizeof(tl_header){0}.label];
    snprintf(label, sizeof label, "data parallelism with %d %ss", tensors.count, role);
    TL_TRY(tl_checked_barrier(group, "barrier", label, 0));
    for (int i = 0; i < tensors.count; i++)
        TL_TRY(match_tensor(group, tensors.items[i], role, copies));
    return TL_OK;
}

static bool share_a_broadcast(const tl_tensor *a, const tl_tensor *b)
{
    return a->dtype == b->dtype && a->storage->device == b->storage->device;
}

static tl_status overwrite_buffer(tl_tensor *buffer, tl_tensor *values)
{
    TL_TRY(tl_rescue_saved(buffer));
    TL_TRY(tl_copy_values(buffer, values));
    return tl_status_of(tl_record_write(buffer, NULL));
}

/* Copies between `flat` and the buffers of its kind. */
static tl_status repack(tl_tensor *flat, tl_tensors buffers, bool is_outgoing)
{
    tl_order order = tl_row_major_order();
    int64_t offset = 0;
    for (int i = 0; i < buffers.count; i++) {
        tl_tensor *buffer = buffers.items[i];
        if (!share_a_broadcast(buffer, flat))
            continue;
        tl_tensor *part = tl_packed_view(flat, offset, buffer, &order);
        if (!is_outgoing && (buffer->storage->is_read_only || tl_overlaps_itself(&buffer->layout)))
            return tl_check_write(buffer, TL_NO_TENSORS);
        TL_TRY(is_outgoing ? tl_copy_values(part, buffer) : overwrite_buffer(buffer, part));
        offset += buffer->numel;
    }
    return TL_OK;
}

static tl_status copy_buffers_like(tl_group *group, tl_tensors buffers, int model)
{
    TL_OPERATOR(NULL);
    int64_t numel = 0;
    for (int i = 0; i < buffers.count; i++) {
        if (!share_a_broadcast(buffers.items[i], buffers.items[model]))
            continue;
        if (i < model)
            return TL_OK; /* it went with that one */
        numel += buffers.items[i]->numel;
    }
    tl_tensor *flat =
        tl_new_on_device_of(buffers.items[model], buffers.items[model]->dtype, TL_INTS(numel));
    if (!flat || (group->rank == 0 && repack(flat, buffers, true)))
        return tl_failure();
    TL_TRY(broadcast(group, flat, "a data-parallel forward pass, with a broadcast of buffers"));
    return group->rank == 0 ? TL_OK : repack(flat, buffers, false);
}

tl_status tl_copy_buffers(tl_group *group, tl_tensors buffers)
{
    for (int i = 0; i < buffers.count; i++)
        TL_TRY(copy_buffers_like(group, buffers, i));
    return TL_OK;
}
