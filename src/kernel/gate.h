/* Both gradients of y = x * gate, where x is [N, C, ...] and `gate` has one value for each channel
 * of each sample, as in squeeze-and-excitation, or for each channel, as in layer scale.
 *
 * TL_KERNEL_GATE_GRAD  dx = dy gate, dgate = sum(dy x); dy, x, gate.
 *
 * `gate` and `dgate` are [N, C, 1, ...]. All share one dtype: the call's or, under TL_F32, a
 * half-precision one. dx may alias dy exactly. A backend may decline, before it has written
 * anything.
 */
#ifndef TALLOW_KERNEL_GATE_H
#define TALLOW_KERNEL_GATE_H

#include "kernel/kernel.h"

enum { TL_GATE_DX, TL_GATE_DGATE, TL_GATE_DY, TL_GATE_X, TL_GATE_GATE };

#endif
