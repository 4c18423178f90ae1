/* Memory on a device, shared by a tensor and its views. */
#ifndef TALLOW_TENSOR_STORAGE_H
#define TALLOW_TENSOR_STORAGE_H

#include "base/arena.h"
#include "base/host.h"
#include "base/object.h"

/* Only the CPU's memory may be touched by the host; the functions serve every other device. */
struct tl_device {
    const char *name; /* its module's, and then ":" and the index if it has one */
    int index;        /* -1 for none */
    tl_status (*acquire)(const tl_device *self, tl_buffer *buffer, size_t bytes);
    void (*release)(const tl_device *self, tl_buffer *buffer);
    const struct tl_driver *driver;
};

extern const tl_device tl_cpu_device;

/* Offsets from the start of a storage. */
typedef struct {
    int64_t begin, end;
} tl_byte_range;

typedef struct {
    tl_object object;
    const tl_device *device;
    tl_buffer buffer; /* no block when the bytes follow this struct or are borrowed */
    size_t bytes;
    atomic_llong epoch;   /* counts every write in place */
    atomic_llong version; /* the counter of its tensors that have none of their own */
    struct tl_dependant *_Atomic dependants;
    tl_byte_range depended_on; /* covers all of them */
    tl_boxed_payload *lender;
    tl_lock lock; /* guards the list of dependants */
    bool is_borrowed, is_read_only, is_inference;
} tl_storage;

/* The caller owns the results. */
tl_storage *tl_storage_new(const tl_device *device, size_t bytes);
tl_storage *tl_storage_borrow(void *start, size_t bytes, tl_payload owner);

#endif
