#include "autograd/snapshot.h"

#include <string.h>
#include <time.h>

#include "autograd/operators.h"
#include "base/memory.h"
#include "tensor/dependants.h"
#include "tensor/eviction.h"

struct tl_snapshot {
    tl_dependant dependant;
    tl_lock lock;
    tl_tensor *values; /* changes only while the snapshot is in no list */
    int64_t version;
    bool survives_writes, is_lost;
    const char *write; /* the operator by which it was lost, or NULL */
    tl_origin writer;
    int readers;
    unsigned generation; /* of `readers`: those from before a fork are gone */
};

static _Thread_local int open_on_this_thread;

static void finalize_snapshot(void *self)
{
    tl_stop_depending(self);
}

static void snapshot_references(void *self, tl_reference_visitor *visit, void *context)
{
    visit(((tl_snapshot *)self)->values, context);
}

static const tl_object_type snapshot_type = {finalize_snapshot, snapshot_references};

static bool is_affected_by(const tl_dependant *self, const tl_write *write)
{
    const tl_snapshot *snapshot = (const tl_snapshot *)self;
    bool is_own = write->version == tl_version_counter_of(snapshot->values);
    if (write->is_done && is_own && write->is_recorded && !snapshot->survives_writes)
        return true;
    bool is_due = write->is_done ? is_own : !is_own || snapshot->survives_writes;
    return is_due && tl_share_bytes(snapshot->values, write->target);
}

/* An element that a stride of 0 repeats is copied once. */
static tl_tensor *compact_copy(const tl_tensor *values)
{
    tl_layout once = values->layout;
    for (int dim = 0; dim < once.ndim; dim++)
        once.shape[dim] = once.strides[dim] ? once.shape[dim] : 1;
    tl_tensor *copy = tl_clone(tl_alias(values, &once), TL_PRESERVE_FORMAT);
    /* The mark tells a fused derivative that the values may no longer be those that were saved. */
    void *start;
    if (!copy || (tl_is_exposed(values->storage) &&
                  tl_access_storage(copy->storage, TL_ACCESS_EXPOSE, &start)))
        return NULL;
    copy->storage->is_inference = false;
    copy->storage->version = *tl_version_counter_of(values);
    tl_layout repeated = tl_broadcast_layout(&copy->layout, tl_shape_of(values));
    return tl_alias(copy, &repeated);
}

static tl_tensor *copy_for(tl_write *write, tl_tensor *values)
{
    for (int i = 0; i < tl_imin(write->copy_count, TL_REMEMBERED_COPIES); i++)
        if (tl_same_elements(write->copies[i].original, values))
            return tl_detach(write->copies[i].copy);
    tl_tensor *copy = tl_scope_adopt(tl_retain(values)) ? compact_copy(values) : NULL;
    if (!copy)
        return NULL;
    int place = write->copy_count++ % TL_REMEMBERED_COPIES;
    write->copies[place].original = values;
    write->copies[place].copy = copy;
    return copy;
}

static void lock_snapshot(tl_snapshot *snapshot)
{
    tl_lock_acquire(&snapshot->lock);
    if (snapshot->generation != tl_generation)
        snapshot->readers = 0;
    snapshot->generation = tl_generation;
}

/* A thread that is reading does not wait, since it could be waiting for itself. */
static void lock_when_unread(tl_snapshot *snapshot)
{
    for (lock_snapshot(snapshot); snapshot->readers > 0 && !open_on_this_thread;
         lock_snapshot(snapshot)) {
        tl_lock_release(&snapshot->lock);
        void *token = tl_host_suspend();
        nanosleep(&(struct timespec){.tv_nsec = 50000}, NULL);
        tl_host_resume(token);
    }
}

static tl_status copy_away(tl_snapshot *snapshot, tl_write *write)
{
    lock_when_unread(snapshot);
    tl_tensor *old = snapshot->values;
    bool is_due = snapshot->dependant.storage == write->target->storage;
    tl_tensor *copy = is_due ? copy_for(write, old) : NULL;
    if (copy) {
        tl_stop_depending(&snapshot->dependant);
        snapshot->values = tl_retain(copy);
        tl_start_depending(&snapshot->dependant, copy); /* whoever unpacks it may write to it */
    }
    tl_lock_release(&snapshot->lock);
    if (copy)
        tl_release(old);
    return is_due ? tl_status_of(copy) : TL_OK;
}

static tl_status settle_snapshot(tl_dependant *self, tl_write *write)
{
    tl_snapshot *snapshot = (tl_snapshot *)self;
    if (!write->is_done)
        return copy_away(snapshot, write);
    tl_origin writer = tl_current_origin();
    lock_snapshot(snapshot);
    if (self->storage == write->target->storage) {
        tl_stop_depending(self);
        snapshot->is_lost = true;
        snapshot->write = tl_this_thread()->operator_name;
        snapshot->writer = writer;
    }
    tl_lock_release(&snapshot->lock);
    return TL_OK;
}

static const tl_dependant_kind snapshot_kind = {is_affected_by, settle_snapshot};

tl_snapshot *tl_snapshot_new(const tl_tensor *tensor, bool survives_writes)
{
    tl_tensor *values = tl_owned_alias(tensor, &tensor->layout);
    tl_snapshot *snapshot = values ? tl_object_allocate(&snapshot_type, sizeof *snapshot) : NULL;
    if (!snapshot) {
        tl_release(values);
        return NULL;
    }
    /* Copied from a constant, which is quicker than clearing it. */
    static const tl_snapshot blank = {{{.count = 1, .type = &snapshot_type}, &snapshot_kind}};
    memcpy(snapshot, &blank, sizeof blank);
    snapshot->values = values;
    snapshot->version = *tl_version_counter_of(tensor);
    snapshot->survives_writes = survives_writes;
    tl_put_to_sleep(values);
    tl_start_depending(&snapshot->dependant, values);
    return snapshot;
}

static void *refuse_lost(const tl_snapshot *snapshot, const char *user, tl_origin origin)
{
    const tl_tensor *values = snapshot->values;
    tl_text text = {0};
    tl_text_add(&text,
                "a %s tensor %s that %s needs has been modified by an inplace operation: it is at "
                "version %" PRId64 ", but was saved at version %" PRId64 ".\nIt was saved at\n",
                tl_dtype_name(values->dtype), tl_shape_string(values).text, user,
                tl_tensor_version(values), snapshot->version);
    tl_describe_origin(&text, origin);
    tl_text_add(&text, "\nand overwritten by %s at\n",
                snapshot->write ? snapshot->write : "a custom function");
    tl_describe_origin(&text, snapshot->writer);
    tl_fail(TL_ERR_AUTOGRAD, "%s", text.data ? text.data : "a saved tensor has been overwritten");
    tl_free(text.data);
    return NULL;
}

tl_tensor *tl_snapshot_open(tl_snapshot *snapshot, const char *user, tl_origin origin)
{
    lock_snapshot(snapshot);
    tl_tensor *values = snapshot->is_lost ? NULL : tl_retain(snapshot->values);
    snapshot->readers += values != NULL;
    if (values)
        tl_wake(values);
    tl_lock_release(&snapshot->lock);
    if (!values)
        return refuse_lost(snapshot, user, origin);
    open_on_this_thread++;
    if (tl_scope_adopt(values))
        return values;
    tl_snapshot_close(snapshot);
    return NULL;
}

void tl_snapshot_close(tl_snapshot *snapshot)
{
    lock_snapshot(snapshot);
    snapshot->readers -= snapshot->readers > 0;
    tl_lock_release(&snapshot->lock);
    open_on_this_thread--;
}
