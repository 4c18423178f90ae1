/* Random values, from Philox4x32-10 (Salmon, Moraes, Dror and Shaw, 2011).
 *
 * The key is the seed, and block b of a draw has the counter (b, draw), low words first. Elements
 * take the words of blocks 0, 1, 2, ... in row-major order, so neither strides nor threads change
 * a value. An element takes one word; two if it is uniform or normal in TL_F64; four if it is an
 * integer. Two neighbouring normal values share their words.
 *
 * TL_KERNEL_RANDOM  out, of any dtype. The call's is TL_I64 for integers, else TL_F32 or TL_F64.
 *                   tl_random_params.
 */
#ifndef TALLOW_KERNEL_RANDOM_H
#define TALLOW_KERNEL_RANDOM_H

#include "kernel/kernel.h"

typedef enum {
    TL_RANDOM_UNIFORM,   /* in [a, b), also after rounding to the output's dtype */
    TL_RANDOM_NORMAL,    /* with mean a and standard deviation b */
    TL_RANDOM_BERNOULLI, /* b with probability a, else 0 */
    TL_RANDOM_INTEGER,   /* in [lowest, highest] */
} tl_distribution;

typedef struct {
    tl_distribution distribution;
    double a, b;
    int64_t lowest, highest;
    uint64_t seed, draw;
} tl_random_params;

#endif
