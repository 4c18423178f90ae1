/* A tensor's values at one moment, for a backward pass. Nothing is copied until they are about to
 * be overwritten. What happens then depends on the version counter that the write advances:
 *
 * - The tensor's own, which its views and detach() share: the values are lost, and reading them is
 *   an error that names the write. A recorded write does that even to elements that it misses.
 * - Any other, as through `.data`: they are copied away first. */
#ifndef TALLOW_AUTOGRAD_SNAPSHOT_H
#define TALLOW_AUTOGRAD_SNAPSHOT_H

#include "tensor/tensor.h"

/* The caller owns the result. With `survives_writes`, the values are never lost. */
tl_snapshot *tl_snapshot_new(const tl_tensor *tensor, bool survives_writes);

/* The values, with no history, in the innermost scope. `user`, made at `origin`, is for the error.
 * After a success, other threads' writes to them wait for tl_snapshot_close(). */
tl_tensor *tl_snapshot_open(tl_snapshot *snapshot, const char *user, tl_origin origin);
void tl_snapshot_close(tl_snapshot *snapshot);

#endif
