/* From tensors to transfers: checking a call, choosing its transport, and staging the tensors that
 * it cannot take directly. A contiguous tensor is sent without a copy. */
#include <stdio.h>

#include <tallow/autograd.h>
#include <tallow/backends.h>
#include <tallow/create.h>

#include "device/launch/launch.h"
#include "device/modules/driver.h"
#include "device/modules/services.h"
#include "distributed/job.h"

static void work_references(void *self, tl_reference_visitor *visit, void *context)
{
    tl_work *work = self;
    visit(work->group, context);
    visit(work->source, context);
    visit(work->destination, context);
    visit(work->target, context);
    visit(work->link, context);
    visit(work->original, context);
}

static const tl_object_type work_type = {.references = work_references};

static bool is_reduction(tl_transfer_kind kind)
{
    return kind == TL_TRANSFER_ALL_REDUCE || kind == TL_TRANSFER_REDUCE;
}

tl_status tl_check_tag(int tag)
{
    return tag >= 0 && tag <= TL_MAX_TAG
               ? TL_OK
               : tl_fail(TL_ERR_VALUE, "the tag is %d, but must be 0 to %d", tag, TL_MAX_TAG);
}

static tl_status check_peer(const tl_group *group, tl_transfer_kind kind, int peer)
{
    bool is_message = kind == TL_TRANSFER_SEND || kind == TL_TRANSFER_RECV;
    if (is_message && (peer == group->rank || group->size == 1))
        return tl_fail(TL_ERR_VALUE, "rank %d cannot exchange a message with itself", tl_job.rank);
    return kind == TL_TRANSFER_RECV && peer == TL_ANY_RANK ? TL_OK : tl_check_rank(group, peer);
}

static tl_status check_combiner(tl_combiner combiner, tl_dtype dtype)
{
    if ((unsigned)combiner > TL_COMBINE_XOR)
        return tl_fail(TL_ERR_VALUE, "there is no combiner %d", (int)combiner);
    if (combiner == TL_COMBINE_AVERAGE && !tl_is_floating(dtype))
        return tl_fail(TL_ERR_DTYPE, "got %s, but an average needs floating point",
                       tl_dtype_name(dtype));
    if ((combiner == TL_COMBINE_MIN || combiner == TL_COMBINE_MAX) && dtype == TL_U64)
        return tl_fail(TL_ERR_UNSUPPORTED, "tallow lacks the minimum and maximum of uint64");
    if (combiner >= TL_COMBINE_AND && tl_is_floating(dtype))
        return tl_fail(TL_ERR_DTYPE, "got %s, but a bitwise reduction needs integers or bool",
                       tl_dtype_name(dtype));
    return TL_OK;
}

/* `model` is what this rank gives, or else takes. */
static tl_work *new_work(tl_group *group, const tl_exchange *exchange, const tl_tensor *model)
{
    size_t bytes = sizeof(tl_work) + (size_t)group->size * sizeof(tl_header);
    tl_work *work = tl_scope_adopt(tl_object_new(&work_type, bytes));
    if (!work)
        return NULL;
    tl_dtype dtype = tl_dtype_of(model);
    work->name = exchange->name;
    work->group = tl_retain(group);
    work->link = tl_retain(exchange->link);
    work->original = tl_retain(exchange->original);
    work->transfer = (tl_transfer){exchange->kind,         .count = tl_numel(model),
                                   .dtype = dtype,         .combiner = exchange->combiner,
                                   .peer = exchange->peer, .tag = exchange->tag};
    tl_header *header = &work->header;
    snprintf(header->label, sizeof header->label, "%s",
             exchange->label ? exchange->label : exchange->name);
    header->kind = (int32_t)exchange->kind;
    header->dtype = (int32_t)dtype;
    header->combiner = (int32_t)exchange->combiner;
    header->root = exchange->peer;
    header->ndim = tl_ndim(model);
    for (int dim = 0; dim < header->ndim; dim++)
        header->shape[dim] = model->layout.shape[dim];
    header->checksum = exchange->checksum;
    header->sender = group->rank;
    header->is_recorded = exchange->is_recorded;
    return work;
}

/* Nothing waits for the broadcast of the invitation, since the group's collectives take turns. */
static tl_status start_device_channel(tl_group *group, const tl_device_transport *transport,
                                      const tl_device *device)
{
    char label[sizeof(tl_header){0}.label];
    snprintf(label, sizeof label, "the first collective through %s", transport->name);
    tl_work *work =
        new_work(group, &(tl_exchange){"broadcast", label, .kind = TL_TRANSFER_BROADCAST}, TL_NONE);
    tl_invitation made = {0};
    if (!work || (group->rank == 0 && transport->invite(&made)))
        return tl_failure();
    TL_TRY(tl_add_device_channel(group, transport, device));
    tl_invitation *invitation = &group->device_channel->invitation;
    *invitation = made;
    work->transfer = (tl_transfer){TL_TRANSFER_BROADCAST,
                                   group->rank == 0 ? invitation : NULL,
                                   group->rank == 0 ? NULL : invitation,
                                   sizeof *invitation,
                                   TL_U8,
                                   1};
    return tl_post(work);
}

