/* Arithmetic, element by element.
 *
 * Operands broadcast, and their dtypes promote as in PyTorch. A name that ends in `_` writes into
 * `input` and returns it: the operands must broadcast to its shape, the result's kind must fit its
 * dtype, and an operand that overlaps it is read as it was before the write. */
#ifndef TALLOW_ARITHMETIC_H
#define TALLOW_ARITHMETIC_H

#include <tallow/types.h>

/** The sum.
 *
 * @python add|Tensor.add|Tensor.__add__(input, other, *, out=None)
 * @python Tensor.__radd__(other, input)
 */
TL_API tl_tensor *tl_add(tl_operand *input, tl_operand *other);

/** @python Tensor.add_|Tensor.__iadd__(input, other) */
TL_API tl_tensor *tl_add_(tl_tensor *input, tl_operand *other);

/** The difference.
 *
 * @python sub|Tensor.sub|subtract|Tensor.subtract|Tensor.__sub__(input, other, *, out=None)
 * @python Tensor.__rsub__(other, input)
 * @python rsub(input:other, other:input)
 */
TL_API tl_tensor *tl_sub(tl_operand *input, tl_operand *other);

/** @python Tensor.sub_|Tensor.subtract_|Tensor.__isub__(input, other) */
TL_API tl_tensor *tl_sub_(tl_tensor *input, tl_operand *other);

/** input + alpha * other.
 *
 * @python add|Tensor.add(input, other, *, alpha, out=None)
 * @python add|Tensor.add(input, alpha, other)
 */
TL_API tl_tensor *tl_add_scaled(tl_operand *input, tl_operand *other, tl_operand *alpha);

/** @python Tensor.add_(input, other, *, alpha)
 * @python Tensor.add_(input, alpha, other)
 */
TL_API tl_tensor *tl_add_scaled_(tl_tensor *input, tl_operand *other, tl_operand *alpha);

/** input - alpha * other.
 *
 * @python sub|Tensor.sub|subtract|Tensor.subtract(input, other, *, alpha, out=None)
 * @python sub|Tensor.sub(input, alpha, other)
 * @python rsub(input:other, other:input, *, alpha)
 */
TL_API tl_tensor *tl_sub_scaled(tl_operand *input, tl_operand *other, tl_operand *alpha);

/** @python Tensor.sub_|Tensor.subtract_(input, other, *, alpha)
 * @python Tensor.sub_(input, alpha, other)
 */
TL_API tl_tensor *tl_sub_scaled_(tl_tensor *input, tl_operand *other, tl_operand *alpha);

/** The product.
 *
 * @python mul|Tensor.mul|multiply|Tensor.multiply|Tensor.__mul__(input, other, *, out=None)
 * @python Tensor.__rmul__(other, input)
 */
TL_API tl_tensor *tl_mul(tl_operand *input, tl_operand *other);

/** @python Tensor.mul_|Tensor.multiply_|Tensor.__imul__(input, other) */
TL_API tl_tensor *tl_mul_(tl_tensor *input, tl_operand *other);

/** True division: integers give a real result.
 *
 * @python div|Tensor.div|divide|Tensor.divide|true_divide|Tensor.true_divide|Tensor.__truediv__(input, other, *, out=None)
 * @python Tensor.__rtruediv__(other, input)
 */
TL_API tl_tensor *tl_div(tl_operand *input, tl_operand *other);

/** @python Tensor.div_|Tensor.divide_|Tensor.true_divide_|Tensor.__itruediv__(input, other) */
TL_API tl_tensor *tl_div_(tl_tensor *input, tl_operand *other);

/** Division rounded as "floor" or "trunc" says; true division for NULL. Integer division by zero is
 * an error.
 *
 * @python div|Tensor.div|divide|Tensor.divide(input, other, *, rounding_mode=None, out=None)
 */
TL_API tl_tensor *tl_div_rounded(tl_operand *input, tl_operand *other, const char *rounding_mode);

/** @python Tensor.div_|Tensor.divide_(input, other, *, rounding_mode=None) */
TL_API tl_tensor *tl_div_rounded_(tl_tensor *input, tl_operand *other, const char *rounding_mode);

/** The quotient, rounded down.
 *
 * @python floor_divide|Tensor.floor_divide|Tensor.__floordiv__(input, other, *, out=None)
 * @python Tensor.__rfloordiv__(other, input)
 */
TL_API tl_tensor *tl_floor_divide(tl_operand *input, tl_operand *other);

/** @python Tensor.floor_divide_|Tensor.__ifloordiv__(input, other) */
TL_API tl_tensor *tl_floor_divide_(tl_tensor *input, tl_operand *other);

/** The remainder of floor_divide(), which has the sign of `other`.
 *
 * @python remainder|Tensor.remainder|Tensor.__mod__(input, other, *, out=None)
 * @python Tensor.__rmod__(other, input)
 */
TL_API tl_tensor *tl_remainder(tl_operand *input, tl_operand *other);

