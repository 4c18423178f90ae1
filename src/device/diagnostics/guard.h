/* Catching a CPU kernel that writes where it should not.
 *
 * Each output is replaced by a stand-in with the same strides and alignment, inside a fenced
 * buffer whose other bytes hold the fences' pattern. That covers the gaps in a strided output and
 * memory that was lent to tallow, and an overrun spoils nothing that anyone holds. Buffers that
 * the kernel acquires are fenced too.
 *
 *     tl_guard_begin(&guard, call, NULL);
 *     if (guard.status == TL_OK)
 *         guard.status = kernel(&guard.call);
 *     return tl_guard_end(&guard, "its name");
 */
#ifndef TALLOW_DEVICE_DIAGNOSTICS_GUARD_H
#define TALLOW_DEVICE_DIAGNOSTICS_GUARD_H

#include "base/arena.h"
#include "kernel/kernel.h"

typedef struct {
    tl_buffer buffer;
    size_t bytes;
    tl_array original, copy; /* the elements that the kernel may write */
} tl_stand_in;

typedef struct {
    tl_kernel_call call;
    tl_status status;
    bool was_fencing;
    tl_array arrays[TL_MAX_KERNEL_ARRAYS];
    tl_stand_in stand_ins[TL_MAX_KERNEL_ARRAYS];
} tl_guard;

/* `extent`, unless NULL, is what the kernel may write in place of its first output's elements. */
void tl_guard_begin(tl_guard *guard, const tl_kernel_call *call, const tl_array *extent);

/* Delivers the results. Returns the guard's status, or TL_ERR_BACKEND if `who` strayed. */
tl_status tl_guard_end(tl_guard *guard, const char *who);

#endif
