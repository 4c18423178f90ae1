/* The memory behind a tensor and its views, for those who save it, map it or share it.
 * Results have no history. A write through one leaves backward the values that forward used. */
#ifndef TALLOW_STORAGE_H
#define TALLOW_STORAGE_H

#include <tallow/types.h>

/** The whole storage of `input` as one dimension of uint8, without copying. */
TL_API tl_tensor *tl_storage_bytes(const tl_tensor *input);

/** A tensor of any dtype on the storage of `source`. `strides` and `offset`, which is from the
 * start of the storage, count elements of `dtype`. Fails if an element would lie outside. */
TL_API tl_tensor *tl_from_storage(const tl_tensor *source, tl_dtype dtype, tl_ints shape,
                                  tl_ints strides, int64_t offset);

/** Copies a CPU storage to `memory`, where `input` and all its views live from then on.
 *
 * `memory` has room for the whole storage and is aligned to 8 bytes; `owner` is destroyed with the
 * storage. If other tensors use the storage, their addresses may be in use, so the old memory is
 * freed only then too. */
TL_API tl_status tl_move_storage(tl_tensor *input, void *memory, tl_payload owner);

#endif
