/* Elementary functions and rounding, element by element. Integers give real results, except
 * when rounded. arithmetic.h describes the forms that end in `_`. */
#ifndef TALLOW_MATH_H
#define TALLOW_MATH_H

#include <tallow/types.h>

/** The square root.
 *
 * @python sqrt|Tensor.sqrt(input, *, out=None)
 */
TL_API tl_tensor *tl_sqrt(tl_tensor *input);

/** @python sqrt_|Tensor.sqrt_(input) */
TL_API tl_tensor *tl_sqrt_(tl_tensor *input);

/** 1 / sqrt(input).
 *
 * @python rsqrt|Tensor.rsqrt(input, *, out=None)
 */
TL_API tl_tensor *tl_rsqrt(tl_tensor *input);

/** @python rsqrt_|Tensor.rsqrt_(input) */
TL_API tl_tensor *tl_rsqrt_(tl_tensor *input);

/** e to the power of `input`.
 *
 * @python exp|Tensor.exp(input, *, out=None)
 */
TL_API tl_tensor *tl_exp(tl_tensor *input);

/** @python exp_|Tensor.exp_(input) */
TL_API tl_tensor *tl_exp_(tl_tensor *input);

/** 2 to the power of `input`.
 *
 * @python exp2|Tensor.exp2|special.exp2(input, *, out=None)
 */
TL_API tl_tensor *tl_exp2(tl_tensor *input);

/** @python exp2_|Tensor.exp2_(input) */
TL_API tl_tensor *tl_exp2_(tl_tensor *input);

/** exp(input) - 1, accurate near zero.
 *
 * @python expm1|Tensor.expm1|special.expm1(input, *, out=None)
 */
TL_API tl_tensor *tl_expm1(tl_tensor *input);

/** @python expm1_|Tensor.expm1_(input) */
TL_API tl_tensor *tl_expm1_(tl_tensor *input);

/** The natural logarithm.
 *
 * @python log|Tensor.log(input, *, out=None)
 */
TL_API tl_tensor *tl_log(tl_tensor *input);

/** @python log_|Tensor.log_(input) */
TL_API tl_tensor *tl_log_(tl_tensor *input);

/** log(1 + input), accurate near zero.
 *
 * @python log1p|Tensor.log1p|special.log1p(input, *, out=None)
 */
TL_API tl_tensor *tl_log1p(tl_tensor *input);

/** @python log1p_|Tensor.log1p_(input) */
TL_API tl_tensor *tl_log1p_(tl_tensor *input);

/** The logarithm to base 2.
 *
 * @python log2|Tensor.log2(input, *, out=None)
 */
TL_API tl_tensor *tl_log2(tl_tensor *input);

/** @python log2_|Tensor.log2_(input) */
TL_API tl_tensor *tl_log2_(tl_tensor *input);

/** The logarithm to base 10.
 *
 * @python log10|Tensor.log10(input, *, out=None)
 */
TL_API tl_tensor *tl_log10(tl_tensor *input);

/** @python log10_|Tensor.log10_(input) */
TL_API tl_tensor *tl_log10_(tl_tensor *input);

/** log(exp(input) + exp(other)), without overflow.
 *
 * @python logaddexp|Tensor.logaddexp(input, other, *, out=None)
 */
TL_API tl_tensor *tl_logaddexp(tl_tensor *input, tl_tensor *other);

/** input * log(other), and 0 where `input` is 0 and `other` is not NaN.
 *
 * @python xlogy|Tensor.xlogy|special.xlogy(input, other, *, out=None)
 */
TL_API tl_tensor *tl_xlogy(tl_operand *input, tl_operand *other);

/** @python Tensor.xlogy_(input, other) */
TL_API tl_tensor *tl_xlogy_(tl_tensor *input, tl_operand *other);

/** log(input / (1 - input)), after clamping to [eps, 1 - eps] if `eps` is given.
 *
 * @python logit|Tensor.logit|special.logit(input, eps=None, *, out=None)
 */
TL_API tl_tensor *tl_logit(tl_tensor *input, tl_optional_real eps);

/** @python logit_|Tensor.logit_(input, eps=None) */
TL_API tl_tensor *tl_logit_(tl_tensor *input, tl_optional_real eps);

/** The error function.
 *
 * @python erf|Tensor.erf|special.erf(input, *, out=None)
 */
TL_API tl_tensor *tl_erf(tl_tensor *input);

/** @python erf_|Tensor.erf_(input) */
TL_API tl_tensor *tl_erf_(tl_tensor *input);

