/* Gather (TAKE) and scatter (PUT), which implement all indexing by tensors.
 *
 * Indices first become offsets, which checks them before anything is written. TAKE and PUT then
 * get a `base` with the shape of the result: it steps through the indexed tensor along the
 * dimensions that are kept, and has stride 0 along the others. The element at position p is
 * base[p], moved by offsets[p] elements. Offsets are TL_I64, and broadcast to the base.
 *
 * TL_KERNEL_ADD_OFFSETS  offsets, read as well as written; indices, of any integer dtype, which
 *                        broadcast to them. Adds index * stride, or fails with TL_ERR_INDEX for
 *                        the first index out of range. tl_offset_params.
 * TL_KERNEL_TAKE         out; base, offsets. The call's dtype is that of out and base.
 * TL_KERNEL_PUT          base, which keeps its other elements; values, offsets. The call's dtype
 *                        is that of base and values, which broadcast. Where positions repeat, the
 *                        last in row-major order wins, or all are added. tl_put_params.
 * TL_KERNEL_NONZERO      out, TL_I64 [count, ndim]; in. The indices of the input's `count`
 *                        nonzero elements, in row-major order.
 */
#ifndef TALLOW_KERNEL_INDEX_H
#define TALLOW_KERNEL_INDEX_H

#include "kernel/kernel.h"

enum { TL_ADD_OFFSETS_OUT, TL_ADD_OFFSETS_INDICES };
enum { TL_TAKE_OUT, TL_TAKE_BASE, TL_TAKE_OFFSETS, TL_TAKE_ARRAYS };
enum { TL_PUT_BASE, TL_PUT_VALUES, TL_PUT_OFFSETS, TL_PUT_ARRAYS };

typedef struct {
    int dim; /* for the error */
    int64_t size, stride;
    bool wraps; /* a negative index counts from the end */
    /* On an asynchronous device, if set: a bad index is TL_ERR_ARGUMENT with this message. */
    const char *complaint;
} tl_offset_params;

typedef struct {
    bool accumulates;
} tl_put_params;

#endif
