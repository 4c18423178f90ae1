/* Detects out-of-bounds writes by a CPU kernel.
 *
 * Each output is replaced by a shadow copy with the same strides and alignment, inside a fenced
 * buffer whose other bytes hold the fence pattern. That also covers the gaps in a strided output
 * and borrowed memory, and an overrun corrupts nothing of the user's. Buffers that the kernel
 * acquires are fenced too.
 *
 *     tl_guard_begin(&guard, call, NULL);
 *     if (guard.status == TL_OK)
 *         guard.status = kernel(&guard.call);
 *     return tl_guard_end(&guard, "its name");
 */
#ifndef TALLOW_DEVICE_DIAGNOSTICS_GUARD_H
#define TALLOW_DEVICE_DIAGNOSTICS_GUARD_H

#include "kernel/kernel.h"

typedef struct {
    tl_kernel_call call; /* the one to run */
    tl_status status;
    bool was_fencing;
    /* Each has an entry for every array of the call. */
    tl_array *arrays;
    struct tl_shadow *shadows;
} tl_guard;

/* `extent`, unless NULL, is what the kernel may write in place of its first output's elements. */
void tl_guard_begin(tl_guard *guard, const tl_kernel_call *call, const tl_array *extent);

/* Copies the results to the real outputs. Returns the guard's status, or TL_ERR_BACKEND if `who`
 * wrote out of bounds. */
tl_status tl_guard_end(tl_guard *guard, const char *who);

#endif
