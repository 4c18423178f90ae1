/* The tensor itself, and the ways to make one without running a kernel.
 * Every result belongs to the innermost scope. */
#ifndef TALLOW_TENSOR_TENSOR_H
#define TALLOW_TENSOR_TENSOR_H

#include <tallow/tensor.h>

#include "base/error.h"
#include "base/integers.h"
#include "tensor/array.h"
#include "tensor/dtype.h"
#include "tensor/layout.h"
#include "tensor/storage.h"

/* Counts the writes through a tensor, its views and its detached aliases. Tensors on one storage
 * can have different ones, as do parameters on a flat buffer. */
typedef struct {
    tl_object object;
    atomic_llong count;
} tl_version_counter;

struct tl_tensor {
    tl_object object;
    tl_storage *storage;
    tl_version_counter *counter; /* NULL for the storage's */
    int64_t numel;
    tl_dtype dtype;
    bool is_number;  /* made by tl_number() and the like */
    bool is_dormant; /* see tensor/eviction.h */

    /* Autograd's. This layer only releases the references. */
    bool requires_grad, retains_grad;
    int output_index;         /* which of its node's outputs this is */
    uint32_t history_changes; /* tells a view that its base has a new node */
    uint32_t data_changes;    /* tells a view that its base has other memory now */
    struct tl_node *node;
    struct tl_node *accumulator;
    struct tl_view_link *view;
    void (*before_free)(tl_tensor *tensor);

    void *binding;
    tl_boxed_payload *payload;
    tl_layout layout;
};

/* Uninitialised and dense; row-major if `order` is NULL. Checks the shape and the dtype. */
tl_tensor *tl_new_tensor(const tl_device *device, tl_dtype dtype, tl_ints shape,
                         const tl_order *order);

/* The same, but its memory is allocated at the first access, which is where that can fail. */
tl_tensor *tl_new_unallocated(const tl_device *device, tl_dtype dtype, tl_ints shape,
                              const tl_order *order);

/* Row-major, on the device of `model`. */
tl_tensor *tl_new_on_device_of(const tl_tensor *model, tl_dtype dtype, tl_ints shape);

/* The shape and device of `model`, and its dimensions in the same order. */
tl_tensor *tl_new_like(const tl_tensor *model, tl_dtype dtype);

/* For convolution, pooling and the like: channels-last if `model` is, else row-major. */
tl_tensor *tl_new_image(const tl_tensor *model, tl_dtype dtype, tl_ints shape);

/* The order that `format` names for a tensor that follows `model`, which may be TL_NONE. */
tl_status tl_order_for(tl_memory_format format, int ndim, const tl_tensor *model, tl_order *order);

/* Another tensor on the storage of `source`, with no history. The caller has checked that
 * `layout` stays inside the storage and that its size does not overflow. */
tl_tensor *tl_alias(const tl_tensor *source, const tl_layout *layout);

/* The same, but the caller owns the result. */
tl_tensor *tl_owned_alias(const tl_tensor *source, const tl_layout *layout);

static inline atomic_llong *tl_version_counter_of(const tl_tensor *tensor)
{
    return tensor->counter ? &tensor->counter->count : &tensor->storage->version;
}

/* Gives `tensor` a version counter of its own, which starts from `count`. Returns `tensor`. */
tl_tensor *tl_with_own_version(tl_tensor *tensor, int64_t count);

/* From the lowest byte of the elements to past the highest; empty if there are none. */
tl_byte_range tl_byte_range_of(const tl_tensor *tensor);

/* Whether some byte of one storage belongs to both. Unlike tl_overlap(), it sees that two columns
 * of a matrix are disjoint. Strides that are too costly to decide count as sharing. */
bool tl_share_bytes(const tl_tensor *a, const tl_tensor *b);

/* Whether their byte ranges intersect, in one storage or in two that are over the same exposed
 * memory. Like the next, it needs no buffer and materialises nothing. */
bool tl_overlap(const tl_tensor *a, const tl_tensor *b);

/* Whether the two are the same elements in the same positions. */
bool tl_same_elements(const tl_tensor *a, const tl_tensor *b);

/* Whether the tensor is dense, and nobody but the caller can see it or its memory. */
bool tl_is_uniquely_owned(const tl_tensor *tensor);

static inline tl_ints tl_shape_of(const tl_tensor *tensor)
{
    return (tl_ints){tensor->layout.shape, tensor->layout.ndim};
}

/* From the start of the storage to the element whose indices are all zero. */
static inline size_t tl_byte_offset(const tl_tensor *tensor)
{
    return tensor->numel ? (size_t)tensor->layout.offset * tl_element_bytes(tensor->dtype) : 0;
}

/* tl_access_storage(), for the element whose indices are all zero. */
static inline tl_status tl_access_elements(const tl_tensor *tensor, tl_access access, void **first)
{
    void *start;
    TL_TRY(tl_access_storage(tensor->storage, access, &start));
    *first = (char *)start + tl_byte_offset(tensor);
    return TL_OK;
}

/* The same, for a kernel. The array borrows the tensor's shape and strides. */
static inline tl_status tl_array_of(const tl_tensor *tensor, tl_access access, tl_array *array)
{
    const tl_layout *layout = &tensor->layout;
    void *first;
    TL_TRY(tl_access_elements(tensor, access, &first));
    *array = (tl_array){first,         tensor->dtype, layout->ndim,
                        tensor->numel, layout->shape, layout->strides};
    return TL_OK;
}

/* For messages: "[2, 3]". */
static inline tl_short_string tl_shape_string(const tl_tensor *tensor)
{
    return tl_ints_string(tl_shape_of(tensor));
}

/* Adds "float32 [2, 3] with strides [3, 1]". */
void tl_describe_tensor(tl_text *text, const tl_tensor *tensor);

/* Reports a required tensor that is NULL, by passing its failure on, or TL_NONE. Returns false. */
bool tl_report_missing(const tl_tensor *tensor) __attribute__((cold));

static inline bool tl_all_present(tl_tensors tensors)
{
    for (int i = 0; i < tensors.count; i++)
        if (!tl_exists(tensors.items[i]))
            return tl_report_missing(tensors.items[i]);
    return true;
}

/* Whether every argument is a tensor. If not, the thread's error says why. */
#define TL_PRESENT(...) tl_all_present(TL_TENSORS(__VA_ARGS__))

/* The same for a list that the caller built. */
bool tl_list_present(tl_tensors tensors);

/* What a function with a list result returns on failure. Unlike an empty list, it is not present.
 */
#define TL_FAILED_LIST ((tl_tensors){NULL, -1})

/* Room for a list result, filled with NULL. The list owns a reference to each item. */
tl_tensor **tl_list_new(int64_t count);

/* The handle that owns such a list, to retain or release; NULL for NULL. */
void *tl_list_handle(tl_tensor **list);

/* TL_RESULT for a list from tl_list_new(). A NULL list or item makes it a failure. */
tl_tensors tl_call_keep_list(tl_call *call, tl_tensor **list);
#define TL_LIST_RESULT(list) tl_call_keep_list(&this_call, list)

/* TL_RESULT for values and indices. If either is NULL, both are. */
tl_selection tl_call_keep_selection(tl_call *call, tl_tensor *values, tl_tensor *indices);
#define TL_SELECTION_RESULT(values, indices) tl_call_keep_selection(&this_call, values, indices)

#endif
