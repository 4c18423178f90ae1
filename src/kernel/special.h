/* Special functions and samplers that iterate too long, or need too many digits, for TL_KERNEL_MAP.
 *
 * TL_KERNEL_SPECIAL  out; x, y, z, as many as the function takes. All are TL_F64, and have one
 *                    shape. tl_special_params.
 */
#ifndef TALLOW_KERNEL_SPECIAL_H
#define TALLOW_KERNEL_SPECIAL_H

#include "kernel/kernel.h"

typedef enum {
    TL_SPECIAL_ERFCX,
    TL_SPECIAL_NDTRI,
    TL_SPECIAL_BESSEL_I,        /* of the given order */
    TL_SPECIAL_SCALED_BESSEL_I, /* the same, times exp(-|x|) */

    /* Of the shape x, at y. The tails are differentiated `order` times with respect to x. */
    TL_SPECIAL_GAMMA_DENSITY,
    TL_SPECIAL_GAMMA_LOWER_TAIL,
    TL_SPECIAL_GAMMA_UPPER_TAIL,

    /* The bits of x are the key of the element's own stream of Philox's numbers. */
    TL_SPECIAL_DRAW_GAMMA,    /* of the shape y, and at least `floor` */
    TL_SPECIAL_DRAW_POISSON,  /* of the rate y */
    TL_SPECIAL_DRAW_BINOMIAL, /* of y trials, with the probability z */
} tl_special_function;

enum { TL_MAX_TAIL_ORDER = 15 };

typedef struct {
    tl_special_function function;
    int order;
    double floor;
} tl_special_params;

#endif