/** @python Tensor.remainder_|Tensor.__imod__(input, other) */
TL_API tl_tensor *tl_remainder_(tl_tensor *input, tl_operand *other);

/** The remainder of truncated division, which has the sign of `input`.
 *
 * @python fmod|Tensor.fmod(input, other, *, out=None)
 */
TL_API tl_tensor *tl_fmod(tl_tensor *input, tl_operand *other);

/** @python Tensor.fmod_(input, other) */
TL_API tl_tensor *tl_fmod_(tl_tensor *input, tl_operand *other);

/** `input` to the power of `exponent`.
 *
 * @python pow|Tensor.pow|Tensor.__pow__(input, exponent, *, out=None)
 * @python Tensor.__rpow__(exponent, input)
 */
TL_API tl_tensor *tl_pow(tl_operand *input, tl_operand *exponent);

/** @python Tensor.pow_|Tensor.__ipow__(input, exponent) */
TL_API tl_tensor *tl_pow_(tl_tensor *input, tl_operand *exponent);

/** The negation.
 *
 * @python neg|Tensor.neg|negative|Tensor.negative|Tensor.__neg__(input, *, out=None)
 */
TL_API tl_tensor *tl_neg(tl_tensor *input);

/** @python neg_|Tensor.neg_|negative_|Tensor.negative_(input) */
TL_API tl_tensor *tl_neg_(tl_tensor *input);

/** The magnitude. Its gradient at zero is zero.
 *
 * @python abs|Tensor.abs|absolute|Tensor.absolute|Tensor.__abs__(input, *, out=None)
 */
TL_API tl_tensor *tl_abs(tl_tensor *input);

/** @python abs_|Tensor.abs_|Tensor.absolute_(input) */
TL_API tl_tensor *tl_abs_(tl_tensor *input);

/** `input` itself, since every tensor is real.
 *
 * @python resolve_conj|Tensor.resolve_conj|real(input)
 */
TL_API tl_tensor *tl_resolve_conj(tl_tensor *input);

/** input * input.
 *
 * @python square|Tensor.square(input, *, out=None)
 */
TL_API tl_tensor *tl_square(tl_tensor *input);

/** @python square_|Tensor.square_(input) */
TL_API tl_tensor *tl_square_(tl_tensor *input);

/** 1 / input.
 *
 * @python reciprocal|Tensor.reciprocal(input, *, out=None)
 */
TL_API tl_tensor *tl_reciprocal(tl_tensor *input);

/** @python reciprocal_|Tensor.reciprocal_(input) */
TL_API tl_tensor *tl_reciprocal_(tl_tensor *input);

/** The magnitude of `input` with the sign of `other`.
 *
 * @python copysign|Tensor.copysign(input, other, *, out=None)
 */
TL_API tl_tensor *tl_copysign(tl_tensor *input, tl_operand *other);

/** @python Tensor.copysign_(input, other) */
TL_API tl_tensor *tl_copysign_(tl_tensor *input, tl_operand *other);

/** input + weight * (end - input).
 *
 * @python lerp|Tensor.lerp(input, end, weight, *, out=None)
 */
TL_API tl_tensor *tl_lerp(tl_tensor *input, tl_tensor *end, tl_operand *weight);

/** @python Tensor.lerp_(input, end, weight) */
TL_API tl_tensor *tl_lerp_(tl_tensor *input, tl_tensor *end, tl_operand *weight);

/** input + value * tensor1 * tensor2. For integers, `value` is truncated.
 *
 * @python addcmul|Tensor.addcmul(input, tensor1, tensor2, *, value=1.0, out=None)
 * @python addcmul|Tensor.addcmul(input, value, tensor1, tensor2)
 */
TL_API tl_tensor *tl_addcmul(tl_tensor *input, tl_tensor *tensor1, tl_tensor *tensor2,
                             double value);

/** @python Tensor.addcmul_(input, tensor1, tensor2, *, value=1.0)
 * @python Tensor.addcmul_(input, value, tensor1, tensor2)
 */
TL_API tl_tensor *tl_addcmul_(tl_tensor *input, tl_tensor *tensor1, tl_tensor *tensor2,
                              double value);

/** input + value * tensor1 / tensor2.
 *
 * @python addcdiv|Tensor.addcdiv(input, tensor1, tensor2, *, value=1.0, out=None)
 * @python addcdiv|Tensor.addcdiv(input, value, tensor1, tensor2)
 */
TL_API tl_tensor *tl_addcdiv(tl_tensor *input, tl_tensor *tensor1, tl_tensor *tensor2,
                             double value);

/** @python Tensor.addcdiv_(input, tensor1, tensor2, *, value=1.0)
 * @python Tensor.addcdiv_(input, value, tensor1, tensor2)
 */
TL_API tl_tensor *tl_addcdiv_(tl_tensor *input, tl_tensor *tensor1, tl_tensor *tensor2,
                              double value);

/** The dtype that arithmetic on the two gives.
 *
 * @python result_type(tensor, other)
 */
TL_API tl_dtype tl_result_type(tl_operand *tensor, tl_operand *other);

#endif
