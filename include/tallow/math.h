/* Elementary functions and rounding, element by element. Integers give real results, except
 * when rounded. arithmetic.h describes the forms that end in `_`. */
#ifndef TALLOW_MATH_H
#define TALLOW_MATH_H

#include <tallow/types.h>

/** @python sqrt|Tensor.sqrt(input) */
TL_API tl_tensor *tl_sqrt(tl_tensor *input);

/** @python Tensor.sqrt_(input) */
TL_API tl_tensor *tl_sqrt_(tl_tensor *input);

/** @python rsqrt|Tensor.rsqrt(input) */
TL_API tl_tensor *tl_rsqrt(tl_tensor *input);

/** @python exp|Tensor.exp(input) */
TL_API tl_tensor *tl_exp(tl_tensor *input);

/** @python Tensor.exp_(input) */
TL_API tl_tensor *tl_exp_(tl_tensor *input);

/** @python expm1|Tensor.expm1(input) */
TL_API tl_tensor *tl_expm1(tl_tensor *input);

/** @python log|Tensor.log(input) */
TL_API tl_tensor *tl_log(tl_tensor *input);

/** @python Tensor.log_(input) */
TL_API tl_tensor *tl_log_(tl_tensor *input);

/** @python log1p|Tensor.log1p(input) */
TL_API tl_tensor *tl_log1p(tl_tensor *input);

/** @python log2|Tensor.log2(input) */
TL_API tl_tensor *tl_log2(tl_tensor *input);

/** @python log10|Tensor.log10(input) */
TL_API tl_tensor *tl_log10(tl_tensor *input);

/** @python sin|Tensor.sin(input) */
TL_API tl_tensor *tl_sin(tl_tensor *input);

/** @python cos|Tensor.cos(input) */
TL_API tl_tensor *tl_cos(tl_tensor *input);

/** @python erf|Tensor.erf(input) */
TL_API tl_tensor *tl_erf(tl_tensor *input);

/** @python sign|Tensor.sign(input) */
TL_API tl_tensor *tl_sign(tl_tensor *input);

/** @python floor|Tensor.floor(input) */
TL_API tl_tensor *tl_floor(tl_tensor *input);

/** @python Tensor.floor_(input) */
TL_API tl_tensor *tl_floor_(tl_tensor *input);

/** @python ceil|Tensor.ceil(input) */
TL_API tl_tensor *tl_ceil(tl_tensor *input);

/** Halves go to the even neighbour.
 *
 * @python round|Tensor.round(input)
 */
TL_API tl_tensor *tl_round(tl_tensor *input);

/** @python Tensor.round_(input) */
TL_API tl_tensor *tl_round_(tl_tensor *input);

/** @python trunc|Tensor.trunc(input) */
TL_API tl_tensor *tl_trunc(tl_tensor *input);

#endif