/** 1 - erf(input), accurate for large inputs.
 *
 * @python erfc|Tensor.erfc|special.erfc(input, *, out=None)
 */
TL_API tl_tensor *tl_erfc(tl_tensor *input);

/** @python erfc_|Tensor.erfc_(input) */
TL_API tl_tensor *tl_erfc_(tl_tensor *input);

/** The inverse of erf().
 *
 * @python erfinv|Tensor.erfinv|special.erfinv(input, *, out=None)
 */
TL_API tl_tensor *tl_erfinv(tl_tensor *input);

/** @python Tensor.erfinv_(input) */
TL_API tl_tensor *tl_erfinv_(tl_tensor *input);

/** The sine of an angle in radians.
 *
 * @python sin|Tensor.sin(input, *, out=None)
 */
TL_API tl_tensor *tl_sin(tl_tensor *input);

/** @python sin_|Tensor.sin_(input) */
TL_API tl_tensor *tl_sin_(tl_tensor *input);

/** sin(pi input) / (pi input), and 1 at zero: the response of an ideal low-pass filter.
 *
 * @python sinc|Tensor.sinc|special.sinc(input, *, out=None)
 */
TL_API tl_tensor *tl_sinc(tl_tensor *input);

/** @python sinc_|Tensor.sinc_(input) */
TL_API tl_tensor *tl_sinc_(tl_tensor *input);

/** The cosine of an angle in radians.
 *
 * @python cos|Tensor.cos(input, *, out=None)
 */
TL_API tl_tensor *tl_cos(tl_tensor *input);

/** @python cos_|Tensor.cos_(input) */
TL_API tl_tensor *tl_cos_(tl_tensor *input);

/** The tangent of an angle in radians.
 *
 * @python tan|Tensor.tan(input, *, out=None)
 */
TL_API tl_tensor *tl_tan(tl_tensor *input);

/** @python tan_|Tensor.tan_(input) */
TL_API tl_tensor *tl_tan_(tl_tensor *input);

/** The inverse sine.
 *
 * @python asin|Tensor.asin|arcsin|Tensor.arcsin(input, *, out=None)
 */
TL_API tl_tensor *tl_asin(tl_tensor *input);

/** @python asin_|Tensor.asin_|arcsin_|Tensor.arcsin_(input) */
TL_API tl_tensor *tl_asin_(tl_tensor *input);

/** The inverse cosine.
 *
 * @python acos|Tensor.acos|arccos|Tensor.arccos(input, *, out=None)
 */
TL_API tl_tensor *tl_acos(tl_tensor *input);

/** @python acos_|Tensor.acos_|arccos_|Tensor.arccos_(input) */
TL_API tl_tensor *tl_acos_(tl_tensor *input);

/** The inverse tangent.
 *
 * @python atan|Tensor.atan|arctan|Tensor.arctan(input, *, out=None)
 */
TL_API tl_tensor *tl_atan(tl_tensor *input);

/** @python atan_|Tensor.atan_|arctan_|Tensor.arctan_(input) */
TL_API tl_tensor *tl_atan_(tl_tensor *input);

/** The hyperbolic sine.
 *
 * @python sinh|Tensor.sinh(input, *, out=None)
 */
TL_API tl_tensor *tl_sinh(tl_tensor *input);

/** @python sinh_|Tensor.sinh_(input) */
TL_API tl_tensor *tl_sinh_(tl_tensor *input);

/** The hyperbolic cosine.
 *
 * @python cosh|Tensor.cosh(input, *, out=None)
 */
TL_API tl_tensor *tl_cosh(tl_tensor *input);

/** @python cosh_|Tensor.cosh_(input) */
TL_API tl_tensor *tl_cosh_(tl_tensor *input);

/** The inverse hyperbolic sine.
 *
 * @python asinh|Tensor.asinh|arcsinh|Tensor.arcsinh(input, *, out=None)
 */
TL_API tl_tensor *tl_asinh(tl_tensor *input);

/** @python asinh_|Tensor.asinh_|arcsinh_|Tensor.arcsinh_(input) */
TL_API tl_tensor *tl_asinh_(tl_tensor *input);

/** The inverse hyperbolic cosine.
 *
 * @python acosh|Tensor.acosh|arccosh|Tensor.arccosh(input, *, out=None)
 */
TL_API tl_tensor *tl_acosh(tl_tensor *input);

