/* Copies that reorder neighbouring elements, as a flip does, or a move of an image's channels. */
#ifndef TALLOW_CPU_COPY_SHUFFLE_H
#define TALLOW_CPU_COPY_SHUFFLE_H

#include "cpu/simd/simd.h"
#include "tensor/iterator.h"

/* `it` walks an output and an input, whose elements have `size` bytes. Returns false, having done
 * nothing, unless byte shuffles suit their strides. */
bool TL_TUNED(tl_copy_by_shuffles)(const tl_iterator *it, int64_t size);

#endif
