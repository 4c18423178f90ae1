/* Mixed precision: a mode of the thread in which operators choose their own dtype.
 *
 * Convolutions and matrix products cast their operands to half precision, and operators that need
 * the range or the digits, such as losses, cast them to float32. The casts are differentiable, so
 * float32 weights get float32 gradients. Tensors of float64 or of integers, operators that work in
 * place, and the library's own derivatives are never affected. */
#ifndef TALLOW_AUTOCAST_H
#define TALLOW_AUTOCAST_H

#include <tallow/types.h>

/** Options of tl_set_autocast(). */
typedef struct {
    /** Keeps the cast of each weight for its next use, until the weight changes. A later call for
     * the same device type without this option frees the copies. */
    bool caches_weights;
    /** "cpu" or "cuda": whose rules say which operators cast. The default is the device type's. */
    const char *rules;
    int64_t reserved[4];
} tl_autocast_options;

/** Turns autocast on for this thread's tensors on a `device_type`, "cpu" or "cuda". `dtype` is the
 * lower precision, usually TL_BF16 or TL_F16. TL_DTYPE_AUTO turns it off.
 *
 * @python _set_autocast(device_type, dtype=None, caches_weights=False, rules=None)
 */
TL_API tl_status tl_set_autocast(const char *device_type, tl_dtype dtype,
                                 const tl_autocast_options *options);

/** The dtype that this thread last gave tl_set_autocast() for `device_type`. TL_DTYPE_AUTO if
 * autocast is off there, as it is for every other name. */
TL_API tl_dtype tl_autocast_dtype(const char *device_type);

#endif