/** @python acosh_|Tensor.acosh_|arccosh_|Tensor.arccosh_(input) */
TL_API tl_tensor *tl_acosh_(tl_tensor *input);

/** The inverse hyperbolic tangent.
 *
 * @python atanh|Tensor.atanh|arctanh|Tensor.arctanh(input, *, out=None)
 */
TL_API tl_tensor *tl_atanh(tl_tensor *input);

/** @python atanh_|Tensor.atanh_|arctanh_|Tensor.arctanh_(input) */
TL_API tl_tensor *tl_atanh_(tl_tensor *input);

/** Degrees as radians.
 *
 * @python deg2rad|Tensor.deg2rad(input, *, out=None)
 */
TL_API tl_tensor *tl_deg2rad(tl_tensor *input);

/** @python deg2rad_|Tensor.deg2rad_(input) */
TL_API tl_tensor *tl_deg2rad_(tl_tensor *input);

/** Radians as degrees.
 *
 * @python rad2deg|Tensor.rad2deg(input, *, out=None)
 */
TL_API tl_tensor *tl_rad2deg(tl_tensor *input);

/** @python rad2deg_|Tensor.rad2deg_(input) */
TL_API tl_tensor *tl_rad2deg_(tl_tensor *input);

/** The angle of the point (other, input), in [-pi, pi]. Its gradient at the origin is zero.
 *
 * @python atan2|Tensor.atan2|arctan2|Tensor.arctan2(input, other, *, out=None)
 */
TL_API tl_tensor *tl_atan2(tl_tensor *input, tl_tensor *other);

/** @python Tensor.atan2_|Tensor.arctan2_(input, other) */
TL_API tl_tensor *tl_atan2_(tl_tensor *input, tl_tensor *other);

/** sqrt(input^2 + other^2), without overflow. Its gradient at the origin is zero.
 *
 * @python hypot|Tensor.hypot(input, other, *, out=None)
 */
TL_API tl_tensor *tl_hypot(tl_tensor *input, tl_tensor *other);

/** @python Tensor.hypot_(input, other) */
TL_API tl_tensor *tl_hypot_(tl_tensor *input, tl_tensor *other);

/** -1, 0 or 1; 0 for NaN.
 *
 * @python sign|Tensor.sign|sgn|Tensor.sgn(input, *, out=None)
 */
TL_API tl_tensor *tl_sign(tl_tensor *input);

/** @python Tensor.sign_|Tensor.sgn_(input) */
TL_API tl_tensor *tl_sign_(tl_tensor *input);

/** Rounds down.
 *
 * @python floor|Tensor.floor(input, *, out=None)
 */
TL_API tl_tensor *tl_floor(tl_tensor *input);

/** @python floor_|Tensor.floor_(input) */
TL_API tl_tensor *tl_floor_(tl_tensor *input);

/** Rounds up.
 *
 * @python ceil|Tensor.ceil(input, *, out=None)
 */
TL_API tl_tensor *tl_ceil(tl_tensor *input);

/** @python ceil_|Tensor.ceil_(input) */
TL_API tl_tensor *tl_ceil_(tl_tensor *input);

/** Rounds to the nearest integer. Halves go to the even neighbour.
 *
 * @python round|Tensor.round|special.round(input, *, out=None)
 */
TL_API tl_tensor *tl_round(tl_tensor *input);

/** @python round_|Tensor.round_(input) */
TL_API tl_tensor *tl_round_(tl_tensor *input);

/** Rounds to a multiple of 10^-decimals.
 *
 * @python round|Tensor.round|special.round(input, *, decimals, out=None)
 */
TL_API tl_tensor *tl_round_decimals(tl_tensor *input, int64_t decimals);

/** @python round_|Tensor.round_(input, *, decimals) */
TL_API tl_tensor *tl_round_decimals_(tl_tensor *input, int64_t decimals);

/** Rounds towards zero.
 *
 * @python trunc|Tensor.trunc|fix|Tensor.fix(input, *, out=None)
 */
TL_API tl_tensor *tl_trunc(tl_tensor *input);

/** @python trunc_|Tensor.trunc_|fix_|Tensor.fix_(input) */
TL_API tl_tensor *tl_trunc_(tl_tensor *input);

/** input - trunc(input).
 *
 * @python frac|Tensor.frac(input, *, out=None)
 */
TL_API tl_tensor *tl_frac(tl_tensor *input);

/** @python frac_|Tensor.frac_(input) */
TL_API tl_tensor *tl_frac_(tl_tensor *input);

#endif
