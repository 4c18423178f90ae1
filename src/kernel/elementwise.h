/* Kernels that work element by element. Inputs broadcast to the output, and may alias it
 * exactly.
 *
 * TL_KERNEL_COPY      out; in. Converts between any two dtypes. The call's dtype is the output's.
 * TL_KERNEL_MAP       out; x, y, z, as many as the function takes. The arrays may be of any
 *                     dtypes: inputs are converted to the call's (TL_I64, TL_F32 or TL_F64), and
 *                     the result to the output's. tl_map_params, from map_formulas.h.
 * TL_KERNEL_SEQUENCE  out, with one dimension; start, step, with none. out[i] = start + i * step,
 *                     computed in the call's dtype (TL_I64 or TL_F64).
 */
#ifndef TALLOW_KERNEL_ELEMENTWISE_H
#define TALLOW_KERNEL_ELEMENTWISE_H

#include "kernel/kernel.h"
#include "kernel/map_formulas.h"

enum { TL_MAP_OUT, TL_MAP_X, TL_MAP_Y, TL_MAP_Z };
enum { TL_SEQUENCE_OUT, TL_SEQUENCE_START, TL_SEQUENCE_STEP };

#endif
