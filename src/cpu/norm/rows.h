/* Layer norm: each row is one set, with a weight for every element. */
#ifndef TALLOW_CPU_NORM_ROWS_H
#define TALLOW_CPU_NORM_ROWS_H

#include "cpu/simd/simd.h"
#include "kernel/norm.h"

/* Whether the call is a layer norm whose rows fill a vector and are contiguous in the output. */
bool TL_TUNED(tl_norm_is_by_rows)(const tl_kernel_call *call);

tl_status TL_TUNED(tl_norm_by_rows)(const tl_kernel_call *call);

#endif
