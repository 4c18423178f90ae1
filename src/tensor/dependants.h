/* Objects that rely on a storage's current contents, and must be notified of a write: the snapshots
 * that autograd saves, and the reads that pending results have deferred.
 *
 * A storage lists its dependants weakly. Each holds a reference to the storage, and leaves the list
 * in its finalizer at the latest. A write to a storage that has none costs one test. */
#ifndef TALLOW_TENSOR_DEPENDANTS_H
#define TALLOW_TENSOR_DEPENDANTS_H

#include "tensor/tensor.h"

enum { TL_REMEMBERED_COPIES = 8 };

/* Dependants are notified of a write twice: before it, and again if it has succeeded. */
typedef struct {
    const tl_tensor *target;
    const atomic_llong *version; /* the counter that it advances, or NULL */
    bool is_done;
    bool is_recorded; /* then it concerns the whole storage, whose history it changes */
    /* The latest copies made for this write, which dependants on the same elements share. They
     * belong to the scope of the notification. */
    int copy_count;
    struct {
        tl_tensor *original, *copy;
    } copies[TL_REMEMBERED_COPIES];
} tl_write;

typedef struct tl_dependant tl_dependant;

typedef struct {
    /* Whether a write within its byte range needs settle(). Runs under the storage's lock, so it
     * only reads. */
    bool (*is_affected)(const tl_dependant *self, const tl_write *write);
    /* Does what must precede or follow the write, such as copying the values. Afterwards
     * is_affected() is false. Several writers may call it at once. A failure before a write
     * prevents the write. */
    tl_status (*settle)(tl_dependant *self, tl_write *write);
    /* Also notified, with `write` NULL, of each access for writing or exposing the storage. */
    bool is_deferred_read;
} tl_dependant_kind;

/* The head of a reference-counted object. */
struct tl_dependant {
    tl_object object;
    const tl_dependant_kind *kind;
    tl_storage *storage; /* NULL while it is in no list */
    tl_byte_range range;
    /* The list is an interval tree, so a write to one part of a flat buffer skips the others. */
    tl_dependant *left, *right;
    int64_t furthest_end; /* of the ranges in its subtree */
};

/* Joins the list of the storage behind `elements`, unless there are none. One thread at a time may
 * call these two for any one dependant. */
void tl_start_depending(tl_dependant *dependant, const tl_tensor *elements);
void tl_stop_depending(tl_dependant *dependant);

static inline bool tl_has_dependants(const tl_storage *storage)
{
    return atomic_load_explicit(&storage->dependants, memory_order_acquire) != NULL;
}

/* Settles dependants until the write affects none. */
tl_status tl_settle_dependants(tl_write *write);

enum { TL_DEPENDANT_BATCH = 64 };

/* Gives the caller references to up to a batch of the dependants that the write affects. */
int tl_find_affected(tl_storage *storage, const tl_write *write, tl_dependant **found);

/* Returns once every read of the storage that was deferred has been done. */
tl_status tl_settle_deferred_reads(tl_storage *storage);

#endif
