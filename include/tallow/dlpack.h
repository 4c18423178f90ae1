/* Exchanging tensors with other libraries through DLPack, without copying.
 *
 * The structs are DLPack's own. Passing them on needs no definition; to look inside, include
 * DLPack's dlpack.h. The caller orders CUDA streams, with tl_device_stream() and
 * tl_make_stream_wait(). */
#ifndef TALLOW_DLPACK_H
#define TALLOW_DLPACK_H

#include <tallow/types.h>

/** DLPack 1.x, and its predecessor, which cannot say that memory is read-only. */
struct DLManagedTensorVersioned;
struct DLManagedTensor;

/** Lends the memory of a CPU or CUDA tensor until the result's deleter is called, on any thread.
 * `is_copy` tells the consumer that nobody else sees this memory. No history goes with it. */
TL_API struct DLManagedTensorVersioned *tl_to_dlpack(const tl_tensor *input, bool is_copy);

/** Fails for a read-only tensor. */
TL_API struct DLManagedTensor *tl_to_legacy_dlpack(const tl_tensor *input);

/** A tensor on the lent memory, with any strides, and read-only if that is flagged.
 *
 * Takes `managed` over, even on failure, and calls its deleter once. If `owner` is not NULL, that
 * is destroyed instead, for a caller who must control where the deleter runs. */
TL_API tl_tensor *tl_from_dlpack(struct DLManagedTensorVersioned *managed, const tl_payload *owner);
TL_API tl_tensor *tl_from_legacy_dlpack(struct DLManagedTensor *managed, const tl_payload *owner);

/** Calls the deleter, if there is one. Ignores NULL. */
TL_API void tl_delete_dlpack(struct DLManagedTensorVersioned *managed);
TL_API void tl_delete_legacy_dlpack(struct DLManagedTensor *managed);

#endif
