/* Special functions, element by element. Integers give real results. math.h has the error function,
 * and arithmetic.h describes the forms that end in `_`. */
#ifndef TALLOW_SPECIAL_H
#define TALLOW_SPECIAL_H

#include <tallow/types.h>

/** The logarithm of the gamma function's magnitude.
 *
 * @python lgamma|Tensor.lgamma|special.gammaln(input, *, out=None)
 */
TL_API tl_tensor *tl_lgamma(tl_tensor *input);

/** @python Tensor.lgamma_(input) */
TL_API tl_tensor *tl_lgamma_(tl_tensor *input);

/** The derivative of lgamma().
 *
 * @python digamma|Tensor.digamma|special.digamma|special.psi(input, *, out=None)
 */
TL_API tl_tensor *tl_digamma(tl_tensor *input);

/** @python Tensor.digamma_(input) */
TL_API tl_tensor *tl_digamma_(tl_tensor *input);

/** The derivative of digamma() of order `n`, which is at least 0.
 *
 * @python polygamma|special.polygamma(n, input, *, out=None)
 * @python Tensor.polygamma(input, n)
 */
TL_API tl_tensor *tl_polygamma(int64_t n, tl_tensor *input);

/** @python Tensor.polygamma_(input, n) */
TL_API tl_tensor *tl_polygamma_(tl_tensor *input, int64_t n);

/** The logarithm of the multivariate gamma function of dimension `p`, for input > (p - 1) / 2.
 *
 * @python mvlgamma|Tensor.mvlgamma|special.multigammaln(input, p, *, out=None)
 */
TL_API tl_tensor *tl_mvlgamma(tl_tensor *input, int64_t p);

/** @python Tensor.mvlgamma_(input, p) */
TL_API tl_tensor *tl_mvlgamma_(tl_tensor *input, int64_t p);

/** Hurwitz's zeta function: the sum of (other + k)^-input over k from 0. Only `other` has a
 * gradient.
 *
 * @python special.zeta(input, other, *, out=None)
 */
TL_API tl_tensor *tl_zeta(tl_operand *input, tl_operand *other);

/** The regularised lower incomplete gamma function: the probability that a gamma variate of shape
 * `input` is less than `other`. Both have gradients.
 *
 * @python igamma|Tensor.igamma|special.gammainc(input, other, *, out=None)
 */
TL_API tl_tensor *tl_igamma(tl_tensor *input, tl_tensor *other);

/** @python Tensor.igamma_(input, other) */
TL_API tl_tensor *tl_igamma_(tl_tensor *input, tl_tensor *other);

/** 1 - igamma(input, other), accurate where `other` is large.
 *
 * @python igammac|Tensor.igammac|special.gammaincc(input, other, *, out=None)
 */
TL_API tl_tensor *tl_igammac(tl_tensor *input, tl_tensor *other);

/** @python Tensor.igammac_(input, other) */
TL_API tl_tensor *tl_igammac_(tl_tensor *input, tl_tensor *other);

/** The modified Bessel function of the first kind, of order 0.
 *
 * @python i0|Tensor.i0|special.i0(input, *, out=None)
 */
TL_API tl_tensor *tl_i0(tl_tensor *input);

/** @python i0_|Tensor.i0_(input) */
TL_API tl_tensor *tl_i0_(tl_tensor *input);

/** The modified Bessel function of the first kind, of order 1.
 *
 * @python special.i1(input, *, out=None)
 */
TL_API tl_tensor *tl_i1(tl_tensor *input);

/** exp(-|input|) i0(input), without overflow.
 *
 * @python special.i0e(input, *, out=None)
 */
TL_API tl_tensor *tl_i0e(tl_tensor *input);

/** exp(-|input|) i1(input), without overflow.
 *
 * @python special.i1e(input, *, out=None)
 */
TL_API tl_tensor *tl_i1e(tl_tensor *input);

/** exp(input^2) erfc(input), without overflow for large inputs.
 *
 * @python special.erfcx(input, *, out=None)
 */
TL_API tl_tensor *tl_erfcx(tl_tensor *input);

/** The probability that a standard normal variate is less than `input`.
 *
 * @python special.ndtr(input, *, out=None)
 */
TL_API tl_tensor *tl_ndtr(tl_tensor *input);

/** The logarithm of ndtr(), accurate in both tails.
 *
 * @python special.log_ndtr(input, *, out=None)
 */
TL_API tl_tensor *tl_log_ndtr(tl_tensor *input);

/** The inverse of ndtr().
 *
 * @python special.ndtri(input, *, out=None)
 */
TL_API tl_tensor *tl_ndtri(tl_tensor *input);

/** -input * log(input); 0 at zero, and minus infinity below it.
 *
 * @python special.entr(input, *, out=None)
 */
TL_API tl_tensor *tl_entr(tl_tensor *input);

/** input * log1p(other), and 0 where `input` is 0 and `other` is not NaN.
 *
 * @python special.xlog1py(input, other, *, out=None)
 */
TL_API tl_tensor *tl_xlog1py(tl_operand *input, tl_operand *other);

#endif