/* Leaves the work with the host's transport unless the device has one that takes it. */
static tl_status choose_transport(tl_work *work, const tl_device *device)
{
    tl_group *group = work->group;
    const char *module = device->driver ? device->driver->transport_module : NULL;
    if (!module || group->avoids_device_transport || !tl_has_backend(module))
        return TL_OK;
    const tl_device_transport *transport = tl_backend_services(module);
    if (!transport || !transport->accepts(&work->transfer))
        return TL_OK;
    if (!group->device_channel)
        TL_TRY(start_device_channel(group, transport, device));
    if (device != group->device_channel->device)
        return tl_fail(TL_ERR_DEVICE, "got a tensor on %s, but this rank uses %s in this group",
                       device->name, group->device_channel->device->name);
    snprintf(work->header.device_transport, sizeof work->header.device_transport, "%s",
             transport->name);
    return TL_OK;
}

/* MPI has no 16-bit reals, and Open MPI's vector sums of small integers saturate. */
static tl_dtype reduced_as(tl_dtype dtype)
{
    if (dtype == TL_U32 || dtype == TL_U64)
        return TL_I64;
    return tl_element_bytes(dtype) >= 4 ? dtype : tl_is_floating(dtype) ? TL_F32 : TL_I32;
}

static bool needs_no_staging(const tl_tensor *tensor, const tl_device *device, tl_dtype dtype)
{
    return tensor->storage->device == device && tensor->dtype == dtype &&
           tl_is_contiguous(tensor, TL_CONTIGUOUS_FORMAT);
}

/* The work holds aliases, which keep the memory even if the tensors are given other data. */
static tl_status stage(tl_work *work, tl_tensor *source, tl_tensor *target, const tl_device *device)
{
    tl_transfer *transfer = &work->transfer;
    if (!tl_is_on_device(work) && is_reduction(transfer->kind))
        transfer->dtype = reduced_as(transfer->dtype);
    transfer->element_bytes = tl_element_bytes(transfer->dtype);
    bool is_in_place = source == target && is_reduction(transfer->kind);

    if (source != TL_NONE) {
        bool is_copied = !needs_no_staging(source, device, transfer->dtype) ||
                         (target != TL_NONE && !is_in_place && tl_overlap(source, target));
        work->source =
            tl_retain(is_copied ? tl_new_tensor(device, transfer->dtype, tl_shape_of(source), NULL)
                                : tl_detach(source));
        TL_TRY(is_copied ? tl_copy_values(work->source, source) : tl_status_of(work->source));
    }
    if (target == TL_NONE)
        return TL_OK;
    if (needs_no_staging(target, device, transfer->dtype))
        return tl_status_of(work->destination = tl_retain(tl_detach(target)));
    work->target = tl_retain(tl_detach(target));
    work->destination =
        tl_retain(is_in_place ? work->source
                              : tl_new_tensor(device, transfer->dtype, tl_shape_of(target), NULL));
    return work->target ? tl_status_of(work->destination) : tl_failure();
}

/* Done on the caller's thread, since an access may run kernels and the poller holds the mutex. */
static tl_status access_buffers(tl_work *work)
{
    void *source = NULL;
    if (work->source)
        TL_TRY(tl_access_elements(work->source, TL_ACCESS_READ, &source));
    work->transfer.source = source;
    return work->destination
               ? tl_access_elements(work->destination, TL_ACCESS_WRITE, &work->transfer.destination)
               : TL_OK;
}

tl_work *tl_start_exchange(tl_group *group, const tl_exchange *exchange)
{
    TL_OPERATOR(exchange->name);
    tl_tensor *model = exchange->source == TL_NONE ? exchange->target : exchange->source;
    if (!exchange->source || !exchange->target || tl_check_group(group) ||
        check_peer(group, exchange->kind, exchange->peer) ||
        (is_reduction(exchange->kind) && check_combiner(exchange->combiner, model->dtype)))
        return NULL;
    tl_work *work = new_work(group, exchange, model);
    if (!work || (model != TL_NONE && choose_transport(work, model->storage->device)))
        return NULL;
    const tl_device_channel *channel = tl_is_on_device(work) ? group->device_channel : NULL;
    const tl_device *device = channel ? channel->device : &tl_cpu_device;
    if (stage(work, exchange->source, exchange->target, device) || access_buffers(work) ||
        (channel && channel->transport->prepare(device, &work->device_request)) || tl_post(work))
        return NULL;
    return TL_RESULT(work);
}

/* The headers are the barrier, and no data follows them. */
static tl_work *start_checked_barrier(tl_group *group, const char *name, const char *label,
                                      uint64_t checksum)
{
    return tl_start_exchange(
        group, &(tl_exchange){name, label, checksum, TL_TRANSFER_ALL_GATHER, TL_NONE, TL_NONE});
}

tl_status tl_checked_barrier(tl_group *group, const char *name, const char *label,
                             uint64_t checksum)
{
    TL_OPERATOR(name);
    return tl_work_wait(start_checked_barrier(group, name, label, checksum));
}

tl_status tl_dist_barrier(tl_group *group)
{
    TL_OPERATOR("barrier");
    return tl_checked_barrier(group, "barrier", NULL, 0);
}

tl_work *tl_dist_start_barrier(tl_group *group)
{
    TL_OPERATOR("barrier");
    return TL_RESULT(start_checked_barrier(group, "barrier", NULL, 0));
}
