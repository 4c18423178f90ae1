/* A thread's floating-point control state. Whoever changes it puts it back. */
#ifndef TALLOW_BASE_FLOAT_MODE_H
#define TALLOW_BASE_FLOAT_MODE_H

#include <stdatomic.h>
#include <stdint.h>

typedef uint64_t tl_float_mode;

tl_float_mode tl_get_float_mode(void);

/* These return the mode as it was. */
tl_float_mode tl_swap_float_mode(tl_float_mode mode);
tl_float_mode tl_flush_subnormals(void);
tl_float_mode tl_keep_subnormals(void);

/* Set by tl_set_flush_denormal(). */
extern atomic_bool tl_kernels_flush_subnormals;

#endif
