/* The layout of DLPack's structs. Debian 12's own header predates the versioned one. */
#ifndef TALLOW_DEVICE_DLPACK_H
#define TALLOW_DEVICE_DLPACK_H

#include <tallow/dlpack.h>

enum { TL_DL_CPU = 1, TL_DL_CUDA = 2, TL_DL_PINNED = 3 };
enum { TL_DL_INT = 0, TL_DL_UINT = 1, TL_DL_FLOAT = 2, TL_DL_BFLOAT = 4, TL_DL_BOOL = 6 };
enum { TL_DL_READ_ONLY = 1, TL_DL_IS_COPY = 2 };

typedef struct {
    void *data;
    int32_t device_type, device_id;
    int32_t ndim;
    uint8_t code, bits;
    uint16_t lanes;
    int64_t *shape, *strides; /* NULL strides mean row-major */
    uint64_t byte_offset;
} tl_dl_tensor;

struct DLManagedTensorVersioned {
    uint32_t major, minor;
    void *context;
    void (*deleter)(struct DLManagedTensorVersioned *self);
    uint64_t flags;
    tl_dl_tensor tensor;
};

struct DLManagedTensor {
    tl_dl_tensor tensor;
    void *context;
    void (*deleter)(struct DLManagedTensor *self);
};

#endif
