/* Memory on a device, shared by a tensor and its views.
 *
 * tl_access_storage() is the only way to the memory. It allocates a buffer that was put off,
 * materialises pending contents (tensor/pending.h), restores resting ones (tensor/resting.h), and
 * keeps the content epoch and the mark of exposure. When none of that is needed it costs one test.
 */
#ifndef TALLOW_TENSOR_STORAGE_H
#define TALLOW_TENSOR_STORAGE_H

#include "base/arena.h"
#include "base/error.h"
#include "base/host.h"
#include "base/object.h"

/* Only the CPU's memory may be touched by the host; the functions serve every other device. */
struct tl_device {
    const char *name; /* its module's, and then ":" and the index if it has one */
    int index;        /* -1 for none */
    tl_status (*acquire)(const tl_device *self, tl_buffer *buffer, size_t bytes);
    void (*release)(const tl_device *self, tl_buffer *buffer);
    const struct tl_driver *driver;
    bool recomputes; /* would rather compute a cheap activation twice than store it */
};

extern const tl_device tl_cpu_device;

/* Offsets from the start of a storage. */
typedef struct {
    int64_t begin, end;
} tl_byte_range;

typedef enum {
    TL_ACCESS_READ,
    TL_ACCESS_WRITE, /* includes reading */
    /* The address leaves tallow, so the contents may change unseen for the storage's whole life. */
    TL_ACCESS_EXPOSE,
} tl_access;

/* The fields of a storage's `state`. */
enum {
    TL_STORAGE_UNALLOCATED = 1,
    TL_STORAGE_EXPOSED = 2,
    TL_STORAGE_EPOCH_IS_CURRENT = 4, /* set by tl_content_epoch(), cleared by a write */
    TL_STORAGE_UNTOUCHED = 8,        /* never accessed, so it may start resting */
    TL_STORAGE_RESTING = 16,
    TL_STORAGE_NOT_READY = TL_STORAGE_UNALLOCATED | TL_STORAGE_UNTOUCHED | TL_STORAGE_RESTING,
    TL_STORAGE_EVICTABLE = 32,     /* or evicted: see tensor/eviction.h */
    TL_STORAGE_DEFERRED_READ = 64, /* the unit of a count, of pending results that will read it */
};

typedef struct {
    tl_object object;
    const tl_device *device;
    tl_buffer private_buffer; /* no block when the bytes follow this struct or are borrowed */
    size_t bytes;
    atomic_uint state;
    tl_lock allocation_lock; /* held while the buffer is made ready, and to read the next two */
    struct tl_pending *pending;
    struct tl_resting *resting;
    int64_t epoch;
    atomic_llong write_count; /* of the operators that wrote to it in place */
    atomic_llong version;     /* the counter of its tensors that have none of their own */
    struct tl_dependant *_Atomic dependants;
    tl_boxed_payload *lender;
    tl_object *derived; /* owned: a cache of what was made from the contents, or NULL */
    tl_lock lock;       /* guards the list of dependants, `epoch` and `derived` */
    bool is_borrowed, is_read_only, is_inference;
    atomic_uchar fusion_hints; /* for weights: see ops/conv/deferred.c */
    uint8_t recipe_depth;
    atomic_int dormant_count; /* of its tensors */
} tl_storage;

/* The caller owns the results. An unallocated storage gets its buffer at the first access, and a
 * borrowed one is exposed from the start. */
tl_storage *tl_storage_new(const tl_device *device, size_t bytes);
tl_storage *tl_storage_new_unallocated(const tl_device *device, size_t bytes);
tl_storage *tl_storage_borrow(void *start, size_t bytes, tl_payload owner);

/* The slow path of tl_access_storage(). */
tl_status tl_prepare_access(tl_storage *storage, tl_access access) __attribute__((cold));

/* Sets `*start` to the address of the first byte, on the storage's device. Safe on any thread.
 * It may run kernels, so call it before tl_host_suspend(). After a failure it can be retried. */
static inline tl_status tl_access_storage(tl_storage *storage, tl_access access, void **start)
{
    unsigned state = atomic_load_explicit(&storage->state, memory_order_acquire);
    bool is_ready = access == TL_ACCESS_READ    ? !(state & TL_STORAGE_NOT_READY)
                    : access == TL_ACCESS_WRITE ? !(state & ~(unsigned)TL_STORAGE_EXPOSED)
                                                : state == TL_STORAGE_EXPOSED;
    if (!is_ready)
        TL_TRY(tl_prepare_access(storage, access));
    *start = storage->private_buffer.data;
    return TL_OK;
}

/* What an access for writing does besides giving the address, for a write to where a storage rests.
 */
tl_status tl_prepare_write(tl_storage *storage);

/* Hands the buffer of an untouched storage to `resting`, and keeps a reference to that. Does
 * nothing to any other storage. */
void tl_start_resting(tl_storage *storage, struct tl_resting *resting);

/* Gives the caller a reference to where the storage rests, or NULL. Materialises a pending one. */
tl_status tl_find_resting(tl_storage *storage, struct tl_resting **resting);

/* If true, whoever restores the storage will see all the work that has been queued. */
bool tl_is_still_resting(tl_storage *storage);

/* Makes an evictable storage pending. The caller holds its allocation lock. */
void tl_drop_buffer(tl_storage *storage);

static inline bool tl_is_allocated(const tl_storage *storage)
{
    return !(storage->state & TL_STORAGE_UNALLOCATED);
}

static inline bool tl_is_exposed(const tl_storage *storage)
{
    return storage->state & TL_STORAGE_EXPOSED;
}

/* For comparisons: where exposed memory starts, or else NULL. Only exposed memory can be shared
 * between storages, or be misaligned for a dtype. */
static inline const void *tl_exposed_address(const tl_storage *storage)
{
    return tl_is_exposed(storage) ? storage->private_buffer.data : NULL;
}

/* A key for caching what is derived from the contents: two calls give the same number only for
 * one storage, with nothing written between them. Each call on exposed memory gives a new one. */
int64_t tl_content_epoch(tl_storage *storage);

/* Access for writing advances the epoch when a write begins. Call this when one ends that other
 * code could have run alongside, such as a collective, or a kernel that released the GIL. */
static inline void tl_advance_epoch(tl_storage *storage)
{
    if (storage->state & TL_STORAGE_EPOCH_IS_CURRENT)
        storage->state &= ~(unsigned)TL_STORAGE_EPOCH_IS_CURRENT;
}

/* Copies a CPU storage to `memory`, which it borrows from then on. See tl_move_storage(). */
tl_status tl_relocate_storage(tl_storage *storage, void *memory, tl_payload owner);

#ifndef TL_IMPLEMENTS_STORAGE
#pragma GCC poison private_buffer
#endif

#endif
